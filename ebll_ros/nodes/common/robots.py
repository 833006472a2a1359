"""The robots of a fleet as a workstation's nodes know them, and which one a request means."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from rclpy.qos import QoSProfile, ReliabilityPolicy

from ebll_ros.errors import EbllError
from ebll_ros.jobs.job import Code, JobError
from ebll_ros.msg import FleetStatus
from ebll_ros.nodes.common.base import Base
from ebll_ros.nodes.common.camera import resolved, topic_of
from ebll_ros.nodes.common.threaded import LATCHED
from ebll_ros.settings.base import check_names

HEARTBEAT = QoSProfile(depth=1000, reliability=ReliabilityPolicy.BEST_EFFORT)
CONTACT_SECONDS = 5.0
"""A node that reports every second counts as absent after this long."""
PREVIEW = "preview/compressed"


class RobotCameras(NamedTuple):
    """Image topics as that robot's own nodes name them."""

    robot: str
    topics: list[str]

    def full_topics(self) -> set[str]:
        return {f"/{self.robot}/{topic}" for topic in self.topics}


class Robots:
    """It knows none unless the manager serves a fleet. Make it on the executor's thread."""

    def __init__(self, node: Base) -> None:
        self._node = node
        self._robots: dict[str, Any] | None = None
        node.create_subscription(FleetStatus, "fleet_status", self._on_status, LATCHED)

    def cameras_for(self, names: Sequence[str]) -> RobotCameras | None:
        """A name is ROBOT, ROBOT/CAMERA or a topic in a robot's namespace. None: it is none such.

        With no name, a workstation that has no camera of its own takes its only robot.
        """
        robots = self._robots
        if robots is None:
            return None
        if not names and not self._is_published("image"):
            if len(robots) != 1:
                known = f"Known: {', '.join(robots)}." if robots else "None has joined yet."
                raise EbllError(f"Choose a robot, by its name in place of a camera's. {known}")
            names = list(robots)
        found = [self._camera(name, robots) for name in names]
        owners = {robot for robot, _ in found}
        if len(owners) > 1:
            raise EbllError("One request takes the cameras of one robot only.")
        robot = owners.pop() if owners else ""
        if not robot:
            return None
        if not robots[robot].connected:
            raise JobError(Code.NO_IMAGES, f"Robot {robot} is out of contact.")
        return RobotCameras(robot, [topic for _, topic in found])

    def _camera(self, name: str, robots: dict[str, Any]) -> tuple[str, str]:
        path = name.strip("/")
        owners = [robot for robot in robots if f"{path}/".startswith(f"{robot}/")]
        if not owners:
            if not self._is_published(name):
                check_names([path], robots, "robot")
            return "", name
        robot = max(owners, key=len)
        rest = path[len(robot) + 1 :]
        cameras = robots[robot].cameras
        if not rest:
            return robot, topic_of(cameras[0] if cameras else "", "image")
        if rest in cameras:
            return robot, topic_of(rest, "image")
        return robot, rest

    def _is_published(self, topic: str) -> bool:
        full = resolved(self._node, topic)
        return any(self._node.count_publishers(each) for each in (full, f"{full}/compressed"))

    def _on_status(self, status: Any) -> None:
        self._robots = {each.robot: each for each in status.robots}
