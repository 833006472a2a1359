"""Estimates a frame's illumination, object size and clutter, for frames with no given levels."""

from math import sqrt

import cv2
import numpy as np
from numpy.typing import NDArray

from ebll_ros.images.frame import Condition, Level, Region, Rgb
from ebll_ros.images.preprocess import clip, crop, fit

LEVEL_NAMES = {
    "illumination": {"1": "strong", "2": "normal", "3": "weak"},
    "occlusion": {"1": "none", "2": "25%", "3": "50%"},
    "pixel": {"1": "large", "2": "medium", "3": "small"},
    "place": {"new": "pasted over other scenery"},
    "clutter": {"1": "simple", "2": "normal", "3": "complex"},
}

THUMBNAIL = 64
BORDER = 8

LARGE_SIDE, SMALL_SIDE = 200, 30
"""The size thresholds of OpenLORIS-Object, as the side in pixels of a square of equal area."""

STRONG_LIGHT, WEAK_LIGHT = 182, 60
"""Thresholds on the mean grey level, so they measure brightness after the camera's exposure."""

SOME_CLUTTER, MUCH_CLUTTER = 0.01, 0.05
"""Thresholds on the median gradient around the object, divided by the brightness."""

NOISE_FLOOR, BRIGHTNESS_OFFSET = 1, 30
"""Subtracted from the gradient and added to the brightness, so that noise is not clutter."""


def level_number(factor: str, level: str) -> str:
    """A built-in level may have been given by its name, such as illumination=weak for 3."""
    numbers = {name: number for number, name in LEVEL_NAMES.get(factor, {}).items()}
    return numbers.get(level.casefold(), level)


def estimate_condition(pixels: Rgb, region: Region | None = None) -> Condition:
    """Estimate the illumination, pixel (object size) and clutter levels of the object in `region`.

    With no region, the object is assumed to fill the frame. Occlusion cannot be estimated.
    """
    height, width = pixels.shape[:2]
    box = clip(region, width, height)
    surroundings = Region(
        box.x - box.width // 2, box.y - box.height // 2, 2 * box.width, 2 * box.height
    )
    small = fit(crop(pixels, surroundings), THUMBNAIL)
    grey = cv2.cvtColor(small, cv2.COLOR_RGB2GRAY).astype(np.float32)
    side = sqrt(box.width * box.height)
    light = float(grey.mean())
    clutter = (_border_gradient(grey) - NOISE_FLOOR) / (light + BRIGHTNESS_OFFSET)
    levels = {
        "illumination": 1 + (light < STRONG_LIGHT) + (light < WEAK_LIGHT),
        "pixel": 1 + (side <= LARGE_SIDE) + (side < SMALL_SIDE),
        "clutter": 1 + (clutter > SOME_CLUTTER) + (clutter > MUCH_CLUTTER),
    }
    return tuple(Level(factor, str(level), "estimated") for factor, level in levels.items())


def _border_gradient(grey: NDArray[np.float32]) -> float:
    """Return the median gradient magnitude along the image's border.

    The median is used because the object may reach into part of the border.
    """
    border = np.ones(grey.shape, dtype=bool)
    border[BORDER:-BORDER, BORDER:-BORDER] = False
    return float(np.median(np.hypot(*np.gradient(grey))[border]))
