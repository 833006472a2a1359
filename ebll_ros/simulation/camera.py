"""A camera that publishes the frames it is given, and collects the classifier's answers."""

import array
import time
from typing import Any, NamedTuple

import numpy as np
from sensor_msgs.msg import CameraInfo, Image
from std_msgs.msg import Header
from vision_msgs.msg import Classification, Detection2DArray

from ebll_ros.images.drawn_rooms import FOCAL_LENGTH, HEIGHT, WIDTH
from ebll_ros.images.frame import Annotation, Depth, Region, Rgb
from ebll_ros.msg import Label, Recognition
from ebll_ros.nodes.client.connection import Connection
from ebll_ros.nodes.common.camera import topic_of
from ebll_ros.nodes.common.messages import image_message, label_message
from ebll_ros.simulation.publisher import ANSWER_SECONDS, FramePublisher, guess_in, label_in
from ebll_ros.sources.label_messages import stamp_of


class FrameAnswer(NamedTuple):
    """The two messages that answer one frame."""

    classification: Any
    recognition: Any

    @property
    def label(self) -> str:
        return label_in(self.classification)

    @property
    def guess(self) -> str:
        return guess_in(self.recognition)


class Found(NamedTuple):
    """One detection on the `objects` topic."""

    label: str
    region: Region
    track: str


def _found(detection: Any) -> Found:
    centre = detection.bbox.center.position
    width, height = detection.bbox.size_x, detection.bbox.size_y
    region = Region(*map(round, (centre.x - width / 2, centre.y - height / 2, width, height)))
    return Found(detection.results[0].hypothesis.class_id, region, detection.id)


class SimulatedCamera(FramePublisher):
    """Also publishes labels and depth, and listens to all of the classifier's topics."""

    def __init__(self, ros: Connection, name: str = "") -> None:
        super().__init__(ros, name)
        self._labels: Any = None
        self._classifications: dict[int, Any] = {}
        self._recognitions: dict[int, Any] = {}
        self._name = name
        self._objects: dict[int, Any] | None = None
        self._depth_publishers: tuple[Any, Any] | None = None
        self._listen(Classification, topic_of(name, "classification"), self._classifications)
        self._listen(Recognition, topic_of(name, "recognition"), self._recognitions)

    def connect(self) -> None:
        """Wait until frames reach the classifier, and its answers come back."""

        def send_blank() -> int:
            blank = Image(height=1, width=1, encoding="mono8", step=1, data=[0])
            blank.header = self.header()
            return self.send(blank)

        self._probe(send_blank, self.answer)

    def answer(self, stamp: int) -> FrameAnswer | None:
        """The answer to the frame with this stamp, or None so far. It can be taken only once."""
        if stamp in self._classifications and stamp in self._recognitions:
            return FrameAnswer(self._classifications.pop(stamp), self._recognitions.pop(stamp))
        return None

    def show(self, pixels: Rgb) -> FrameAnswer:
        """Publish a frame, and wait for its answer."""
        stamp = self.send(image_message(pixels, self.header()))
        return self._ros.until(lambda: self.answer(stamp), ANSWER_SECONDS, "an answer to a frame")

    def find(self, pixels: Rgb) -> list[Found]:
        """Publish a frame, and wait for its message on `objects`. The first call subscribes."""
        if self._objects is None:
            self._objects = {}
            self._listen(Detection2DArray, topic_of(self._name, "objects"), self._objects)
            blank = np.zeros((1, 1, 3), np.uint8)
            deadline = time.monotonic() + ANSWER_SECONDS
            while not self._objects and time.monotonic() < deadline:
                self.show(blank)
        received = self._objects
        stamp = stamp_of(self.show(pixels).classification.header)
        message = self._ros.until(lambda: received.get(stamp), ANSWER_SECONDS, "a frame's objects")
        received.clear()
        return [_found(each) for each in message.detections]

    def send_depth(self, depth: Depth, header: Header, encoding: str = "32FC1") -> None:
        """Publish the depth of a drawn room, as `16UC1` or `32FC1`, and its `camera_info`."""
        self._depth_publishers = self._depth_publishers or (
            self._ros.publisher(Image, topic_of(self._name, "depth"), 10),
            self._ros.publisher(CameraInfo, topic_of(self._name, "camera_info"), 10),
        )
        values = depth if encoding == "32FC1" else np.nan_to_num(1000 * depth).round().astype("u2")
        height, width = depth.shape
        image = Image(header=header, height=height, width=width, encoding=encoding)
        image.step = width * values.itemsize
        image.data = array.array("B", values.tobytes())
        k = [FOCAL_LENGTH, 0.0, (WIDTH - 1) / 2, 0.0, FOCAL_LENGTH, (HEIGHT - 1) / 2, 0.0, 0.0, 1.0]
        self._depth_publishers[1].publish(
            CameraInfo(header=header, height=HEIGHT, width=WIDTH, k=k)
        )
        self._depth_publishers[0].publish(image)

    def say(self, annotation: Annotation, since: Header | None = None) -> None:
        """Publish on `label` what the frames show, from now on or from the stamp of `since`."""
        if not self._labels:
            self._labels = self._ros.publisher(Label, "label", 1000)
            matched = self._labels.get_subscription_count
            self._ros.until(lambda: matched() >= 2, ANSWER_SECONDS, "the learner and the manager")
        self._labels.publish(label_message(annotation, since or self.header()))

    def _listen(self, kind: Any, topic: str, into: dict[int, Any]) -> None:
        def keep(message: Any) -> None:
            into[stamp_of(message.header)] = message

        self._ros.subscribe(kind, topic, keep, 1000)
