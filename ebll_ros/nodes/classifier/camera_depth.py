"""One camera's depth, which is subscribed to only while something has use for it."""

import math
import time
from collections.abc import Callable
from typing import Any, NamedTuple

from ebll_ros.errors import EbllError
from ebll_ros.nodes.classifier.registration import Registration
from ebll_ros.nodes.common.base import Base
from ebll_ros.nodes.common.camera import topic_of
from ebll_ros.nodes.common.camera_info import CameraInfoFeed
from ebll_ros.nodes.common.depth import DepthFeed
from ebll_ros.perception.positions import AlignedDepth
from ebll_ros.settings.nodes import CameraSettings
from ebll_ros.sources.label_messages import stamp_of

_SILENT_SECONDS = 1


class _Input(NamedTuple):
    feed: DepthFeed
    registration: Registration


class CameraDepth:
    """Make it on the executor's thread, where it also calls `arrived`. Any thread may use it."""

    def __init__(self, node: Base, camera: str, settings: CameraSettings) -> None:
        self._node = node
        self._camera = camera
        self._settings = settings
        self._info = CameraInfoFeed(node, topic_of(camera, "camera_info"))
        self._input: _Input | None = None
        self._wanted_until = -math.inf
        self._last_stamp = 0
        self.topic: str = node.resolve_topic_name(topic_of(camera, "depth"))
        self.arrived: Callable[[], None] = lambda: None
        node.every(0.25, self._refresh)

    def want(self, seconds: float) -> None:
        """Stay subscribed for at least so long."""
        self._wanted_until = max(self._wanted_until, time.monotonic() + seconds)
        if not self._input:
            self._node.call_soon(self._refresh)

    def follow_time(self, header: Any) -> None:
        """Call it with each colour frame. After a jump back, old depth would have its stamp."""
        if stamp_of(header) < self._last_stamp and (own := self._input):
            own.feed.forget()
        self._last_stamp = stamp_of(header)

    def image_for(self, header: Any) -> Any:
        """The depth image of a colour frame. None until it and the calibration have come."""
        if not ((own := self._input) and self._info.latest):
            return None
        image, offset = own.feed.nearest(header)
        return image if offset <= self._settings.depth_tolerance else None

    def why_none(self, header: Any) -> str:
        """The likely cause, if `image_for` gives nothing for long."""
        if not (own := self._input):
            return f"Nothing has come on {self.topic}."
        image, offset = own.feed.nearest(header)
        if not image or time.monotonic() - own.feed.subscription.heard > _SILENT_SECONDS:
            return own.feed.subscription.why_silent()
        if not self._info.latest:
            return f"Nothing has come on {self._info.topic}."
        return (
            f"The nearest depth image is stamped {offset:.3f} s from its colour image, and "
            f"depth_tolerance is {self._settings.depth_tolerance:g}."
        )

    def aligned(self, image: Any, header: Any, size: tuple[int, int]) -> AlignedDepth:
        """`image` is the depth of a colour frame with this `header` and `size`."""
        if not header.frame_id:
            raise EbllError("The image has an empty frame_id. Set one in the camera's driver.")
        if not (own := self._input):
            raise EbllError(self.why_none(header))
        return own.registration.aligned(image, header, size, self._info.intrinsics(size))

    def _refresh(self) -> None:
        is_wanted = time.monotonic() < self._wanted_until
        if is_wanted and not self._input:
            feed = DepthFeed(self._node, self._camera, self._settings, lambda: self.arrived())
            self._input = _Input(feed, Registration(self._node, feed))
        elif self._input and not is_wanted:
            self._input.feed.close()
            self._input.registration.close()
            self._input = None
        if self._input:
            self._info.refresh()
            self._input.registration.refresh()
