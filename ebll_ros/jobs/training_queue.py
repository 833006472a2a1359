"""Whose turn it is to train, and when training has to wait."""

import threading
import time

from ebll_ros.jobs.job import Job, State, Status

_LAST_FRAMES = 30
"""A lesson is about to end when it lacks no more than these."""
_LONGEST_WAIT_SECONDS = 4


class TrainingQueue:
    """Jobs train one at a time, in the order in which they became ready."""

    def __init__(self) -> None:
        self.paused = threading.Event()
        self.waiting: list[Job] = []
        self._changed = threading.Condition()
        self._awaited: dict[str, float] = {}
        """For each job whose quick version is due, until when training waits for it."""

    def join(self, job: Job) -> None:
        if job not in self.waiting:
            self.waiting.append(job)

    def leave(self, job: Job) -> None:
        if job in self.waiting:
            self.waiting.remove(job)

    def notice(self, status: Status) -> None:
        """Give it each status of every job."""
        missing = status.frames_wanted - status.frames_kept
        is_ending = status.frames_kept > 0 and 0 <= missing <= _LAST_FRAMES
        with self._changed:
            if status.state == State.COLLECTING and is_ending:
                self._awaited.setdefault(status.job_id, time.monotonic() + _LONGEST_WAIT_SECONDS)
            elif status.state != State.CHECKING:
                self._awaited.pop(status.job_id, None)
                self._changed.notify_all()

    def give_way(self) -> None:
        """Wait while someone waits for a quick version, which needs every core of a small robot."""
        with self._changed:
            seconds = max(self._awaited.values(), default=0) - time.monotonic()
            self._changed.wait_for(lambda: not self._awaited, max(seconds, 0))
