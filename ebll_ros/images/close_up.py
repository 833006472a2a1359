"""A marked object's part of its frame, as if the camera had been brought close to it."""

from dataclasses import replace

import cv2
import numpy as np

from ebll_ros.images.frame import Frame, MarkedObject, Region, Rgb
from ebll_ros.images.preprocess import clip, crop

_FILL = 0.55
"""The share of the close-up's width or height that the object spans."""
_ASPECT = 4 / 3
_BLURRED_SIZE = (4, 3)


def close_up(frame: Frame) -> Frame:
    """The frame must have a `marked` object. Any others are blurred beyond recognition."""
    assert frame.marked
    height, width = frame.pixels.shape[:2]
    box = clip(frame.marked.box, width, height)
    window = _window(box, width, height)
    own = _moved(box, window)
    pixels = crop(frame.pixels, window)
    if frame.marked.others:
        pixels = _without(pixels, [_moved(each, window) for each in frame.marked.others], own)
    outline = frame.marked.outline
    if outline is not None and box != frame.marked.box:
        whole = cv2.resize(outline.astype(np.uint8), frame.marked.box[2:])
        outline = whole[_slices(_moved(box, frame.marked.box))] > 0
    return replace(
        frame,
        pixels=pixels,
        annotation=replace(frame.annotation, region=None),
        depth=None,
        marked=MarkedObject(own, outline),
    )


def _window(box: Region, width: int, height: int) -> Region:
    high = max(box.width / _ASPECT, box.height) / _FILL
    wide, high = min(round(_ASPECT * high), width), min(round(high), height)
    left = min(max(box.x - (wide - box.width) // 2, 0), width - wide)
    top = min(max(box.y - (high - box.height) // 2, 0), height - high)
    return Region(left, top, wide, high)


def _moved(box: Region, window: Region) -> Region:
    return box._replace(x=box.x - window.x, y=box.y - window.y)


def _slices(box: Region) -> tuple[slice, slice]:
    rows = slice(max(box.y, 0), max(box.y + box.height, 0))
    return rows, slice(max(box.x, 0), max(box.x + box.width, 0))


def _without(pixels: Rgb, others: list[Region], own: Region) -> Rgb:
    """They would otherwise be learned as scenery, and then be missed."""
    hidden = np.zeros(pixels.shape[:2], bool)
    for each in others:
        hidden[_slices(each)] = True
    hidden[_slices(own)] = False
    small = cv2.resize(pixels, _BLURRED_SIZE, interpolation=cv2.INTER_AREA)
    return np.where(hidden[..., None], cv2.resize(small, pixels.shape[1::-1]), pixels)
