"""A job's first step: collect the frames of each request, and have a quick version made of each."""

import queue
import time
from collections.abc import Iterator
from contextlib import suppress

from ebll_ros.errors import EbllError
from ebll_ros.jobs.collect import collect, frames_to_record
from ebll_ros.jobs.context import JobContext
from ebll_ros.jobs.job import Code, JobError, Request, State, code_of
from ebll_ros.registry.submissions import QUICK
from ebll_ros.settings.model import RANDOM
from ebll_ros.store.files import StoreError, writing
from ebll_ros.store.spool import JobSpec

_MOST_RESTARTS = 3
_STORE_WAIT_SECONDS = 300
_WAIT_REPORT_SECONDS = 0.5


class QuickStep:
    def __init__(self, context: JobContext) -> None:
        self._context = context
        self._store = context.store
        self._job = context.job
        self._spool = context.job.spool

    def run(self) -> None:
        """Returns once the task is closed and has a quick version, or else raises."""
        if self._spool.exists():
            self._resume()
            return
        self._await_store()
        image_size = self._create_spool()
        self._learn_requests(image_size)

    def _await_store(self) -> None:
        job = self._job
        deadline = time.monotonic() + _STORE_WAIT_SECONDS
        reported_at = 0.0
        while not self._store.exists():
            self._context.check()
            if time.monotonic() > deadline:
                path = self._store.path
                raise StoreError(f"No manager has created the store {path}. Is it running?")
            if job.first_request and time.monotonic() > reported_at + _WAIT_REPORT_SECONDS:
                reported_at = time.monotonic()
                self._report_waiting(job.first_request)
            time.sleep(self._context.poll_seconds)
        job.first_request = None

    def _report_waiting(self, request: Request) -> None:
        """A camera is recorded meanwhile, and the status says when there are frames enough."""
        message = "Waiting for the manager to create the store."
        seen = 0
        if request.recorded:
            seen, has_ended = request.recorded()
            has_enough = 0 < frames_to_record(request.wanted) <= seen
            if has_enough or (seen and has_ended):
                request.release()
                message += " The lesson has been recorded, so the object can be put down."
            else:
                message += " The lesson is being recorded: hold the object in view."
        self._job.report(
            label=request.label, message=message, frames_wanted=request.wanted, frames_seen=seen
        )

    def _create_spool(self) -> int:
        """Gives the size of the network's input, to which frames are fitted."""
        job = self._job
        pointer = self._store.pointer()
        manifest = self._store.version(pointer.staged).manifest
        if manifest.founding.get("weights") == RANDOM:
            # Such a network cannot tell an object from its scenery, and its user wants no download.
            job.training = job.training.model_copy(update={"find_objects": False})
        self._context.spec = JobSpec(
            task=job.status.task,
            rollbacks=pointer.rollbacks,
            newest_version=pointer.newest,
            settings=job.training,
            draw=job.draw,
        )
        self._spool.create(self._context.spec)
        return manifest.architecture.image_size

    def _learn_requests(self, image_size: int) -> None:
        job = self._job
        failure = None
        for number, request in enumerate(self._requests(), 1):
            try:
                self._learn_request(number, request, image_size)
            except EbllError as error:
                # The task goes on, so that one spoiled label does not cost the others.
                has_others = job.status.quick_version or not job.requests.empty()
                if not has_others or isinstance(error, StoreError):
                    raise
                failure = error
                self._drop_batch(number, request.label, error)
                job.reopen()
                message = f"{error} The task stays open." if job.accepting else str(error)
                job.report(state=State.OPEN, error_code=code_of(error), message=message)
        if failure and not job.status.quick_version:
            raise failure

    def _requests(self) -> Iterator[Request]:
        job = self._job
        deadline = time.monotonic() + job.lesson.open_task_timeout
        while job.accepting or not job.requests.empty():
            self._context.check()
            if time.monotonic() > deadline:
                job.stop_accepting()
            with suppress(queue.Empty):
                yield job.requests.get(timeout=self._context.poll_seconds)
                deadline = time.monotonic() + job.lesson.open_task_timeout

    def _learn_request(self, number: int, request: Request, image_size: int) -> None:
        job = self._job
        if request.frames is None:
            job.report(state=State.QUEUED, request=number, error_code=Code.NONE, message="")
            return
        with writing(self._spool.folder):
            # They are of the request before, on which the manager must not work ahead again.
            self._spool.early_file.unlink(missing_ok=True)
            self._spool.preview_file.unlink(missing_ok=True)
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
            known = self._context.staged().catalog
            batch = collect(job, request, image_size, known, self._context.check)
            batch.write(self._spool.batch_file(number))
        finally:
            request.release()
        self._make_quick_version(then=State.OPEN if request.more_follow else State.QUEUED)

    def _make_quick_version(self, then: State) -> None:
        decision = self._context.submit(QUICK)
        if not decision.accepted:
            raise JobError(Code.REFUSED, decision.describe())
        self._job.report(state=then, quick_version=decision.version, message=decision.describe())

    def _drop_batch(self, number: int, label: str, error: EbllError) -> None:
        """Give up one request's frames. The warning stays in the status until the job ends."""
        self._spool.batch_file(number).unlink(missing_ok=True)
        name = f" ({label!r})" if label else ""
        self._job.warn([f"Request {number}{name} of this task was not learned. {error}"])

    def _resume(self) -> None:
        spec = self._spool.spec()
        self._context.spec = spec
        if not self._spool.batches():
            raise JobError(Code.INTERRUPTED, "A restart interrupted collection. Teach it again.")
        if spec.restarts >= _MOST_RESTARTS:
            raise JobError(Code.INTERRUPTED, f"The job was interrupted {spec.restarts + 1} times.")
        # This run counts as a crash in advance. At an orderly stop, `JobRunner` takes that back.
        spec.model_copy(update={"restarts": spec.restarts + 1}).write(self._spool.spec_file)
        while True:
            try:
                self._make_quick_version(then=State.QUEUED)
                return
            except EbllError as error:
                *earlier, last = self._spool.batches()
                if not earlier or isinstance(error, StoreError):
                    raise
                self._drop_batch(last, "", error)
