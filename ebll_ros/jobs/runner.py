"""One job from start to end: collect, make the quick version, train, delete the frames."""

import logging
import queue
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import suppress

from ebll_ros.child import run_child, usable_cores
from ebll_ros.errors import EbllError
from ebll_ros.jobs.collect import collect
from ebll_ros.jobs.job import Code, Job, JobError, Request, State
from ebll_ros.registry.registry import Decision
from ebll_ros.store.files import StoreError
from ebll_ros.store.spool import JobSpec
from ebll_ros.store.store import Store

log = logging.getLogger(__name__)

Submit = Callable[[str, str, Callable[[], None]], Decision]
"""`ModelRegistry.submit`, here or in the manager. The callable raises if the job is cancelled."""

_POLL_SECONDS = 0.1
_MOST_RESTARTS = 3
_STORE_WAIT_SECONDS = 300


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


class _CancelledError(Exception):
    pass


class JobRunner:
    def __init__(
        self, store: Store, job: Job, submit: Submit, training_queue: TrainingQueue
    ) -> None:
        self._store, self._job, self._submit, self._training_queue = (
            store,
            job,
            submit,
            training_queue,
        )
        self._spool = job.spool
        self._rollbacks: int | None = None
        self._checked = 0.0

    def run(self) -> None:
        job = self._job
        try:
            if self._spool.exists():
                self._resume()
            else:
                self._learn_requests()
            self._await_turn()
            outcome = State.SUCCEEDED, Code.NONE, self._train()
        except _CancelledError:
            outcome = State.CANCELLED, Code.CANCELLED, job.cancel_reason
        except EbllError as error:
            outcome = State.FAILED, _code_of(error), str(error)
        except Exception as error:
            log.exception("Job %s broke.", job.status.job_id)
            outcome = State.FAILED, Code.TRAINING, f"{type(error).__name__}: {error}"
        state, code, message = outcome
        if state == State.FAILED and self._rolled_back():
            state, code, message = State.CANCELLED, Code.CANCELLED, "The model was rolled back."
        elif state != State.SUCCEEDED and job.status.quick_version and not self._rolled_back():
            message += f" The quick version {job.status.quick_version} stays."
        try:
            self._clean_up()
            job.report(state=state, error_code=code, message=message)
        finally:
            job.done.set()

    def _clean_up(self) -> None:
        job = self._job
        job.set_open(False)
        self._training_queue.leave(job)
        while not job.requests.empty():
            job.requests.get().release()
        try:
            self._spool.delete()
        except StoreError as error:
            job.warn([f"The job's frames could not be deleted. {error}"])

    def _check(self) -> None:
        if time.monotonic() - self._checked > _POLL_SECONDS:
            self._checked = time.monotonic()
            if self._rolled_back():
                self._job.cancel("The model was rolled back.")
        if self._job.cancel_reason:
            raise _CancelledError

    def _rolled_back(self) -> bool:
        with suppress(StoreError):
            return self._rollbacks not in (None, self._store.pointer().rollbacks)
        return False

    def _wait(self, until: Callable[[], bool]) -> None:
        while not until():
            self._check()
            time.sleep(_POLL_SECONDS)

    def _learn_requests(self) -> None:
        job, store = self._job, self._store
        if not store.exists():
            job.report(message="Waiting for the manager to create the store.")
            deadline = time.monotonic() + _STORE_WAIT_SECONDS
            self._wait(lambda: store.exists() or time.monotonic() > deadline)
            if not store.exists():
                raise StoreError(f"No manager has created the store {store.path}. Is it running?")
        pointer = store.pointer()
        size = store.version(pointer.staged).manifest.architecture.image_size
        self._rollbacks = pointer.rollbacks
        self._spool.create(
            JobSpec(task=job.status.task, rollbacks=pointer.rollbacks, settings=job.training)
        )
        for number, request in enumerate(self._requests(), 1):
            try:
                job.report(request=number, **self._take(number, request, size))
            except EbllError as error:
                # The task stays open, so that one spoiled label does not cost the others.
                if not job.status.quick_version or isinstance(error, StoreError):
                    raise
                self._spool.take_file(number).unlink(missing_ok=True)
                job.set_open(True)
                message = f"{error} The task stays open."
                job.report(state=State.OPEN, error_code=_code_of(error), message=message)

    def _requests(self) -> Iterator[Request]:
        job = self._job
        deadline = time.monotonic() + job.lesson.open_task_timeout
        while job.accepting or not job.requests.empty():
            self._check()
            if time.monotonic() > deadline:
                job.set_open(False)
            with suppress(queue.Empty):
                yield job.requests.get(timeout=_POLL_SECONDS)
                deadline = time.monotonic() + job.lesson.open_task_timeout

    def _take(self, number: int, request: Request, size: int) -> dict[str, object]:
        """Collect a request's frames and make their quick version. Gives the status after it."""
        job = self._job
        if request.frames is None:
            return {"state": State.QUEUED, "error_code": Code.NONE, "message": ""}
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
            collect(job, request, size, self._check).write(self._spool.take_file(number))
        finally:
            request.release()
        return self._quick(State.OPEN if request.more_follow else State.QUEUED)

    def _quick(self, then: State) -> dict[str, object]:
        decision = self._decide("")
        if not decision.accepted:
            raise JobError(
                Code.REFUSED, f"Version {decision.version} is refused. {decision.reason}"
            )
        return {"state": then, "quick_version": decision.version, "message": _outcome(decision)}

    def _resume(self) -> None:
        order = self._spool.order()
        self._rollbacks = order.rollbacks
        if not self._spool.takes():
            raise JobError(Code.INTERRUPTED, "A restart interrupted collection. Teach it again.")
        if order.restarts >= _MOST_RESTARTS:
            raise JobError(Code.INTERRUPTED, f"The job was interrupted {order.restarts + 1} times.")
        order.model_copy(update={"restarts": order.restarts + 1}).write(self._spool.order_file)
        self._job.report(**self._quick(State.QUEUED))

    def _await_turn(self) -> None:
        self._training_queue.join(self._job)
        self._job.report(state=State.QUEUED)
        self._wait(lambda: self._training_queue.waiting[0] is self._job)

    def _train(self) -> str:
        job = self._job
        decision = self._train_with(job.training.method)
        message = _outcome(decision)
        if not decision.accepted and job.training.method != "frozen":
            # Later jobs need this task's head, encoder and Fisher on the network that stays.
            job.warn([message])
            decision = self._train_with("frozen")
            kept = decision.version if decision.accepted else job.status.quick_version
            return f"{message} Version {kept} knows the task, on the network as it was."
        if not decision.accepted:
            return f"{message} The quick version {job.status.quick_version} stays."
        job.count(trained_version=decision.version)
        return message

    def _train_with(self, method: str) -> Decision:
        job = self._job
        if not self._spool.update_file(method).exists():
            threads = job.lesson.training_threads or max(1, usable_cores() - 1)
            arguments = [str(self._store.path), self._spool.job, method, str(threads)]
            self._progress("starting", 0, 1)
            try:
                run_child(
                    "ebll_ros.training.process",
                    arguments,
                    self._progress,
                    self._check,
                    job.lesson.training_timeout,
                )
            except EbllError as error:
                raise JobError(Code.TRAINING, f"Training failed. {error}") from error
        return self._decide(method)

    def _progress(self, stage: str, done: int, total: int) -> None:
        job, paused = self._job, self._training_queue.paused
        if paused.is_set():
            job.report(state=State.PAUSED)
            self._wait(lambda: not paused.is_set())
        tell = job.count if job.status.state == State.TRAINING else job.report
        tell(state=State.TRAINING, stage=stage, progress=done / max(total, 1))

    def _decide(self, method: str) -> Decision:
        self._job.report(state=State.CHECKING)
        decision = self._submit(self._spool.job, method, self._check)
        self._job.warn(decision.warnings)
        return decision


def _outcome(decision: Decision) -> str:
    fate = "is live" if decision.live else "awaits promotion" if decision.accepted else "is refused"
    return f"Version {decision.version} {fate}. {decision.reason}"


def _code_of(error: EbllError) -> Code:
    if isinstance(error, JobError):
        return error.code
    return Code.STORE if isinstance(error, StoreError) else Code.BAD_REQUEST
