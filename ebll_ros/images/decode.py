"""One decoder for live frames and bags. It takes the messages of both rclpy and rosbags."""

from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np

from ebll_ros.images.compressed import Compressed, holds_jpeg
from ebll_ros.images.errors import check_size
from ebll_ros.images.frame import Region, Rgb
from ebll_ros.images.preprocess import fit
from ebll_ros.images.raw import DecodedImage, unpack
from ebll_ros.settings.pixels import PixelRange

AnyImage: TypeAlias = Rgb | Any
"""RGB pixels, or an `Image` or `CompressedImage` message."""


def decode(message: Any, pixel_range: PixelRange = None) -> Rgb:
    """The whole picture of an `Image` or `CompressedImage`, sharing no memory with it."""
    return unpacked(message, pixel_range).owned_rgb()


def network_inputs(image: AnyImage, size: int, regions: Sequence[Region | None] = (None,)) -> Rgb:
    """Each region cropped and resized to `size` x `size`, as one batch.

    The result equals `fit(decode(image), size, region)`, but colours are converted after the
    resize, when there are fewer pixels.
    """
    pixels, conversion, _ = unpacked(image)
    return np.stack(
        [DecodedImage(fit(pixels, size, region), conversion).rgb() for region in regions]
    )


def unpacked(image: AnyImage, pixel_range: PixelRange = None) -> DecodedImage:
    """For a frame that is cropped more than once: `network_inputs` takes this too."""
    if isinstance(image, DecodedImage):
        return image
    if isinstance(image, np.ndarray):
        return DecodedImage(image)
    return unpack(image, pixel_range) if _is_raw(image) else Compressed(image).unpack(pixel_range)


def message_size(message: Any) -> tuple[int, int]:
    """The picture's width and height, without decoding it."""
    header = message if _is_raw(message) else Compressed(message)
    check_size(header.width, header.height)
    return header.width, header.height


def _is_raw(message: Any) -> bool:
    return hasattr(message, "encoding") and not holds_jpeg(message)
