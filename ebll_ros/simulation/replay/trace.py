"""What was sent and what came back, and what the nodes were doing meanwhile."""

import time
from typing import Any

from diagnostic_msgs.msg import DiagnosticArray
from vision_msgs.msg import Classification

from ebll_ros.msg import JobStatus, ModelStatus, Recognition
from ebll_ros.nodes.client.connection import Connection
from ebll_ros.nodes.common.threaded import JOB_STATUS, LATCHED
from ebll_ros.simulation.publisher import guess_in, label_in
from ebll_ros.simulation.replay.records import LessonRecord, Phase, SentFrame
from ebll_ros.sources.label_messages import stamp_of

_AFTER_SWAP = 0.5
"""Seconds in which the old version is still being freed, and the store pruned."""
_JOB_PHASES = {JobStatus.COLLECTING: Phase.COLLECTING, JobStatus.CHECKING: Phase.SWAP}


class Trace:
    """Listens to the nodes' topics, and fills in the records of frames and lessons.

    A frame's phase is the highest that occurred while it waited for its answer.
    """

    def __init__(self, ros: Connection) -> None:
        self.frames: list[SentFrame] = []
        self.lessons: list[LessonRecord] = []
        self.models: dict[int, Any] = {}
        """The latest `ModelStatus` of each version that was live."""
        self.health: dict[str, Any] = {}
        """The classifier's latest `DiagnosticStatus` for its "model" and its "camera"."""
        self.model_answers = 0
        """How many answers have come from a loaded model, once both topics were connected."""
        self.pending: dict[int, SentFrame] = {}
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

    def add(self, frame: SentFrame) -> None:
        self.frames.append(frame)
        self.pending[frame.stamp_ns] = frame
        self._update_phases()

    def serves_live(self) -> bool:
        """Whether the latest answer came from the version that the manager calls live."""
        return self._serving == self._live

    def _update_phases(self) -> None:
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
            frame.label = label_in(message)
            self._on_answer(frame)

    def _on_recognition(self, message: Any) -> None:
        if self._classified and message.version > 0:
            self.model_answers += 1
        if self._serving not in (0, message.version):
            self._swap_until = time.monotonic() + _AFTER_SWAP
        self._serving = message.version
        if frame := self.pending.get(stamp_of(message.header)):
            frame.guess = guess_in(message)
            frame.version = message.version
            self._on_answer(frame)

    def _on_answer(self, frame: SentFrame) -> None:
        self._update_phases()
        if frame.answered:
            # Answers keep their order, so an older frame will get none now.
            for stamp in [each for each in [*self.pending] if each <= frame.stamp_ns]:
                del self.pending[stamp]

    def _on_job(self, status: Any) -> None:
        was_checking = self._running.get(status.job_id) == JobStatus.CHECKING
        if was_checking and status.state != JobStatus.CHECKING:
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
                lesson.job = status
                lesson.ended = time.monotonic() if ended else None
        self._update_phases()

    def _on_model(self, status: Any) -> None:
        self.models[status.version] = status
        self._live = status.version
        self._update_phases()

    def _on_health(self, message: Any) -> None:
        for status in message.status:
            node, _, part = status.name.partition(": ")
            if node == self._classifier:
                self.health["model" if part == "model" else "camera"] = status
