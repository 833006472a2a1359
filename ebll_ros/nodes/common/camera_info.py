"""A camera's latest `CameraInfo`, whether it comes with each frame or was latched once."""

from typing import Any

from rclpy.node import Node
from rclpy.qos import DurabilityPolicy, QoSProfile, qos_profile_sensor_data
from sensor_msgs.msg import CameraInfo

from ebll_ros.errors import EbllError
from ebll_ros.perception.camera_model import Intrinsics, intrinsics_of


class CameraInfoFeed:
    """Make, refresh and close it on the executor's thread."""

    def __init__(self, node: Node, topic: str) -> None:
        self._node = node
        self._name = topic
        self.latest: Any = None
        self._subscriptions = [self._subscribed(qos_profile_sensor_data)]
        self.topic: str = self._subscriptions[0].topic_name

    def refresh(self) -> None:
        """A latched subscription waits for a latched publisher, since others would warn of it."""
        if self.latest or len(self._subscriptions) > 1:
            return
        for each in self._node.get_publishers_info_by_topic(self._name):
            offered = each.qos_profile
            if offered.durability == DurabilityPolicy.TRANSIENT_LOCAL:
                qos = QoSProfile(
                    depth=1, durability=offered.durability, reliability=offered.reliability
                )
                self._subscriptions.append(self._subscribed(qos))
                return

    def close(self) -> None:
        for each in self._subscriptions:
            self._node.destroy_subscription(each)

    def intrinsics(self, size: tuple[int, int]) -> Intrinsics:
        """For a picture of this width and height."""
        if not self.latest:
            raise EbllError(f"Nothing has come on {self.topic}.")
        return intrinsics_of(self.latest, size, self.topic)

    def _subscribed(self, qos: QoSProfile) -> Any:
        return self._node.create_subscription(CameraInfo, self._name, self._receive, qos)

    def _receive(self, info: Any) -> None:
        self.latest = info
