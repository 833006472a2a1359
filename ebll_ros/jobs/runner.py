"""Runs one job from start to end: collect, make the quick version, train, delete the frames."""

import logging
import queue
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

from ebll_ros.child import run_child, usable_cores
from ebll_ros.errors import EbllError
from ebll_ros.jobs import time_left
from ebll_ros.jobs.collect import collect, frames_to_record
from ebll_ros.jobs.job import Code, Job, JobError, Request, State
from ebll_ros.registry.decision import Decision, decision_on
from ebll_ros.registry.submissions import QUICK
from ebll_ros.settings.model import RANDOM
from ebll_ros.store.files import StoreError, UnreadableError, writing
from ebll_ros.store.spool import JobSpec
from ebll_ros.store.store import Store
from ebll_ros.training.update import Update

log = logging.getLogger(__name__)

Submit = Callable[[str, str, Callable[[], None]], Decision]
"""Calls `ModelRegistry.submit` with a job's ID and a method, in this process or in the manager.

While it waits it calls its third argument, which raises if the job is to stop.
"""

_POLL_SECONDS = 0.1
_MOST_RESTARTS = 3
_READ_RETRIES = 8
"""Each waits twice as long as the one before: 25 seconds in all."""
_STORE_WAIT_SECONDS, _WAIT_REPORT_SECONDS = 300, 0.5
_ROLLED_BACK = "The model was rolled back."


class TrainingQueue:
    """Jobs train one at a time, in the order in which they became ready."""

    def __init__(self) -> None:
        self.paused = threading.Event()
        self.waiting: list[Job] = []

    def join(self, job: Job) -> None:
        if job not in self.waiting:
            self.waiting.append(job)

    def leave(self, job: Job) -> None:
        if job in self.waiting:
            self.waiting.remove(job)


class _StoppedError(Exception):
    """The job has been cancelled or suspended."""


class _Ending(NamedTuple):
    state: State
    code: Code
    message: str


class JobRunner:
    def __init__(
        self, store: Store, job: Job, submit: Submit, training_queue: TrainingQueue
    ) -> None:
        self._store, self._job, self._submit = store, job, submit
        self._queue = training_queue
        self._spool = job.spool
        self._spec: JobSpec | None = None
        self._checked = 0.0
        self._time_left = time_left.TimeLeft(trains=True)
        self._message = ""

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
            if self._spool.exists():
                self._resume()
            else:
                self._learn_requests()
            if self._job.quick_only:
                return _Ending(State.SUCCEEDED, Code.NONE, self._job.status.message)
            self._await_turn()
            return _Ending(State.SUCCEEDED, Code.NONE, self._train())
        except _StoppedError:
            reason = self._job.cancel_reason or "The learner was shut down during collection."
            return _Ending(State.CANCELLED, Code.CANCELLED, reason)
        except EbllError as error:
            return _Ending(State.FAILED, _code_of(error), str(error))
        except Exception as error:
            log.exception("Job %s failed unexpectedly.", self._job.status.job_id)
            return _Ending(State.FAILED, Code.TRAINING, f"{type(error).__name__}: {error}")

    def _learn_requests(self) -> None:
        """Collect the frames of each request, and have a quick version made of each."""
        job, store = self._job, self._store
        if not store.exists():
            self._await_store()
        job.first_request = None
        pointer = store.pointer()
        manifest = store.version(pointer.staged).manifest
        size = manifest.architecture.image_size
        if manifest.founding.get("weights") == RANDOM:
            # Such a network cannot tell an object from its scenery, and its user wants no download.
            job.training = job.training.model_copy(update={"find_objects": False})
        self._spec = JobSpec(
            task=job.status.task,
            rollbacks=pointer.rollbacks,
            newest_version=pointer.newest,
            settings=job.training,
        )
        self._spool.create(self._spec)
        failure = None
        for number, request in enumerate(self._requests(), 1):
            try:
                job.report(request=number, **self._learn_request(number, request, size))
            except EbllError as error:
                # The task stays open, so that one spoiled label does not cost the others.
                has_others = job.status.quick_version or not job.requests.empty()
                if not has_others or isinstance(error, StoreError):
                    raise
                failure = error
                self._drop_batch(number, request.label, error)
                job.reopen()
                message = f"{error} The task stays open."
                job.report(state=State.OPEN, error_code=_code_of(error), message=message)
        if failure and not job.status.quick_version:
            raise failure

    def _await_store(self) -> None:
        """A camera is recorded meanwhile, and the status says when there are frames enough."""
        job, deadline = self._job, time.monotonic() + _STORE_WAIT_SECONDS
        request, reported = job.first_request, 0.0
        assert request
        while not self._store.exists():
            self._check()
            if time.monotonic() > deadline:
                path = self._store.path
                raise StoreError(f"No manager has created the store {path}. Is it running?")
            if time.monotonic() > reported + _WAIT_REPORT_SECONDS:
                reported, message = time.monotonic(), "Waiting for the manager to create the store."
                seen, has_ended = request.recorded() if request.recorded else (0, False)
                if (seen and has_ended) or 0 < frames_to_record(request.wanted) <= seen:
                    request.release()
                    message += " The lesson has been recorded, so the object can be put down."
                elif request.recorded:
                    message += " The lesson is being recorded: hold the object in view."
                counts = {"frames_wanted": request.wanted, "frames_seen": seen}
                job.report(label=request.label, message=message, **counts)
            time.sleep(_POLL_SECONDS)

    def _drop_batch(self, number: int, label: str, error: EbllError) -> None:
        """Give up one request's frames. The warning stays in the status until the job ends."""
        self._spool.batch_file(number).unlink(missing_ok=True)
        name = f" ({label!r})" if label else ""
        self._job.warn([f"Request {number}{name} of this task was not learned. {error}"])

    def _requests(self) -> Iterator[Request]:
        job = self._job
        deadline = time.monotonic() + job.lesson.open_task_timeout
        while job.accepting or not job.requests.empty():
            self._check()
            if time.monotonic() > deadline:
                job.stop_accepting()
            with suppress(queue.Empty):
                yield job.requests.get(timeout=_POLL_SECONDS)
                deadline = time.monotonic() + job.lesson.open_task_timeout

    def _learn_request(self, number: int, request: Request, size: int) -> dict[str, object]:
        """Gives the fields of the job's status that have changed."""
        job = self._job
        if request.frames is None:
            return {"state": State.QUEUED, "error_code": Code.NONE, "message": ""}
        with writing(self._spool.folder):
            self._spool.early_file.unlink(missing_ok=True)
        job.report(
            state=State.COLLECTING,
            request=number,
            label=request.label,
            frames_wanted=request.wanted,
            frames_seen=0,
            frames_kept=0,
            error_code=Code.NONE,
            message="",
        )
        try:
            known = self._store.version(self._store.pointer().staged).manifest.catalog
            batch = collect(job, request, size, self._check)
            batch.knowing(known).write(self._spool.batch_file(number))
        finally:
            request.release()
        return self._make_quick_version(State.OPEN if request.more_follow else State.QUEUED)

    def _make_quick_version(self, then: State) -> dict[str, object]:
        decision = self._decide(QUICK)
        if not decision.accepted:
            raise JobError(Code.REFUSED, _describe(decision))
        return {"state": then, "quick_version": decision.version, "message": _describe(decision)}

    def _resume(self) -> None:
        spec = self._spec = self._spool.spec()
        if not self._spool.batches():
            raise JobError(Code.INTERRUPTED, "A restart interrupted collection. Teach it again.")
        if spec.restarts >= _MOST_RESTARTS:
            raise JobError(Code.INTERRUPTED, f"The job was interrupted {spec.restarts + 1} times.")
        # This run counts as a crash in advance. An orderly stop takes that back, in `_suspend`.
        spec.model_copy(update={"restarts": spec.restarts + 1}).write(self._spool.spec_file)
        while True:
            try:
                self._job.report(**self._make_quick_version(State.QUEUED))
                return
            except EbllError as error:
                *earlier, last = self._spool.batches()
                if not earlier or isinstance(error, StoreError):
                    raise
                self._drop_batch(last, "", error)

    def _await_turn(self) -> None:
        self._queue.join(self._job)
        self._job.report(state=State.QUEUED)
        self._wait(lambda: self._queue.waiting[0] is self._job)

    def _train(self) -> str:
        """Gives the job's last message."""
        job = self._job
        decision = self._train_with(job.training.method)
        message = _describe(decision)
        if not decision.accepted and job.training.method != "frozen":
            # Later trainings need this task's head and encoder, on the network that stays.
            job.warn([message])
            decision = self._train_with("frozen")
            kept = decision.version if decision.accepted else job.status.quick_version
            return f"{message} Version {kept} knows the task, on the network as it was."
        if not decision.accepted:
            return f"{message} The quick version {job.status.quick_version} stays."
        job.count(trained_version=decision.version)
        return message

    def _train_with(self, method: str) -> Decision:
        result = self._spool.update_file(method)
        if not result.exists():
            self._run_training(method)
        try:
            return self._decide(method)
        except EbllError as error:
            staged = self._store.version(self._store.pointer().staged)
            if self._was_rolled_back() or Update.load(result).fits(staged.manifest):
                raise JobError(_code_of(error, Code.TRAINING), str(error)) from error
        # The result is for a network that has been replaced, as can happen across a restart.
        self._run_training(method)
        return self._decide(method)

    def _run_training(self, method: str) -> None:
        lesson = self._job.lesson
        threads = lesson.training_threads or max(1, usable_cores() - 1)
        arguments = [str(self._store.path), self._spool.job, method, str(threads)]
        arguments.append(str(lesson.training_cpu_share))
        self._time_left = time_left.TimeLeft(trains=method != "frozen")
        if self._job.training.find_objects and self._job.training.segmenter:
            self._time_left = time_left.ObjectTimeLeft()
        self._message = self._job.status.message
        self._on_progress("starting", 0, 1)
        try:
            run_child(
                "ebll_ros.training.process",
                arguments,
                self._on_progress,
                self._check,
                lesson.training_timeout,
            )
        except EbllError as error:
            raise JobError(Code.TRAINING, f"Training failed. {error}") from error
        finally:
            self._job.status = replace(self._job.status, message=self._message)

    def _on_progress(self, stage: str, done: int, total: int) -> None:
        """The training process waits until this returns, which is how it is paused."""
        job, paused = self._job, self._queue.paused
        if paused.is_set():
            job.report(state=State.PAUSED, message=self._message)
            since = time.monotonic()
            self._wait(lambda: not paused.is_set())
            self._time_left.skip(time.monotonic() - since)
        share_done, message = done / max(total, 1), self._message
        if seconds := self._time_left.seconds(stage, share_done):
            message = f"{time_left.describe(seconds)} {message}"
        report = job.count if job.status.state == State.TRAINING else job.report
        report(state=State.TRAINING, stage=stage, progress=share_done, message=message)

    def _decide(self, method: str) -> Decision:
        self._job.report(state=State.CHECKING)
        decision = self._submit_with_retries(method)
        self._job.warn(decision.warnings)
        return decision

    def _submit_with_retries(self, method: str) -> Decision:
        """A read error may pass, and a job that fails deletes its frames."""
        for attempt in range(_READ_RETRIES):
            with suppress(UnreadableError):
                return self._submit(self._spool.job, method, self._check)
            for _ in range(2**attempt):
                time.sleep(_POLL_SECONDS)
                self._check()
        return self._submit(self._spool.job, method, self._check)

    def _suspend(self) -> bool:
        """Leave the spool for the next start, if it holds a lesson. Says whether it does."""
        if self._job.cancel_reason or not self._spool.batches():
            return False
        # Write the count of restarts as it was before this run, which has not crashed.
        if self._spec:
            with suppress(StoreError):
                self._spec.write(self._spool.spec_file)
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
        if self._was_rolled_back():
            return _Ending(State.CANCELLED, Code.CANCELLED, job.cancel_reason or _ROLLED_BACK)
        if quick := job.status.quick_version:
            return ending._replace(message=f"{ending.message} The quick version {quick} stays.")
        return ending

    def _with_committed_versions(self, ending: _Ending) -> _Ending:
        job = self._job
        for manifest in (each for each in self._spool.versions() if each.origin.accepted):
            if manifest.origin.kind == "quick":
                job.count(quick_version=manifest.number)
            elif not self._was_rolled_back():
                if manifest.origin.method == job.training.method:
                    job.count(trained_version=manifest.number)
                message = _describe(decision_on(manifest, self._store.pointer()))
                return _Ending(State.SUCCEEDED, Code.NONE, message)
        return ending

    def _check(self) -> None:
        """Raises if the job is to stop. Everything that takes long calls this now and then."""
        if time.monotonic() - self._checked > _POLL_SECONDS:
            self._checked = time.monotonic()
            if self._was_rolled_back():
                self._job.cancel(_ROLLED_BACK)
        if self._job.cancel_reason or self._job.suspended:
            raise _StoppedError

    def _was_rolled_back(self) -> bool:
        with suppress(StoreError):
            return bool(self._spec and self._spec.rollbacks != self._store.pointer().rollbacks)
        return False

    def _wait(self, until: Callable[[], bool]) -> None:
        while not until():
            self._check()
            time.sleep(_POLL_SECONDS)
        self._check()


def _describe(decision: Decision) -> str:
    fate = "is live" if decision.live else "awaits promotion" if decision.accepted else "is refused"
    return f"Version {decision.version} {fate}. {decision.reason}"


def _code_of(error: EbllError, otherwise: Code = Code.BAD_REQUEST) -> Code:
    if isinstance(error, JobError):
        return error.code
    return Code.STORE if isinstance(error, StoreError) else otherwise
