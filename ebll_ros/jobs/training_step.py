"""A job's second step: wait for its turn, train in a child process, and submit the result."""

import time
from collections.abc import Callable
from dataclasses import replace

from ebll_ros.child import ChildLostError, run_child, usable_cores
from ebll_ros.errors import EbllError
from ebll_ros.jobs import time_left
from ebll_ros.jobs.context import JobContext
from ebll_ros.jobs.job import Code, JobError, State, code_of
from ebll_ros.jobs.training_queue import TrainingQueue
from ebll_ros.registry.decision import Decision
from ebll_ros.store.spool import JobSpec
from ebll_ros.training.update import Update

_KEPT_SECONDS = 86400
"""For so long after a first lost training, the frames wait for another."""


class TrainingStep:
    """It joins the queue. The caller leaves it, once the job has ended."""

    def __init__(self, context: JobContext, training_queue: TrainingQueue) -> None:
        self._context = context
        self._job = context.job
        self._spool = context.job.spool
        self._queue = training_queue
        self._time_left = time_left.TimeLeft(trains=True)
        self._message = ""

    def run(self) -> str:
        """Gives the job's last message."""
        job = self._job
        self._await_turn()
        decision = self._train_with(job.training.method)
        message = decision.describe()
        if decision.accepted:
            job.count(trained_version=decision.version)
            return message
        if job.training.method == "frozen":
            return f"{message} The quick version {job.status.quick_version} stays."
        # Later trainings need this task's head and encoder, on the network that stays.
        job.warn([message])
        decision = self._train_with("frozen")
        kept = decision.version if decision.accepted else job.status.quick_version
        return f"{message} Version {kept} knows the task, on the network as it was."

    def _await_turn(self) -> None:
        self._queue.join(self._job)
        self._job.report(state=State.QUEUED)
        self._wait(lambda: self._queue.waiting[0] is self._job)

    def _wait(self, until: Callable[[], bool]) -> None:
        """A queue or a pause may last, and must not keep the frames of a lost training for ever."""

        def is_over() -> bool:
            lost = self._spec.lost_trainings
            if lost and time.time() > lost[0] + _KEPT_SECONDS:
                raise JobError(Code.TRAINING, "Training failed, and was not repeated within a day.")
            return until()

        self._context.wait(is_over)

    @property
    def _spec(self) -> JobSpec:
        assert self._context.spec
        return self._context.spec

    def _train_with(self, method: str) -> Decision:
        result = self._spool.update_file(method)
        if not result.exists():
            self._run_training(method)
        try:
            return self._context.submit(method)
        except EbllError as error:
            staged = self._context.staged()
            if self._context.was_rolled_back() or Update.load(result).fits(staged):
                raise JobError(code_of(error, Code.TRAINING), str(error)) from error
        # The result is for a network that has been replaced, as can happen across a restart.
        self._run_training(method)
        return self._context.submit(method)

    def _run_training(self, method: str) -> None:
        while True:
            labels = self._context.staged().catalog.labels.keys()
            try:
                return self._run_process(method)
            except ChildLostError as error:
                self._await_next_attempt(error)
            except JobError:
                raise
            except EbllError as error:
                # Forgetting a label erases its frames, which the process may have been reading.
                if labels <= self._context.staged().catalog.labels.keys():
                    raise JobError(Code.TRAINING, f"Training failed. {error}") from error

    def _await_next_attempt(self, error: ChildLostError) -> None:
        """Other jobs train meanwhile."""
        job = self._job
        lost = {"lost_trainings": (*self._spec.lost_trainings, time.time())}
        failures = len(lost["lost_trainings"])
        if failures >= job.lesson.training_attempts:
            times = f" {failures} times" if failures > 1 else ""
            raise JobError(Code.TRAINING, f"Training failed{times}. {error}") from error
        self._context.spec = self._spec.model_copy(update=lost)
        self._spool.spec().model_copy(update=lost).write(self._spool.spec_file)
        self._spool.delete_scratch()
        delay = job.lesson.training_retry_delay * 4 ** (failures - 1)
        self._queue.leave(job)
        job.warn(
            [f"Training attempt {failures} failed, and is repeated after {delay:g} s. {error}"]
        )
        job.report(state=State.QUEUED, stage="", progress=0.0)
        due = time.monotonic() + delay
        self._wait(lambda: time.monotonic() >= due)
        self._await_turn()

    def _run_process(self, method: str) -> None:
        job = self._job
        threads = job.lesson.training_threads or max(1, usable_cores() - 1)
        share = job.lesson.training_cpu_share
        arguments = [self._context.store.path, self._spool.job, method, threads, share]
        if job.training.find_objects and job.training.segmenter:
            self._time_left = time_left.ObjectTimeLeft()
        else:
            self._time_left = time_left.TimeLeft(trains=method != "frozen")
        self._message = job.status.message
        self._on_progress("starting", 0, 1)
        try:
            run_child(
                "ebll_ros.training.start",
                [str(each) for each in arguments],
                self._on_progress,
                self._context.check,
                job.lesson.training_timeout,
                self._queue.must_give_way,
            )
        finally:
            job.status = replace(job.status, message=self._message)

    def _on_progress(self, stage: str, done: int, total: int) -> None:
        """The training process waits until this returns, which is how it is paused."""
        job = self._job
        if self._queue.paused.is_set():
            job.report(state=State.PAUSED, message=self._message)
            since = time.monotonic()
            self._wait(lambda: not self._queue.paused.is_set())
            self._time_left.skip(time.monotonic() - since)
        share_done = done / max(total, 1)
        message = self._message
        if seconds := self._time_left.seconds(stage, share_done):
            message = f"{time_left.describe(seconds)} {message}"
        report = job.count if job.status.state == State.TRAINING else job.report
        report(state=State.TRAINING, stage=stage, progress=share_done, message=message)
