"""The one way into the store for a new version: draft it, score it, write it and roll it out."""

import time
from contextlib import nullcontext, suppress
from typing import NamedTuple

from ebll_ros.errors import EbllError
from ebll_ros.evaluation.reports.report import Report, build_report, with_trends_renamed
from ebll_ros.evaluation.version_reports import stored_report
from ebll_ros.progress import Progress, silent
from ebll_ros.registry.assessment import Assessment, Assessor
from ebll_ros.registry.changes import Change
from ebll_ros.registry.decision import Decision, decision_on
from ebll_ros.registry.shared_writer import SharedWriter
from ebll_ros.store.files import StoreError
from ebll_ros.store.kinds import RULES
from ebll_ros.store.manifest import Manifest, Pointer
from ebll_ros.store.spool import Spool
from ebll_ros.store.version import Version

_ATTEMPTS_WITHOUT_LOCK = 3


class _Candidate(NamedTuple):
    """A scored draft, and the version that it builds on. A store's first version has none."""

    assessment: Assessment
    warnings: tuple[str, ...]
    base: Version | None


class _SlowWorkError(Exception):
    pass


def _forbid_slow_work(stage: str, done: int, total: int) -> None:
    """A `Progress` for work under the lock. It is only called before slow work, such as scoring."""
    raise _SlowWorkError


class Committer:
    """Commits take turns, but drafting and scoring hold nobody up.

    Nothing here depends on the kind of a version, other than through its row in `RULES`.
    """

    def __init__(
        self, shared: SharedWriter, assessor: Assessor, manual_promotion: bool | None
    ) -> None:
        self._shared = shared
        self._writer = shared.writer
        self._assessor = assessor
        self._manual_promotion = manual_promotion

    def commit(self, change: Change, progress: Progress = silent) -> Decision:
        """If `progress` raises, the store stays as it was."""
        with self._shared.working():
            change.load()
            with self._shared.lock:
                if not self._writer.pointer.staged:
                    draft = change.from_nothing(progress)
                    assessment = self._assessor.assess(draft, None, silent)
                    return self._write(_Candidate(assessment, draft.warnings, None), change.spool)
            return self._commit_onto_staged(change, progress)

    def _commit_onto_staged(self, change: Change, progress: Progress) -> Decision:
        """Optimistic concurrency: the slow part runs without the lock, and is checked under it.

        If another version was committed meanwhile, the candidate is built again on top of it.
        The lock is kept for that only if no picture has to go through the network, or if the
        change has been overtaken so often that it might never end.
        """
        attempt = 0
        while True:
            attempt += 1
            with self._shared.lock:
                base = self._shared.staged()
                pointer = self._writer.pointer
            candidate = self._build(change, base, pointer, progress, attempt > 1)
            with self._shared.lock, suppress(_SlowWorkError):
                if _draft_inputs(self._writer.pointer) != _draft_inputs(pointer):
                    base = self._shared.staged()
                    pointer = self._writer.pointer
                    locked = _forbid_slow_work if attempt < _ATTEMPTS_WITHOUT_LOCK else progress
                    candidate = self._build(change, base, pointer, locked, is_rebuilt=True)
                return self._write(candidate, change.spool)

    def _build(
        self, change: Change, base: Version, pointer: Pointer, progress: Progress, is_rebuilt: bool
    ) -> _Candidate:
        while True:
            draft = change.onto(base, pointer, progress)
            assessment = self._assessor.assess(draft, base, progress, is_rebuilt)
            if not change.leave_out(assessment.blamed, assessment.manifest.origin.reason):
                return _Candidate(assessment, draft.warnings, base)

    def _write(self, candidate: _Candidate, spool: Spool | None) -> Decision:
        """Write the version, have the classifier load it, and move the pointer."""
        manifest = self._with_number_and_report(candidate)
        pointer = self._pointer_after(manifest)
        try:
            self._writer.add(manifest)
            # No classifier can have opened a store that has no version yet.
            if candidate.base and pointer.live == manifest.number:
                self._shared.prepare(manifest.number)
            with spool.locked() if spool else nullcontext():
                if spool and not spool.exists():
                    raise EbllError(f"Job {spool.job} has ended.")
                self._shared.move_pointer(pointer)
        except BaseException:
            self._writer.abandon(manifest.number)
            raise
        if pointer.staged == manifest.number:
            # Its readouts have been solved for the gate, and the next lesson starts from them.
            with suppress(StoreError):  # It is committed, even if it cannot be read just now.
                self._shared.staged().model = candidate.assessment.model
        if not candidate.base:
            self._writer.ensure_id()
        return decision_on(manifest, pointer, candidate.warnings)

    def _pointer_after(self, manifest: Manifest) -> Pointer:
        """A version that the gate has refused is kept, but only its IDs count."""
        pointer = self._writer.pointer.with_ids_of(manifest.catalog)
        if not manifest.origin.accepted:
            return pointer
        rules = RULES[manifest.origin.kind]
        return pointer.with_new(manifest.number, rules, self._manual_promotion)

    def _with_number_and_report(self, candidate: _Candidate) -> Manifest:
        number = self._writer.next_number()
        report = _report(candidate.assessment, candidate.base, number)
        changes = {
            "number": number,
            "parent": candidate.base.number if candidate.base else 0,
            "created": time.time(),
            "report": self._shared.store.blobs.put(report.model_dump_json().encode()),
            "accuracy": report.accuracy,
        }
        return candidate.assessment.manifest.model_copy(update=changes)


def _draft_inputs(pointer: Pointer) -> tuple[int, ...]:
    """All that a draft takes from the pointer. A promotion, for example, changes none of it."""
    return pointer.staged, pointer.rollbacks, pointer.next_label, pointer.next_task


def _report(assessment: Assessment, base: Version | None, number: int) -> Report:
    catalog = assessment.manifest.catalog
    previous = None
    if base and RULES[assessment.manifest.origin.kind].keeps_trends:
        # A report knows a task by its name, which may have changed.
        new_names = {
            task.name: catalog.tasks[task_id].name
            for task_id, task in base.manifest.catalog.tasks.items()
            if task_id in catalog.tasks
        }
        previous = with_trends_renamed(stored_report(base), new_names)
    report = build_report(assessment.outcomes, catalog.task_names(), number, "holdout", previous)
    if not assessment.unscored:
        return report
    note = (
        f"{assessment.unscored} holdout frames could not be scored in time, so their tasks "
        "are not measured in this version."
    )
    return report.model_copy(update={"notes": (note, *report.notes)})
