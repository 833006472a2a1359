"""The fixed transforms on /tf_static, such as that between a camera's two lenses."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from rclpy.node import Node
from rclpy.qos import DurabilityPolicy, QoSProfile
from tf2_msgs.msg import TFMessage

Pose = NDArray[np.float64]
"""4 x 4."""


def frame_of(header: Any) -> str:
    """As tf2 reads it, without the slash that ROS 1 allowed."""
    return str(header.frame_id).removeprefix("/")


class StaticTransforms:
    """Make and close it on the executor's thread. Any thread may ask."""

    def __init__(self, node: Node) -> None:
        self._node = node
        self._parents: dict[str, tuple[str, Pose]] = {}
        qos = QoSProfile(depth=100, durability=DurabilityPolicy.TRANSIENT_LOCAL)
        self._subscription = node.create_subscription(TFMessage, "/tf_static", self._receive, qos)

    def close(self) -> None:
        self._node.destroy_subscription(self._subscription)

    def between(self, source: str, target: str) -> Pose | None:
        """For points in the frame `source`. None if no fixed transforms join the two."""
        from_target = self._ancestors(target)
        for frame, pose in self._ancestors(source).items():
            if frame in from_target:
                return np.asarray(np.linalg.inv(from_target[frame]) @ pose, np.float64)
        return None

    def _ancestors(self, frame: str) -> dict[str, Pose]:
        """The frame's pose in itself and in each frame above it, the nearest first."""
        poses, pose = {}, np.eye(4)
        while frame not in poses:
            poses[frame] = pose
            frame, step = self._parents.get(frame, (frame, np.eye(4)))
            pose = step @ pose
        return poses

    def _receive(self, message: Any) -> None:
        for each in message.transforms:
            pose = _pose_of(each.transform)
            if np.isfinite(pose).all():
                self._parents[each.child_frame_id.removeprefix("/")] = frame_of(each.header), pose


def _pose_of(transform: Any) -> Pose:
    """It holds NaN if the quaternion is no rotation."""
    turn, shift = transform.rotation, transform.translation
    with np.errstate(all="ignore"):
        quaternion = np.array((turn.x, turn.y, turn.z, turn.w))
        x, y, z, w = quaternion / np.linalg.norm(quaternion)
    cross = np.array([[0, -z, y], [z, 0, -x], [-y, x, 0]])
    pose = np.eye(4)
    pose[:3, :3] += 2 * w * cross + 2 * cross @ cross
    pose[:3, 3] = shift.x, shift.y, shift.z
    return pose
