"""Draws synthetic objects, so that the demo and the tests need no photos."""

from typing import cast

import cv2
import numpy as np
from numpy.typing import NDArray

from ebll_ros.errors import EbllError
from ebll_ros.images.frame import Mask, Rgb

Points = NDArray[np.float64]


def _polygon(*radii: float, corners: int = 48, rotation: float = 0) -> Points:
    """Return a polygon around the origin, whose corners cycle through the given radii."""
    angles = np.linspace(0, 2 * np.pi, corners, endpoint=False) + rotation
    lengths = np.resize(radii, corners)
    return np.stack([lengths * np.sin(angles), -lengths * np.cos(angles)], axis=1)


def _mirrored(*right: tuple[float, float]) -> Points:
    """Return a symmetric outline, given the points of its right half."""
    half = np.array(right, dtype=float)
    return np.concatenate([half, half[::-1] * (-1, 1)])


def _heart() -> Points:
    angles = np.linspace(0, np.pi, 24)
    drop = np.cos(np.outer(angles, (1, 2, 3, 4))) @ np.array((-0.8, 0.31, 0.13, 0.06))
    return _mirrored(*zip(np.sin(angles) ** 3, drop - 0.1, strict=True))


# Outlines within about 1 of the origin. Where two overlap there is a hole.
_SHAPES: dict[str, list[Points]] = {
    "star": [_polygon(1.1, 0.5, corners=10)],
    "ring": [_polygon(1), _polygon(0.5)],
    "triangle": [_polygon(1.15, corners=3)],
    "cross": [_mirrored((0.33, -1), (0.33, -0.33), (1, -0.33), (1, 0.33), (0.33, 0.33), (0.33, 1))],
    "heart": [_heart()],
    "gear": [_polygon(1, 1, 0.72, 0.72, corners=40), _polygon(0.22)],
    "arrow": [_mirrored((0, -1.05), (0.85, 0), (0.35, 0), (0.35, 1))],
    "square": [_polygon(1.1, corners=4, rotation=np.pi / 4)],
    "flower": [_polygon(0.5, 0.82, 0.98, 1.03, 0.98, 0.82, corners=36)],
    "bottle": [_mirrored((0.17, -1.1), (0.17, -0.55), (0.48, -0.2), (0.48, 1.05))],
    "ball": [_polygon(0.9)],
    "hourglass": [_mirrored((0.75, -0.95), (0.12, 0), (0.75, 0.95))],
}
_COLOURS = {
    "red": (220, 30, 35),
    "blue": (30, 70, 225),
    "green": (25, 165, 55),
    "yellow": (245, 220, 25),
    "pink": (250, 115, 185),
    "black": (25, 25, 30),
    "orange": (250, 130, 15),
    "purple": (120, 35, 170),
    "white": (245, 245, 240),
    "brown": (115, 65, 25),
    "cyan": (25, 210, 220),
    "lime": (165, 235, 35),
}
_BAR = np.array([(-1.3, -0.06), (1.3, -0.06), (1.3, 0.06), (-1.3, 0.06)])
_STEPS = np.linspace(-1.2, 1.2, 7)
_GRID = [np.array((x, y)) for x in _STEPS for y in _STEPS]
_STRIPES = [_BAR + np.array((0, y)) for y in _STEPS]
_PATTERNS: list[list[Points]] = [
    [],
    [_polygon(0.1, corners=12) + centre for centre in _GRID],
    _STRIPES,
    [_polygon(0.28, corners=4, rotation=np.pi / 4) + centre for centre in _GRID[::2]],
    [_polygon(radius) for radius in (0.15, 0.3, 0.42, 0.57, 0.69, 0.84)],
]

OBJECT_COUNT = len(_SHAPES) * len(_COLOURS)
"""Among the first 12 objects, no two share a shape or a colour."""


def object_name(index: int) -> str:
    """Return the name of a synthetic object, such as "red star"."""
    return " ".join(_colour_and_shape(index))


def draw_object(index: int, rng: np.random.Generator, size: tuple[int, int] = (640, 480)) -> Rgb:
    """Draw an object with a random pose, brightness and background. `size` is (width, height)."""
    pixels = _room(rng, size)
    radius = min(size) * rng.uniform(0.33, 0.43)
    angle = rng.uniform(-0.5, 0.5)
    width = rng.uniform(0.85, 1)
    centre = np.array(size) / 2 + rng.uniform(-0.7, 0.7, 2) * (np.array(size) / 2 - radius)
    paint_object(pixels, index, centre, radius, angle, width)
    return _random_brightness(pixels, rng)


def paint_object(
    pixels: Rgb, index: int, centre: Points, radius: float, angle: float, width: float
) -> Mask:
    """Paint an object onto `pixels`, narrowed to the share `width`, and return where it is."""
    colour_name, shape = _colour_and_shape(index)
    colour = np.array(_COLOURS[colour_name])
    pattern_colour = colour * 0.35 if colour.sum() > 350 else colour * 0.3 + 170
    rotation = np.array([(np.cos(angle), np.sin(angle)), (-np.sin(angle), np.cos(angle))])
    pose = np.diag((width, 1)) @ rotation * radius

    def placed(outlines: list[Points]) -> list[NDArray[np.int32]]:
        return [(outline @ pose + centre).round().astype(np.int32) for outline in outlines]

    outlines = placed(_SHAPES[shape])
    mask = np.zeros(pixels.shape[:2], np.uint8)
    cv2.fillPoly(mask, outlines, (255,))
    surface = np.empty_like(pixels)
    cv2.fillPoly(surface, outlines, colour.tolist())
    if pattern := _PATTERNS[index % len(_PATTERNS)]:
        cv2.fillPoly(surface, placed(pattern), pattern_colour.tolist())
    cv2.copyTo(surface, mask, pixels)
    cv2.polylines(pixels, outlines, True, (20, 20, 20), max(1, round(radius / 50)), cv2.LINE_AA)
    return mask > 0


def draw_background(rng: np.random.Generator, size: tuple[int, int] = (640, 480)) -> Rgb:
    """Draw a background like those behind the objects, with no object in it."""
    return _random_brightness(_room(rng, size), rng)


def _colour_and_shape(index: int) -> tuple[str, str]:
    if not 0 <= index < OBJECT_COUNT:
        raise EbllError(f"There is no drawn object {index}: they are 0 to {OBJECT_COUNT - 1}.")
    colour_shift, shape_index = divmod(index, len(_SHAPES))
    return list(_COLOURS)[(shape_index + colour_shift) % len(_COLOURS)], list(_SHAPES)[shape_index]


def _room(rng: np.random.Generator, size: tuple[int, int]) -> Rgb:
    """Draw a plain wall and a table. Without the table's edge, the blur check would reject it."""
    width, height = size
    wall = rng.uniform(120, 185) + rng.uniform(-22, 22, (3, 4, 1)) + rng.uniform(-10, 10, 3)
    pixels = cast(Rgb, cv2.resize(wall.astype(np.uint8), size, interpolation=cv2.INTER_LINEAR))
    left, right = rng.uniform(0.55, 0.85, 2) * height
    table = np.array([(0, left), (width, right), (width, height), (0, height)], np.int32)
    shade = rng.uniform(70, 115) + rng.uniform(-10, 10, 3)
    cv2.fillConvexPoly(pixels, table, shade.tolist())
    return pixels


def _random_brightness(pixels: Rgb, rng: np.random.Generator) -> Rgb:
    return cast(Rgb, cv2.convertScaleAbs(pixels, alpha=rng.uniform(0.7, 1.15)))
