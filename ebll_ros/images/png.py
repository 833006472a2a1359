"""Stores network inputs as PNG, which is lossless, so they give the same features when read."""

from typing import cast

import cv2
import numpy as np

from ebll_ros.images.errors import ImageError
from ebll_ros.images.frame import Rgb


def to_png(pixels: Rgb) -> bytes:
    return cv2.imencode(".png", cv2.cvtColor(pixels, cv2.COLOR_RGB2BGR))[1].tobytes()


def from_png(data: bytes) -> Rgb:
    pixels = cv2.imdecode(np.frombuffer(data, np.uint8), cv2.IMREAD_COLOR) if data else None
    if pixels is None:
        raise ImageError("A stored frame is not a PNG picture.")
    return cast(Rgb, cv2.cvtColor(pixels, cv2.COLOR_BGR2RGB))
