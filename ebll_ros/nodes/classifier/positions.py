"""Publishes one camera's objects in three dimensions, once each frame's depth image is there."""

import threading
import time
from collections import deque
from itertools import count
from typing import Any, NamedTuple

from sensor_msgs.msg import PointCloud2
from tf2_msgs.msg import TFMessage
from vision_msgs.msg import Detection3DArray
from visualization_msgs.msg import MarkerArray

from ebll_ros.errors import EbllError
from ebll_ros.nodes.classifier import object_messages
from ebll_ros.nodes.classifier.camera_depth import CameraDepth
from ebll_ros.nodes.classifier.object_messages import Placed
from ebll_ros.nodes.common.base import Base
from ebll_ros.nodes.common.camera import topic_of
from ebll_ros.perception.detection import Detection
from ebll_ros.perception.positions import points_of, with_positions
from ebll_ros.sources.label_messages import stamp_of

_CHECK_SECONDS = 0.25
_WAITING_FRAMES = 10
_PATIENCE_SECONDS = 3
_FRAME_NAME_SECONDS = 2
"""For so long, the TF frame of an object that is out of sight is not given to another."""


class _Frame(NamedTuple):
    header: Any
    size: tuple[int, int]
    objects: list[Detection]


class _NameInUse(NamedTuple):
    track: int
    seen: float


class PositionTopics:
    """It asks for depth only while something subscribes to one of its topics.

    `fault` says why positions are not being published, or is empty.
    """

    def __init__(self, node: Base, camera: str, depth: CameraDepth) -> None:
        self._node = node
        self._depth = depth
        depth.arrived = self._publish_matched
        self._objects = node.create_publisher(Detection3DArray, topic_of(camera, "objects_3d"), 10)
        self._markers = node.create_publisher(MarkerArray, topic_of(camera, "object_markers"), 10)
        self._tf = node.create_publisher(TFMessage, "/tf", 10)
        self._points = node.create_publisher(PointCloud2, topic_of(camera, "object_points"), 5)
        # The namespace of the camera's topics, such as robot/left/.
        self._prefix = node.resolve_topic_name(topic_of(camera, "x")).removesuffix("x").lstrip("/")
        self._names: dict[str, _NameInUse] = {}
        self._is_wanted = False
        self._waiting: deque[_Frame] = deque(maxlen=_WAITING_FRAMES)
        self._lock = threading.Lock()
        self._matched_at = 0.0
        self.fault = ""
        node.every(_CHECK_SECONDS, self._follow_subscribers)

    def are_wanted(self) -> bool:
        return self._is_wanted

    def offer(self, header: Any, size: tuple[int, int], objects: list[Detection]) -> None:
        with self._lock:
            if self._waiting and stamp_of(header) < stamp_of(self._waiting[-1].header):
                self._waiting.clear()
            self._waiting.append(_Frame(header, size, objects))
        self._publish_matched()

    def _follow_subscribers(self) -> None:
        publishers = (self._objects, self._markers, self._points, self._tf)
        self._is_wanted = any(each.get_subscription_count() for each in publishers)
        if self._is_wanted:
            self._depth.want(4 * _CHECK_SECONDS)
            return
        with self._lock:
            self._waiting.clear()
            self._matched_at = time.monotonic()
            self.fault = ""

    def _publish_matched(self) -> None:
        with self._lock:
            try:
                self._match()
            except EbllError as error:
                self.fault = f"No positions. {error}"
                self._node.warn_throttled(self._depth.topic, self.fault)

    def _match(self) -> None:
        for frame in list(self._waiting):
            if image := self._depth.image_for(frame.header):
                # Older frames that still have no depth are given up.
                while self._waiting.popleft() is not frame:
                    pass
                self._matched_at = time.monotonic()
                self._publish(frame, image)
                self.fault = ""
        if self._waiting and time.monotonic() - self._matched_at > _PATIENCE_SECONDS:
            raise EbllError(self._depth.why_none(self._waiting[-1].header))

    def _publish(self, frame: _Frame, image: Any) -> None:
        depth = self._depth.aligned(image, frame.header, frame.size)
        objects = with_positions(frame.objects, frame.size, depth)
        placed = [
            Placed(each, each.position, self._frame_name(each)) for each in objects if each.position
        ]
        if self._objects.get_subscription_count():
            self._objects.publish(object_messages.detections_3d(frame.header, placed))
        if self._markers.get_subscription_count():
            self._markers.publish(object_messages.markers(frame.header, placed))
        if self._points.get_subscription_count():
            points = {x.track: points_of(x, frame.size, depth) for x in objects if x.position}
            self._points.publish(object_messages.point_cloud(frame.header, points))
        if self._tf.get_subscription_count() and placed:
            self._tf.publish(object_messages.transforms(frame.header, placed))

    def _frame_name(self, detection: Detection) -> str:
        """Such as red_mug_1. Numbers are used again, because TF never forgets a frame's name."""
        now = time.monotonic()
        self._names = {
            name: use for name, use in self._names.items() if now - use.seen < _FRAME_NAME_SECONDS
        }
        stem = self._prefix + object_messages.frame_stem(detection.answer.label)
        name = self._own_name(stem, detection.track) or self._free_name(stem)
        self._names[name] = _NameInUse(detection.track, now)
        return name

    def _own_name(self, stem: str, track: int) -> str | None:
        for name, use in self._names.items():
            if use.track == track and name.rpartition("_")[0] == stem:
                return name
        return None

    def _free_name(self, stem: str) -> str:
        names = (f"{stem}_{number}" for number in count(1))
        return next(name for name in names if name not in self._names)
