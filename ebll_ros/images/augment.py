"""Random augmentations that imitate new viewpoints, dim light, occlusion, distance and clutter."""

import cv2
import numpy as np

from ebll_ros.images.frame import Rgb


def augmented(pixels: Rgb, rng: np.random.Generator) -> Rgb:
    """Return a copy of a square image with a random viewpoint, exposure and colour balance.

    Half of the copies are also dimmed, occluded, lowered in resolution or surrounded by clutter.
    """
    view = _random_affine(pixels, rng)
    if rng.random() < 0.5:
        view = (_dim, _occluded, _distant, _cluttered)[rng.integers(4)](view, rng)
    gains = np.exp(rng.uniform(-0.25, 0.25) + rng.uniform(-0.05, 0.05, 3))
    return _to_uint8(view * gains.astype(np.float32))


def random_background(size: int, rng: np.random.Generator) -> Rgb:
    """Return a synthetic background of random blotches and boxes, with no object in it."""
    cells = int(rng.integers(2, 9))
    blotches = rng.integers(0, 256, (cells, cells, 3), dtype=np.uint8)
    scene = _to_uint8(cv2.resize(blotches, (size, size), interpolation=cv2.INTER_CUBIC))
    for _ in range(rng.integers(12)):
        x, y = rng.integers(size, size=2)
        width, height = rng.integers(2, size // 3, 2)
        scene[y : y + height, x : x + width] = rng.integers(0, 256, 3)
    return scene


def _to_uint8(values: np.typing.ArrayLike) -> Rgb:
    return np.asarray(np.clip(np.asarray(values), 0, 255), np.uint8)


def _random_affine(pixels: Rgb, rng: np.random.Generator) -> Rgb:
    size = len(pixels)
    zoom = float(np.exp(rng.uniform(-0.3, 0.5)))
    rotation = cv2.getRotationMatrix2D((size / 2, size / 2), rng.uniform(-20, 20), zoom)
    matrix = np.asarray(rotation, np.float64)
    matrix[:, 2] += rng.uniform(-1, 1, 2) * size * (0.05 + abs(zoom - 1) / 3)
    source = np.ascontiguousarray(pixels[:, ::-1]) if rng.random() < 0.5 else pixels
    return _to_uint8(cv2.warpAffine(source, matrix, (size, size), borderMode=cv2.BORDER_REFLECT))


def _dim(pixels: Rgb, rng: np.random.Generator) -> Rgb:
    noise = rng.standard_normal(pixels.shape, dtype=np.float32) * rng.uniform(0, 4)
    return _to_uint8(pixels * np.float32(rng.uniform(0.2, 0.7)) + noise)


def _occluded(pixels: Rgb, rng: np.random.Generator) -> Rgb:
    size = len(pixels)
    width, height = rng.integers(size // 4, size * 2 // 3, 2)
    x, y = rng.integers(size - width), rng.integers(size - height)
    view: Rgb = pixels.copy()
    view[y : y + height, x : x + width] = random_background(size, rng)[:height, :width]
    return view


def _distant(pixels: Rgb, rng: np.random.Generator) -> Rgb:
    size = len(pixels)
    side = round(size * rng.uniform(0.15, 0.5))
    small = cv2.resize(pixels, (side, side), interpolation=cv2.INTER_AREA)
    return _to_uint8(cv2.resize(small, (size, size)))


def _cluttered(pixels: Rgb, rng: np.random.Generator) -> Rgb:
    size = len(pixels)
    side = round(size * rng.uniform(0.6, 0.85))
    x, y = rng.integers(size - side, size=2)
    view = random_background(size, rng)
    view[y : y + side, x : x + side] = cv2.resize(
        pixels, (side, side), interpolation=cv2.INTER_AREA
    )
    return view
