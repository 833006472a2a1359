"""The formats of `sensor_msgs/CompressedImage`."""

import io
import re
from typing import Any

import cv2

from ebll_ros.images.errors import ImageError
from ebll_ros.images.pictures import open_picture, to_rgb
from ebll_ros.images.raw import BAYER, DecodedImage, demosaic, refuse_depth

_VIDEO = re.compile(r"[hx]\.?26[45]|hevc|avc|av1|vp[89]|theora")


class Compressed:
    """Reads only the picture's header until `unpack`. The codec is recognised from the data."""

    def __init__(self, message: Any) -> None:
        # image_transport writes "ENCODING; CODEC compressed STORED_ENCODING"; others, "CODEC".
        self._format: str = message.format.lower()
        self._encoding = self._format.partition(";")[0].strip()
        self._refuse_format()
        self._data = bytes(message.data)
        if not self._data:
            raise ImageError("The compressed image has no data. Check the camera's driver.")
        with open_picture(io.BytesIO(self._data)) as picture:
            self.width, self.height = picture.size
            self._is_mosaic = self._encoding in BAYER and len(picture.getbands()) == 1

    def unpack(self) -> DecodedImage:
        """Decode it as a photo file is decoded, so that both give the very same pixels.

        EXIF rotation is not applied: it would move the pixels from under a detector's boxes.
        """
        with open_picture(io.BytesIO(self._data)) as picture:
            # Alpha is dropped as in a raw image, where drivers often leave it at zero.
            pixels = to_rgb(picture.convert("RGB") if picture.mode == "RGBA" else picture)
        if self._is_mosaic:
            return DecodedImage(demosaic(pixels[..., 0], self._encoding))
        # "compressed rgb8" means that RGB went through an encoder that took it for BGR.
        return DecodedImage(pixels, cv2.COLOR_BGR2RGB if "compressed rgb" in self._format else None)

    def _refuse_format(self) -> None:
        if "compresseddepth" in self._format:
            raise ImageError(
                "This is a depth image (compressedDepth). Choose the camera's colour or grey topic."
            )
        refuse_depth(self._encoding)
        if video := _VIDEO.search(self._format):
            raise ImageError(
                f"This is a video stream ({video[0]}), whose frames cannot be decoded one by one. "
                "Republish it as raw or JPEG images."
            )
