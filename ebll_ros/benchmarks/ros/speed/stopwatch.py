"""Times frames from just before they are published until their classification is received."""

import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from sensor_msgs.msg import Image
from std_msgs.msg import Header
from vision_msgs.msg import Classification

from ebll_ros.images.drawn import draw_object
from ebll_ros.nodes.client.connection import Connection
from ebll_ros.nodes.common.camera import topic_of
from ebll_ros.nodes.common.messages import image_message, time_message
from ebll_ros.sources.label_messages import stamp_of

_START_SECONDS = 120
_ANSWER_SECONDS = 30


@dataclass
class Lap:
    """One frame. `seconds` stays None if it is never answered."""

    sent: float
    seconds: float | None = None
    label: str = ""


def views(index: int, count: int) -> list[Any]:
    """640 x 480 messages of a drawn object, made ahead so that drawing is not timed."""
    random = np.random.default_rng(index)
    return [image_message(draw_object(index, random), Header()) for _ in range(count)]


def spread(seconds: Sequence[float]) -> dict[str, float]:
    points = np.percentile(seconds, (25, 50, 75, 99)) * 1000
    names = ("p25_ms", "median_ms", "p75_ms", "p99_ms")
    return {name: round(float(value), 3) for name, value in zip(names, points, strict=True)}


class Stopwatch:
    """For the node in the namespace `name`. `check` raises if that node has ended."""

    def __init__(self, ros: Connection, check: Callable[[], None], name: str = "") -> None:
        self._ros, self._check = ros, check
        self._stamp = 0
        self._laps: dict[int, Lap] = {}
        self._images = ros.publisher(Image, topic_of(name, "image"), 10)
        ros.subscribe(Classification, topic_of(name, "classification"), self._stop, 1000)

    def connect(self, image: Any) -> None:
        """Frames that are sent before discovery ends are lost."""
        laps: list[Lap] = []

        def answered() -> bool:
            self._check()
            if not laps or time.perf_counter() - laps[-1].sent > 0.3:
                laps.append(self.send(image))
            return any(lap.seconds for lap in laps)

        self._ros.until(answered, _START_SECONDS, "a node's first answer")

    def await_subscribers(self, count: int) -> None:
        matched = self._images.get_subscription_count
        self._ros.until(lambda: matched() == count, _ANSWER_SECONDS, f"{count} image subscribers")

    def send(self, image: Any) -> Lap:
        self._stamp = max(self._stamp + 1, time.time_ns())
        image.header.stamp = time_message(self._stamp)
        lap = self._laps[self._stamp] = Lap(time.perf_counter())
        self._images.publish(image)
        return lap

    def time(self, image: Any) -> float:
        lap = self.send(image)
        return self._ros.until(lambda: lap.seconds, _ANSWER_SECONDS, "an answer to a frame")

    def film(self, images: Sequence[Any], period: float) -> Iterator[Lap]:
        """As a camera does: on the clock, whether answered or not, and with no burst if late."""
        due, count = time.perf_counter(), 0
        while True:
            time.sleep(max(0, due - time.perf_counter()))
            self._check()
            lap = self.send(images[count % len(images)])
            due, count = max(due + period, lap.sent + period / 2), count + 1
            yield lap

    def _stop(self, message: Any) -> None:
        now = time.perf_counter()
        if lap := self._laps.pop(stamp_of(message.header), None):
            lap.label = message.results[0].class_id if message.results else ""
            lap.seconds = now - lap.sent
