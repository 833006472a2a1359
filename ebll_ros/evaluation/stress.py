"""The stress test's image corruptions, which simulate conditions that the holdout lacks."""

from collections.abc import Iterator

import cv2
import numpy as np
from numpy.random import Generator

from ebll_ros.images.frame import Level, Rgb

OBJECT_SHARE = 0.75
"""The frame is scaled by this factor to make room for the clutter around it."""


def stressed(pixels: Rgb, rng: Generator) -> Iterator[tuple[Level, Rgb]]:
    """Yield eight altered copies of a frame, at its own size, each with the level it simulates.

    Each of the four factors has three levels. The unaltered frame is assumed to be at one of them,
    and the other two are simulated.
    """
    yield Level("illumination", "1", "simulated"), _with_gain(pixels, 1.8, 0, rng)
    yield Level("illumination", "3", "simulated"), _with_gain(pixels, 0.25, 4, rng)
    yield Level("occlusion", "2", "simulated"), _occluded(pixels, 0.25, rng)
    yield Level("occlusion", "3", "simulated"), _occluded(pixels, 0.5, rng)
    yield Level("pixel", "2", "simulated"), _low_resolution(pixels, 64)
    yield Level("pixel", "3", "simulated"), _low_resolution(pixels, 24)
    yield Level("clutter", "2", "simulated"), _cluttered(pixels, 60, rng)
    yield Level("clutter", "3", "simulated"), _cluttered(pixels, 400, rng)


def _with_gain(pixels: Rgb, gain: float, noise: float, rng: Generator) -> Rgb:
    grain = noise * rng.standard_normal(pixels.shape, dtype=np.float32)
    return np.asarray(np.clip(pixels * np.float32(gain) + grain, 0, 255), np.uint8)


def _occluded(pixels: Rgb, share: float, rng: Generator) -> Rgb:
    """Cover `share` of the frame from one side, as a hand or another object would."""
    covered: Rgb = pixels.copy()
    turned = np.rot90(covered, int(rng.integers(4)))
    turned[: round(share * len(turned))] = rng.integers(60, 200) + rng.integers(-30, 30, 3)
    return covered


def _low_resolution(pixels: Rgb, side: int) -> Rgb:
    height, width = pixels.shape[:2]
    small = cv2.resize(pixels, (min(side, width), min(side, height)), interpolation=cv2.INTER_AREA)
    return np.asarray(cv2.resize(small, (width, height)), dtype=np.uint8)


def _cluttered(pixels: Rgb, box_count: int, rng: Generator) -> Rgb:
    height, width = pixels.shape[:2]
    scene = np.full(pixels.shape, pixels.mean(axis=(0, 1)), dtype=np.uint8)
    for x, y, across, down, angle in rng.random((box_count, 5)):
        size = (width * (0.02 + across / 5), height * (0.02 + down / 16))
        corners = cv2.boxPoints(((x * width, y * height), size, angle * 180))
        cv2.fillConvexPoly(scene, corners.astype(np.int32), rng.integers(20, 235, 3).tolist())
    inner = max(1, round(width * OBJECT_SHARE)), max(1, round(height * OBJECT_SHARE))
    left, top = (width - inner[0]) // 2, (height - inner[1]) // 2
    scene[top : top + inner[1], left : left + inner[0]] = cv2.resize(
        pixels, inner, interpolation=cv2.INTER_AREA
    )
    return scene
