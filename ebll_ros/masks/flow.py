"""Where a box has moved between two frames, by median flow (Kalal et al. 2010)."""

from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from ebll_ros.images.boxes import Box, cell_centres, scaled
from ebll_ros.images.frame import Rgb
from ebll_ros.images.windows import Pyramid, from_window, to_window, window_around

_SIDE, _FILL = 192, 0.3
"""The flow is measured in a window of so many pixels, of which the box spans this share."""
_GRID, _INNER = 8, 0.5
_MOST_ERROR = 1.5
"""In those pixels: how far a point may end from its start, when it is followed there and back."""
_LEAST_SHARE = 0.2
_MOST_GROWTH = 1.2


class Flow(NamedTuple):
    box: Box
    confidence: float
    """The share of the points that could be followed."""


def moved_box(before: Pyramid, after: Pyramid, box: Box) -> Flow | None:
    """In pixels. None if too few of its points can be followed."""
    window = window_around(box, _FILL)
    first, second = (_grey(each.view(window, _SIDE)) for each in (before, after))
    inner = scaled(to_window(box, window), _INNER) * _SIDE
    starts = (inner[:2] + cell_centres(_GRID) * (inner[2:] - inner[:2])).astype(np.float32)
    ends, is_found = _flow(first, second, starts)
    returned, has_returned = _flow(second, first, ends)
    is_good = is_found & has_returned & (np.hypot(*(returned - starts).T) < _MOST_ERROR)
    if is_good.mean() < _LEAST_SHARE:
        return None
    starts, ends = starts[is_good], ends[is_good]
    pairs = np.triu_indices(len(starts), 1)
    spans = [np.hypot(*(each[pairs[0]] - each[pairs[1]]).T) for each in (starts, ends)]
    growth = np.clip(np.median(spans[1] / spans[0]), 1 / _MOST_GROWTH, _MOST_GROWTH)
    shift = np.tile(np.median(ends - starts, 0), 2) / _SIDE
    moved = scaled(to_window(box, window), float(growth)) + shift
    return Flow(from_window(moved, window), float(is_good.mean()))


def _grey(pixels: Rgb) -> Rgb:
    """With a fixed mean and contrast, since a camera's exposure changes."""
    grey = cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY).astype(np.float32)
    return np.asarray((128 + 50 * (grey - grey.mean()) / (grey.std() + 1)).clip(0, 255), np.uint8)


def _flow(first: Rgb, second: Rgb, points: Box) -> tuple[Box, NDArray[np.bool_]]:
    ends, found, _ = cv2.calcOpticalFlowPyrLK(
        first, second, points, points.copy(), winSize=(11, 11)
    )
    return np.asarray(ends, np.float32), np.asarray(found).ravel() > 0
