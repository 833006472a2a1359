"""Cut-outs of an object alone, which know their place in the frame, and their stored form."""

from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from ebll_ros.images.boxes import Box, box_of, in_pixels
from ebll_ros.images.errors import ImageError
from ebll_ros.images.frame import Mask, Rgb
from ebll_ros.images.pasting import Rgba
from ebll_ros.images.preprocess import crop
from ebll_ros.masks.lesson import MaskedFrames
from ebll_ros.readout.heads import Arrays

_SIDE = 144
"""The geometric mean of a cut-out's sides, at most."""
_MOST_BYTES = 4900
_QUALITIES = (85, 70, 55, 40, 25, 10)


class PlacedCutout(NamedTuple):
    """`image` is WebP, and has no scenery even under its transparent parts.

    `box` is in shares of the frame, whose width over its height is `aspect`. `origin` stands for
    the lesson.
    """

    image: bytes
    box: Box
    aspect: float
    origin: int = 0

    @classmethod
    def of(cls, pixels: Rgb, mask: Mask) -> "PlacedCutout":
        height, width = pixels.shape[:2]
        region = in_pixels(box_of(mask), width, height)
        shrink = min(1, _SIDE / (region.width * region.height) ** 0.5)
        size = [max(round(side * shrink), 1) for side in region[2:]]
        alpha = cv2.resize(mask.astype(np.uint8) * 255, (width, height))
        whole = crop(np.dstack([pixels[..., ::-1], alpha]), region)
        small = np.asarray(cv2.resize(whole, size, interpolation=cv2.INTER_AREA), np.uint8)
        small[..., 3] = 255
        small[cv2.resize(whole[..., 3], size) < 128] = 0
        for quality in _QUALITIES:
            image = cv2.imencode(".webp", small, [cv2.IMWRITE_WEBP_QUALITY, quality])[1].tobytes()
            if len(image) <= _MOST_BYTES:
                break
        return cls(image, box_of(mask), width / height)

    def pixels(self) -> Rgba:
        found = cv2.imdecode(np.frombuffer(self.image, np.uint8), cv2.IMREAD_UNCHANGED)
        if found is None:
            raise ImageError("A stored cut-out is not a picture.")
        # An image with nothing transparent has three channels, to which this adds the fourth.
        return np.asarray(cv2.cvtColor(found, cv2.COLOR_BGRA2RGBA), np.uint8)

    def over(self, scenery: Rgb) -> tuple[Rgb, Mask]:
        """Its frame with `scenery` in place of all else, and its mask. Both have that size."""
        region = in_pixels(self.box, *scenery.shape[1::-1])
        pixels = self.pixels()
        method = cv2.INTER_AREA if region.width < pixels.shape[1] else cv2.INTER_CUBIC
        scaled = cv2.resize(pixels, region[2:], interpolation=method)
        frame, mask = scenery.copy(), np.zeros(scenery.shape[:2], bool)
        inside = scaled[..., 3] > 127
        crop(frame, region)[inside] = scaled[inside, :3]
        mask[region.y :, region.x :][: region.height, : region.width] = inside
        return frame, mask

    def frame_size(self, area: int) -> tuple[int, int]:
        """The width and the height of a frame of its shape, with about so many pixels."""
        width = (area * self.aspect) ** 0.5
        return max(round(width), 1), max(round(width / self.aspect), 1)


def placed_cutouts(masked: MaskedFrames) -> list[PlacedCutout]:
    """Their frames are the lesson's regions. A frame whose mask is empty there gives none."""
    found = []
    for (pixels, region, *_), mask in zip(masked.scenes, masked.masks, strict=True):
        size = pixels.shape[1::-1]
        shown = np.dstack([pixels, cv2.resize(mask.astype(np.uint8) * 255, size)])
        if region is not None:
            shown = crop(shown, in_pixels(region, *size))
        if (inside := shown[..., 3] > 127).any():
            found.append(PlacedCutout.of(shown[..., :3], inside))
    return found


def packed(cutouts: Sequence[PlacedCutout]) -> Arrays:
    return {
        "images": np.frombuffer(b"".join(each.image for each in cutouts), np.uint8),
        "sizes": np.array([len(each.image) for each in cutouts], np.int64),
        "boxes": np.array([each.box for each in cutouts], np.float32).reshape(-1, 4),
        "aspects": np.array([each.aspect for each in cutouts], np.float32),
        "origins": np.array([each.origin for each in cutouts], np.int64),
    }


def unpacked(arrays: Arrays) -> list[PlacedCutout]:
    images: list[NDArray[np.uint8]] = np.split(arrays["images"], arrays["sizes"].cumsum())[:-1]
    rows = zip(images, arrays["boxes"], arrays["aspects"], arrays["origins"], strict=True)
    return [
        PlacedCutout(x.tobytes(), box, float(aspect), int(origin))
        for x, box, aspect, origin in rows
    ]
