"""Puts a detector's boxes, which may be in its network's pixels, onto the camera's image."""

import math
from typing import Any

from ebll_ros.images.frame import Region
from ebll_ros.settings.nodes import CameraSettings

_ENOUGH_TO_JUDGE = 10
_OVERHANG = 1.1
"""Detectors let a box reach a little past the image's edge."""
_CORNER = 2 / 3
"""How far a smaller network's boxes reach, as a share of the width."""
_LEFT = 0.4
"""Their mean centre, likewise."""


class DetectorBoxes:
    """One detector's boxes on one camera. Without `detector_size`, it watches where they lie."""

    def __init__(self, settings: CameraSettings) -> None:
        self._size = settings.detector_size
        self._fit = settings.detector_fit
        self._count = self._outside = self._tiny = 0
        self._reach = self._centres = 0.0
        self.warning = ""
        """Set while the boxes so far do not look as if they were in the camera's pixels."""

    def region(self, box: Any, width: int, height: int) -> Region | None:
        """The upright region around a `BoundingBox2D`, or None if that is empty or not finite."""
        centre = box.center.position
        turn = box.center.theta
        if not math.isfinite(centre.x + centre.y + turn + box.size_x + box.size_y):
            return None
        cos, sin = abs(math.cos(turn)), abs(math.sin(turn))
        wide = box.size_x * cos + box.size_y * sin
        high = box.size_x * sin + box.size_y * cos
        x, y = centre.x - wide / 2, centre.y - high / 2
        if self._size:
            scale_x, scale_y, left, top = self._placement(width, height)
            x, y = (x - left) / scale_x, (y - top) / scale_y
            wide, high = wide / scale_x, high / scale_y
        elif min(wide, high) > 0:
            self._watch(centre.x, x + wide, y + high, width, height)
        return Region(*map(round, (x, y, wide, high))) if min(wide, high) >= 1 else None

    def _placement(self, width: int, height: int) -> tuple[float, float, float, float]:
        """The image's scales in the detector's input, and where its top left corner lies there."""
        input_width, input_height = self._size
        scale_x, scale_y = input_width / width, input_height / height
        if self._fit == "stretch":
            return scale_x, scale_y, 0, 0
        scale = (max if self._fit == "crop" else min)(scale_x, scale_y)
        if self._fit == "pad":
            return scale, scale, 0, 0
        return scale, scale, (input_width - scale * width) / 2, (input_height - scale * height) / 2

    def _watch(self, centre: float, right: float, bottom: float, width: int, height: int) -> None:
        self._count += 1
        self._outside += right > _OVERHANG * width or bottom > _OVERHANG * height
        self._tiny += max(right, bottom) < 2
        self._reach = max(self._reach, right / width, bottom / width)
        self._centres += centre / width
        if self._count < _ENOUGH_TO_JUDGE:
            return
        if self._tiny == self._count:
            self.warning = (
                "The detector's boxes run from 0 to 1, and are not in pixels. "
                "Set detector_size to [1, 1]."
            )
        elif self._outside > self._count / 2:
            self.warning = _advice("reach past the edge", width, height)
        elif self._reach < _CORNER and self._centres < _LEFT * self._count:
            self.warning = _advice("keep to the top left", width, height)
        else:
            self.warning = ""


def _advice(sign: str, width: int, height: int) -> str:
    return (
        f"The detector's boxes {sign} of the {width} x {height} image, so they may be in its "
        "network's pixels. Set detector_size to that network's input size, or to "
        f"[{width}, {height}] if the boxes are right."
    )
