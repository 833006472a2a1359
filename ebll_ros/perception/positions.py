"""Where a detected object is in space, from an aligned depth image and the pinhole model."""

from typing import NamedTuple

import numpy as np

from ebll_ros.images.boxes import Box, in_pixels
from ebll_ros.images.frame import Depth

_CORE, _INNER, _OUTER = 0.25, 0.8, 1.2
"""Shares of a box's sides. The inner part is read, since the rest is mostly background."""
_SAME_SURFACE = 0.1
"""As a share of the distance."""
_LEAST_THIN_SHARE, _OWN_HOLES = 0.03, 0.3
_FRONT_QUANTILE = 0.2
_LEAST_VALID_SHARE, _FEWEST_PIXELS = 0.05, 4
_THINNEST = 0.01


class Intrinsics(NamedTuple):
    """Focal lengths and principal point as shares of the picture's size, so they fit any scale."""

    fx: float
    fy: float
    cx: float
    cy: float


class Position(NamedTuple):
    """In metres, in the camera's optical frame: x right, y down, z forward.

    `centre` is that of the object's visible surface, and `size` covers only what can be seen.
    """

    centre: tuple[float, float, float]
    size: tuple[float, float, float]


def position_of(box: Box, depth: Depth, camera: Intrinsics) -> Position | None:
    """None if the object lies in holes of the depth image."""
    middle, sides = (box[:2] + box[2:]) / 2, box[2:] - box[:2]
    window, angles = _part(depth, box, _INNER), sides / (camera.fx, camera.fy)
    valid = np.sort(window[np.isfinite(window)])
    if len(valid) < max(_FEWEST_PIXELS, _LEAST_VALID_SHARE * window.size):
        return None
    # What lies further from the front than half the object's width is seen past it, or before it.
    front, reach = valid[int(_FRONT_QUANTILE * len(valid))], angles.min() / 2
    around = _part(depth, box, _OUTER)
    rim = np.concatenate([around[0], around[-1], around[:, 0], around[:, -1]])
    if (np.abs(rim - front) <= _SAME_SURFACE * front).sum() > np.isfinite(rim).sum() / 2:
        # That is the wall behind an object that is thin, or gives no depth, or lies flat on it.
        nearer = valid[valid < (1 - _SAME_SURFACE) * front]
        if len(nearer) >= max(_FEWEST_PIXELS, _LEAST_THIN_SHARE * len(valid)):
            valid, front = nearer, nearer[len(nearer) // 2]
        elif np.isnan(_part(depth, box, _CORE)).mean() > np.isnan(rim).mean() + _OWN_HOLES:
            return None
    surface = valid[np.abs(valid - front) <= front * reach]
    near, distance, far = np.quantile(surface, (0.05, 0.5, 0.95)).tolist()
    across, down = (distance * (middle - (camera.cx, camera.cy)) / (camera.fx, camera.fy)).tolist()
    wide, high = (distance * angles).tolist()
    return Position((across, down, distance), (wide, high, max(far - near, _THINNEST)))


def _part(depth: Depth, box: Box, scale: float) -> Depth:
    """The depths in `box`, after it is scaled about its middle."""
    middle, half = (box[:2] + box[2:]) / 2, scale * (box[2:] - box[:2]) / 2
    scaled = np.concatenate([middle - half, middle + half])
    x, y, width, height = in_pixels(scaled, depth.shape[1], depth.shape[0])
    return depth[y : y + height, x : x + width]
