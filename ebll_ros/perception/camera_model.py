"""The pinhole model of a `CameraInfo`, and registering one camera's depth to another's picture."""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ebll_ros.errors import EbllError
from ebll_ros.images.frame import Depth

ASPECT_TOLERANCE = 0.02
_OFF_CENTRE = 0.25
"""A lens's principal point lies nearer than this to the sensor's middle, as a share of its size."""
_MOST_POINTS = 100_000
_LEAST_WIDTH, _MOST_WIDTH = 64, 1024


class Intrinsics(NamedTuple):
    """Focal lengths and principal point as shares of the picture's size, so they fit any scale."""

    fx: float
    fy: float
    cx: float
    cy: float


def intrinsics_of(info: Any, size: tuple[int, int], topic: str) -> Intrinsics:
    """Those of the rectified image, or of the raw one if the driver gives no others.

    It raises unless they can be those of a picture whose width and height are `size`.
    """
    fx, fy, cx, cy = info.p[[0, 5, 2, 6]] if info.p[0] else info.k[[0, 4, 2, 5]]
    if not all(map(math.isfinite, (fx, fy, cx, cy))):
        raise EbllError(f"The calibration on {topic} holds NaN or infinity: calibrate the camera.")
    if not (fx > 0 and fy > 0 and info.width and info.height):
        raise EbllError(f"{topic} has no focal length: calibrate the camera.")
    # A driver that crops may describe the cropped picture itself, with any principal point.
    is_off_centre = max(abs(cx / info.width - 0.5), abs(cy / info.height - 0.5)) > _OFF_CENTRE
    if is_off_centre and size != (info.width, info.height):
        raise EbllError(
            f"The calibration on {topic} does not fit the picture: its principal point "
            f"({cx:.0f}, {cy:.0f}) is far from the middle of its {info.width} x {info.height} "
            "pixels. It must be that of the whole sensor, before any binning or cropping."
        )
    width, height = info.roi.width or info.width, info.roi.height or info.height
    binned = width / (info.binning_x or 1), height / (info.binning_y or 1)
    if not any(
        abs(x * size[1] / (y * size[0]) - 1) <= ASPECT_TOLERANCE
        for x, y in (binned, (width, height))
    ):
        raise EbllError(
            f"The calibration on {topic} does not fit the picture: it is for {binned[0]:.0f} x "
            f"{binned[1]:.0f} pixels, and the picture has {size[0]} x {size[1]}. Calibrate the "
            "camera in this mode."
        )
    # The principal point is counted from the middle of the whole sensor's first pixel.
    cx, cy = cx - info.roi.x_offset, cy - info.roi.y_offset
    return Intrinsics(fx / width, fy / height, (cx + 0.5) / width, (cy + 0.5) / height)


def registered(
    depth: Depth, source: Intrinsics, target: Intrinsics, pose: NDArray[np.float64], aspect: float
) -> Depth:
    """The `depth` of the camera `source`, as the camera `target` would have measured it.

    `pose` is the 4 x 4 transform of points from the one's optical frame to the other's. `aspect`
    is the width of the target's picture over its height.
    """
    step = math.ceil(math.sqrt(depth.size / _MOST_POINTS))
    rows, columns = (step * each for each in np.nonzero(np.isfinite(depth[::step, ::step])))
    distances = depth[rows, columns]
    across = ((columns + 0.5) / depth.shape[1] - source.cx) / source.fx
    down = ((rows + 0.5) / depth.shape[0] - source.cy) / source.fy
    points = (
        pose[:3, :3] @ (np.stack([across, down, np.ones_like(down)]) * distances) + pose[:3, 3:]
    )
    # The nearest are written last, so that they hide what lies behind them.
    x, y, z = points[:, np.argsort(-points[2])[: np.count_nonzero(points[2] > 0)]]

    # As fine as the points are dense, so that no gaps open between them.
    width = int(np.clip(depth.shape[1] / step * source.fx / target.fx, _LEAST_WIDTH, _MOST_WIDTH))
    height = max(1, round(width / aspect))
    columns = np.floor((x / z * target.fx + target.cx) * width)
    rows = np.floor((y / z * target.fy + target.cy) * height)
    seen = (columns >= 0) & (columns < width) & (rows >= 0) & (rows < height)
    result = np.full((height, width), np.nan, np.float32)
    result[rows[seen].astype(int), columns[seen].astype(int)] = z[seen]
    return result
