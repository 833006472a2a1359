"""A cut-out as a picture that is large enough for a person to judge."""

import cv2
import numpy as np

from ebll_ros.images.boxes import box_of, in_pixels, scaled
from ebll_ros.images.frame import Mask, Rgb
from ebll_ros.images.preprocess import crop

_SIDE = 256
_MARGIN = 1.4
"""Enough of the surroundings to show whether a part of the object was left out."""


def cutout_tile(pixels: Rgb, mask: Mask | None) -> Rgb:
    """A square close-up of the outlined object, with the rest dimmed. With no mask, all is dim."""
    height, width = pixels.shape[:2]
    inside = np.zeros((height, width), np.uint8)
    if mask is not None and mask.any():
        inside = np.asarray(cv2.resize(mask.astype(np.uint8) * 255, (width, height)), np.uint8)
        window = in_pixels(scaled(box_of(mask), _MARGIN), width, height)
        pixels, inside = crop(pixels, window), crop(inside, window)
    pixels, inside = _squared(pixels), (_squared(inside) > 127).astype(np.uint8)
    tile = np.where(inside[..., None], pixels, pixels // 3)
    outlines, _ = cv2.findContours(inside, cv2.RETR_LIST, cv2.CHAIN_APPROX_SIMPLE)
    cv2.drawContours(tile, outlines, -1, (255, 255, 255), 1, cv2.LINE_AA)
    return tile


def _squared(pixels: Rgb) -> Rgb:
    """Scaled to fit a tile, between black bars."""
    scale = _SIDE / max(pixels.shape[:2])
    height, width = (max(1, round(side * scale)) for side in pixels.shape[:2])
    top, left = (_SIDE - height) // 2, (_SIDE - width) // 2
    tile = np.zeros((_SIDE, _SIDE, *pixels.shape[2:]), np.uint8)
    tile[top : top + height, left : left + width] = cv2.resize(pixels, (width, height))
    return tile
