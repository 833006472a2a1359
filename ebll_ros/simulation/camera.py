"""A camera that shows what it is given, and collects what the classifier says of each frame."""

import time
from typing import Any, NamedTuple

from sensor_msgs.msg import Image
from std_msgs.msg import Header
from vision_msgs.msg import Classification

from ebll_ros.images.frame import Annotation, Rgb
from ebll_ros.msg import Label, Recognition
from ebll_ros.nodes.client.connection import Connection
from ebll_ros.nodes.common.camera import topic_of
from ebll_ros.nodes.common.messages import image_message, label_message, time_message
from ebll_ros.sources.label_messages import stamp_of

_ANSWER_SECONDS = 30


class Seen(NamedTuple):
    """The two messages that answer one frame."""

    classification: Any
    recognition: Any

    @property
    def label(self) -> str:
        """What the classification topic says. Empty is unknown."""
        results = self.classification.results
        return results[0].class_id if results else ""

    @property
    def guess(self) -> str:
        guesses = self.recognition.guesses
        return guesses[0].label if guesses else ""


class SimulatedCamera:
    def __init__(self, ros: Connection, name: str = "") -> None:
        self._ros = ros
        self._stamp = 0
        self._labels: Any = None
        self._classifications: dict[int, Any] = {}
        self._recognitions: dict[int, Any] = {}
        self._images = ros.publisher(Image, topic_of(name, "image"), 10)
        self._listen(Classification, topic_of(name, "classification"), self._classifications)
        self._listen(Recognition, topic_of(name, "recognition"), self._recognitions)

    def await_subscribers(self, count: int) -> None:
        """A frame that is sent sooner would be lost on some of them."""
        matched = self._images.get_subscription_count
        self._ros.until(lambda: matched() == count, _ANSWER_SECONDS, f"{count} image subscribers")

    def connect(self) -> None:
        """Wait until frames reach the classifier, and its answers come back."""
        blank = Image(height=1, width=1, encoding="mono8", step=1, data=[0])
        sent: list[int] = []
        due = 0.0

        def answered() -> bool:
            nonlocal due
            if time.monotonic() > due:
                due, blank.header = time.monotonic() + 0.2, self.header()
                sent.append(self.send(blank))
            return any(self.answer(stamp) for stamp in sent)

        self._ros.until(answered, _ANSWER_SECONDS, "the classifier's first answer")

    def header(self) -> Header:
        """With a stamp that no other frame has."""
        self._stamp = max(self._stamp + 1, time.time_ns())
        return Header(stamp=time_message(self._stamp), frame_id="camera")

    def send(self, image: Any) -> int:
        """Publish an `Image`, and give its stamp."""
        self._images.publish(image)
        return stamp_of(image.header)

    def answer(self, stamp: int) -> Seen | None:
        """Each answer is given out once."""
        if stamp in self._classifications and stamp in self._recognitions:
            return Seen(self._classifications.pop(stamp), self._recognitions.pop(stamp))
        return None

    def show(self, pixels: Rgb) -> Seen:
        """Publish a frame, and wait for its answer."""
        stamp = self.send(image_message(pixels, self.header()))
        return self._ros.until(lambda: self.answer(stamp), _ANSWER_SECONDS, "an answer to a frame")

    def say(self, annotation: Annotation, since: Header | None = None) -> None:
        """Label the frames from now on, or from an earlier stamp."""
        if not self._labels:
            self._labels = self._ros.publisher(Label, "label", 1000)
            matched = self._labels.get_subscription_count
            self._ros.until(lambda: matched() >= 2, _ANSWER_SECONDS, "the learner and the manager")
        self._labels.publish(label_message(annotation, since or self.header()))

    def _listen(self, kind: Any, topic: str, into: dict[int, Any]) -> None:
        def keep(message: Any) -> None:
            into[stamp_of(message.header)] = message

        self._ros.subscribe(kind, topic, keep, 1000)
