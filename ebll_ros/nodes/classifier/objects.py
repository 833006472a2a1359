"""One camera's topics of boxes, masks and positions. They cost nothing without a subscriber."""

from typing import Any

from sensor_msgs.msg import Image
from vision_msgs.msg import Detection2DArray

from ebll_ros.images.decode import message_size
from ebll_ros.nodes.classifier.camera_depth import CameraDepth
from ebll_ros.nodes.classifier.object_messages import detections_2d
from ebll_ros.nodes.classifier.positions import PositionTopics
from ebll_ros.nodes.common.base import Base
from ebll_ros.nodes.common.camera import topic_of
from ebll_ros.nodes.common.messages import image_message
from ebll_ros.perception.detection import Detection
from ebll_ros.perception.label_image import label_image


class ObjectTopics:
    def __init__(self, node: Base, camera: str, depth: CameraDepth | None) -> None:
        self._objects: Any = node.create_publisher(
            Detection2DArray, topic_of(camera, "objects"), 10
        )
        self._unknown: Any = node.create_publisher(
            Detection2DArray, topic_of(camera, "unknown_objects"), 10
        )
        self._masks: Any = node.create_publisher(Image, topic_of(camera, "object_masks"), 5)
        self._positions = PositionTopics(node, camera, depth) if depth else None

    @property
    def fault(self) -> str:
        return self._positions.fault if self._positions else ""

    def are_wanted(self) -> bool:
        in_space = self._positions and self._positions.are_wanted()
        in_pixels = self._objects.get_subscription_count() + self._masks.get_subscription_count()
        return bool(in_space or in_pixels or self.are_unknown_wanted())

    def are_unknown_wanted(self) -> bool:
        return bool(self._unknown.get_subscription_count())

    def publish_unknown(self, header: Any, objects: list[Detection]) -> None:
        self._unknown.publish(detections_2d(header, objects))

    def publish(self, image: Any, objects: list[Detection]) -> None:
        """`image` is the message in which the objects were found."""
        if self._objects.get_subscription_count():
            self._objects.publish(detections_2d(image.header, objects))
        if self._masks.get_subscription_count():
            masks = label_image(objects, *message_size(image))
            self._masks.publish(image_message(masks, image.header))
        if self._positions and self._positions.are_wanted():
            self._positions.offer(image.header, message_size(image), objects)
