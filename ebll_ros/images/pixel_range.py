"""Maps 16-bit samples to 8 bits, and notices when the range that is used does not suit them."""

from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ebll_ros.images.frame import Rgb
from ebll_ros.settings.pixels import PixelRange

Samples = NDArray[Any]
"""Height x width x channels, of uint8 or uint16."""

FULL_RANGE = (0, 2**16 - 1)
_DARK = 2**14
_FLAT = 2**12
_SAMPLED_SIDE = 64


def to_8_bit(samples: Samples, pixel_range: PixelRange) -> Rgb:
    """`pixel_range` becomes 0 to 255, and the rest is clipped. 8-bit samples are not copied."""
    if samples.itemsize == 1:
        return samples
    pixels: Rgb = _table(*pixel_range or FULL_RANGE).take(samples)
    return pixels


@lru_cache(maxsize=4)
def _table(low: int, high: int) -> Rgb:
    levels = (np.arange(2**16) - low) * 256 // (high - low + 1)
    return levels.clip(0, 255).astype(np.uint8)


def range_warning(samples: Samples, pixel_range: PixelRange) -> str:
    """Why `to_8_bit` leaves little of these samples, or "" if it does not."""
    if samples.itemsize == 1:
        return ""
    # An odd stride meets every colour of a Bayer mosaic, and the percentiles ignore dead pixels.
    stride = min(samples.shape[:2]) // _SAMPLED_SIDE | 1
    sampled = samples[::stride, ::stride, :3]
    low, middle, high = map(round, np.percentile(sampled, (0.5, 50, 99.5)).tolist())
    if pixel_range:
        if middle <= pixel_range[1] and high >= pixel_range[0]:
            return ""
        fault = f"and pixel_range {list(pixel_range)} clips most of them"
    elif high < _DARK or high - low < _FLAT:
        fault = "so the picture is nearly black or flat"
    else:
        return ""
    return (
        f"The 16-bit values run from {low} to {high}, {fault}. Set pixel_range to the camera's "
        f"range, such as {_likely_range(low, high)}."
    )


def _likely_range(low: int, high: int) -> list[int]:
    span = high - low
    if low > 2 * span:
        # A thermal camera's values lie in a narrow band, far from zero.
        margin = span // 4 + 1
        return [max(0, low - margin), min(FULL_RANGE[1], high + margin)]
    return [0, next(2**bits - 1 for bits in (10, 12, 14, 16) if high < 2**bits)]
