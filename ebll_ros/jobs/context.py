"""What each step of a job needs: to know when to stop, to wait, and to ask for a version."""

import time
from collections.abc import Callable
from contextlib import suppress

from ebll_ros.jobs.job import Job, State
from ebll_ros.registry.decision import Decision
from ebll_ros.registry.submissions import UNDONE
from ebll_ros.store.files import StoreError, UnreadableError
from ebll_ros.store.manifest import Manifest
from ebll_ros.store.spool import JobSpec
from ebll_ros.store.store import Store

Submit = Callable[[str, str, Callable[[], None]], Decision]
"""Calls `ModelRegistry.submit` with a job's ID and a method, in this process or in the manager.

While it waits it calls its third argument, which raises if the job is to stop.
"""

ROLLED_BACK = "The model was rolled back."
FORGOTTEN = "Every label of this task has been forgotten."
_READ_RETRIES = 8
"""Each waits twice as long as the one before: 25 seconds in all."""


class StoppedError(Exception):
    """The job has been cancelled or suspended."""


class JobContext:
    """`spec` is the job's record as this run found or made it, and None until then."""

    poll_seconds = 0.1

    def __init__(self, store: Store, job: Job, submit: Submit) -> None:
        self.store = store
        self.job = job
        self.spec: JobSpec | None = None
        self._submit = submit
        self._checked_at = 0.0
        self._removal = (0, False), ""

    def staged(self) -> Manifest:
        """The version that the job's next one builds on."""
        return self.store.version(self.store.pointer().staged).manifest

    def check(self) -> None:
        """Raises if the job is to stop. Everything that takes long calls this now and then."""
        if time.monotonic() - self._checked_at > self.poll_seconds:
            self._checked_at = time.monotonic()
            if self.was_rolled_back():
                self.job.cancel(ROLLED_BACK)
            elif removal := self.removal():
                self.job.cancel(removal)
        if self.job.cancel_reason or self.job.suspended:
            raise StoppedError

    def was_rolled_back(self) -> bool:
        with suppress(StoreError):
            if self.spec:
                return self.store.pointer().has_cancelled(self.job.spool.job, self.spec.rollbacks)
        return False

    def removal(self) -> str:
        """Why the job's lesson is gone, or "" if it is not. Each version is read only once."""
        job = self.job
        with suppress(StoreError):
            state = self.store.pointer().staged, job.is_collected
            if self.spec and state != self._removal[0]:
                manifest = self.store.version(state[0]).manifest
                quick = manifest.lessons.get(job.spool.job)
                is_forgotten = state[1] and quick and quick.task not in manifest.catalog.tasks
                reason = FORGOTTEN if is_forgotten else ""
                self._removal = state, UNDONE if job.spool.job in manifest.undone else reason
        return self._removal[1]

    def wait(self, until: Callable[[], bool]) -> None:
        while not until():
            self.check()
            time.sleep(self.poll_seconds)
        self.check()

    def sleep(self, seconds: float) -> None:
        end = time.monotonic() + seconds
        self.wait(lambda: time.monotonic() >= end)

    def submit(self, method: str) -> Decision:
        """Have the registry make and judge the job's quick version, or a trained one."""
        self.job.report(state=State.CHECKING)
        decision = self._submit_with_retries(method)
        self.job.warn(decision.warnings)
        return decision

    def _submit_with_retries(self, method: str) -> Decision:
        """A read error may pass, and a job that fails deletes its frames."""
        for attempt in range(_READ_RETRIES):
            with suppress(UnreadableError):
                return self._submit(self.job.spool.job, method, self.check)
            self.sleep(self.poll_seconds * 2**attempt)
        return self._submit(self.job.spool.job, method, self.check)
