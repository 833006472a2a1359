"""The replica node: keeps a robot's copy of the store up to date, and reports on the robot."""

import math
import time
from collections.abc import Iterator
from typing import Any

from ebll_ros.errors import EbllError
from ebll_ros.msg import RobotStatus
from ebll_ros.nodes.common.base import Base, Health, run
from ebll_ros.nodes.common.camera import camera_names
from ebll_ros.nodes.common.robots import CONTACT_SECONDS, HEARTBEAT
from ebll_ros.nodes.common.threaded import printable
from ebll_ros.nodes.replica.follower import ReleaseFollower
from ebll_ros.nodes.replica.lesson_frames import LessonFrameService
from ebll_ros.nodes.replica.preview import Preview
from ebll_ros.settings.nodes import CameraSettings, ReplicaSettings


class ReplicaNode(Base):
    def __init__(self) -> None:
        super().__init__("replica")
        fleet = f"/{self.settings.of(ReplicaSettings).fleet.strip('/')}"
        if self.get_namespace() in ("/", fleet):
            raise EbllError(
                "A robot's namespace is its name in the fleet, so it needs one of its own, such "
                "as namespace:=robot1."
            )
        fleet = fleet.rstrip("/")
        self._classifier = RobotStatus()
        self._classifier_heard = -math.inf
        self._status = self.create_publisher(RobotStatus, f"{fleet}/robot_status", HEARTBEAT)
        self._follower = ReleaseFollower(self, f"{fleet}/release", self._report)
        self.create_subscription(RobotStatus, "classifier_status", self._on_classifier, 1)
        self.every(1.0, self._report)
        LessonFrameService(self)
        for camera in camera_names(self.settings.of(CameraSettings)):
            Preview(self, camera)

    def health(self) -> Iterator[Health]:
        follower = self._follower
        absent = "" if follower.hears_manager() else "No manager is in reach."
        values = {"version": follower.replica.pointer.live, "bytes_received": follower.received}
        yield Health("replica", follower.fault or absent, values)

    def _on_classifier(self, status: Any) -> None:
        has_swapped = status.version != self._classifier.version
        self._classifier = status
        self._classifier_heard = time.monotonic()
        if status.fault:
            self._follower.verify_soon()
        if has_swapped:
            self._report()

    def _report(self) -> None:
        follower = self._follower
        served = self._classifier
        if time.monotonic() - self._classifier_heard > CONTACT_SECONDS:
            served = RobotStatus(fault="The classifier is not running.")
        self._status.publish(
            RobotStatus(
                version=served.version,
                engine=served.engine,
                rate=served.rate,
                cameras=camera_names(self.settings.of(CameraSettings)),
                robot=self.get_namespace()[1:],
                store_id=follower.replica.follows,
                replica_version=follower.replica.pointer.live,
                bytes_received=follower.received,
                fault=printable(f"{follower.fault} {served.fault}".strip()),
            )
        )


def main() -> None:
    run(ReplicaNode, crosses_links=True)
