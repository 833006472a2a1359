"""The transforms between TF frames, from /tf_static and, if asked, from /tf."""

import bisect
import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from rclpy.node import Node
from rclpy.qos import DurabilityPolicy, QoSProfile
from tf2_msgs.msg import TFMessage

from ebll_ros.errors import EbllError
from ebll_ros.sources.label_messages import stamp_of

_KEPT_NS = 10 * 10**9
_JUMP_NS = 10**9
"""A transform that is so much older than its frame's newest shows that time has jumped back."""

Numbers = NDArray[np.float64]


class Pose(NamedTuple):
    """Turns and then shifts points. `rotation` is a unit quaternion of x, y, z and w."""

    rotation: Numbers = np.array((0.0, 0, 0, 1))
    translation: Numbers = np.zeros(3)

    @property
    def matrix(self) -> Numbers:
        """4 x 4."""
        x, y, z, w = self.rotation
        cross = np.array([[0, -z, y], [z, 0, -x], [-y, x, 0]])
        matrix = np.eye(4)
        matrix[:3, :3] += 2 * w * cross + 2 * cross @ cross
        matrix[:3, 3] = self.translation
        return matrix

    def applied_to(self, points: NDArray[Any]) -> Numbers:
        return np.asarray(points @ self.matrix[:3, :3].T + self.translation)

    def after(self, first: "Pose") -> "Pose":
        own, own_w = self.rotation[:3], self.rotation[3]
        other, other_w = first.rotation[:3], first.rotation[3]
        axis = own_w * other + other_w * own + np.cross(own, other)
        return Pose(np.r_[axis, own_w * other_w - own @ other], self.applied_to(first.translation))

    def inverse(self) -> "Pose":
        back = Pose(self.rotation * (-1, -1, -1, 1))
        return back._replace(translation=back.applied_to(-self.translation))

    def towards(self, other: "Pose", share: float) -> "Pose":
        """The pose at that share of the way, with the rotation by slerp."""
        cosine = float(self.rotation @ other.rotation)
        shares = np.array((1 - share, share))
        own, others = shares * np.sinc(shares * np.arccos(min(abs(cosine), 1)) / np.pi)
        rotation = own * self.rotation + np.copysign(others, cosine) * other.rotation
        translation = self.translation + share * (other.translation - self.translation)
        return Pose(rotation / np.linalg.norm(rotation), translation)


class TransformError(EbllError):
    pass


def frame_of(header: Any) -> str:
    """As tf2 reads it, without the slash that ROS 1 allowed."""
    return str(header.frame_id).removeprefix("/")


class Transforms:
    """Make and close it on the executor's thread. Any thread may ask."""

    def __init__(self, node: Node, moving: bool = False) -> None:
        self._node = node
        # By child frame. A fixed one has a single message, and a moving one has them by stamp.
        self._fixed: dict[str, Any] = {}
        self._moving: dict[str, list[Any]] = {}
        latched = QoSProfile(depth=100, durability=DurabilityPolicy.TRANSIENT_LOCAL)
        self._subscriptions = [
            node.create_subscription(TFMessage, "/tf_static", self._on_fixed, latched)
        ]
        if moving:
            self._subscriptions.append(
                node.create_subscription(TFMessage, "/tf", self._on_moving, 100)
            )

    def close(self) -> None:
        for each in self._subscriptions:
            self._node.destroy_subscription(each)

    def between(self, source: str, target: str, stamp_ns: int = 0) -> Pose:
        """For points in the frame `source`, at that time. As in tf2, 0 means the latest."""
        up, down = self._ancestors(source), self._ancestors(target)
        shared = next((frame for frame in up if frame in down), None)
        if shared is None:
            raise TransformError(f"No transforms join the frames {source!r} and {target!r}.")
        poses = [Pose(), Pose()]
        for side, frames in enumerate((up, down)):
            for frame in frames[: frames.index(shared)]:
                poses[side] = self._in_parent(frame, stamp_ns).after(poses[side])
        return poses[1].inverse().after(poses[0])

    def _ancestors(self, frame: str) -> list[str]:
        """The frame itself, and then each frame above it."""
        frames = []
        while frame not in frames:
            frames.append(frame)
            if frame in self._fixed:
                frame = frame_of(self._fixed[frame].header)
            elif frame in self._moving:
                frame = frame_of(self._moving[frame][-1].header)
        return frames

    def _in_parent(self, frame: str, stamp_ns: int) -> Pose:
        if frame in self._fixed:
            return _pose_of(self._fixed[frame])
        history = list(self._moving[frame])
        stamps = [stamp_of(each.header) for each in history]
        stamp_ns = stamp_ns or stamps[-1]
        if not stamps[0] <= stamp_ns <= stamps[-1]:
            raise TransformError(
                f"The transforms of {frame!r} are stamped from {stamps[0] / 1e9:.3f} to "
                f"{stamps[-1] / 1e9:.3f} s, and the image {stamp_ns / 1e9:.3f} s."
            )
        later = bisect.bisect_left(stamps, stamp_ns)
        if stamps[later] == stamp_ns:
            return _pose_of(history[later])
        share = (stamp_ns - stamps[later - 1]) / (stamps[later] - stamps[later - 1])
        return _pose_of(history[later - 1]).towards(_pose_of(history[later]), share)

    def _on_fixed(self, message: Any) -> None:
        for each in filter(_is_valid, message.transforms):
            self._fixed[each.child_frame_id.removeprefix("/")] = each

    def _on_moving(self, message: Any) -> None:
        for each in filter(_is_valid, message.transforms):
            frame, stamp = each.child_frame_id.removeprefix("/"), stamp_of(each.header)
            history = self._moving.get(frame, [])
            if not history or not _continues(history[-1].header, each.header):
                self._moving[frame] = [each]
                continue
            bisect.insort(history, each, key=lambda other: stamp_of(other.header))
            while stamp_of(history[0].header) < stamp - _KEPT_NS:
                del history[0]


def _continues(newest: Any, header: Any) -> bool:
    return frame_of(newest) == frame_of(header) and stamp_of(header) > stamp_of(newest) - _JUMP_NS


def _numbers(stamped: Any) -> tuple[float, ...]:
    turn, shift = stamped.transform.rotation, stamped.transform.translation
    return turn.x, turn.y, turn.z, turn.w, shift.x, shift.y, shift.z


def _is_valid(stamped: Any) -> bool:
    numbers = _numbers(stamped)
    return any(numbers[:4]) and math.isfinite(sum(numbers))


def _pose_of(stamped: Any) -> Pose:
    numbers = np.array(_numbers(stamped))
    return Pose(numbers[:4] / np.linalg.norm(numbers[:4]), numbers[4:])
