"""Crops and resizes an image to the network's input, identically for training and inference."""

from typing import cast

import cv2

from ebll_ros.images.errors import ImageError
from ebll_ros.images.frame import Region, Rgb
from ebll_ros.limits import MIN_REGION_SIDE


def clip(region: Region | None, width: int, height: int) -> Region:
    """Return the part of `region` inside the image. As in ROS, an empty region means all of it."""
    if region is None or region.width == 0 or region.height == 0:
        return Region(0, 0, width, height)
    left, right = max(region.x, 0), min(region.x + region.width, width)
    top, bottom = max(region.y, 0), min(region.y + region.height, height)
    if right <= left or bottom <= top:
        raise ImageError(
            f"The region of {region.width} x {region.height} pixels at ({region.x}, {region.y}) "
            f"lies outside the picture, which has {width} x {height}."
        )
    return Region(left, top, right - left, bottom - top)


def check_region(region: Region | None, kind: str = "region") -> None:
    """Refuse a region that a user has given, if it is too small to show anything."""
    if region and 0 < min(region[2:]) < MIN_REGION_SIDE:
        raise ImageError(
            f"The {kind} has {region.width} x {region.height} pixels in the picture, which is too "
            f"small to show an object. It needs at least {MIN_REGION_SIDE} on each side."
        )


def crop(pixels: Rgb, region: Region | None) -> Rgb:
    """Return the pixels in `region` without copying them. The region is clipped to the image."""
    x, y, width, height = clip(region, pixels.shape[1], pixels.shape[0])
    return pixels[y : y + height, x : x + width]


def fit(pixels: Rgb, size: int, region: Region | None = None) -> Rgb:
    """Crop to `region` and resize to `size` x `size` with antialiasing, into a new array.

    The aspect ratio is not kept. Any number of channels is accepted, so colour conversion can wait
    until the image is small.
    """
    pixels = crop(pixels, region)
    # INTER_AREA antialiases but is slow, except at exactly 2x, where it equals INTER_LINEAR. So
    # shrink by exact halvings. Any other ratio is a small linear step, followed by a halving.
    while max(pixels.shape[:2]) >= 3 * size:
        height, width = (_next_side(side, size) for side in pixels.shape[:2])
        pixels = _resize(pixels, width, height)
    if max(pixels.shape[:2]) > size and pixels.shape[:2] != (2 * size, 2 * size):
        pixels = _resize(pixels, 2 * size, 2 * size)
    return _resize(pixels, size, size)


def _next_side(side: int, size: int) -> int:
    """Return the length of one side after the next step of shrinking it towards `size`."""
    if side < 3 * size:
        return side
    if side % 2 == 0:
        return side // 2
    # A ratio just off 2x causes moire, so first resize an odd side to a length that halves exactly.
    target = 4 * size
    while side > 1.5 * target:
        target *= 2
    return target


def _resize(pixels: Rgb, width: int, height: int) -> Rgb:
    if pixels.shape[:2] == (1, 1):
        # Ubuntu 22.04's OpenCV 4.5.4 refuses a single colour pixel.
        pixels = pixels.repeat(2, 1)
    return cast(Rgb, cv2.resize(pixels, (width, height), interpolation=cv2.INTER_LINEAR))
