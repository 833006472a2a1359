"""Tells which parts of a camera's picture have changed, and so need to be searched again."""

import math

import cv2
import numpy as np

from ebll_ros.images.boxes import Box
from ebll_ros.images.windows import Pyramid

_SHORTER_SIDE = 60
"""Of the thumbnail. The smallest object spans three of its pixels, and noise averages out."""
_LEVELS = np.rint(255 * np.sqrt(np.linspace(0, 1, 256))).astype(np.uint8)
"""A square root, so that a change in a dark corner counts too."""
_LEAST_CHANGE = 14
_SAME_VIEW = 10
"""The root mean square of a change that a shaking camera makes, and a large object exceeds."""


class Thumbnail:
    """Of one frame, which came at `time`."""

    def __init__(self, frame: Pyramid, time: float) -> None:
        self.time = time
        self._pixels = cv2.LUT(frame.shrunk(_SHORTER_SIDE), _LEVELS)
        self._scale = np.tile(self._pixels.shape[1::-1] / frame.box[2:], 2)

    def resembles(self, frame: Pyramid) -> bool:
        """Whether a `frame` of the same size shows the same view, apart from any small thing."""
        pixels = Thumbnail(frame, self.time)._pixels
        return cv2.norm(pixels, self._pixels, cv2.NORM_L2) < _SAME_VIEW * math.sqrt(pixels.size)

    def differs(self, earlier: "Thumbnail", box: Box) -> bool:
        """Inside `box`, which is in the frame's pixels. Both frames must be of one size."""
        if earlier is self:
            return False
        left, top, right, bottom = (box * self._scale).clip(0).tolist()
        part = slice(int(top), math.ceil(bottom)), slice(int(left), math.ceil(right))
        if not self._pixels[part].size:
            return False
        return cv2.norm(self._pixels[part], earlier._pixels[part], cv2.NORM_INF) > _LEAST_CHANGE
