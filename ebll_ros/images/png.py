"""Pictures as PNG and JPEG bytes, as the store keeps them and the nodes send them."""

from typing import cast

import cv2
import numpy as np

from ebll_ros.images.errors import ImageError
from ebll_ros.images.frame import Mask, Rgb

SCENE_SIDE = 448
_SCENE_QUALITY = 95


def to_scene_jpeg(pixels: Rgb) -> bytes:
    """`from_png` reads it too."""
    return to_jpeg(scene_sized(pixels), _SCENE_QUALITY)


def scene_sized(pixels: Rgb) -> Rgb:
    """A copy of a whole frame, small enough for a lesson to keep many."""
    while max(pixels.shape[:2]) >= 2 * SCENE_SIDE:
        pixels = _scaled(pixels, 0.5)
    return _scaled(pixels, min(1, SCENE_SIDE / max(pixels.shape[:2])))


def to_jpeg(pixels: Rgb, quality: int) -> bytes:
    bgr = cv2.cvtColor(pixels, cv2.COLOR_RGB2BGR)
    return cv2.imencode(".jpg", bgr, [cv2.IMWRITE_JPEG_QUALITY, quality])[1].tobytes()


def _scaled(pixels: Rgb, factor: float) -> Rgb:
    height, width = (max(1, round(side * factor)) for side in pixels.shape[:2])
    return cast(Rgb, cv2.resize(pixels, (width, height)))


def to_png(pixels: Rgb) -> bytes:
    """For the network's inputs. It is lossless, so they give the same features when read."""
    return cv2.imencode(".png", cv2.cvtColor(pixels, cv2.COLOR_RGB2BGR))[1].tobytes()


def to_mask_png(mask: Mask) -> bytes:
    """With no more pixels than a scene. `from_png` reads it as white on black."""
    small = scene_sized(mask.astype(np.uint8) * 255) > 127
    return cv2.imencode(".png", small.astype(np.uint8) * 255)[1].tobytes()


def from_png(data: bytes) -> Rgb:
    pixels = cv2.imdecode(np.frombuffer(data, np.uint8), cv2.IMREAD_COLOR) if data else None
    if pixels is None:
        raise ImageError("A stored frame is not a picture.")
    return cast(Rgb, cv2.cvtColor(pixels, cv2.COLOR_BGR2RGB))
