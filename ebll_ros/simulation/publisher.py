"""Publishes frames with stamps of their own, by which the answers are matched to them."""

import time
from collections.abc import Callable
from typing import Any, TypeVar

from sensor_msgs.msg import Image
from std_msgs.msg import Header

from ebll_ros.nodes.client.connection import Connection
from ebll_ros.nodes.common.camera import topic_of
from ebll_ros.nodes.common.messages import time_message
from ebll_ros.sources.label_messages import stamp_of

T = TypeVar("T")

ANSWER_SECONDS = 30
_FIRST_ANSWER_SECONDS = 120
_PROBE_PERIOD = 0.25


def label_in(classification: Any) -> str:
    """The first label of a `Classification` message. Empty means unknown."""
    return classification.results[0].class_id if classification.results else ""


def guess_in(recognition: Any) -> str:
    """The best guess of a `Recognition` message, which is given even for an unknown object."""
    return recognition.guesses[0].label if recognition.guesses else ""


class FramePublisher:
    """Publishes on `image`, or on `NAME/image` if it has a `name`."""

    def __init__(self, ros: Connection, name: str = "") -> None:
        self._ros = ros
        self._images = ros.publisher(Image, topic_of(name, "image"), 10)
        self._stamp = 0

    def header(self) -> Header:
        """A header whose stamp no other frame has."""
        self._stamp = max(self._stamp + 1, time.time_ns())
        return Header(stamp=time_message(self._stamp), frame_id="camera")

    def send(self, image: Any) -> int:
        """Publish an `Image`, and return its stamp in nanoseconds."""
        self._images.publish(image)
        return stamp_of(image.header)

    def await_subscribers(self, count: int) -> None:
        """Wait for exactly `count` subscribers. A frame sent sooner would miss some of them."""
        matched = self._images.get_subscription_count
        self._ros.until(lambda: matched() == count, ANSWER_SECONDS, f"{count} image subscribers")

    def _probe(self, send: Callable[[], T], answer_to: Callable[[T], object]) -> None:
        """Send frames until one is answered. Those sent before DDS discovery ends are lost."""
        sent: list[T] = []
        due = 0.0

        def answered() -> bool:
            nonlocal due
            if time.monotonic() > due:
                due = time.monotonic() + _PROBE_PERIOD
                sent.append(send())
            return any(answer_to(frame) for frame in sent)

        self._ros.until(answered, _FIRST_ANSWER_SECONDS, "the classifier's first answer")
