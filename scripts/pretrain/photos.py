"""The general photos, and the whole objects among the masks that step 1 found in them."""

from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray
from PIL import Image

from ebll_ros.images.boxes import area, box_of
from ebll_ros.images.frame import Mask, Rgb

_LEAST_AREA, _LEAST_FILL = 0.008, 0.35
_MOST_ON_BORDER = 0.12
"""The share of the photo's border that an object may touch. Sky, floors and tables touch more."""
_PART = 0.7
"""A mask is a part of a larger one that holds this share of it."""
_LEAST_STABILITY = 0.75


class Photo(NamedTuple):
    pixels: Rgb
    ids: NDArray[np.uint8]
    """For each pixel, the number of its object, or 0."""


def read_photos(photos: Path, work: Path) -> list[Photo]:
    found = []
    for path in sorted((work / "masks").glob("*.npz")):
        pixels = np.asarray(Image.open(photos / f"{path.stem}.jpg").convert("RGB"))
        with np.load(path) as arrays:
            logits = arrays["logits"][arrays["stability"] > _LEAST_STABILITY].astype(np.float32)
        masks = [_filled(cv2.resize(each, pixels.shape[1::-1]) > 0) for each in logits]
        ids = np.zeros(pixels.shape[:2], np.uint8)
        for mask in sorted(filter(_is_object, masks), key=lambda mask: -mask.sum()):
            if (ids[mask] > 0).mean() < _PART:
                ids[mask] = ids.max() + 1
        found.append(Photo(pixels, ids))
    return found


def _filled(mask: Mask) -> Mask:
    """The largest piece, with no holes."""
    outlines = cv2.findContours(mask.astype(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_NONE)[0]
    filled = np.zeros(mask.shape, np.uint8)
    if outlines:
        cv2.drawContours(filled, [max(outlines, key=cv2.contourArea)], -1, 1, cv2.FILLED)
    return filled > 0


def _is_object(mask: Mask) -> bool:
    border = np.concatenate([mask[1], mask[-2], mask[:, 1], mask[:, -2]])
    is_compact = mask.mean() > max(_LEAST_AREA, _LEAST_FILL * area(box_of(mask)))
    return bool(is_compact and border.mean() < _MOST_ON_BORDER)
