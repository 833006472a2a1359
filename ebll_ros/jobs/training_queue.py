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
        self._lock = threading.Lock()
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
        with self._lock:
            if status.state == State.COLLECTING and is_ending:
                self._awaited.setdefault(status.job_id, time.monotonic() + _LONGEST_WAIT_SECONDS)
            elif status.state != State.CHECKING:
                self._awaited.pop(status.job_id, None)

    def must_give_way(self) -> bool:
        """Whether someone waits for a quick version, which needs every core of a small robot."""
        with self._lock:
            return any(time.monotonic() < until for until in self._awaited.values())
