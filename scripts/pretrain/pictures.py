"""Windows on general photos, with more objects pasted in, as the search would see them."""

from collections.abc import Sequence

import cv2
import numpy as np
from numpy.typing import NDArray
from packages import drawn_package
from photos import Photo

from ebll_ros.images.pasting import Rgba, cut_out

SIZE = 160
_LEAST_CUTOUT = 50
"""Pixels along the longer side."""
_PACKAGES = 3000
_ROWS = (0.82, 0.1, 0.08)
"""How often an object stands alone, beside one copy of itself, and between two."""


class PictureMaker:
    def __init__(self, photos: Sequence[Photo], rng: np.random.Generator) -> None:
        self._photos, self._rng = photos, rng
        self._with_objects = [each for each in photos if each.ids.any()]
        cutouts = [
            cut_out(pixels, ids == number, 0, 1).pixels
            for pixels, ids in photos
            for number in range(1, ids.max() + 1)
            if (ids == number).any()
        ]
        self._cutouts = [each for each in cutouts if max(each.shape[:2]) >= _LEAST_CUTOUT]
        self._packages = [drawn_package(photos, rng) for _ in range(_PACKAGES)]

    def picture(self) -> Photo:
        rng = self._rng
        is_plain = rng.random() < 0.3
        picture = self._window(self._with_objects if is_plain else self._photos)
        if not is_plain:
            usual_side = np.exp(rng.uniform(np.log(24), np.log(190)))
            for _ in range(rng.integers(0, 2 + 170 // usual_side)):
                side = usual_side * np.exp(rng.normal(0, 0.3))
                self._add(picture, side, rng.uniform(0.05, 0.95, 2) * SIZE)
            middle = SIZE / 2 + rng.normal(0, abs(SIZE - usual_side) / 6 + 4, 2)
            self._add(picture, usual_side, middle)
            if rng.random() < 0.2:
                self._add(picture, usual_side * 0.7, middle + rng.normal(0, usual_side / 2.5, 2))
        return Photo(self._filmed(picture.pixels), picture.ids)

    def _window(self, photos: Sequence[Photo]) -> Photo:
        rng = self._rng
        pixels, ids = photos[rng.integers(len(photos))]
        height, width = ids.shape
        angle = rng.choice((0, 0, 0, 90, 180, 270)) + rng.normal(0, 8)
        zoom = SIZE / min(height, width) * np.exp(rng.uniform(-0.7, 0.45))
        centre = rng.uniform(0.25, 0.75, 2) * (width, height)
        pose = cv2.getRotationMatrix2D(centre.tolist(), angle, zoom)
        pose[:, 2] += SIZE / 2 - centre
        if zoom < 0.7:
            pixels = cv2.GaussianBlur(pixels, (0, 0), 0.4 / zoom)
        mirrored = {"M": pose, "dsize": (SIZE, SIZE), "borderMode": cv2.BORDER_REFLECT}
        ids = cv2.warpAffine(ids, flags=cv2.INTER_NEAREST, **mirrored)
        # The mirrored copies of an object are other objects.
        pieces = np.zeros_like(ids)
        for number in np.unique(ids[ids > 0]):
            own = cv2.connectedComponents((ids == number).astype(np.uint8))[1]
            pieces = np.where(own > 0, np.minimum(own + int(pieces.max()), 100), pieces)
        return Photo(cv2.warpAffine(pixels, **mirrored), pieces.astype(np.uint8))

    def _add(self, picture: Photo, side: float, centre: NDArray[np.float64]) -> None:
        """One object, or a row of copies of it that touch."""
        rng = self._rng
        kind = self._packages if rng.random() < 0.4 else self._cutouts
        cutout = kind[rng.integers(len(kind))]
        extent = np.array(cutout.shape[1::-1]) * np.exp(rng.normal(0, 0.12, 2))
        extent = (extent * side / extent.max()).clip(4).astype(int)
        scaled = cv2.resize(cutout, extent.tolist(), interpolation=cv2.INTER_AREA)
        colours = np.eye(4)
        colours[:3, :3] = np.diag(np.exp(rng.uniform(-0.5, 0.15) + rng.normal(0, 0.06, 3)))
        if rng.random() < 0.3:
            colours[:3] = colours[rng.permutation(3)]
        scaled = cv2.transform(scaled, colours)
        if kind is self._cutouts and rng.random() < 0.35:
            scaled = _with_patches(scaled, rng)
        angle = rng.uniform(0, 360) if rng.random() < 0.4 else rng.normal(0, 6)
        pose = cv2.getRotationMatrix2D((extent / 2).tolist(), angle, 1)
        pose[:, 2] += centre - extent / 2
        step = pose[:, 0] * extent[0] * rng.uniform(0.85, 1.1)
        for place in rng.choice((-1, 1)) * np.array((-1, 1, 0))[-rng.choice((1, 2, 3), p=_ROWS) :]:
            moved = pose + np.c_[np.zeros((2, 2)), place * step]
            self._blend(picture, scaled, moved)

    def _blend(self, picture: Photo, cutout: Rgba, pose: NDArray[np.float64]) -> None:
        rng = self._rng
        placed = cv2.warpAffine(cutout, pose, (SIZE, SIZE), borderMode=cv2.BORDER_REPLICATE)
        alpha = cv2.warpAffine(cutout[..., 3], pose, (SIZE, SIZE)).astype(np.float32) / 255
        if rng.random() < 0.5:
            shift = np.c_[np.eye(2), rng.normal((0, 3), 3)]
            shadow = cv2.blur(cv2.warpAffine(alpha, shift, (SIZE, SIZE)), (7, 7))
            shadow *= rng.uniform(0.2, 0.7)
            black = np.zeros_like(picture.pixels)
            picture.pixels[:] = cv2.blendLinear(black, picture.pixels, shadow, 1 - shadow)
        soft = cv2.GaussianBlur(alpha, (0, 0), rng.uniform(0.3, 1.1)).clip(0, 1)
        colours = cv2.cvtColor(placed, cv2.COLOR_RGBA2RGB)
        picture.pixels[:] = cv2.blendLinear(colours, picture.pixels, soft, 1 - soft)
        picture.ids[soft > 0.5] = picture.ids.max() + 1

    def _filmed(self, pixels: NDArray[np.uint8]) -> NDArray[np.uint8]:
        """With a camera's faults, which also hide the pasted edges."""
        rng = self._rng
        if rng.random() < 0.5:
            small = (int(rng.uniform(40, 130)),) * 2
            pixels = cv2.resize(
                cv2.resize(pixels, small, interpolation=cv2.INTER_AREA), (SIZE, SIZE)
            )
        saturation = rng.uniform(0.3, 1.2)
        colours = saturation * np.eye(3) + (1 - saturation) / 3
        colours *= np.exp(rng.uniform(-0.6, 0.2) + rng.normal(0, 0.06, (3, 1)))
        pixels = cv2.transform(pixels, np.c_[colours, np.full(3, rng.uniform(-10, 30))])
        if rng.random() < 0.5:
            quality = [cv2.IMWRITE_JPEG_QUALITY, int(rng.integers(40, 95))]
            pixels = cv2.imdecode(cv2.imencode(".jpg", pixels, quality)[1], cv2.IMREAD_COLOR)
        return pixels


def _with_patches(cutout: Rgba, rng: np.random.Generator) -> Rgba:
    """With large parts in a second colour, as toys and tools have."""
    blobs = cv2.resize(rng.normal(size=(3, 3)), cutout.shape[1::-1], interpolation=cv2.INTER_CUBIC)
    colour = rng.integers(0, 200, 3) if rng.random() < 0.5 else rng.choice((0, 170))
    patched = cutout.copy()
    patched[blobs > 0, :3] = (0.35 * cutout[blobs > 0, :3] + colour).clip(0, 255)
    return patched
