"""What was sent and what came back, and what the nodes were doing meanwhile."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from diagnostic_msgs.msg import DiagnosticArray
from vision_msgs.msg import Classification

from ebll_ros.benchmarks.ros.replay.records import Lesson, Phase, Shown
from ebll_ros.msg import JobStatus, ModelStatus, Recognition
from ebll_ros.nodes.client.connection import Connection
from ebll_ros.nodes.common.threaded import JOB_STATUS, LATCHED
from ebll_ros.sources.label_messages import stamp_of

_AFTER_SWAP = 0.5
"""Seconds in which the old version is still being freed, and the store pruned."""
_JOB_PHASES = {JobStatus.COLLECTING: Phase.COLLECTING, JobStatus.CHECKING: Phase.SWAP}


class Trace:
    """A frame gets the busiest phase between its sending and its answer, or the next one's."""

    def __init__(self, ros: Connection) -> None:
        self.frames: list[Shown] = []
        self.lessons: list[Lesson] = []
        self.models: dict[int, Any] = {}
        """The latest `ModelStatus` of each version that was live."""
        self.health: dict[str, Any] = {}
        """The classifier's `DiagnosticStatus` by part."""
        self.heard = 0
        """Answers of a loaded model that came on both topics, to any frame."""
        self.pending: dict[int, Shown] = {}
        self._running: dict[str, int] = {}
        self._live = self._serving = 0
        self._swap_until = 0.0
        self._classified = False
        self._classifier = ros.node.resolve_topic_name("classifier")
        ros.subscribe(Classification, "classification", self._on_classification, 1000)
        ros.subscribe(Recognition, "recognition", self._on_recognition, 1000)
        ros.subscribe(JobStatus, "job_status", self._on_job, JOB_STATUS)
        ros.subscribe(ModelStatus, "model_status", self._on_model, LATCHED)
        ros.subscribe(DiagnosticArray, "/diagnostics", self._on_health, 10)

    def add(self, frame: Shown) -> None:
        self.frames.append(frame)
        self.pending[frame.stamp_ns] = frame
        self._mark()

    def serves_live(self) -> bool:
        """Whether the latest answer came from the version that the manager calls live."""
        return self._serving == self._live

    @contextmanager
    def swapping(self) -> Iterator[None]:
        """Around a request that changes the version, of which no topic tells in advance."""
        self._running[""] = JobStatus.CHECKING
        self._mark()
        try:
            yield
        finally:
            self._swap_until = time.monotonic() + _AFTER_SWAP
            del self._running[""]

    def _mark(self) -> None:
        if not self.serves_live() or time.monotonic() < self._swap_until:
            phase = Phase.SWAP
        else:
            phases = (_JOB_PHASES.get(each, Phase.TRAINING) for each in [*self._running.values()])
            phase = max(phases, default=Phase.IDLE)
        for frame in [*self.pending.values()]:
            frame.phase = max(frame.phase, phase)

    def _on_classification(self, message: Any) -> None:
        self._classified = True
        if frame := self.pending.get(stamp_of(message.header)):
            frame.latency = time.monotonic() - frame.sent
            frame.label = message.results[0].class_id if message.results else ""
            self._settle(frame)

    def _on_recognition(self, message: Any) -> None:
        self.heard += self._classified and message.version > 0
        if self._serving not in (0, message.version):
            self._swap_until = time.monotonic() + _AFTER_SWAP
        self._serving = message.version
        if frame := self.pending.get(stamp_of(message.header)):
            frame.guess = message.guesses[0].label if message.guesses else ""
            frame.version = message.version
            self._settle(frame)

    def _settle(self, frame: Shown) -> None:
        self._mark()
        if frame.answered:
            # Answers keep their order, so an older frame will get none now.
            for stamp in [each for each in [*self.pending] if each <= frame.stamp_ns]:
                del self.pending[stamp]

    def _on_job(self, status: Any) -> None:
        if self._running.get(status.job_id) == JobStatus.CHECKING != status.state:
            self._swap_until = time.monotonic() + _AFTER_SWAP
        if status.job_id not in self._running:
            waiting = (each for each in self.lessons if not each.job and each.task == status.task)
            if lesson := next(waiting, None):
                lesson.job = status
        self._running[status.job_id] = status.state
        ended = status.state >= JobStatus.SUCCEEDED
        if ended:
            del self._running[status.job_id]
        for lesson in self.lessons:
            if lesson.job and lesson.job.job_id == status.job_id:
                lesson.job, lesson.ended = status, time.monotonic() if ended else None
        self._mark()

    def _on_model(self, status: Any) -> None:
        self.models[status.version], self._live = status, status.version
        self._mark()

    def _on_health(self, message: Any) -> None:
        for status in message.status:
            node, _, part = status.name.partition(": ")
            if node == self._classifier:
                self.health["model" if part == "model" else "camera"] = status
