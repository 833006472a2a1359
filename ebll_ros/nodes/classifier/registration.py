"""Gives depth from the colour camera's point of view, also if another lens has measured it."""

from contextlib import suppress
from typing import Any

import numpy as np

from ebll_ros.errors import EbllError
from ebll_ros.nodes.common.camera_info import CameraInfoFeed
from ebll_ros.nodes.common.depth import DepthFeed
from ebll_ros.nodes.common.threaded import ThreadedNode
from ebll_ros.nodes.common.transforms import TransformError, Transforms, frame_of
from ebll_ros.perception.camera_model import Intrinsics, registered
from ebll_ros.perception.positions import AlignedDepth


class Registration:
    """Make, refresh and close it on the executor's thread.

    It subscribes to the depth camera's calibration and to /tf_static only once it needs them.
    """

    def __init__(self, node: ThreadedNode, feed: DepthFeed) -> None:
        self._node = node
        self._feed = feed
        # As image_transport places it, beside the image and not beside one of its transports.
        image_topic = feed.subscription.topic.removesuffix("/compressedDepth")
        self._info_topic = f"{image_topic.rpartition('/')[0]}/camera_info"
        self._is_needed = False
        self._sources: tuple[CameraInfoFeed, Transforms] | None = None

    def refresh(self) -> None:
        if self._is_needed and not self._sources:
            self._sources = (
                CameraInfoFeed(self._node, self._info_topic),
                Transforms(self._node),
            )
        if self._sources:
            self._sources[0].refresh()

    def close(self) -> None:
        for each in self._sources or ():
            each.close()

    def aligned(
        self, image: Any, header: Any, size: tuple[int, int], colour: Intrinsics
    ) -> AlignedDepth:
        """The depth `image` that goes with a colour frame of this `header` and `size`."""
        metres = self._feed.metres(image)
        if np.isnan(metres).all():
            raise EbllError(
                f"The depth image on {self._feed.subscription.topic} has no valid values."
            )
        if self._feed.is_aligned(image, header):
            return AlignedDepth(metres, colour)
        self._is_needed = True
        source, target = frame_of(image.header), frame_of(header)
        lacking = f"a calibration for {source!r} on {self._info_topic}"
        if self._sources:
            info, transforms = self._sources
            if info.latest and frame_of(info.latest.header) == source:
                with suppress(TransformError):
                    pose = transforms.between(source, target).matrix
                    own = info.intrinsics((metres.shape[1], metres.shape[0]))
                    return AlignedDepth(
                        registered(metres, own, colour, pose, size[0] / size[1]), colour
                    )
                lacking = "a transform between the two on /tf_static"
        raise EbllError(
            f"Depth is not aligned: it is in the frame {source!r}, and colour in {target!r}. To "
            f"register it takes {lacking}. If it is aligned all the same, set depth_is_aligned."
        )
