"""One camera's latest depth images, to be matched with its colour images by stamp."""

import math
from collections import deque
from collections.abc import Callable
from typing import Any

from ebll_ros.images.depth import unpack_depth
from ebll_ros.images.frame import Depth
from ebll_ros.nodes.common.camera import ImageSubscription, topic_of
from ebll_ros.nodes.common.threaded import ThreadedNode
from ebll_ros.nodes.common.transforms import frame_of
from ebll_ros.settings.nodes import CameraSettings
from ebll_ros.sources.label_messages import stamp_of

_KEPT = 45
"""Enough for a frame that takes half a second to answer, from a camera at 90 Hz."""
_REFRESH_SECONDS = 0.5


class DepthFeed:
    """It must be made and closed on the executor's thread, where it also calls `arrived`."""

    def __init__(
        self,
        node: ThreadedNode,
        camera: str,
        settings: CameraSettings,
        arrived: Callable[[], None] = lambda: None,
    ) -> None:
        self._node = node
        self._settings = settings
        self._arrived = arrived
        self._latest: deque[Any] = deque(maxlen=_KEPT)
        self.subscription = ImageSubscription(
            node,
            topic_of(camera, "depth"),
            settings.reliability,
            2,
            self._receive,
            "compressedDepth",
        )
        self._timer = node.every(_REFRESH_SECONDS, self.subscription.refresh)

    def close(self) -> None:
        self._node.destroy_timer(self._timer)
        self.subscription.close()

    def nearest(self, header: Any) -> tuple[Any, float]:
        """The image whose stamp is nearest, and how many seconds it is off. Any thread may ask."""
        stamp = stamp_of(header)
        newest_first = list(self._latest)[::-1]
        if not newest_first:
            return None, math.inf
        image = min(newest_first, key=lambda each: abs(stamp_of(each.header) - stamp))
        return image, abs(stamp_of(image.header) - stamp) / 1e9

    def is_aligned(self, image: Any, colour_header: Any) -> bool:
        """Aligned depth carries the colour camera's frame."""
        frames = {frame_of(image.header), frame_of(colour_header)} - {""}
        return self._settings.depth_is_aligned or len(frames) < 2

    def metres(self, image: Any) -> Depth:
        return unpack_depth(image, self._settings.depth_scale)

    def forget(self) -> None:
        """When time has jumped back, as after a simulator's reset, old stamps will come again."""
        self._latest.clear()

    def _receive(self, image: Any) -> None:
        if any(stamp_of(image.header) < stamp_of(x.header) for x in list(self._latest)[-1:]):
            self.forget()
        self._latest.append(image)
        self._arrived()
