"""One camera's `objects` topic and its positions. They cost nothing until something subscribes."""

from typing import Any

from vision_msgs.msg import Detection2DArray

from ebll_ros.images.decode import message_size
from ebll_ros.nodes.classifier.object_messages import detections_2d
from ebll_ros.nodes.classifier.positions import Positions
from ebll_ros.nodes.common.base import Base
from ebll_ros.nodes.common.camera import SyncedFrame, topic_of
from ebll_ros.perception.search import Detection
from ebll_ros.perception.tracking import Tracker
from ebll_ros.settings.nodes import CameraSettings
from ebll_ros.settings.serving import AnswerSettings


class ObjectTopics:
    def __init__(self, node: Base, camera: str, settings: CameraSettings) -> None:
        self._node, self._tracker = node, Tracker()
        self._objects: Any = node.create_publisher(
            Detection2DArray, topic_of(camera, "objects"), 10
        )
        self._positions = Positions(node, camera, settings) if settings.use_depth else None

    @property
    def fault(self) -> str:
        return self._positions.fault if self._positions else ""

    def are_wanted(self) -> bool:
        in_space = self._positions and self._positions.are_wanted()
        return bool(in_space or self._objects.get_subscription_count())

    def publish(
        self, synced: SyncedFrame, candidates: list[Detection], labels: dict[int, str]
    ) -> list[Detection]:
        """Gives the objects that were published."""
        header, strictness = synced.image.header, self._node.settings.of(AnswerSettings).strictness
        found = self._tracker.update(candidates, synced.arrived, strictness, labels)
        if self._objects.get_subscription_count():
            self._objects.publish(detections_2d(header, found))
        if self._positions and self._positions.are_wanted():
            self._positions.offer(header, message_size(synced.image), found)
        return found
