"""Scores the classifier's live answers on the frames that the `label` topic marks TEST."""

import threading
from collections import deque
from functools import partial
from typing import Any

from ebll_ros.errors import EbllError
from ebll_ros.evaluation.reports.report import MAX_HISTORY, Report
from ebll_ros.evaluation.version_reports import report_answers
from ebll_ros.images.frame import Annotation
from ebll_ros.msg import Recognition, TaskAccuracy
from ebll_ros.nodes.common.base import Base
from ebll_ros.nodes.common.camera import camera_names, topic_of
from ebll_ros.nodes.common.label_topic import LabelTopic
from ebll_ros.nodes.common.messages import accuracy_message
from ebll_ros.nodes.common.threaded import LATCHED, Pool
from ebll_ros.settings.nodes import CameraSettings
from ebll_ros.sources.label_messages import stamp_of
from ebll_ros.store.version import Version

_MOST_FRAMES = 100_000


class OnlineAccuracy:
    """Each version has a report of its own, on the latest frames that it answered."""

    def __init__(self, node: Base, label_topic: LabelTopic) -> None:
        self._node = node
        self._label_topic = label_topic
        self._new: deque[tuple[int, Annotation, str, bool]] = deque()
        self._scored: deque[tuple[Annotation, str, bool]] = deque(maxlen=_MOST_FRAMES)
        self._version: Version | None = None
        self._before: Report | None = None
        self._reports: dict[int, Report] = {}
        self._lock = threading.Lock()
        self._listening = False
        self._publisher = node.create_publisher(TaskAccuracy, "test_accuracy", LATCHED)
        self._update = node.coalesced_task(Pool(1, "online accuracy"), self._score_answers)
        node.every(0.5, self._tick)

    def report(self, number: int) -> Report:
        self._score_answers()
        if number not in self._reports:
            raise EbllError(
                f"Version {number} has answered no frame that {self._label_topic.topic} marks TEST."
            )
        return self._reports[number]

    def _tick(self) -> None:
        # Most robots have no label topic, and should not wake the manager for every frame.
        if not self._listening and self._label_topic.has_publisher():
            self._listening = True
            topic = topic_of(camera_names(self._node.settings.of(CameraSettings))[0], "recognition")
            self._node.create_subscription(Recognition, topic, self._on_answer, 1000)
        if self._new:
            self._update()

    def _on_answer(self, answer: Any) -> None:
        self._label_topic.match(stamp_of(answer.header), partial(self._on_label, answer))

    def _on_label(self, answer: Any, annotation: Annotation | None) -> None:
        if (
            annotation
            and annotation.role == "test"
            and (annotation.label or annotation.background)
            and answer.version
        ):
            guess = answer.guesses[0].label if answer.guesses else ""
            self._new.append((answer.version, annotation, guess, answer.known))

    def _score_answers(self) -> None:
        with self._lock:
            count = len(self._new)
            for _ in range(count):
                number, annotation, guess, known = self._new.popleft()
                if not self._version or self._version.number != number:
                    self._before = self._sum_up()
                    self._version = self._node.store.version(number)
                    self._scored.clear()
                self._scored.append((annotation, guess, known))
            if count:
                self._sum_up()

    def _sum_up(self) -> Report | None:
        if not self._version:
            return None
        number = self._version.number
        catalog = self._version.manifest.catalog
        report = report_answers(self._scored, catalog, number, "test", self._before)
        reports = [*self._reports.items(), (number, report)]
        self._reports = dict(reports[-MAX_HISTORY:])
        self._publisher.publish(accuracy_message(report, self._node.store.id, self._node.header()))
        return report
