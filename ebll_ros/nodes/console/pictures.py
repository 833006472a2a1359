"""Pictures as the page gets them."""

import base64
import math

import cv2
import numpy as np

from ebll_ros.images.frame import Rgb
from ebll_ros.images.png import to_jpeg

_LONGEST_SIDE = 960
_JPEG_QUALITY = 80


def data_url(pixels: Rgb) -> str:
    height, width = pixels.shape[:2]
    scale = min(1, _LONGEST_SIDE / max(height, width))
    size = math.ceil(width * scale), math.ceil(height * scale)
    jpeg = to_jpeg(np.asarray(cv2.resize(pixels, size), np.uint8), _JPEG_QUALITY)
    return f"data:image/jpeg;base64,{base64.b64encode(jpeg).decode()}"
