"""Turns what a job has left in its spool into a version: the quick one, or the trained one."""

from collections.abc import Callable, Collection
from contextlib import nullcontext

from ebll_ros.errors import EbllError
from ebll_ros.evaluation.evaluator import Evaluator
from ebll_ros.progress import Progress
from ebll_ros.readout.statistics import BACKGROUND
from ebll_ros.registry.background import BackgroundWork
from ebll_ros.registry.candidates import Candidates, with_unused_ids
from ebll_ros.registry.changes import Change, Draft, LessonFrames, with_origin
from ebll_ros.registry.commits import Committer
from ebll_ros.registry.decision import Decision, decision_on
from ebll_ros.registry.lookalikes import lookalike_warnings
from ebll_ros.registry.shared_writer import SharedWriter
from ebll_ros.settings.serving import DecisionSettings
from ebll_ros.store.files import DamagedError
from ebll_ros.store.manifest import Manifest, Origin, Pointer
from ebll_ros.store.spool import Spool, lesson_frames
from ebll_ros.store.version import Version
from ebll_ros.training.update import Update

QUICK = ""
"""The method that a job submits to ask for its quick version."""
UNDONE = "The lesson was undone."


class _JobChange(Change):
    """A step of a job. `origin.submission` names it, so that it is committed only once."""

    spool: Spool
    origin: Origin

    def __init__(self, spool: Spool, candidates: Candidates) -> None:
        self.spool = spool
        self._spec = spool.spec()
        self._candidates = candidates

    def check_job(self, pointer: Pointer) -> None:
        if not self.spool.exists():
            raise EbllError(f"Job {self.spool.job} has ended.")
        if pointer.has_cancelled(self.spool.job, self._spec.rollbacks):
            raise EbllError("The model was rolled back since this job began.")

    def check_not_undone(self, base: Version) -> None:
        if self.spool.job in base.manifest.undone:
            raise EbllError(UNDONE)

    def lesson_in(self, manifest: Manifest, batches: Collection[int]) -> LessonFrames:
        """The frames of those `batches` that the job's quick lesson in `manifest` holds."""
        takes = {
            x: ids for x, ids in manifest.lessons[self.spool.job].takes.items() if x in batches
        }
        frames, labels = lesson_frames(self.spool, takes, manifest.catalog)
        held, held_labels = lesson_frames(self.spool, takes, manifest.catalog, held=True)
        return LessonFrames(self.spool, frames + held, labels + held_labels)


class _QuickChange(_JobChange):
    """Adds the job's newest batch of frames to the statistics."""

    def __init__(
        self,
        spool: Spool,
        candidates: Candidates,
        evaluator: Evaluator,
        background: BackgroundWork,
        served: Callable[[], DecisionSettings],
    ) -> None:
        super().__init__(spool, candidates)
        self._evaluator = evaluator
        self._background = background
        self._served = served
        self._batch = max(spool.batches(), default=0)
        self._taught: set[str] = set()
        self._left_out: dict[str, str] = {}
        """Why each was."""
        submission = f"{spool.job}:{self._batch}"
        self.origin = Origin(kind="quick", task=self._spec.task, submission=submission)

    def load(self) -> None:
        frames = [frame.image for frame in self.spool.frames([self._batch])]
        self._background.borrow_features(self.spool, frames)

    def leave_out(self, labels: Collection[str], reason: str) -> bool:
        """One look-alike must not cost the other labels of a folder."""
        blamed = self._taught.intersection(labels)
        if not blamed or blamed == self._taught:
            return False
        self._left_out |= dict.fromkeys(blamed, reason)
        return True

    def onto(self, base: Version, pointer: Pointer, progress: Progress) -> Draft:
        self.check_job(pointer)
        self.check_not_undone(base)
        start = with_unused_ids(base, pointer)
        manifest, advice = self._candidates.quick(start, self.spool, progress, self._left_out)
        lesson = self.lesson_in(manifest, [self._batch])
        self._taught = {manifest.catalog.labels[x] for x in set(lesson.labels) - {BACKGROUND}}
        left_out = [
            f"{label!r} is left out of this lesson, since the gate refuses it. {reason}"
            for label, reason in self._left_out.items()
        ]
        strictness = self._served().strictness
        lookalikes = lookalike_warnings(self._evaluator, base.model, strictness, self.spool)
        return Draft(with_origin(manifest, self.origin), (*left_out, *advice, *lookalikes), lesson)


class _TrainedChange(_JobChange):
    """Puts the result of the job's training in place of its quick lesson."""

    def __init__(self, spool: Spool, candidates: Candidates, method: str) -> None:
        super().__init__(spool, candidates)
        if not method.replace("-", "").isalnum():
            raise EbllError(f"{method!r} is not the name of a method.")
        self.origin = Origin(
            kind="trained",
            task=self._spec.task,
            method=method,
            submission=f"{spool.job}:{method}",
            settings=self._spec.settings.model_dump(mode="json") | {"method": method},
        )

    def load(self) -> None:
        self._update = Update.load(self.spool.update_file(self.origin.method))

    def onto(self, base: Version, pointer: Pointer, progress: Progress) -> Draft:
        self.check_job(pointer)
        self.check_not_undone(base)
        manifest = self._candidates.trained(base.manifest, self.spool.job, self._update, progress)
        lesson = self.lesson_in(base.manifest, self.spool.batches())
        origin = self.origin.model_copy(update={"reason": self._update.summary})
        return Draft(with_origin(manifest, origin), self._update.notes, lesson)


class Submissions:
    def __init__(
        self,
        shared: SharedWriter,
        committer: Committer,
        candidates: Candidates,
        evaluator: Evaluator,
        background: BackgroundWork,
        served: Callable[[], DecisionSettings],
    ) -> None:
        self._shared = shared
        self._committer = committer
        self._candidates = candidates
        self._evaluator = evaluator
        self._background = background
        self._served = served

    def submit(self, job: str, method: str, progress: Progress) -> Decision:
        """Make and judge a job's quick version or, given a `method`, its trained version.

        Submitting again gives the first decision. If the job ends meanwhile, or `progress`
        raises, the store stays as it was.
        """
        store = self._shared.store
        spool = Spool(store, job)
        if not (job.isalnum() and spool.exists() and spool.batches()):
            raise EbllError(f"{store.path} holds no frames of job {job!r}.")
        try:
            with self._background.awaited() if method == QUICK else nullcontext():
                return self._commit_once(self._change_for(spool, method), progress)
        except DamagedError:
            # A file that is missing because the job was cancelled is no damage.
            if not spool.exists():
                raise EbllError(f"Job {job} has ended.") from None
            raise

    def _change_for(self, spool: Spool, method: str) -> _JobChange:
        if method != QUICK:
            return _TrainedChange(spool, self._candidates, method)
        return _QuickChange(
            spool, self._candidates, self._evaluator, self._background, self._served
        )

    def _commit_once(self, change: _JobChange, progress: Progress) -> Decision:
        def checked_progress(stage: str, done: int, total: int) -> None:
            change.check_job(self._shared.pointer)
            progress(stage, done, total)

        change.check_job(self._shared.pointer)
        for manifest in change.spool.versions():
            if manifest.origin.submission == change.origin.submission:
                with self._shared.lock:
                    return decision_on(manifest, self._shared.pointer)
        return self._committer.commit(change, checked_progress)
