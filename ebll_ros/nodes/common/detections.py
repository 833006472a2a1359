"""A detector's messages, each paired with the image whose stamp is nearest."""

from collections.abc import Callable
from typing import Any

from rclpy.node import Node
from rclpy.qos import qos_profile_sensor_data
from vision_msgs.msg import Detection2DArray

from ebll_ros.sources.label_messages import stamp_of

_TYPE = "vision_msgs/msg/Detection2DArray"
_UNPAIRED = 30


class DetectionFeed:
    """Calls `paired` with an image and its detections. For the executor's thread."""

    def __init__(
        self, node: Node, topic: str, tolerance: float, paired: Callable[[Any, Any], None]
    ) -> None:
        self._node = node
        self._topic = topic
        self._tolerance = tolerance
        self._paired = paired
        self._images: dict[int, Any] = {}
        self._detections: dict[int, Any] = {}
        self._is_heard = False
        """Whether detections have come since the last pair."""
        self._subscription = node.create_subscription(
            Detection2DArray, topic, self._on_detections, qos_profile_sensor_data
        )

    def close(self) -> None:
        self._node.destroy_subscription(self._subscription)

    def add_image(self, image: Any) -> None:
        if detections := self._partner(image, self._images, self._detections):
            self._paired(image, detections)

    def why_unpaired(self) -> str:
        """The likely cause, if images come and none is paired."""
        name = self._subscription.topic_name
        types = {each.topic_type for each in self._node.get_publishers_info_by_topic(self._topic)}
        if not types:
            return f"Images come, but nothing publishes on {name}. Is the detector running?"
        if _TYPE not in types:
            return (
                f"{name} carries {min(types)}, and not {_TYPE}. "
                "Republish the detector's boxes as that type."
            )
        if not (self._is_heard and self._images):
            return f"Images come, but the detector on {name} sends nothing."
        # A median, since the newest and oldest may have no counterpart among those that wait.
        offsets = [x - _nearest(x, self._images) for x in self._detections]
        offset = sorted(offsets, key=abs)[(len(offsets) - 1) // 2] / 1e9
        return (
            f"The stamps on {name} are {abs(offset):.6g} s {'after' if offset > 0 else 'before'} "
            f"the nearest image's, and detection_tolerance is {self._tolerance:g} s. Have the "
            "detector copy its image's header, or raise detection_tolerance."
        )

    def _on_detections(self, detections: Any) -> None:
        self._is_heard = True
        if image := self._partner(detections, self._detections, self._images):
            self._paired(image, detections)

    def _partner(self, message: Any, waiting: dict[int, Any], others: dict[int, Any]) -> Any:
        """Take the message's partner from `others`, or else add the message to `waiting`."""
        stamp = stamp_of(message.header)
        if others:
            nearest = _nearest(stamp, others)
            if abs(nearest - stamp) <= self._tolerance * 1e9:
                self._is_heard = False
                return others.pop(nearest)
        waiting[stamp] = message
        if len(waiting) > _UNPAIRED:
            del waiting[next(iter(waiting))]
        return None


def _nearest(stamp: int, messages: dict[int, Any]) -> int:
    return min(messages, key=lambda other: abs(other - stamp))
