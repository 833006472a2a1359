"""Drawn cans, bottles and cartons, covered with scraps of photos and with lettering.

A segmenter takes a cap, a label and a logo for three objects. These teach that they are one.
"""

import string
from collections.abc import Sequence

import cv2
import numpy as np
from photos import Photo

from ebll_ros.images.frame import Rgb
from ebll_ros.images.pasting import Rgba

_HEIGHT = 128


def drawn_package(photos: Sequence[Photo], rng: np.random.Generator) -> Rgba:
    shape = rng.choice(("bottle", "can", "carton"))
    width = int(_HEIGHT * rng.uniform(0.22, 0.5 if shape == "bottle" else 1))
    pixels = _surface(photos, width, rng)
    if rng.random() < 0.7:
        label = slice(*(int(_HEIGHT * rng.uniform(*span)) for span in ((0.1, 0.5), (0.65, 1))))
        pixels[label] = _surface(photos, width, rng)[label]
    if shape != "carton" and rng.random() < 0.7:
        pixels[: int(_HEIGHT * rng.uniform(0.06, 0.2))] = rng.integers(0, 256, 3)
    _letter(pixels, rng)

    across = np.linspace(-1, 1, width)
    down = np.linspace(0, 1, _HEIGHT)[:, None]
    if shape == "carton":
        # Two faces meet at an upright edge, and each recedes from it.
        edge = rng.uniform(0.3, 1)
        light = np.where(across > edge, rng.uniform(0.5, 1.2), 1)
        inset = np.interp(across, (-1, edge, 1), rng.uniform(0, 0.1, 3) * (1, 0, 1))
    else:
        light = 1.1 - rng.uniform(0, 0.45) * (across - rng.uniform(-0.4, 0.4)) ** 2
        inset = rng.uniform(0.01, 0.12) * (1 - np.sqrt(1 - across**2))
    inside = (down >= inset) & (down <= 1 - inset)
    if shape == "bottle":
        shoulder = rng.uniform(0.08, 0.25) + np.array([0, rng.uniform(0.03, 0.25)])
        inside &= np.abs(across) <= np.interp(down, shoulder, (rng.uniform(0.3, 0.8), 1))
    return np.dstack([(pixels * light[:, None]).clip(0, 255), 255 * inside]).astype(np.uint8)


def _surface(photos: Sequence[Photo], width: int, rng: np.random.Generator) -> Rgb:
    photo = photos[rng.integers(len(photos))].pixels
    top, left = rng.integers(0, min(photo.shape[:2]) // 2, 2)
    scrap = cv2.resize(photo[top:, left:], (width, _HEIGHT))
    share = rng.choice((0.1, 0.4, 1))
    colour = rng.integers(0, 256, 3) if rng.random() < 0.7 else rng.choice((25, 235))
    return np.asarray(share * scrap + (1 - share) * colour, np.uint8)


def _letter(pixels: Rgb, rng: np.random.Generator) -> None:
    width = pixels.shape[1]
    for _ in range(rng.integers(4)):
        x, y = int(width * rng.uniform(0, 0.3)), int(_HEIGHT * rng.uniform(0.3, 0.9))
        if rng.random() < 0.4:
            axes = int(width * rng.uniform(0.2, 0.45)), int(rng.integers(6, 22))
            cv2.ellipse(pixels, (width // 2, y), axes, 0, 0, 360, _colour(rng), -1)
        text = "".join(rng.choice(list(string.ascii_letters), 6))
        scale = width / 110 * rng.uniform(0.5, 1.3)
        cv2.putText(pixels, text, (x, y), rng.integers(5), scale, _colour(rng), 2, cv2.LINE_AA)


def _colour(rng: np.random.Generator) -> list[int]:
    return [int(each) for each in rng.integers(0, 256, 3)]
