"""The model registry: every new version, and every move of the live pointer, goes through it."""

import logging
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext, suppress
from pathlib import Path
from typing import Any, NamedTuple

from ebll_ros.child import run_child
from ebll_ros.errors import EbllError
from ebll_ros.evaluation.evaluator import Evaluator, FeatureSource
from ebll_ros.evaluation.reports.report import build_report, with_trends_renamed
from ebll_ros.evaluation.version_reports import stored_report
from ebll_ros.progress import Progress, silent
from ebll_ros.registry.assessment import Assessment, Assessor
from ebll_ros.registry.candidates import Candidates, with_unused_ids
from ebll_ros.registry.housekeeping import prune_store
from ebll_ros.registry.importing import imported
from ebll_ros.registry.lookalikes import lookalike_warnings
from ebll_ros.registry.merging import Merge
from ebll_ros.registry.name_conflicts import parse_choices
from ebll_ros.registry.quick_objects import Preview, preview
from ebll_ros.settings.lessons import RegistrySettings
from ebll_ros.settings.model import ModelSettings
from ebll_ros.settings.pixels import PixelSettings
from ebll_ros.settings.serving import DecisionSettings
from ebll_ros.store.catalog import Catalog, listed
from ebll_ros.store.files import DamagedError, StoreError
from ebll_ros.store.manifest import Manifest, Origin, Pointer
from ebll_ros.store.pruning import delete_maps
from ebll_ros.store.spool import Spool, spools
from ebll_ros.store.version import Version, network_key
from ebll_ros.store.writer import Writer
from ebll_ros.training.update import Update

log = logging.getLogger(__name__)

QUICK = ""
"""The method that a job submits to ask for its quick version."""

Build = Callable[[Version, Pointer, Progress], Assessment]
"""Makes and scores a candidate, given the staged version and the pointer that names it."""


class Decision(NamedTuple):
    """What became of a candidate."""

    version: int
    accepted: bool
    live: bool
    reason: str
    warnings: tuple[str, ...] = ()

    def outcome(self) -> str:
        """For whoever asked for a change. It raises if the gate refused that."""
        if not self.accepted:
            raise EbllError(f"Version {self.version} is refused. {self.reason}")
        return self.reason + ("" if self.live else f" Version {self.version} awaits promotion.")


class _NeedsScoringError(Exception):
    pass


def _forbid_scoring(stage: str, done: int, total: int) -> None:
    """A `Progress` for work under the lock. It is only called before a frame is embedded."""
    raise _NeedsScoringError


class ModelRegistry:
    """Any number of threads may call it. Commits take turns, but scoring holds nobody up.

    `values` are the settings by name. `prepare` loads a version in the classifier before it goes
    live, and raises if it cannot. `served` gives the classifier's present settings. With
    `background_scoring`, the caller runs `score_holdout` after each change.
    `classifier_features` saves embedding the frames that the classifier has just answered.
    """

    def __init__(
        self,
        writer: Writer,
        values: dict[str, Any],
        prepare: Callable[[int], None] | None = None,
        served: Callable[[], DecisionSettings] | None = None,
        background_scoring: bool = False,
        classifier_features: FeatureSource | None = None,
    ) -> None:
        self.writer, self.store = writer, writer.store
        self._values = values
        self._settings = RegistrySettings.pick(values)
        self._prepare = prepare or (lambda number: None)
        self._served = served or (lambda: DecisionSettings.pick(values))
        self.evaluator = Evaluator(self.store)
        self._candidates = Candidates(self.store, self.evaluator)
        self._assessor = Assessor(
            self.store, self.evaluator, values, self._served, background_scoring
        )
        self._classifier_features = classifier_features
        self._lock = threading.RLock()
        self._busy = 0
        self._staged: Version | None = None
        self.pruning_error = ""
        self.canaries: tuple[str, ...] = ()
        """While there are any, trained and merged versions are staged for these robots."""

    def create(self, progress: Progress = silent, check: Callable[[], None] = lambda: None) -> None:
        """Give a new store its first version, which knows no label."""
        with self._lock:
            if self.store.exists():
                return
            given = ModelSettings.pick(self._values).model_dump_json(exclude_unset=True)
            arguments = [str(self.store.path), given]
            run_child("ebll_ros.registry.init_store", arguments, progress, check, 3600)
            first = self._with_pixel_range(Manifest.read(self.store.initial_manifest_file))
            self._commit(self._assessor.assess(first, silent), None)
            self.writer.ensure_id()
            self.store.initial_manifest_file.unlink()

    def adopt_pixel_range(self) -> None:
        """Make a version with the `pixel_range` of the settings, if the store has another."""
        staged = self.staged().manifest
        if (wanted := self._with_pixel_range(staged).pixel_range) and wanted != staged.pixel_range:
            origin = Origin(kind="setting", reason=f"Set pixel_range to {list(wanted)}.")
            log.info("%s", self._edit(origin, self._with_pixel_range).outcome())

    def _with_pixel_range(self, base: Manifest) -> Manifest:
        wanted = PixelSettings.pick(self._values).range_or(base.pixel_range)
        return base.model_copy(update={"pixel_range": wanted})

    def fixed_settings(self) -> str:
        """A message, if the settings ask for another network than the store was made with."""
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
        """The version that the next one builds on. Under manual promotion it may not be live."""
        with self._lock:
            if not self._staged or self._staged.number != self.writer.pointer.staged:
                self._staged = self.store.version(self.writer.pointer.staged)
            return self._staged

    def newest(self) -> Manifest:
        """The latest version that can be read, even if the gate refused it."""
        newest = self.writer.committed.newest
        for number in reversed([each for each in self.store.numbers() if each <= newest]):
            with suppress(StoreError):
                return Manifest.read(self.store.manifest_file(number))
        return self.staged().manifest

    def submit(self, job: str, method: str, progress: Progress = silent) -> Decision:
        """Make and judge a job's quick version or, given a `method`, its trained version.

        Submitting again gives the first decision. If the job ends meanwhile, or `progress`
        raises, the store stays as it was.
        """
        spool = Spool(self.store, job)
        if not (job.isalnum() and spool.exists() and spool.batches()):
            raise EbllError(f"{self.store.path} holds no frames of job {job!r}.")
        try:
            with self._working():
                return self._submit(spool, method, progress)
        except DamagedError:
            # A file that is missing because the job was cancelled is no damage.
            if not spool.exists():
                raise EbllError(f"Job {job} has ended.") from None
            raise

    def _submit(self, spool: Spool, method: str, progress: Progress) -> Decision:
        spec, batches = spool.spec(), spool.batches()
        origin = Origin(kind="quick", task=spec.task, submission=f"{spool.job}:{method}")
        if method:
            settings = spec.settings.model_dump(mode="json") | {"method": method}
            changes = {"kind": "trained", "method": method, "settings": settings}
        else:
            batches = batches[-1:]
            changes = {"submission": f"{spool.job}:{max(batches, default=0)}"}
        origin = origin.model_copy(update=changes)

        def check_job() -> None:
            if not spool.exists():
                raise EbllError(f"Job {spool.job} has ended.")
            if spec.rollbacks != self.writer.pointer.rollbacks:
                raise EbllError("The model was rolled back since this job began.")

        def checked(stage: str, done: int, total: int) -> None:
            check_job()
            progress(stage, done, total)

        check_job()
        for manifest in spool.versions():
            if manifest.origin.submission == origin.submission:
                return self._decision(manifest)
        if method and not method.replace("-", "").isalnum():
            raise EbllError(f"{method!r} is not the name of a method.")
        update = Update.load(spool.update_file(method)) if method else None
        frames = [frame.image for frame in spool.frames(batches)]
        fresh = set(frames)
        warnings, is_scored = update.notes if update else (), False
        if not update:
            self._borrow_features(spool, frames)

        def build(base: Version, pointer: Pointer, progress: Progress) -> Assessment:
            nonlocal warnings, is_scored
            check_job()
            if update:
                draft = self._candidates.trained(base.manifest, spool.job, update, progress)
            else:
                manifest = with_unused_ids(base, pointer)
                draft, advice = self._candidates.quick(manifest, spool, progress)
                strictness = self._served().strictness
                lookalikes = lookalike_warnings(self.evaluator, base.model, strictness, spool)
                warnings = (*advice, *lookalikes)
            draft = draft.model_copy(update={"origin": origin})
            assessment = self._assessor.assess(draft, progress, base.model, fresh, is_scored)
            is_scored = True
            return assessment

        manifest = self._build_and_commit(build, checked, spool)
        return self._decision(manifest, warnings)

    def rename(self, old: str, new: str) -> Decision:
        origin = Origin(kind="rename", reason=f"Renamed {old!r} to {new!r}.")
        return self._edit(origin, lambda base: self._candidates.renamed(base, old, new))

    def forget(self, label: str) -> Decision:
        origin = Origin(kind="forget", reason=f"Forgot {label!r}.")

        def forgotten(base: Manifest) -> Manifest:
            # Before the commit, so that no crash leaves the label forgotten and its maps on disk.
            key = base.catalog.label_id(label)
            delete_maps(self.writer, key, base.catalog.labels[key])
            return self._candidates.forgotten(base, label)

        return self._edit(origin, forgotten)

    def _edit(self, origin: Origin, change: Callable[[Manifest], Manifest]) -> Decision:
        def build(base: Version, pointer: Pointer, progress: Progress) -> Assessment:
            draft = change(base.manifest).model_copy(update={"origin": origin})
            return self._assessor.assess(draft, progress)

        return self._decision(self._build_and_commit(build))

    def import_model(self, path: Path) -> Decision:
        """Make an exported version the next one, in place of all that is known."""

        def assess(known: Catalog, progress: Progress) -> Assessment:
            progress("unpacking", 0, 1)
            return self._assessor.assess(
                imported(path, self.store, known, self.evaluator), progress
            )

        try:
            with self._lock:
                if not self.store.exists():
                    manifest = self._commit(assess(Catalog(), silent), None)
                    self.writer.ensure_id()
                    return self._decision(manifest)
            return self._decision(
                self._build_and_commit(
                    lambda base, pointer, progress: assess(
                        with_unused_ids(base, pointer).catalog, progress
                    )
                )
            )
        except EbllError:
            self.tidy()
            raise

    def merge(
        self, path: Path, choices: Sequence[str] = (), progress: Progress = silent
    ) -> Decision:
        """Add the labels of another store, or of an export. `choices` are as for `choices_for`."""
        parse_choices(choices)

        def build(base: Version, pointer: Pointer, progress: Progress) -> Assessment:
            merged = merge.onto(with_unused_ids(base, pointer), choices, progress)
            return self._assessor.assess_merge(merged, progress)

        try:
            with self._working():
                merge = Merge(path, self.store, self.evaluator, self._candidates)
                return self._decision(self._build_and_commit(build, progress))
        except EbllError:
            self.tidy()
            raise

    def promote(self, number: int = 0) -> Decision:
        """Make any version live, even one that the gate refused. 0 is the staged one."""
        with self._lock:
            pointer = self.writer.pointer
            version = self.store.version(number or pointer.staged)
            if version.number == pointer.live == pointer.staged:
                raise EbllError(f"Version {pointer.live} is live already, and none is staged.")
            version.verify()
            self._prepare(version.number)
            after = pointer.with_live(version.number)
            reason = f"Version {version.number} is live."
            if version.number == pointer.live or not self._leads_to_staged(version.number):
                reason += self._what_is_lost(version.manifest)
                # Counting a rollback cancels the jobs in progress: this version may lack their
                # quick lessons, which their training has to replace.
                changes = {"staged": version.number, "rollbacks": pointer.rollbacks + 1}
                after = after.model_copy(update=changes)
            self._move_pointer(after)
        return Decision(version.number, True, True, reason)

    def _what_is_lost(self, chosen: Manifest) -> str:
        """Sentences for the reply, if `chosen` takes the place of the staged version."""
        sentences = ""
        with suppress(StoreError):
            staged = self.staged().manifest
            labels = staged.catalog.labels
            if lost := [labels[key] for key in labels if key not in chosen.catalog.labels]:
                sentences += f" It lacks {listed(lost)}, from version {staged.number}."
            if any(spools(self.store)):
                sentences += " The jobs in progress are cancelled."
        return sentences

    def rollback(self, number: int = 0) -> Decision:
        """The same as `promote`, except that 0 is the version that was live before."""
        with self._lock:
            earlier = sorted(set(self.writer.pointer.earlier) & set(self.store.numbers()))
            if not (number or earlier):
                raise EbllError("There is no earlier version to roll back to.")
            return self.promote(number or earlier[-1])

    def work_ahead(self, job: str) -> None:
        """While a job collects, do what its quick version needs, so that it comes sooner."""
        spool = Spool(self.store, job)
        # The job may end at any moment, and take its frames with it.
        with self._working(), suppress(EbllError, OSError):
            frames = spool.image_digests()
            self._borrow_features(spool, frames)
            model = self.staged().model
            self._candidates.quick_objects.work_ahead(model, spool)
            settings = DecisionSettings(strictness=self._served().strictness)
            self.evaluator.decoder(model, settings)
            self.evaluator.answers(model, settings, spool.images, frames, exact=False)

    def preview(self, job: str) -> Preview | None:
        """What a job that is collecting has cut out so far."""
        spool = Spool(self.store, job)
        with self._working(), suppress(EbllError, OSError):
            model = self.staged().model
            return preview(self.evaluator.engine(model), model.architecture.image_size, spool)
        return None

    def _borrow_features(self, spool: Spool, frames: list[str]) -> None:
        if self._classifier_features:
            model = self.staged().model
            self.evaluator.borrow(model, spool.images, frames, self._classifier_features)

    def score_holdout(self) -> None:
        """Run the holdout frames whose results are not cached. It can take minutes."""
        with self._working():
            staged = self.staged()
            model, checked = staged.model, staged.number
            settings = DecisionSettings(strictness=self._served().strictness)
            for sample in staged.manifest.holdout:
                if checked != self.writer.pointer.staged:
                    now = self.staged()
                    if network_key(now.manifest) != network_key(model):
                        return
                    checked = now.number
                # The next candidate finds a frame that cannot be read, and says so.
                with suppress(EbllError):
                    self.evaluator.refresh(model, settings, self.store.blobs, sample.image)

    def tidy(self) -> None:
        """Prune the store and the caches. A failure undoes nothing, so it is only logged.

        While a candidate is being built, no manifest names its blobs yet, so this does nothing.
        """
        with self._lock:
            if self._busy:
                return
            try:
                prune_store(self.writer, self._settings)
                if self.store.exists():
                    staged = self.staged()
                    holdout = {sample.image for sample in staged.manifest.holdout}
                    waiting = (x for spool in spools(self.store) for x in spool.image_digests())
                    self.evaluator.keep_only(staged.model, holdout.union(waiting))
                    self.evaluator.cache(staged.model).save(holdout)
            except (EbllError, OSError) as error:
                self.pruning_error = f"Pruning failed: {error}"
                log.warning("%s", self.pruning_error)
            else:
                self.pruning_error = ""

    def recover(self) -> None:
        """Fall back to the last good version, if the live one has been damaged since the start."""
        with self._lock:
            self._staged = None
            self.writer.recover()

    @contextmanager
    def _working(self) -> Iterator[None]:
        """Keeps `tidy` from deleting the blobs and features that are made meanwhile."""
        with self._lock:
            self._busy += 1
        try:
            yield
        finally:
            with self._lock:
                self._busy -= 1

    def _build_and_commit(
        self, build: Build, progress: Progress = silent, spool: Spool | None = None
    ) -> Manifest:
        """Optimistic concurrency: the slow part runs without the lock, and is checked under it.

        If another version was committed meanwhile, the candidate is built again on top of it.
        The lock is kept for that only if no picture has to go through the network.
        """
        with self._working():
            while True:
                with self._lock:
                    base, pointer = self.staged(), self.writer.pointer
                candidate = build(base, pointer, progress)
                with self._lock, suppress(_NeedsScoringError):
                    if self.writer.pointer != pointer:
                        base = self.staged()
                        candidate = build(base, self.writer.pointer, _forbid_scoring)
                    return self._commit(candidate, base, spool)

    def _commit(
        self, candidate: Assessment, base: Version | None, spool: Spool | None = None
    ) -> Manifest:
        """Write the version, have the classifier load it, and move the pointer."""
        manifest = self._with_number_and_report(candidate, base)
        before, number = self.writer.pointer, manifest.number
        after = before.model_copy(
            update={
                "staged": number if manifest.origin.accepted else before.staged,
                "next_label": max(before.next_label, manifest.catalog.next_label),
                "next_task": max(before.next_task, manifest.catalog.next_task),
                "rollbacks": before.rollbacks + (manifest.origin.kind == "import"),
            }
        )
        try:
            self.writer.add(manifest)
            if manifest.origin.accepted and not self._needs_promotion(manifest.origin):
                after = after.with_live(number)
                if base:
                    self._prepare(number)
            with spool.locked() if spool else nullcontext():
                if spool and not spool.exists():
                    raise EbllError(f"Job {spool.job} has ended.")
                self._move_pointer(after)
        except BaseException:
            self.writer.abandon(number)
            raise
        return manifest

    def _needs_promotion(self, origin: Origin) -> bool:
        """A rename or the like needs none, unless it would take a staged version along."""
        pointer, is_manual = self.writer.pointer, self._settings.promotion == "manual"
        if pointer.live != pointer.staged:
            return is_manual or bool(self.canaries)
        if self.canaries and origin.kind in ("trained", "merge"):
            return True
        return is_manual and origin.kind in ("quick", "trained")

    def _move_pointer(self, pointer: Pointer) -> None:
        self.writer.commit(pointer)
        # A version that is held open cannot be pruned.
        self._staged = None

    def _with_number_and_report(self, candidate: Assessment, base: Version | None) -> Manifest:
        draft, number = candidate.manifest, self.writer.next_number()
        previous = stored_report(base) if base and draft.origin.kind != "import" else None
        if base and previous and draft.origin.kind == "rename":
            names = zip(base.manifest.catalog.task_names(), draft.catalog.task_names(), strict=True)
            previous = with_trends_renamed(previous, dict(names))
        tasks = draft.catalog.task_names()
        report = build_report(candidate.outcomes, tasks, number, "holdout", previous)
        if candidate.unscored:
            note = (
                f"{candidate.unscored} holdout frames could not be scored in time, so their tasks "
                "are not measured in this version."
            )
            report = report.model_copy(update={"notes": (note, *report.notes)})
        changes = {
            "number": number,
            "parent": base.number if base else 0,
            "created": time.time(),
            "report": self.store.blobs.put(report.model_dump_json().encode()),
            "accuracy": report.accuracy,
        }
        return draft.model_copy(update=changes)

    def _leads_to_staged(self, number: int) -> bool:
        """Whether a version lies on the line of parents from the staged one to the live one."""
        if number <= self.writer.pointer.live:
            return False
        parents = {manifest.number: manifest.parent for manifest in self.store.manifests()}
        step = self.writer.pointer.staged
        while step > number:
            step = parents.get(step, 0)
        return step == number

    def _decision(self, manifest: Manifest, warnings: tuple[str, ...] = ()) -> Decision:
        return decision_on(manifest, self.writer.pointer)._replace(warnings=warnings)


def decision_on(manifest: Manifest, pointer: Pointer) -> Decision:
    """A version counts as live once it has served, even if a later one has followed at once."""
    live = manifest.number in (pointer.live, *pointer.earlier)
    return Decision(manifest.number, manifest.origin.accepted, live, manifest.origin.reason)
