"""Where a detected object is in space, from an aligned depth image and the pinhole model."""

from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np

from ebll_ros.errors import EbllError
from ebll_ros.images.boxes import Box, box_of, in_pixels, relative, scaled
from ebll_ros.images.frame import Depth, Mask
from ebll_ros.images.windows import from_window
from ebll_ros.perception.camera_model import ASPECT_TOLERANCE, Intrinsics
from ebll_ros.perception.detection import Detection, Position
from ebll_ros.readout.statistics import Floats

_CORE, _INNER, _OUTER = 0.25, 0.8, 1.2
"""Shares of a box's sides. With no mask the inner part is read: the rest is mostly background."""
_RIM = 0.2
"""The rim of a mask, as a share of the distance from its edge to its middle."""
_SAME_SURFACE = 0.1
"""As a share of the distance."""
_LEAST_THIN_SHARE = 0.03
"""So many of a box's depths must lie before the wall, to be taken for a thin object."""
_OWN_HOLES = 0.3
"""If the share of holes in a box's core exceeds its rim's by this, the object gives no depth."""
_FRONT_QUANTILE = 0.2
_LEAST_VALID_SHARE = 0.05
_FEWEST_PIXELS = 4
_THINNEST = 0.01
_MOST_POINTS = 20_000


class AlignedDepth(NamedTuple):
    """A depth image from the colour camera's point of view, at any resolution."""

    metres: Depth
    camera: Intrinsics


def with_positions(
    objects: Sequence[Detection], size: tuple[int, int], depth: AlignedDepth
) -> list[Detection]:
    """The `objects` of a colour frame whose width and height are `size`, placed in space."""
    width, height = size
    depth_height, depth_width = depth.metres.shape
    if abs(depth_width * height / (depth_height * width) - 1) > ASPECT_TOLERANCE:
        raise EbllError(
            f"The depth image has {depth_width} x {depth_height} pixels, and the colour image "
            f"{width} x {height}. Use the camera's depth topic that is aligned to colour."
        )
    placed = []
    for each in objects:
        box = relative(each.region, width, height)
        position = position_of(box, depth.metres, depth.camera, each.mask)
        placed.append(each._replace(position=position))
    return placed


def points_of(placed: Detection, size: tuple[int, int], depth: AlignedDepth) -> Floats:
    """Rows of x, y and z on the visible surface of an object that has a position."""
    assert placed.position
    height, width = depth.metres.shape
    x, y, wide, high = in_pixels(relative(placed.region, *size), width, height)
    metres = depth.metres[y : y + high, x : x + wide]
    # A mask is never exact, so what is seen past the object's rim is left out by its depth.
    is_own = np.abs(metres - placed.position.centre[2]) <= _depth_range(placed.position)
    if placed.mask is not None and placed.mask.any():
        is_own &= cv2.resize(placed.mask.astype(np.uint8) * 255, (wide, high)) > 127
    rows, columns = np.nonzero(is_own)
    step = len(rows) // _MOST_POINTS + 1
    rows, columns = rows[::step], columns[::step]
    camera, distances = depth.camera, metres[rows, columns]
    across = ((x + columns + 0.5) / width - camera.cx) / camera.fx
    down = ((y + rows + 0.5) / height - camera.cy) / camera.fy
    return np.stack([across * distances, down * distances, distances], 1).astype(np.float32)


def _depth_range(position: Position) -> float:
    """How far before or behind its position an object's points may lie."""
    wide, high, deep = position.size
    return max(deep, min(wide, high) / 2)


def position_of(
    box: Box, depth: Depth, camera: Intrinsics, mask: Mask | None = None
) -> Position | None:
    """None if the object lies in holes of the depth image. Its `mask` spans `box`."""
    own = _part(depth, box, _INNER)
    spanned, depths = box, _part(depth, box, 1)
    if mask is not None and mask.any():
        own = _under(mask, depths)
        box = from_window(box_of(mask), box)
    focal_lengths = (camera.fx, camera.fy)
    angles = (box[2:] - box[:2]) / focal_lengths
    surface = _surface(own, box, depth, reach=angles.min() / 2)
    if surface is None:
        return None
    near, distance, far = np.quantile(surface, (0.05, 0.5, 0.95)).tolist()
    if mask is not None:
        # Where the mask spills over the object's edge, the depth shows what lies behind.
        is_behind = depths > max(far, distance * (1 + angles.min() / 2)) * (1 + _SAME_SURFACE)
        if (kept := _resized(mask, depths) & ~is_behind).any():
            box = from_window(box_of(kept), spanned)
            angles = (box[2:] - box[:2]) / focal_lengths
    off_axis = (box[:2] + box[2:]) / 2 - (camera.cx, camera.cy)
    across, down = (distance * off_axis / focal_lengths).tolist()
    wide, high = (distance * angles).tolist()
    return Position((across, down, distance), (wide, high, max(far - near, _THINNEST)))


def _resized(mask: Mask, depths: Depth) -> Mask:
    size = depths.shape[::-1]
    return cv2.resize(mask.astype(np.uint8), size, interpolation=cv2.INTER_NEAREST) > 0


def _under(mask: Mask, depths: Depth) -> Depth:
    """Without the mask's rim, which is never exact, unless it has nothing else."""
    inside = _resized(mask, depths).astype(np.uint8)
    to_edge = cv2.distanceTransform(np.pad(inside, 1), cv2.DIST_L1, 3)[1:-1, 1:-1]
    under: Depth = depths[to_edge >= _RIM * to_edge.max()]
    return under


def _surface(own: Depth, box: Box, depth: Depth, reach: float) -> Depth | None:
    """Those of its `own` depths that are on the object itself.

    `reach` is half its width, as a share of its distance.
    """
    valid = np.sort(own[np.isfinite(own)])
    if len(valid) < max(_FEWEST_PIXELS, _LEAST_VALID_SHARE * own.size):
        return None
    front = valid[int(_FRONT_QUANTILE * len(valid))]
    around = _part(depth, box, _OUTER)
    rim = np.concatenate([around[0], around[-1], around[:, 0], around[:, -1]])
    is_level_with_front = np.abs(rim - front) <= _SAME_SURFACE * front
    if is_level_with_front.sum() > np.isfinite(rim).sum() / 2:
        # That is the wall behind an object that is thin, or gives no depth, or lies flat on it.
        nearer = valid[valid < (1 - _SAME_SURFACE) * front]
        if len(nearer) >= max(_FEWEST_PIXELS, _LEAST_THIN_SHARE * len(valid)):
            valid = nearer
            front = nearer[len(nearer) // 2]
        elif np.isnan(_part(depth, box, _CORE)).mean() > np.isnan(rim).mean() + _OWN_HOLES:
            return None
    # What lies further from the front than half the object's width is seen past it, or before it.
    surface: Depth = valid[np.abs(valid - front) <= front * reach]
    return surface


def _part(depth: Depth, box: Box, scale: float) -> Depth:
    """The depths in `box`, after it is scaled about its middle."""
    x, y, width, height = in_pixels(scaled(box, scale), depth.shape[1], depth.shape[0])
    return depth[y : y + height, x : x + width]
