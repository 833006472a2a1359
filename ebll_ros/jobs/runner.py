"""Runs one job from start to end: the quick step, the training step, and deleting its frames."""

import logging
from contextlib import suppress
from typing import NamedTuple

from ebll_ros.errors import EbllError
from ebll_ros.jobs.context import ROLLED_BACK, JobContext, StoppedError, Submit
from ebll_ros.jobs.job import Code, Job, State, code_of
from ebll_ros.jobs.quick_step import QuickStep
from ebll_ros.jobs.training_queue import TrainingQueue
from ebll_ros.jobs.training_step import TrainingStep
from ebll_ros.registry.decision import decision_on
from ebll_ros.registry.submissions import QUICK
from ebll_ros.store.files import StoreError
from ebll_ros.store.store import Store

log = logging.getLogger(__name__)


class _Ending(NamedTuple):
    state: State
    code: Code
    message: str


class JobRunner:
    def __init__(
        self, store: Store, job: Job, submit: Submit, training_queue: TrainingQueue
    ) -> None:
        self._context = JobContext(store, job, submit)
        self._job = job
        self._spool = job.spool
        self._queue = training_queue

    def run(self) -> None:
        """The job's thread. It reports how the job ended, whatever goes wrong."""
        job = self._job
        try:
            ending = self._attempt()
            job.stop_accepting()
            while not job.requests.empty():
                job.requests.get().release()
            if job.suspended and ending.state != State.SUCCEEDED and self._suspend():
                job.report(message="The learner was shut down. The job goes on at its next start.")
            else:
                state, code, message = self._end(ending)
                job.report(state=state, error_code=code, message=message)
        finally:
            self._queue.leave(job)
            job.done.set()

    def _attempt(self) -> _Ending:
        try:
            QuickStep(self._context).run()
            self._job.is_collected = True
            if self._job.quick_only:
                return _Ending(State.SUCCEEDED, Code.NONE, self._job.status.message)
            message = TrainingStep(self._context, self._queue).run()
            return _Ending(State.SUCCEEDED, Code.NONE, message)
        except StoppedError:
            reason = self._job.cancel_reason or "The learner was shut down during collection."
            return _Ending(State.CANCELLED, Code.CANCELLED, reason)
        except EbllError as error:
            return _Ending(State.FAILED, code_of(error), str(error))
        except Exception as error:
            log.exception("Job %s failed unexpectedly.", self._job.status.job_id)
            return _Ending(State.FAILED, Code.TRAINING, f"{type(error).__name__}: {error}")

    def _suspend(self) -> bool:
        """Leave the spool for the next start, if it holds a lesson. Says whether it does."""
        if self._job.cancel_reason or not self._spool.batches():
            return False
        # Write the count of restarts as it was before this run, which has not crashed.
        if self._context.spec:
            with suppress(StoreError):
                self._context.spec.write(self._spool.spec_file)
        return True

    def _end(self, ending: _Ending) -> _Ending:
        """Delete the frames, after which the manager commits nothing more for this job.

        It may have committed a version whose reply the job never saw. That version counts.
        """
        job = self._job
        try:
            with self._spool.locked():
                if ending.state != State.SUCCEEDED:
                    with suppress(StoreError):
                        ending = self._with_committed_versions(ending)
                self._spool.delete()
        except (StoreError, OSError) as error:
            job.warn([f"The job's frames could not be deleted. {error}"])
        if ending.state == State.SUCCEEDED:
            return ending
        if self._context.was_rolled_back():
            return _Ending(State.CANCELLED, Code.CANCELLED, job.cancel_reason or ROLLED_BACK)
        if removal := self._context.removal():
            return _Ending(State.CANCELLED, Code.CANCELLED, removal)
        if quick := job.status.quick_version:
            return ending._replace(message=f"{ending.message} The quick version {quick} stays.")
        return ending

    def _with_committed_versions(self, ending: _Ending) -> _Ending:
        job = self._job
        accepted = [each for each in self._spool.versions() if each.origin.accepted]
        for manifest in accepted:
            if manifest.origin.method == QUICK:
                job.count(quick_version=manifest.number)
            elif not self._context.was_rolled_back():
                if manifest.origin.method == job.training.method:
                    job.count(trained_version=manifest.number)
                decision = decision_on(manifest, self._context.store.pointer())
                return _Ending(State.SUCCEEDED, Code.NONE, decision.describe())
        return ending
