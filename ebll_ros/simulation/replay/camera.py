"""Publishes a bag's frames, labels and clock as a camera and a person teaching would."""

import array
import time
from typing import Any

from rosgraph_msgs.msg import Clock
from sensor_msgs.msg import CompressedImage, Image
from std_msgs.msg import Header

from ebll_ros.errors import EbllError
from ebll_ros.images.frame import Annotation
from ebll_ros.msg import Label
from ebll_ros.nodes.client.connection import Connection
from ebll_ros.nodes.common.capture import DEPTH
from ebll_ros.nodes.common.messages import label_message, time_message
from ebll_ros.simulation.replay.playback import BagFrame
from ebll_ros.simulation.replay.records import SentFrame
from ebll_ros.simulation.replay.trace import Trace

_RAW_FIELDS = ("height", "width", "encoding", "is_bigendian", "step")


class BagCamera:
    """Answers are matched to frames by stamp, so stamps that do not rise are shifted forward.

    A label is published whenever it changes, with the stamp of the first frame that it covers.
    """

    def __init__(
        self, ros: Connection, trace: Trace, compressed: bool, labelled: bool, clock: bool
    ) -> None:
        self._trace = trace
        self._kind = CompressedImage if compressed else Image
        self.images = ros.publisher(
            self._kind, "image/compressed" if compressed else "image", DEPTH
        )
        self.labels = ros.publisher(Label, "label", 1000) if labelled else None
        self._clock = ros.publisher(Clock, "/clock", 10) if clock else None
        self._stamp = self._shift = 0
        self._announced: Annotation | None = None

    def probe(self, image: Any) -> None:
        """Publish a frame that only tests the connection, and counts in no figure."""
        self._stamp += 1
        self.images.publish(self._message(image))

    def send(self, recorded: BagFrame, annotation: Annotation) -> SentFrame:
        """Publish a frame, and `annotation` for it on the label topic."""
        if recorded.stamp_ns + self._shift <= self._stamp:
            self._shift = self._stamp + max(round(recorded.gap * 1e9), 1) - recorded.stamp_ns
        self._stamp = recorded.stamp_ns + self._shift
        if self._clock:
            self._clock.publish(Clock(clock=time_message(self._stamp)))
        self._publish_label(annotation)
        message = self._message(recorded.image)
        frame = SentFrame(
            recorded.number,
            self._stamp,
            recorded.annotation,
            len(self._trace.lessons),
            time.monotonic(),
        )
        self._trace.add(frame)
        self.images.publish(message)
        return frame

    def end_task(self, task: str) -> None:
        self._stamp += 1
        self._publish_label(Annotation(task=task, role="end_of_task"))

    def _publish_label(self, annotation: Annotation) -> None:
        if self.labels and annotation != self._announced:
            self._announced = annotation
            self.labels.publish(label_message(annotation, Header(stamp=time_message(self._stamp))))

    def _message(self, image: Any) -> Any:
        names = _RAW_FIELDS if self._kind is Image else ("format",)
        if not hasattr(image, names[0]):
            raise EbllError("The bag has both raw and compressed images on one topic.")
        return self._kind(
            header=Header(stamp=time_message(self._stamp), frame_id=image.header.frame_id),
            data=array.array("B", image.data.tobytes()),
            **{name: getattr(image, name) for name in names},
        )
