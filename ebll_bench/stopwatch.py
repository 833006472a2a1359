"""Publishes frames, and times each from just before it is sent until its classification comes."""

import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
from std_msgs.msg import Header
from vision_msgs.msg import Classification, Detection2DArray

from ebll_ros.errors import EbllError
from ebll_ros.images.drawn import draw_object
from ebll_ros.nodes.client.connection import Connection
from ebll_ros.nodes.common.camera import topic_of
from ebll_ros.nodes.common.messages import image_message
from ebll_ros.simulation.publisher import ANSWER_SECONDS, FramePublisher, label_in
from ebll_ros.sources.label_messages import stamp_of

CAMERA_PERIOD = 1 / 30
"""Seconds between the frames of a usual camera."""

_LAST_ANSWER_SECONDS = 2


@dataclass(slots=True)
class TimedFrame:
    """When a frame was sent, by `time.perf_counter`, and the answer that it got.

    `latency` is in seconds, and stays None if the frame is dropped. An empty `label` is unknown.
    """

    sent: float
    latency: float | None = None
    label: str = ""
    boxes: int = 0


def drawn_messages(index: int, count: int) -> list[Any]:
    """640 x 480 `Image` messages of a drawn object, made ahead so that drawing is not timed."""
    random = np.random.default_rng(index)
    return [image_message(draw_object(index, random), Header()) for _ in range(count)]


def quantiles_ms(seconds: Sequence[float]) -> dict[str, float]:
    points = np.percentile(seconds, (25, 50, 75, 99)) * 1000
    names = ("p25_ms", "median_ms", "p75_ms", "p99_ms")
    return {name: round(float(value), 3) for name, value in zip(names, points, strict=True)}


def latency_summary(frames: Sequence[TimedFrame]) -> dict[str, float]:
    seconds = [frame.latency for frame in frames if frame.latency]
    return {"frames": len(frames), "lost": len(frames) - len(seconds), **quantiles_ms(seconds)}


def seconds_until_named(frames: Iterable[TimedFrame], label: str, since: float) -> float | None:
    """From the moment `since`, to the first answer that gives `label` to a frame sent later."""
    for frame in frames:
        if frame.sent > since and frame.latency and frame.label == label:
            return round(frame.sent + frame.latency - since, 3)
    return None


class Stopwatch(FramePublisher):
    """Times the node in the sub-namespace `name`. `check` raises if that node has exited.

    With `boxes`, it waits for the `objects` topic in place of `classification`.
    """

    def __init__(
        self, ros: Connection, check: Callable[[], None], name: str = "", boxes: bool = False
    ) -> None:
        super().__init__(ros, name)
        self._check = check
        self._unanswered: dict[int, TimedFrame] = {}
        kind, topic = (Detection2DArray, "objects") if boxes else (Classification, "classification")
        self._answers = ros.subscribe(kind, topic_of(name, topic), self._on_answer, 1000)

    def close(self) -> None:
        """Unsubscribe. While `objects` has a subscriber, the classifier searches."""
        node = self._ros.node
        node.call_soon(lambda: node.destroy_subscription(self._answers)).result()

    def connect(self, image: Any) -> None:
        """Send `image` until it is answered."""
        self._probe(lambda: self._send_timed(image), lambda frame: frame.latency)

    def answer(self, image: Any) -> TimedFrame:
        """Publish a frame, and wait for its answer."""
        frame = self._send_timed(image)
        self._ros.until(lambda: frame.latency, ANSWER_SECONDS, "an answer to a frame")
        return frame

    def time(self, image: Any) -> float:
        """The latency of one frame, in seconds."""
        return self.answer(image).latency or 0.0

    def run_camera(self, images: Iterable[Any], period: float) -> Iterator[TimedFrame]:
        """Publish a frame every `period` seconds, whether or not the last one was answered.

        Like a real camera, it does not catch up in a burst after a delay.
        """
        due = time.perf_counter()
        for image in images:
            time.sleep(max(0, due - time.perf_counter()))
            frame = self._send_timed(image)
            due = max(due + period, frame.sent + period / 2)
            yield frame

    def await_last_answer(self, frame: TimedFrame) -> None:
        """Give a run's last frame time to be answered, so that it does not count as dropped."""
        with suppress(EbllError):
            self._ros.until(lambda: frame.latency, _LAST_ANSWER_SECONDS, "the last answer")

    def _send_timed(self, image: Any) -> TimedFrame:
        """The record that is returned is filled in when the answer comes."""
        self._check()
        image.header = self.header()
        stamp = stamp_of(image.header)
        frame = TimedFrame(time.perf_counter())
        self._unanswered[stamp] = frame
        self._images.publish(image)
        return frame

    def _on_answer(self, message: Any) -> None:
        now = time.perf_counter()
        if frame := self._unanswered.pop(stamp_of(message.header), None):
            if isinstance(message, Classification):
                frame.label = label_in(message)
            else:
                frame.boxes = len(message.detections)
            frame.latency = now - frame.sent
