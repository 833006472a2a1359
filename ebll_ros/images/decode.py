"""One decoder for live frames and bags. It takes the messages of both rclpy and rosbags."""

from typing import Any, TypeAlias

import numpy as np

from ebll_ros.images.compressed import Compressed, holds_jpeg
from ebll_ros.images.errors import check_size
from ebll_ros.images.frame import Rgb
from ebll_ros.images.raw import DecodedImage, unpack
from ebll_ros.images.windows import JpegPyramid, Pyramid
from ebll_ros.settings.pixels import PixelRange

_LARGE_SIDE = 720
"""A smaller JPEG is decoded whole, and so gives the very same pixels as its file."""

AnyImage: TypeAlias = Rgb | Any
"""RGB pixels, or an `Image` or `CompressedImage` message."""


def decode(message: Any, pixel_range: PixelRange = None) -> Rgb:
    """The whole picture of an `Image` or `CompressedImage`, sharing no memory with it."""
    return unpacked(message, pixel_range).owned_rgb()


def unpacked(image: AnyImage, pixel_range: PixelRange = None) -> DecodedImage:
    """Its pixels, with the conversion of their colours left for later."""
    if isinstance(image, DecodedImage):
        return image
    if isinstance(image, np.ndarray):
        return DecodedImage(image)
    return unpack(image, pixel_range) if _is_raw(image) else Compressed(image).unpack(pixel_range)


def pyramid_of(image: AnyImage, pixel_range: PixelRange = None) -> Pyramid:
    if not (isinstance(image, DecodedImage | np.ndarray) or _is_raw(image)):
        compressed = Compressed(image)
        if compressed.is_plain_jpeg and min(compressed.width, compressed.height) >= _LARGE_SIDE:
            return JpegPyramid(compressed)
        image = compressed.unpack(pixel_range)
    return Pyramid(*unpacked(image, pixel_range))


def message_size(message: Any) -> tuple[int, int]:
    """The picture's width and height, without decoding it."""
    header = message if _is_raw(message) else Compressed(message)
    check_size(header.width, header.height)
    return header.width, header.height


def _is_raw(message: Any) -> bool:
    return hasattr(message, "encoding") and not holds_jpeg(message)
