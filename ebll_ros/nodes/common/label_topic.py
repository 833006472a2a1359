"""The `label` topic, matched to other messages by stamp."""

import time
from collections import deque
from collections.abc import Callable
from typing import Any

from ebll_ros.errors import EbllError
from ebll_ros.images.frame import Annotation
from ebll_ros.msg import Label
from ebll_ros.nodes.common.base import Base
from ebll_ros.sources.label_messages import Timeline, annotation_of, stamp_of

_LABEL_DELAY = 0.2
"""Seconds that a message waits for a label that DDS may deliver after it."""
_FRAME_DELAY = 1.0
"""Seconds that the end of a task waits for frames, which are larger and slower."""

Deliver = Callable[[Annotation | None], None]


class LabelTopic:
    """For the executor's thread. `on_end` are told each ended task, after its last frame."""

    def __init__(self, node: Base) -> None:
        self._node = node
        self._timeline = Timeline()
        self._newest = 0
        self._held: deque[tuple[float, int, Deliver]] = deque()
        self._ends: deque[tuple[float, int, str]] = deque()
        self.on_end: list[Callable[[str], None]] = []
        self.topic: str = node.create_subscription(Label, "label", self._add, 1000).topic_name
        self._timer = node.every(_LABEL_DELAY / 2, self._tick)

    def has_publisher(self) -> bool:
        return bool(self._node.count_publishers(self.topic))

    def match(self, stamp_ns: int, deliver: Deliver) -> None:
        """Shortly, and in order, `deliver` gets the label that covers the stamp."""
        self._held.append((time.monotonic() + _LABEL_DELAY, stamp_ns, deliver))
        self._wake()

    def _add(self, message: Any) -> None:
        try:
            annotation = annotation_of(message)
        except EbllError as error:
            self._node.warn_throttled(self.topic, error)
            annotation = Annotation(role="ignore")
        stamp = stamp_of(message.header)
        if stamp < self._newest or not stamp:
            # A bag looped, or the label has no stamp: what came before belongs to the old labels.
            self._release(float("inf"))
        self._newest = stamp
        self._timeline.add(stamp, annotation)
        if annotation.role == "end_of_task":
            self._ends.append((time.monotonic() + _FRAME_DELAY, stamp, annotation.task))
            self._wake()

    def _wake(self) -> None:
        if self._timer.is_canceled():
            self._timer.reset()

    def _tick(self) -> None:
        self._release(time.monotonic())
        if not (self._held or self._ends):
            self._timer.cancel()

    def _release(self, now: float) -> None:
        while self._held and self._held[0][0] <= now:
            _, stamp, deliver = self._held.popleft()
            while self._ends and self._ends[0][1] <= stamp:
                self._end()
            deliver(self._timeline.at(stamp))
        while self._ends and self._ends[0][0] <= now:
            if self._held and self._held[0][1] < self._ends[0][1]:
                break
            self._end()

    def _end(self) -> None:
        task = self._ends.popleft()[2]
        for listener in list(self.on_end):
            listener(task)
