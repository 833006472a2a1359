"""Small pictures of the boxes that a report lists as missed or false."""

import base64

import cv2
import numpy as np

from ebll_ros.images.boxes import relative
from ebll_ros.images.frame import Region, Rgb
from ebll_ros.images.png import to_jpeg
from ebll_ros.images.preprocess import fit
from ebll_ros.images.windows import to_window, window_around

_SIDE = 144
_FILL = 0.6
_QUALITY = 80
_COLOUR = (255, 60, 160)


def mistake_picture(pixels: Rgb, box: Region) -> str:
    """A data URL of the box and its surroundings."""
    height, width = pixels.shape[:2]
    corners = relative(box, 1, 1)
    left, top, right, bottom = window_around(corners, _FILL).round().astype(int).tolist()
    across, down = min(right - left, width), min(bottom - top, height)
    part = Region(min(max(left, 0), width - across), min(max(top, 0), height - down), across, down)
    size = [max(1, round(_SIDE * side / max(across, down))) for side in (across, down)]
    picture = np.asarray(cv2.resize(fit(pixels, _SIDE, part), size), np.uint8)
    drawn = (to_window(corners, relative(part, 1, 1)) * (size * 2)).astype(int).tolist()
    cv2.rectangle(picture, drawn[:2], drawn[2:], _COLOUR, 2)
    return f"data:image/jpeg;base64,{base64.b64encode(to_jpeg(picture, _QUALITY)).decode()}"
