"""Boxes as shares of a picture's size: left, top, right and bottom, each from 0 to 1."""

from functools import cache

import cv2
import numpy as np
from numpy.typing import NDArray

from ebll_ros.images.frame import Mask, Region

Box = NDArray[np.float32]
"""Four numbers, or rows of four."""


def box_of(mask: Mask) -> Box:
    x, y, width, height = cv2.boundingRect(mask.astype(np.uint8))
    return relative(Region(x, y, width, height), mask.shape[1], mask.shape[0])


def relative(region: Region, width: int, height: int) -> Box:
    corners = (region.x, region.y, region.x + region.width, region.y + region.height)
    return np.asarray(np.divide(corners, (width, height) * 2), np.float32)


def in_pixels(box: Box, width: int, height: int) -> Region:
    """The region is at least one pixel wide and high, and lies inside the picture."""
    left, top, right, bottom = np.rint(box.clip(0, 1) * ((width, height) * 2)).astype(int).tolist()
    left, top = min(left, width - 1), min(top, height - 1)
    return Region(left, top, max(1, right - left), max(1, bottom - top))


def area(box: Box) -> NDArray[np.float32]:
    areas: NDArray[np.float32] = (box[..., 2] - box[..., 0]) * (box[..., 3] - box[..., 1])
    return areas


def scaled(box: Box, factor: float) -> Box:
    """About its middle. Rows of boxes are scaled together."""
    centre, half = (box[..., :2] + box[..., 2:]) / 2, factor * (box[..., 2:] - box[..., :2]) / 2
    return np.concatenate([centre - half, centre + half], -1)


def intersection(first: Box, second: Box) -> NDArray[np.float32]:
    sides = np.minimum(first[..., 2:], second[..., 2:]) - np.maximum(
        first[..., :2], second[..., :2]
    )
    sides = np.maximum(sides, 0)
    shared: NDArray[np.float32] = sides[..., 0] * sides[..., 1]
    return shared


def iou(first: Box, second: Box) -> NDArray[np.float32]:
    """Intersection over union. Rows of boxes broadcast."""
    shared = intersection(first, second)
    return np.asarray(shared / (area(first) + area(second) - shared + 1e-9), np.float32)


@cache
def cell_centres(side: int) -> NDArray[np.float32]:
    """The x and y of each cell of a grid of `side` x `side`, row after row."""
    steps = (np.arange(side, dtype=np.float32) + 0.5) / side
    return np.stack(np.meshgrid(steps, steps), -1).reshape(-1, 2)


def coverage(mask: Mask, side: int) -> NDArray[np.float32]:
    """The share of each cell of the grid that `mask` covers, row after row."""
    shares = cv2.resize(mask.astype(np.float32), (side, side), interpolation=cv2.INTER_AREA)
    return np.asarray(shares, np.float32).ravel()


def surroundings(box: Box, fill: float) -> Box:
    """A window of the picture's own shape, of which `box` spans the share `fill`."""
    side = min(1.0, float((box[2:] - box[:2]).max()) / fill)
    centre = ((box[:2] + box[2:]) / 2).clip(side / 2, 1 - side / 2)
    return np.concatenate([centre - side / 2, centre + side / 2])
