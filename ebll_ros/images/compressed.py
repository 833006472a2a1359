"""The formats of `sensor_msgs/CompressedImage`, and JPEGs that are sent in an `Image`."""

import io
import re
from typing import Any

import cv2
import numpy as np

from ebll_ros.images.errors import ImageError
from ebll_ros.images.frame import Rgb
from ebll_ros.images.pictures import open_picture, to_rgb
from ebll_ros.images.raw import BAYER, DecodedImage, demosaic, refuse_depth
from ebll_ros.settings.pixels import PixelRange

_VIDEO = re.compile(r"[hx]\.?26[45]|hevc|avc|av1|vp[89]|theora")
_JPEG_START = re.compile(rb"\xff\xd8\xff[\xc0\xc4\xdb\xdd\xe0-\xef\xfe]")
VIDEO_TYPES = (
    "foxglove_msgs/msg/CompressedVideo",
    "ffmpeg_image_transport_msgs/msg/FFMPEGPacket",
    "theora_image_transport/msg/Packet",
    "h264_msgs/msg/Packet",
)
VIDEO_ADVICE = (
    "Republish it as raw or JPEG images, with image_transport's republish node and the stream's "
    "transport plugin."
)


def holds_jpeg(image: Any) -> bool:
    """Whether an `Image` has a JPEG for its data, as USB cameras' drivers send in MJPEG mode."""
    data = memoryview(image.data)
    if not _JPEG_START.match(bytes(data[:4])):
        return False
    # Pink pixels can begin like a JPEG, so the first segment must also lead to a second marker.
    second = 4 + int.from_bytes(data[4:6], "big")
    return b"\xff\xc0" <= bytes(data[second : second + 2]) < b"\xff\xff"


class Compressed:
    """Reads only the picture's header until `unpack`. The codec is recognised from the data."""

    def __init__(self, message: Any) -> None:
        # image_transport writes "ENCODING; CODEC compressed STORED_ENCODING"; others, "CODEC".
        self._format: str = getattr(message, "format", "jpeg").lower()
        self._encoding = self._format.partition(";")[0].strip()
        self._refuse_format()
        self._data = bytes(message.data)
        if not self._data:
            raise ImageError("The compressed image has no data. Check the camera's driver.")
        with open_picture(io.BytesIO(self._data)) as picture:
            self.width, self.height = picture.size
            self._is_mosaic = self._encoding in BAYER and len(picture.getbands()) == 1
            self.is_plain_jpeg = picture.format == "JPEG" and not self._is_mosaic
        # "compressed rgb8" means that RGB went through an encoder that took it for BGR.
        self.conversion = cv2.COLOR_BGR2RGB if "compressed rgb" in self._format else None

    def unpack(self, pixel_range: PixelRange = None) -> DecodedImage:
        """Decode it as a photo file is decoded, so that both give the very same pixels.

        EXIF rotation is not applied: it would move the pixels from under a detector's boxes.
        """
        refuse_depth(self._encoding, pixel_range)
        with open_picture(io.BytesIO(self._data)) as picture:
            # Alpha is dropped as in a raw image, where drivers often leave it at zero.
            samples = to_rgb(picture, drop_alpha=picture.mode == "RGBA")
        if self._is_mosaic:
            return demosaic(DecodedImage.of(samples[..., :1], pixel_range), self._encoding)
        return DecodedImage.of(samples, pixel_range, self.conversion)

    def reduced(self, factor: int) -> Rgb:
        """A plain JPEG at 1, 1/2 or 1/4 of its size, which is quicker. It lacks `conversion`."""
        with open_picture(io.BytesIO(self._data)) as picture:
            picture.draft(None, (self.width // factor, self.height // factor))
            return np.asarray(to_rgb(picture), np.uint8)

    def _refuse_format(self) -> None:
        if "compresseddepth" in self._format:
            raise ImageError(
                "This is a depth image (compressedDepth). Choose the camera's colour or grey topic."
            )
        if video := _VIDEO.search(self._format):
            raise ImageError(
                f"This is a video stream ({video[0]}), whose frames cannot be decoded one by one. "
                + VIDEO_ADVICE
            )
