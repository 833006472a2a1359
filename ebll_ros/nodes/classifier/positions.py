"""Publishes one camera's objects in three dimensions, once each frame's depth image is there."""

import re
import threading
import time
from collections import deque
from itertools import count
from typing import Any, NamedTuple

from rclpy.qos import qos_profile_sensor_data
from sensor_msgs.msg import CameraInfo
from tf2_msgs.msg import TFMessage
from vision_msgs.msg import Detection3DArray
from visualization_msgs.msg import MarkerArray

from ebll_ros.errors import EbllError
from ebll_ros.images.raw import unpack_depth
from ebll_ros.nodes.classifier import object_messages
from ebll_ros.nodes.classifier.object_messages import Placed
from ebll_ros.nodes.common.base import Base
from ebll_ros.nodes.common.camera import topic_of
from ebll_ros.nodes.common.depth import DepthFeed
from ebll_ros.perception.detection import Detection
from ebll_ros.perception.positions import AlignedDepth, Intrinsics, with_positions
from ebll_ros.settings.nodes import CameraSettings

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
    """It subscribes to depth only while something subscribes to one of its topics.

    `fault` says why positions are not being published, or is empty.
    """

    def __init__(self, node: Base, camera: str, settings: CameraSettings) -> None:
        self._node = node
        self._camera = camera
        self._settings = settings
        self._objects = node.create_publisher(Detection3DArray, topic_of(camera, "objects_3d"), 10)
        self._markers = node.create_publisher(MarkerArray, topic_of(camera, "object_markers"), 10)
        self._tf = node.create_publisher(TFMessage, "/tf", 10)
        self._info: Any = None
        self._info_topic = node.create_subscription(
            CameraInfo, topic_of(camera, "camera_info"), self._on_info, qos_profile_sensor_data
        ).topic_name
        # The namespace of the camera's topics, such as robot/left/.
        self._prefix = node.resolve_topic_name(topic_of(camera, "x")).removesuffix("x").lstrip("/")
        self._names: dict[str, _NameInUse] = {}
        self._depth: DepthFeed | None = None
        self._waiting: deque[_Frame] = deque(maxlen=_WAITING_FRAMES)
        self._lock = threading.Lock()
        self._matched_at = 0.0
        self.fault = ""
        node.every(0.25, self._follow_subscribers)

    def are_wanted(self) -> bool:
        return self._depth is not None

    def offer(self, header: Any, size: tuple[int, int], objects: list[Detection]) -> None:
        with self._lock:
            self._waiting.append(_Frame(header, size, objects))
        self._publish_matched()

    def _on_info(self, info: Any) -> None:
        self._info = info

    def _follow_subscribers(self) -> None:
        publishers = (self._objects, self._markers, self._tf)
        is_wanted = any(each.get_subscription_count() for each in publishers)
        if is_wanted and not self._depth:
            self._matched_at = time.monotonic()
            reliability = self._settings.reliability
            self._depth = DepthFeed(self._node, self._camera, reliability, self._publish_matched)
        elif self._depth and not is_wanted:
            self._depth.close()
            self._depth = None
            self.fault = ""

    def _publish_matched(self) -> None:
        with self._lock:
            feed = self._depth
            if not feed:
                return
            try:
                self._match(feed)
            except EbllError as error:
                self.fault = f"No positions. {error}"
                self._node.warn_throttled(feed.subscription.topic, self.fault)

    def _match(self, feed: DepthFeed) -> None:
        offset = 0.0
        for frame in list(self._waiting):
            depth, offset = feed.nearest(frame.header)
            if self._info and offset <= self._settings.depth_tolerance:
                # Older frames that still have no depth are given up.
                while self._waiting.popleft() is not frame:
                    pass
                self._matched_at = time.monotonic()
                self._publish(frame, depth)
                self.fault = ""
        if self._waiting and time.monotonic() - self._matched_at > _PATIENCE_SECONDS:
            if time.monotonic() - feed.subscription.heard > _PATIENCE_SECONDS:
                raise EbllError(feed.subscription.why_silent())
            if not self._info:
                raise EbllError(f"Nothing has come on {self._info_topic}.")
            raise EbllError(
                f"The nearest depth image is stamped {offset:.3f} s from its colour image, and "
                f"depth_tolerance is {self._settings.depth_tolerance:g}."
            )

    def _publish(self, frame: _Frame, image: Any) -> None:
        depth = AlignedDepth(unpack_depth(image), self._intrinsics())
        objects = with_positions(frame.objects, frame.size, depth)
        placed = [
            Placed(each, each.position, self._frame_name(each)) for each in objects if each.position
        ]
        if self._objects.get_subscription_count():
            self._objects.publish(object_messages.detections_3d(frame.header, placed))
        if self._markers.get_subscription_count():
            self._markers.publish(object_messages.markers(frame.header, placed))
        if self._tf.get_subscription_count() and placed and frame.header.frame_id:
            self._tf.publish(object_messages.transforms(frame.header, placed))

    def _intrinsics(self) -> Intrinsics:
        """Those of the rectified image, or of the raw one if the driver gives no others."""
        info = self._info
        fx, fy, cx, cy = info.p[[0, 5, 2, 6]] if info.p[0] else info.k[[0, 4, 2, 5]]
        if not (fx > 0 and fy > 0 and info.width and info.height):
            raise EbllError(f"{self._info_topic} has no focal length: calibrate the camera.")
        width = info.roi.width or info.width
        height = info.roi.height or info.height
        # The principal point is counted from the middle of the whole sensor's first pixel.
        cx, cy = cx - info.roi.x_offset, cy - info.roi.y_offset
        return Intrinsics(fx / width, fy / height, (cx + 0.5) / width, (cy + 0.5) / height)

    def _frame_name(self, detection: Detection) -> str:
        """Such as red_mug_1. Numbers are used again, because TF never forgets a frame's name."""
        now = time.monotonic()
        self._names = {
            name: use for name, use in self._names.items() if now - use.seen < _FRAME_NAME_SECONDS
        }
        stem = self._prefix + re.sub(r"\W+", "_", detection.answer.label)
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
