"""One camera's `objects` topic and its positions. They cost nothing until something subscribes."""

from typing import Any

from vision_msgs.msg import Detection2DArray

from ebll_ros.images.decode import message_size
from ebll_ros.nodes.classifier.object_messages import detections_2d
from ebll_ros.nodes.classifier.positions import PositionTopics
from ebll_ros.nodes.common.base import Base
from ebll_ros.nodes.common.camera import topic_of
from ebll_ros.perception.detection import Detection
from ebll_ros.settings.nodes import CameraSettings


class ObjectTopics:
    def __init__(self, node: Base, camera: str, settings: CameraSettings) -> None:
        self._objects: Any = node.create_publisher(
            Detection2DArray, topic_of(camera, "objects"), 10
        )
        self._positions = PositionTopics(node, camera, settings) if settings.use_depth else None

    @property
    def fault(self) -> str:
        return self._positions.fault if self._positions else ""

    def are_wanted(self) -> bool:
        in_space = self._positions and self._positions.are_wanted()
        return bool(in_space or self._objects.get_subscription_count())

    def publish(self, image: Any, objects: list[Detection]) -> None:
        """`image` is the message in which the objects were found."""
        if self._objects.get_subscription_count():
            self._objects.publish(detections_2d(image.header, objects))
        if self._positions and self._positions.are_wanted():
            self._positions.offer(image.header, message_size(image), objects)
