"""Pastes cut-out objects over other backgrounds (Dwibedi et al. 2017, "Cut, Paste and Learn")."""

from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from ebll_ros.images.boxes import box_of, in_pixels
from ebll_ros.images.frame import Mask, Rgb
from ebll_ros.images.preprocess import crop, fit
from ebll_ros.images.scenery import random_scenery

Rgba = NDArray[np.uint8]
Point = NDArray[np.float64]

_DECOY_SHARE = 0.3
_HIDDEN_SHARE = 0.15
_OBJECTS_IN_A_SCENE = 3


class Cutout(NamedTuple):
    """The network sees its `pixels` `squeeze` times as high for their width."""

    label: int
    pixels: Rgba
    squeeze: float


class Composite(NamedTuple):
    """A picture at the network's size, with the label and the visible mask of each object."""

    pixels: Rgb
    objects: list[tuple[int, Mask]]


def cut_out(pixels: Rgb, mask: Mask, label: int, squeeze: float) -> Cutout:
    height, width = pixels.shape[:2]
    alpha = cv2.resize(mask.astype(np.uint8) * 255, (width, height))
    whole = np.dstack([pixels, alpha]).astype(np.uint8)
    return Cutout(label, crop(whole, in_pixels(box_of(mask), width, height)).copy(), squeeze)


class Paster:
    """Makes pictures of `size` x `size`. `places` are real backgrounds, and may be empty."""

    def __init__(
        self, cutouts: Sequence[Cutout], places: Sequence[Rgb], size: int, rng: np.random.Generator
    ) -> None:
        self._cutouts = cutouts
        self._places = places
        self._size = size
        self._rng = rng

    def empty(self) -> Composite:
        """Some hold a patch of scenery in an object's outline: a pasted edge must mean nothing."""
        rng = self._rng
        picture = Composite(self.scenery(), [])
        if self._cutouts and rng.random() < _DECOY_SHARE:
            self._add_decoy(picture, rng.uniform(0.3, 0.8), rng.uniform(0.1, 0.9, 2))
        return picture

    def close_up(self, cutout: Cutout) -> Composite:
        """One large object, which is sometimes partly hidden."""
        rng = self._rng
        picture = self.empty()
        self._add(picture, cutout, rng.uniform(0.5, 0.9), rng.uniform(0.38, 0.62, 2))
        if self._cutouts and rng.random() < _HIDDEN_SHARE:
            corner = 0.5 + rng.choice((-0.25, 0.25), 2)
            self._add_decoy(picture, rng.uniform(0.3, 0.5), corner)
        return picture

    def scene(self, cutout: Cutout) -> Composite:
        """`cutout` and two others, small. They may touch and overlap."""
        rng = self._rng
        picture = self.empty()
        for index, quarter in enumerate(rng.permutation(4)[:_OBJECTS_IN_A_SCENE]):
            centre = np.array(divmod(quarter, 2)) / 2 + rng.uniform(0.12, 0.42, 2)
            self._add(picture, self._any() if index else cutout, rng.uniform(0.2, 0.55), centre)
        return picture

    def _any(self) -> Cutout:
        return self._cutouts[int(self._rng.integers(len(self._cutouts)))]

    def scenery(self) -> Rgb:
        return random_scenery(self._places, self._size, self._rng)

    def _add(self, picture: Composite, cutout: Cutout, side: float, centre: Point) -> None:
        rng = self._rng
        placed = self._placed(cutout, side, centre)
        gains = np.exp(rng.uniform(-0.3, 0.2) + rng.uniform(-0.04, 0.04, 3))
        lit = np.asarray(cv2.transform(placed, np.c_[np.diag(gains), np.zeros(3)]), np.uint8)
        mask = self._blend(picture, lit, placed[..., 3])
        if mask.any():
            picture.objects.append((cutout.label, mask))

    def _add_decoy(self, picture: Composite, side: float, centre: Point) -> None:
        self._blend(picture, self.scenery(), self._placed(self._any(), side, centre)[..., 3])

    def _placed(self, cutout: Cutout, side: float, centre: Point) -> Rgba:
        """The cut-out on a clear picture. Its longer side becomes the share `side` of that."""
        # Turned at twice the size, or it would come out softer than a real object does.
        rng = self._rng
        size = 2 * self._size
        extent = np.array(cutout.pixels.shape[1::-1]) * (1, cutout.squeeze)
        extent = extent * side * size / extent.max() * np.exp(rng.uniform(-0.08, 0.08, 2))
        width, height = extent.clip(2).astype(int).tolist()
        method = cv2.INTER_AREA if width < 0.7 * cutout.pixels.shape[1] else cv2.INTER_CUBIC
        scaled = cv2.resize(cutout.pixels, (width, height), interpolation=method)
        if rng.random() < 0.5:
            scaled = cv2.flip(scaled, 1)
        middle = np.array((width, height)) / 2
        pose = cv2.getRotationMatrix2D(middle.tolist(), rng.uniform(-15, 15), 1)
        pose = pose + np.c_[np.zeros((2, 2)), centre * size - middle]
        return fit(np.asarray(cv2.warpAffine(scaled, pose, (size, size)), np.uint8), self._size)

    def _blend(self, picture: Composite, colours: Rgb, alpha: NDArray[np.uint8]) -> Mask:
        soft = cv2.GaussianBlur(alpha, (0, 0), self._rng.uniform(0.3, 1)).astype(np.float32) / 255
        picture.pixels[:] = cv2.blendLinear(colours, picture.pixels, soft, 1 - soft)
        mask: Mask = soft > 0.5
        for _, beneath in picture.objects:
            beneath &= ~mask
        return mask
