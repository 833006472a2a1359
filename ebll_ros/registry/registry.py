"""Scores each candidate, and alone moves the live pointer."""

import logging
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from ebll_ros.child import run_child
from ebll_ros.engines.graph import prune_cache
from ebll_ros.errors import EbllError
from ebll_ros.evaluation.evaluator import Evaluator
from ebll_ros.evaluation.gate import judge, resemblance
from ebll_ros.evaluation.holdout import bounded
from ebll_ros.evaluation.reports.report import build_report
from ebll_ros.evaluation.survey import stored_report
from ebll_ros.progress import Progress, silent
from ebll_ros.registry.candidates import Candidates
from ebll_ros.registry.importing import imported
from ebll_ros.registry.lookalikes import lookalikes
from ebll_ros.settings.gate import GateSettings
from ebll_ros.settings.lessons import RegistrySettings
from ebll_ros.settings.model import ModelSettings
from ebll_ros.settings.serving import UnknownSettings
from ebll_ros.store.catalog import Catalog
from ebll_ros.store.files import DamagedError
from ebll_ros.store.manifest import Manifest, Origin, Pointer
from ebll_ros.store.pruning import keep_spares, prune
from ebll_ros.store.spool import Spool, running_jobs
from ebll_ros.store.version import Version, model_of, network_key
from ebll_ros.store.writer import Writer
from ebll_ros.training.update import Update

log = logging.getLogger(__name__)


class Decision(NamedTuple):
    """What became of a submitted candidate."""

    version: int
    accepted: bool
    live: bool
    reason: str
    warnings: tuple[str, ...] = ()


class ModelRegistry:
    """For one thread. `prepare` readies a version in the classifier, and raises if it cannot."""

    def __init__(
        self, writer: Writer, values: dict[str, Any], prepare: Callable[[int], None] | None = None
    ) -> None:
        self.writer, self.store = writer, writer.store
        self._values = values
        self._settings = RegistrySettings.pick(values)
        self._gate = GateSettings.pick(values)
        self._prepare = prepare or (lambda number: None)
        self.evaluator = Evaluator(self.store, UnknownSettings.pick(values).strictness)
        self._candidates = Candidates(self.store, self.evaluator)

    def create(self, progress: Progress = silent, check: Callable[[], None] = lambda: None) -> None:
        """Give a new store its first version, which knows no label."""
        if not self.store.exists():
            arguments = [str(self.store.path), ModelSettings.pick(self._values).model_dump_json()]
            run_child(
                "ebll_ros.registry.init_store", arguments, progress, check, silence_limit=3600
            )
            self._commit(Manifest.read(self.store.draft_file), None)
            self.writer.name()
            self.store.draft_file.unlink()

    def fixed_settings(self) -> str:
        """Names the given settings that differ from the store's, whose network cannot change."""
        given = ModelSettings.pick(self._values).model_dump(mode="json", exclude_unset=True)
        founding = self.staged().manifest.founding
        differences = ", ".join(
            f"{name} {founding[name]!r}, not {value!r}"
            for name, value in given.items()
            if founding.get(name, value) != value
        )
        return differences and (
            f"The store {self.store.path} was made with {differences}. "
            "That cannot change: leave the setting out, or use a new store."
        )

    def staged(self) -> Version:
        """The version that the next one builds on."""
        return self.store.version(self.writer.pointer.staged)

    def anticipate(self, job: str) -> None:
        """Embed some frames of a job that is still collecting, for a sooner quick version."""
        images = Spool(self.store, job).images
        # The job may end at any moment, and take its frames with it.
        with suppress(EbllError, OSError):
            digests = [path.name for path in images.folder.glob("?" * 64)]
            self.evaluator.anticipate(self.staged().model, images, digests)

    def submit(self, job: str, method: str, progress: Progress = silent) -> Decision:
        """Judge a job's quick version, or with a `method` its training. Safe to ask twice.

        An exception from `progress` leaves the store as it was.
        """
        self.evaluator.progress = progress
        try:
            return self._submit(job, method)
        finally:
            self.evaluator.progress = silent

    def _submit(self, job: str, method: str) -> Decision:
        spool = Spool(self.store, job)
        if not (job.isalnum() and spool.exists() and spool.takes()):
            raise EbllError(f"{self.store.path} holds no frames of job {job!r}.")
        order = spool.order()
        if order.rollbacks != self.writer.pointer.rollbacks:
            raise EbllError("The model was rolled back since this job began.")
        submission = f"{job}:{method or spool.takes()[-1]}"
        for manifest in self.store.manifests():
            if manifest.origin.submission == submission:
                return self._decision(manifest)
        base = self.staged()
        origin = Origin(kind="quick", task=order.task, submission=submission)
        if not method:
            draft = self._candidates.quick(self._with_fresh_ids(base.manifest), spool)
            warnings = lookalikes(self.evaluator, base.model, spool)
            return self._decision(self._commit(draft, base, origin, job), warnings)
        if job not in base.manifest.lessons or not method.replace("-", "").isalnum():
            raise EbllError(f"Version {base.number} has no lesson of job {job} to train.")
        update = Update.load(spool.update_file(method))
        settings = order.settings.model_dump(mode="json") | {"method": method}
        changes = {"kind": "trained", "method": method, "settings": settings}
        manifest = self._commit(
            self._trained(base.manifest, job, update), base, origin.model_copy(update=changes), job
        )
        return self._decision(manifest, update.notes)

    def rename(self, old: str, new: str) -> Decision:
        base = self.staged()
        draft = self._candidates.renamed(base.manifest, old, new)
        origin = Origin(kind="rename", reason=f"Renamed {old!r} to {new!r}.")
        return self._decision(self._commit(draft, base, origin))

    def forget(self, label: str) -> Decision:
        base = self.staged()
        draft = self._candidates.forgotten(base.manifest, label)
        origin = Origin(kind="forget", reason=f"Forgot {label!r}.")
        return self._decision(self._commit(draft, base, origin))

    def adopt(self, path: Path) -> Decision:
        """Make an exported version the next one, in place of all that is known."""
        base = self.staged() if self.store.exists() else None
        try:
            known = self._with_fresh_ids(base.manifest).catalog if base else Catalog()
            draft = imported(path, self.store, known, self.evaluator)
            manifest = self._commit(draft, base)
        except EbllError:
            self.tidy()
            raise
        self.writer.name()
        return self._decision(manifest)

    def promote(self, number: int = 0) -> Decision:
        """Make any version live, even one that the gate refused. 0 is the staged one."""
        pointer = self.writer.pointer
        version = self.store.version(number or pointer.staged)
        if version.number == pointer.live == pointer.staged:
            raise EbllError(f"Version {pointer.live} is live already, and none is staged.")
        version.verify()
        self._prepare(version.number)
        after = pointer.serving(version.number)
        if version.number == pointer.live or not self._leads_to_staged(version.number):
            # Jobs in progress built on what is now left behind.
            changes = {"staged": version.number, "rollbacks": pointer.rollbacks + 1}
            after = after.model_copy(update=changes)
        self.writer.commit(after)
        return Decision(version.number, True, True, f"Version {version.number} is live.")

    def rollback(self, number: int = 0) -> Decision:
        """As `promote`, but 0 is the version that was live before."""
        earlier = sorted(set(self.writer.pointer.earlier) & set(self.store.numbers()))
        if not (number or earlier):
            raise EbllError("There is no earlier version to roll back to.")
        return self.promote(number or earlier[-1])

    def tidy(self) -> None:
        """Prune to the budget. A failure here undoes nothing, so it is only logged."""
        pointer = self.writer.pointer
        try:
            budget = self._settings.disk_budget_mb * 10**6
            manifests = list(self.store.manifests())
            spared = [each.number for each in manifests if self._may_recur(each.origin)]
            prune(self.writer, self._settings.keep_versions, budget, spared)
            wanted = {pointer.live, pointer.staged, *pointer.earlier[-1:]}
            networks = {network_key(each) for each in manifests if each.number in wanted}
            prune_cache(self.store, networks)
            keep_spares(self.writer)
        except (EbllError, OSError) as error:
            log.warning("Pruning failed: %s", error)

    def _may_recur(self, origin: Origin) -> bool:
        """Whether a resumed job would submit this again. Only its version shows that it is done."""
        job, _, step = origin.submission.partition(":")
        takes = Spool(self.store, job).takes() if job else []
        return bool(takes) and (origin.kind == "trained" or step == str(takes[-1]))

    def _leads_to_staged(self, number: int) -> bool:
        """Whether it lies on the way from the live version to the staged one."""
        parents = {manifest.number: manifest.parent for manifest in self.store.manifests()}
        step = self.writer.pointer.staged
        while step > number:
            step = parents.get(step, 0)
        return step == number > self.writer.pointer.live

    def _with_fresh_ids(self, base: Manifest) -> Manifest:
        pointer = self.writer.pointer
        ids = {"next_label": pointer.next_label, "next_task": pointer.next_task}
        return base.model_copy(update={"catalog": base.catalog.model_copy(update=ids)})

    def _trained(self, base: Manifest, job: str, update: Update) -> Manifest:
        while True:
            running = running_jobs(self.store, base)
            try:
                return self._candidates.trained(base, job, update)
            except DamagedError:
                # Unless another job was cancelled meanwhile, and its frames went with it.
                if running == running_jobs(self.store, base):
                    raise

    def _commit(
        self, draft: Manifest, base: Version | None, origin: Origin | None = None, job: str = ""
    ) -> Manifest:
        manifest = self._scored(draft, base, origin or draft.origin, job)
        before, number = self.writer.pointer, manifest.number
        after: Pointer = before.model_copy(
            update={
                "staged": number if manifest.origin.accepted else before.staged,
                "next_label": max(before.next_label, manifest.catalog.next_label),
                "next_task": max(before.next_task, manifest.catalog.next_task),
                "rollbacks": before.rollbacks + (manifest.origin.kind == "import"),
            }
        )
        # A person asked for a rename or the like, so it waits only behind staged lessons.
        goes_live = self._settings.promotion == "auto" or (not job and before.live == before.staged)
        try:
            self.writer.add(manifest)
            if manifest.origin.accepted and goes_live:
                after = after.serving(number)
                if base:
                    self._prepare(number)
            self.writer.commit(after)
        except BaseException:
            self.writer.abandon(number)
            raise
        return manifest

    def _scored(self, draft: Manifest, base: Version | None, origin: Origin, job: str) -> Manifest:
        """The draft with its number, its report and, for a job's candidate, the gate's verdict."""
        model = model_of(draft, self.store.blobs)
        holdout = self.evaluator.intact(bounded(draft.holdout, self._settings.holdout_limit))
        outcomes = self.evaluator.outcomes(model, holdout, model)
        if base and job:
            spool = Spool(self.store, job)
            takes = spool.takes()[-1:] if origin.kind == "quick" else spool.takes()
            fresh = {entry.image for entry in spool.entries(takes)}
            images = [sample.image for sample in holdout]
            before = self.evaluator.features(base.model, self.store.blobs, images)
            after = self.evaluator.features(model, self.store.blobs, images)
            verdict = judge(
                self.evaluator.outcomes(base.model, holdout, model),
                outcomes,
                [sample.image in fresh for sample in holdout],
                "quick" if origin.kind == "quick" else "trained",
                self._gate,
                resemblance(before, after, model),
            )
            origin = origin.model_copy(update=verdict._asdict())
        number = self.writer.next_number()
        previous = stored_report(base) if base and origin.kind != "import" else None
        report = build_report(outcomes, draft.catalog.task_names(), number, "holdout", previous)
        changes = {
            "number": number,
            "parent": base.number if base else 0,
            "created": time.time(),
            "origin": origin,
            "holdout": holdout,
            "report": self.store.blobs.put(report.model_dump_json().encode()),
            "accuracy": report.accuracy,
        }
        return draft.model_copy(update=changes)

    def _decision(self, manifest: Manifest, warnings: tuple[str, ...] = ()) -> Decision:
        live = manifest.number == self.writer.pointer.live
        origin = manifest.origin
        return Decision(manifest.number, origin.accepted, live, origin.reason, warnings)
