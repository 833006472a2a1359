"""Decodes the pixel encodings of `sensor_msgs/Image`."""

import re
from typing import Any, NamedTuple, cast

import cv2
import numpy as np

from ebll_ros.images.errors import ImageError, check_size
from ebll_ros.images.frame import Rgb
from ebll_ros.images.pixel_range import Samples, range_warning, to_8_bit
from ebll_ros.settings.pixels import PixelRange


class DecodedImage(NamedTuple):
    """Decoded 8-bit pixels, and the OpenCV colour conversion that makes them RGB (None: RGB).

    The conversion is deferred because it costs less after the image has been resized. `warning`
    is set if the picture came from 16-bit samples that do not suit the pixel range.
    """

    pixels: Rgb
    conversion: int | None = None
    warning: str = ""

    @classmethod
    def of(
        cls, samples: Samples, pixel_range: PixelRange, conversion: int | None = None
    ) -> "DecodedImage":
        return cls(to_8_bit(samples, pixel_range), conversion, range_warning(samples, pixel_range))

    def rgb(self) -> Rgb:
        return self.pixels if self.conversion is None else _convert(self.pixels, self.conversion)

    def owned_rgb(self) -> Rgb:
        """As `rgb`, but sharing no memory with a message."""
        return np.require(self.rgb(), requirements=["C_CONTIGUOUS", "OWNDATA"])


# For each encoding: the channels, the bytes per channel, and the conversion to RGB.
# Encodings that name no colours, such as 8UC3, are taken to be in OpenCV's BGR order.
_PLAIN: dict[str, tuple[int, int, int | None]] = {
    "rgb8": (3, 1, None),
    "rgb16": (3, 2, None),
    "rgba8": (4, 1, cv2.COLOR_RGBA2RGB),
    "rgba16": (4, 2, cv2.COLOR_RGBA2RGB),
    "bgr8": (3, 1, cv2.COLOR_BGR2RGB),
    "bgr16": (3, 2, cv2.COLOR_BGR2RGB),
    "bgra8": (4, 1, cv2.COLOR_BGRA2RGB),
    "bgra16": (4, 2, cv2.COLOR_BGRA2RGB),
    "mono8": (1, 1, cv2.COLOR_GRAY2RGB),
    "mono16": (1, 2, cv2.COLOR_GRAY2RGB),
    "8uc1": (1, 1, cv2.COLOR_GRAY2RGB),
    "8uc3": (3, 1, cv2.COLOR_BGR2RGB),
    "8uc4": (4, 1, cv2.COLOR_BGRA2RGB),
    "16uc1": (1, 2, cv2.COLOR_GRAY2RGB),
    "16uc3": (3, 2, cv2.COLOR_BGR2RGB),
}
# ROS names a Bayer pattern from the first pixel; OpenCV, from the second pixel of the second row.
_PATTERNS = {
    "rggb": cv2.COLOR_BayerBG2RGB,
    "bggr": cv2.COLOR_BayerRG2RGB,
    "gbrg": cv2.COLOR_BayerGR2RGB,
    "grbg": cv2.COLOR_BayerGB2RGB,
}
BAYER = {f"bayer_{name}{bits}": code for name, code in _PATTERNS.items() for bits in (8, 16)}
_PACKED_YUV = {
    **dict.fromkeys(("yuv422", "uyvy"), cv2.COLOR_YUV2RGB_UYVY),
    **dict.fromkeys(("yuv422_yuy2", "yuyv"), cv2.COLOR_YUV2RGB_YUY2),
}
_PLANAR_YUV = {"nv12": cv2.COLOR_YUV2RGB_NV12, "nv21": cv2.COLOR_YUV2RGB_NV21}
_DEPTH = re.compile(r"(16u|16s|32s|32f|64f)c1")


def unpack(message: Any, pixel_range: PixelRange = None) -> DecodedImage:
    """Return the pixels of an `Image` message. Plain 8-bit encodings are not copied."""
    encoding = message.encoding.strip().lower()
    refuse_depth(encoding, pixel_range)
    check_size(message.width, message.height)
    if encoding in _PLAIN:
        channels, channel_bytes, conversion = _PLAIN[encoding]
        return DecodedImage.of(_samples(message, channels, channel_bytes), pixel_range, conversion)
    if encoding in BAYER:
        mosaic = _samples(message, 1, 2 if encoding.endswith("16") else 1)
        return demosaic(DecodedImage.of(mosaic, pixel_range), encoding)
    if encoding in _PACKED_YUV:
        return DecodedImage(_packed_yuv(message, _PACKED_YUV[encoding]))
    if encoding in _PLANAR_YUV:
        return DecodedImage(_planar_yuv(message, _PLANAR_YUV[encoding]))
    raise ImageError(
        f"The encoding {message.encoding[:40]!r} is not supported. Set the camera to rgb8, bgr8, "
        "mono8, a Bayer pattern, uyvy, yuyv, nv12 or nv21."
    )


def refuse_depth(encoding: str, pixel_range: PixelRange) -> None:
    """Some thermal and infrared cameras send 16UC1 too, so that passes once a range is set."""
    may_be_grey = encoding == "16uc1"
    if _DEPTH.fullmatch(encoding) and not (may_be_grey and pixel_range):
        other = " If it is a thermal or infrared image, set pixel_range." if may_be_grey else ""
        raise ImageError(
            f"This is a depth image ({encoding.upper()}). "
            f"Choose the camera's colour or grey topic.{other}"
        )


def demosaic(mosaic: DecodedImage, encoding: str) -> DecodedImage:
    if min(mosaic.pixels.shape[:2]) < 3:
        raise ImageError("A Bayer picture needs at least 3 x 3 pixels.")
    return mosaic._replace(pixels=_convert(mosaic.pixels[..., 0], BAYER[encoding]))


def _samples(message: Any, channels: int, channel_bytes: int) -> Samples:
    """Return the data as height x width x channels."""
    rows = rows_of(message, message.height, message.width * channels * channel_bytes, message.step)
    if channel_bytes == 2:
        rows = np.ascontiguousarray(rows).view(">u2" if message.is_bigendian else "<u2")
    return rows.reshape(message.height, message.width, channels)


def rows_of(message: Any, count: int, length: int, step: int, start: int = 0) -> Rgb:
    """Return `count` rows of `length` bytes without copying. The last row may lack its padding."""
    data = np.frombuffer(message.data, np.uint8)
    shape = f"{message.width} x {message.height} pixels of {message.encoding}"
    if not data.size:
        raise ImageError(f"The image has no data for its {shape}. Check the camera's driver.")
    if step < length:
        raise ImageError(
            f"The image's step is {step} bytes, but {shape} need {length} per row. "
            "Check the publisher's step and encoding."
        )
    needed = start + (count - 1) * step + length
    if data.size < needed:
        raise ImageError(
            f"The image's data is cut short: {shape} need {needed} bytes, and it has {data.size}. "
            "Check the publisher's size and encoding."
        )
    return cast(Rgb, np.ndarray((count, length), np.uint8, data, start, (step, 1)))


def _packed_yuv(message: Any, conversion: int) -> Rgb:
    pairs = _samples(message, 2, 1)
    if message.width % 2:
        # The last pixel has only half of its chroma, and borrows the rest from its neighbour.
        other = pairs[:, -2:-1] if message.width > 1 else np.full_like(pairs, 128)
        pairs = np.concatenate([pairs, other], axis=1)
    return _convert(pairs, conversion)[:, : message.width]


def _planar_yuv(message: Any, conversion: int) -> Rgb:
    width = message.width
    height = message.height
    step = message.step
    if 2 * step >= 3 * width and len(message.data) == step * height:
        # Some drivers include the chroma plane in `step`, so that the data has step x height bytes.
        step = 2 * step // 3
    even_width, even_height = width + width % 2, height + height % 2
    luma = rows_of(message, height, width, step)
    chroma = rows_of(message, even_height // 2, even_width, max(step, even_width), step * height)
    planes = np.zeros((even_height * 3 // 2, even_width), np.uint8)
    planes[:height, :width] = luma
    planes[even_height:] = chroma
    return _convert(planes, conversion)[:height, :width]


def _convert(pixels: Rgb, conversion: int) -> Rgb:
    if pixels.shape[:2] == (1, 1):
        # Ubuntu 22.04's OpenCV 4.5.4 refuses a single colour pixel.
        return _convert(pixels.repeat(2, 1), conversion)[:, :1]
    return cast(Rgb, cv2.cvtColor(pixels, conversion))
