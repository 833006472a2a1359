"""Publishes one camera's objects in three dimensions, once each frame's depth image is there."""

import threading
import time
from collections import deque
from itertools import count
from typing import Any, NamedTuple

from tf2_msgs.msg import TFMessage
from vision_msgs.msg import Detection3DArray
from visualization_msgs.msg import MarkerArray

from ebll_ros.errors import EbllError
from ebll_ros.nodes.classifier import object_messages
from ebll_ros.nodes.classifier.object_messages import Placed
from ebll_ros.nodes.classifier.registration import Registration
from ebll_ros.nodes.common.base import Base
from ebll_ros.nodes.common.camera import topic_of
from ebll_ros.nodes.common.camera_info import CameraInfoFeed
from ebll_ros.nodes.common.depth import DepthFeed
from ebll_ros.perception.detection import Detection
from ebll_ros.perception.positions import with_positions
from ebll_ros.settings.nodes import CameraSettings
from ebll_ros.sources.label_messages import stamp_of

_WAITING_FRAMES = 10
_PATIENCE_SECONDS = 3
_FRAME_NAME_SECONDS = 2
"""For so long, the TF frame of an object that is out of sight is not given to another."""


class _Frame(NamedTuple):
    header: Any
    size: tuple[int, int]
    objects: list[Detection]


class _DepthInput(NamedTuple):
    feed: DepthFeed
    registration: Registration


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
        self._info = CameraInfoFeed(node, topic_of(camera, "camera_info"))
        # The namespace of the camera's topics, such as robot/left/.
        self._prefix = node.resolve_topic_name(topic_of(camera, "x")).removesuffix("x").lstrip("/")
        self._names: dict[str, _NameInUse] = {}
        self._last_stamp = 0
        self._depth: _DepthInput | None = None
        self._waiting: deque[_Frame] = deque(maxlen=_WAITING_FRAMES)
        self._lock = threading.Lock()
        self._matched_at = 0.0
        self.fault = ""
        node.every(0.25, self._follow_subscribers)

    def are_wanted(self) -> bool:
        return self._depth is not None

    def offer(self, header: Any, size: tuple[int, int], objects: list[Detection]) -> None:
        with self._lock:
            if stamp_of(header) < self._last_stamp and (depth := self._depth):
                self._waiting.clear()
                depth.feed.forget()
            self._last_stamp = stamp_of(header)
            self._waiting.append(_Frame(header, size, objects))
        self._publish_matched()

    def _follow_subscribers(self) -> None:
        publishers = (self._objects, self._markers, self._tf)
        is_wanted = any(each.get_subscription_count() for each in publishers)
        if is_wanted and not self._depth:
            self._matched_at = time.monotonic()
            feed = DepthFeed(self._node, self._camera, self._settings, self._publish_matched)
            self._depth = _DepthInput(feed, Registration(self._node, feed))
        elif self._depth and not is_wanted:
            self._depth.feed.close()
            self._depth.registration.close()
            self._depth = None
            self.fault = ""
        if self._depth:
            self._info.refresh()
            self._depth.registration.refresh()

    def _publish_matched(self) -> None:
        with self._lock:
            depth = self._depth
            if not depth:
                return
            try:
                self._match(*depth)
            except EbllError as error:
                self.fault = f"No positions. {error}"
                self._node.warn_throttled(depth.feed.subscription.topic, self.fault)

    def _match(self, feed: DepthFeed, registration: Registration) -> None:
        offset = 0.0
        for frame in list(self._waiting):
            depth, offset = feed.nearest(frame.header)
            if self._info.latest and offset <= self._settings.depth_tolerance:
                # Older frames that still have no depth are given up.
                while self._waiting.popleft() is not frame:
                    pass
                self._matched_at = time.monotonic()
                self._publish(frame, depth, registration)
                self.fault = ""
        if self._waiting and time.monotonic() - self._matched_at > _PATIENCE_SECONDS:
            if time.monotonic() - feed.subscription.heard > _PATIENCE_SECONDS:
                raise EbllError(feed.subscription.why_silent())
            if not self._info.latest:
                raise EbllError(f"Nothing has come on {self._info.topic}.")
            raise EbllError(
                f"The nearest depth image is stamped {offset:.3f} s from its colour image, and "
                f"depth_tolerance is {self._settings.depth_tolerance:g}."
            )

    def _publish(self, frame: _Frame, image: Any, registration: Registration) -> None:
        if not frame.header.frame_id:
            raise EbllError("The image has an empty frame_id. Set one in the camera's driver.")
        colour = self._info.intrinsics(frame.size)
        depth = registration.aligned(image, frame.header, frame.size, colour)
        objects = with_positions(frame.objects, frame.size, depth)
        placed = [
            Placed(each, each.position, self._frame_name(each)) for each in objects if each.position
        ]
        if self._objects.get_subscription_count():
            self._objects.publish(object_messages.detections_3d(frame.header, placed))
        if self._markers.get_subscription_count():
            self._markers.publish(object_messages.markers(frame.header, placed))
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
