"""Backgrounds to paste objects over: a lesson's own surroundings, and drawn ones."""

from collections.abc import Sequence

import cv2
import numpy as np
from numpy.typing import NDArray

from ebll_ros.images.frame import Mask, Rgb
from ebll_ros.images.preprocess import fit

_REAL_SHARE = 0.6
_RECOLOURED_SHARE = 0.6
_SHIFTS = ((1 / 2, 0), (0, 1 / 2), (1 / 2, 1 / 2), (1 / 4, 1 / 4), (1 / 3, -1 / 3))


def without_object(pixels: Rgb, mask: Mask, size: int) -> Rgb:
    """The frame at `size`, with other parts of itself copied over the object and its rim."""
    small = fit(pixels, size)
    rim = np.ones((size // 18 | 1,) * 2, np.uint8)
    hidden = cv2.dilate(cv2.resize(mask.astype(np.uint8), (size, size)), rim) > 0
    filled = np.full_like(small, 127)
    hole = np.ones_like(hidden)
    for shares in ((0, 0), *_SHIFTS):
        shift = [round(size * share) for share in shares]
        usable = hole & ~np.roll(hidden, shift, (0, 1))
        cv2.copyTo(np.roll(small, shift, (0, 1)), usable.astype(np.uint8), filled)
        hole &= ~usable
    return filled


def random_scenery(places: Sequence[Rgb], size: int, rng: np.random.Generator) -> Rgb:
    """One of `places`, turned, zoomed and recoloured, or else a drawn background."""
    if not places or rng.random() > _REAL_SHARE:
        return dead_leaves(size, rng)
    angle = rng.uniform(-180, 180) * rng.integers(2)
    pose = cv2.getRotationMatrix2D((size / 2, size / 2), angle, np.exp(rng.uniform(-0.4, 0.8)))
    pose = pose + np.c_[np.zeros((2, 2)), rng.uniform(-0.3, 0.3, 2) * size]
    place = places[int(rng.integers(len(places)))]
    view = cv2.warpAffine(place, pose, (size, size), borderMode=cv2.BORDER_REFLECT)
    colours = np.c_[np.eye(3) * np.exp(rng.uniform(-0.4, 0.4)), np.zeros(3)]
    if rng.random() < _RECOLOURED_SHARE:
        mixing = _random_mixing(rng)
        mean = rng.uniform(60, 190) + rng.normal(0, 20, 3)
        colours = np.c_[mixing, mean - mixing @ cv2.mean(view)[:3]]
    return np.asarray(cv2.transform(view, colours), np.uint8)


def _random_mixing(rng: np.random.Generator) -> NDArray[np.float64]:
    """A matrix on RGB. With it a lesson's one place stands in for many, of the same texture."""
    if rng.random() < 0.5:
        swapped = np.eye(3)[rng.permutation(3)] * rng.choice((1, 1, -1), 3)
        return np.asarray(swapped * rng.uniform(0.7, 1.3))
    hues = np.linalg.qr(rng.normal(size=(3, 3)))[0] @ (np.eye(3) - 1 / 3)
    return np.asarray(rng.uniform(0.6, 1.1) / 3 + 1.2 * hues)


def dead_leaves(size: int, rng: np.random.Generator) -> Rgb:
    """Overlapping shapes of many sizes, whose statistics are near a photo's (Lee et al. 2001)."""
    palette = rng.integers(0, 256, (rng.integers(2, 7), 3))
    count = int(rng.integers(20, 120))
    colours = palette[rng.integers(len(palette), size=count)] * rng.uniform(0.4, 1.3, (count, 1))
    colours = (colours + rng.normal(0, 12, colours.shape)).clip(0, 255)
    lengths = size * (rng.uniform(0.2, 1.1) * np.sort(rng.random(count))[::-1] ** 2 + 0.025)
    view = np.full((size, size, 3), palette[0], np.uint8)
    shapes = zip(colours.tolist(), lengths.tolist(), rng.random((count, 5)).tolist(), strict=True)
    for colour, length, (x, y, width, angle, kind) in shapes:
        if kind < 0.5:
            oval = (x * size, y * size), (length, length * (1 + width) / 2), angle * 180
            cv2.ellipse(view, oval, colour, -1)
        else:
            bar = (x * size, y * size), (length, length * max(width, 0.05)), angle * 180
            cv2.fillConvexPoly(view, cv2.boxPoints(bar).astype(np.int32), colour)
    light = rng.uniform(75, 165, (6, 6, 1)).astype(np.uint8).repeat(3, 2)
    shaded = cv2.multiply(view, cv2.resize(light, (size, size)), scale=1 / 127)
    return np.asarray(cv2.GaussianBlur(shaded, (0, 0), rng.uniform(0.5, 1.2)), np.uint8)
