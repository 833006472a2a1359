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
from ebll_ros.images.boxes import relative
from ebll_ros.images.raw import unpack_depth
from ebll_ros.nodes.classifier import object_messages
from ebll_ros.nodes.classifier.object_messages import Placed
from ebll_ros.nodes.common.base import Base
from ebll_ros.nodes.common.camera import topic_of
from ebll_ros.nodes.common.depth import DepthFeed
from ebll_ros.perception.positions import Intrinsics, position_of
from ebll_ros.perception.search import Detection
from ebll_ros.settings.nodes import CameraSettings

_WAITING_FRAMES = 10
_PATIENCE_SECONDS = 3
_ASPECT_TOLERANCE = 0.02
_FRAME_NAME_SECONDS = 2
"""For so long, the TF frame of an object that is out of sight is not given to another."""


class _Frame(NamedTuple):
    header: Any
    size: tuple[int, int]
    detections: list[Detection]


class Positions:
    """It subscribes to depth only while something subscribes to one of its topics.

    `fault` says why positions are not being published, or is empty.
    """

    def __init__(self, node: Base, camera: str, settings: CameraSettings) -> None:
        self._node, self._camera, self._settings = node, camera, settings
        topics = {
            topic_of(camera, "objects_3d"): (Detection3DArray, object_messages.detections_3d),
            topic_of(camera, "object_markers"): (MarkerArray, object_messages.markers),
            "/tf": (TFMessage, object_messages.transforms),
        }
        self._publishers = [
            (node.create_publisher(kind, topic, 10), make) for topic, (kind, make) in topics.items()
        ]
        self._info: Any = None
        self._info_topic = node.create_subscription(
            CameraInfo, topic_of(camera, "camera_info"), self._on_info, qos_profile_sensor_data
        ).topic_name
        self._prefix = node.resolve_topic_name(topic_of(camera, "x")).removesuffix("x").lstrip("/")
        self._frames: dict[str, tuple[int, float]] = {}
        self._depth: DepthFeed | None = None
        self._waiting: deque[_Frame] = deque(maxlen=_WAITING_FRAMES)
        self._lock = threading.Lock()
        self._matched_at = 0.0
        self.fault = ""
        node.every(0.25, self._follow_subscribers)

    def are_wanted(self) -> bool:
        return self._depth is not None

    def offer(self, header: Any, size: tuple[int, int], detections: list[Detection]) -> None:
        with self._lock:
            self._waiting.append(_Frame(header, size, detections))
        self._publish_matched()

    def _on_info(self, info: Any) -> None:
        self._info = info

    def _follow_subscribers(self) -> None:
        is_wanted = any(publisher.get_subscription_count() for publisher, _ in self._publishers)
        if is_wanted and not self._depth:
            self._matched_at, reliability = time.monotonic(), self._settings.reliability
            self._depth = DepthFeed(self._node, self._camera, reliability, self._publish_matched)
        elif self._depth and not is_wanted:
            self._depth.close()
            self._depth, self.fault = None, ""

    def _publish_matched(self) -> None:
        with self._lock:
            if not (feed := self._depth):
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
        depth, camera, (width, height) = unpack_depth(image), self._intrinsics(), frame.size
        if abs(image.width * height / (image.height * width) - 1) > _ASPECT_TOLERANCE:
            raise EbllError(
                f"The depth image has {image.width} x {image.height} pixels, and the colour image "
                f"{width} x {height}. Use the camera's depth topic that is aligned to colour."
            )
        placed = [
            Placed(each, position, self._frame_name(each))
            for each in frame.detections
            if (position := position_of(relative(each.region, width, height), depth, camera))
        ]
        for publisher, make in self._publishers:
            is_useless = make is object_messages.transforms and not (
                placed and frame.header.frame_id
            )
            if publisher.get_subscription_count() and not is_useless:
                publisher.publish(make(frame.header, placed))

    def _intrinsics(self) -> Intrinsics:
        """Those of the rectified image, or of the raw one if the driver gives no others."""
        info = self._info
        fx, fy, cx, cy = info.p[[0, 5, 2, 6]] if info.p[0] else info.k[[0, 4, 2, 5]]
        if not (fx > 0 and fy > 0 and info.width and info.height):
            raise EbllError(f"{self._info_topic} has no focal length: calibrate the camera.")
        width, height = info.roi.width or info.width, info.roi.height or info.height
        # The principal point is counted from the middle of the whole sensor's first pixel.
        cx, cy = cx - info.roi.x_offset, cy - info.roi.y_offset
        return Intrinsics(fx / width, fy / height, (cx + 0.5) / width, (cy + 0.5) / height)

    def _frame_name(self, detection: Detection) -> str:
        """Such as red_mug_1. Numbers are used again, because TF never forgets a frame's name."""
        now, stem = time.monotonic(), self._prefix + re.sub(r"\W+", "_", detection.answer.label)
        held = {x: y for x, y in self._frames.items() if now - y[1] < _FRAME_NAME_SECONDS}
        own = (x for x in held if held[x][0] == detection.track and x.rpartition("_")[0] == stem)
        free = (name for number in count(1) if (name := f"{stem}_{number}") not in held)
        name = next(own, None) or next(free)
        self._frames = held | {name: (detection.track, now)}
        return name
