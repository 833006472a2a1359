"""The jobs in progress: which request joins which, and whose turn it is to train."""

import logging
import threading
import time
import uuid
from collections.abc import Callable
from typing import Any

from ebll_ros.errors import EbllError
from ebll_ros.jobs.context import Submit
from ebll_ros.jobs.job import Code, Job, JobError, Request, Status
from ebll_ros.jobs.runner import JobRunner
from ebll_ros.jobs.training_queue import TrainingQueue
from ebll_ros.limits import MAX_FRAMES_PER_TASK, MAX_QUEUED_JOBS
from ebll_ros.settings.base import check_names
from ebll_ros.settings.lessons import LessonSettings
from ebll_ros.settings.training import METHODS, TrainingSettings
from ebll_ros.store.catalog import clean_name
from ebll_ros.store.files import DamagedError, StoreError, UnreadableError, writing
from ebll_ros.store.locks import claim
from ebll_ros.store.spool import Spool, delete_leftovers, spools
from ebll_ros.store.store import Store

log = logging.getLogger(__name__)
_CLOSE_SECONDS = 4


def check_request(
    request: Request, values: dict[str, Any]
) -> tuple[str, LessonSettings, TrainingSettings]:
    """A request's task and settings, or an error that says what is wrong with it."""
    task = clean_name(request.task, "task")
    if request.method:
        check_names([request.method], METHODS, "method")
        values = values | {"method": request.method}
    lesson = LessonSettings.pick(values)
    training = TrainingSettings.pick(values)
    if 0 < request.wanted < lesson.min_frames:
        raise JobError(
            Code.TOO_FEW_FRAMES,
            f"Too few frames: {request.wanted} asked for, and a label needs "
            f"{lesson.min_frames} (min_frames).",
        )
    if request.wanted > MAX_FRAMES_PER_TASK:
        raise EbllError(f"A task takes at most {MAX_FRAMES_PER_TASK:,} frames at a time.")
    return task, lesson, training


class JobScheduler:
    """Owns the store's spool. Each job runs in a thread of its own, and reports to `listener`."""

    def __init__(
        self,
        store: Store,
        values: Callable[[], dict[str, Any]],
        submit: Submit,
        listener: Callable[[Status], None],
    ) -> None:
        self._claim = claim(store, "learner")
        self._store = store
        self._values = values
        self._submit = submit
        self._listener = listener
        self._jobs: dict[str, Job] = {}
        self._lock = threading.Lock()
        self.training_queue = TrainingQueue()

    def _report(self, status: Status) -> None:
        self.training_queue.notice(status)
        self._listener(status)

    def jobs(self) -> list[Job]:
        """The jobs that have not ended."""
        with self._lock:
            self._jobs = {key: job for key, job in self._jobs.items() if not job.done.is_set()}
            return list(self._jobs.values())

    def open_job(self, task: str) -> Job | None:
        """The job that waits for more labels of `task`."""
        return next((job for job in self.jobs() if job.accepting and job.status.task == task), None)

    def start(self, request: Request) -> tuple[Job, int]:
        """Begin a job, or join the task's open one. Also gives the request's number in it."""
        task, lesson, training = check_request(request, self._values())
        job = self.open_job(task)
        if job:
            if request.method not in ("", job.training.method):
                raise EbllError(f"Task {task!r} is open with the method {job.training.method}.")
            if number := job.accept(request):
                return job, number
        if len(self.jobs()) >= MAX_QUEUED_JOBS:
            raise JobError(Code.BUSY, f"{MAX_QUEUED_JOBS} jobs are waiting, which is the limit.")
        job = self._new_job(Spool(self._store, uuid.uuid4().hex[:12]), task, lesson, training)
        number = job.accept(request)
        self._run(job)
        return job, number

    def pause(self, paused: bool) -> None:
        """Hold training back, or let it go on. The store remembers that, if it can be written."""
        if paused:
            self.training_queue.paused.set()
        else:
            self.training_queue.paused.clear()
        marker = self._store.pause_file
        try:
            with writing(marker):
                if paused:
                    marker.touch()
                else:
                    marker.unlink(missing_ok=True)
        except StoreError as error:
            log.warning("A restart of the learner will undo this. %s", error)

    def restore_pause(self) -> bool:
        """Pause, if an earlier learner was paused. Says whether it was."""
        paused = self._store.pause_file.exists()
        if paused:
            self.training_queue.paused.set()
            log.warning("Training is still paused. `ebll resume` lets it go on.")
        return paused

    def resume(self) -> None:
        """Go on with the jobs that a shutdown or a crash interrupted."""
        delete_leftovers(self._store)
        lesson = LessonSettings.pick(self._values())
        # A finished training fits only the network that it started from, so it goes first.
        for spool in sorted(
            spools(self._store), key=lambda each: (not each.is_trained(), each.collected_at())
        ):
            try:
                spec = spool.spec()
            except DamagedError:
                spool.delete()
                continue
            except UnreadableError as error:
                log.warning("Job %s is left for the next start. %s", spool.job, error)
                continue
            job = self._new_job(spool, spec.task, lesson, spec.settings)
            job.stop_accepting()
            self.training_queue.join(job)
            self._run(job)

    def cancel(self, job_id: str, reason: str) -> int:
        """Cancel one job, or all if `job_id` is empty, and say how many."""
        jobs = [job for job in self.jobs() if job_id in ("", job.status.job_id)]
        if job_id and not jobs:
            raise EbllError(f"No job {job_id!r} is in progress.")
        for job in jobs:
            job.cancel(reason)
        return len(jobs)

    def close(self) -> None:
        """Stop every job. Those with a complete lesson keep their frames, for `resume`."""
        jobs = self.jobs()
        deadline = time.monotonic() + _CLOSE_SECONDS
        for job in jobs:
            job.suspended = True
        for job in jobs:
            job.done.wait(max(0, deadline - time.monotonic()))
        self._claim.release()

    def _new_job(
        self, spool: Spool, task: str, lesson: LessonSettings, training: TrainingSettings
    ) -> Job:
        status = Status(spool.job, task, training.method)
        return Job(spool, lesson, training, status, self._report)

    def _run(self, job: Job) -> None:
        with self._lock:
            self._jobs[job.status.job_id] = job
        runner = JobRunner(self._store, job, self._submit, self.training_queue)
        threading.Thread(target=runner.run, name=f"job {job.status.job_id}", daemon=True).start()
