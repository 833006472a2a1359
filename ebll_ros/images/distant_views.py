"""A lesson's object as the search sees it across a room: turned, blurred, and in other light."""

import cv2
import numpy as np
from numpy.typing import NDArray

from ebll_ros.images.frame import Mask, Rgb
from ebll_ros.images.preprocess import fit
from ebll_ros.images.windows import brightened

_FILL = (0.6, 0.85)
_KEPT_OF_CROP = (0.55, 1)
_TILT, _CROP_TILT = 7, 12
"""The deviation of an upright object's angle, in degrees."""
_BLURRED_SHARE = 0.7
_RESOLUTION = (0.2, 0.8)
"""Of a blurred view, as a share of the network's. At the lowest, the object has some 24 pixels."""


def distant_view(
    pixels: Rgb, mask: Mask, size: int, rng: np.random.Generator, scenery: Rgb | None = None
) -> tuple[Rgb, Mask]:
    """A square window around the object, and its mask. `scenery` replaces the frame's own."""
    alpha = cv2.resize(mask.astype(np.uint8) * 255, pixels.shape[1::-1])
    # Drawn at twice the size, and then halved, which antialiases.
    pose, large = _random_pose(mask, pixels.shape[1::-1], 2 * size, rng), (2 * size, 2 * size)
    view = fit(
        np.asarray(cv2.warpAffine(pixels, pose, large, borderMode=cv2.BORDER_REPLICATE)), size
    )
    shares = cv2.resize(cv2.warpAffine(alpha, pose, large), (size, size)).astype(np.float32) / 255
    if scenery is not None:
        soft = cv2.GaussianBlur(shares, (0, 0), 0.7).clip(0, 1)
        view = np.asarray(cv2.blendLinear(view, scenery, soft, 1 - soft), np.uint8)
    return brightened(_filmed(view, rng)), shares > 0.5


def crop_view(pixels: Rgb, shares: NDArray[np.float32], rng: np.random.Generator) -> Rgb:
    """A crop at the network's size, as another day's might be: turned, relit, or cut short.

    `shares` is a map of it, from 0 beside the object to 1 on it.
    """
    size, change = len(pixels), rng.integers(4)
    if change == 0:
        colour = (rng.uniform(10, 230) * np.exp(rng.normal(0, 0.1, 3))).clip(0, 255)
        soft = cv2.resize(shares, (size, size))
        behind = np.full_like(pixels, colour)
        pixels = np.asarray(cv2.blendLinear(pixels, behind, soft, 1 - soft), np.uint8)
    elif change == 1:
        gain, gamma = np.exp(rng.uniform((-0.6, -0.5), (0.5, 0.6)))
        pixels = (
            (255 * gain * (np.arange(256) / 255) ** gamma).clip(0, 255).astype(np.uint8)[pixels]
        )
    if rng.random() < 0.5:
        width, height = (size * rng.uniform(*_KEPT_OF_CROP, 2)).astype(int)
        x, y = rng.integers(size - width + 1), rng.integers(size - height + 1)
        pixels = pixels[y : y + height, x : x + width]
    turned = np.rot90(pixels, int(rng.integers(4)) if rng.random() < 0.5 else 0)
    view = fit(np.ascontiguousarray(turned[:, :: rng.choice((-1, 1))]), size)
    angle, zoom = rng.normal(0, _CROP_TILT), np.exp(rng.uniform(-0.1, 0.1))
    pose = cv2.getRotationMatrix2D((size / 2, size / 2), angle, zoom)
    tilted = cv2.warpAffine(view, pose, (size, size), borderMode=cv2.BORDER_REPLICATE)
    return _filmed(np.asarray(tilted, np.uint8), rng)


def _random_pose(
    mask: Mask, frame_size: tuple[int, ...], size: int, rng: np.random.Generator
) -> np.ndarray:
    """From the frame to a window. Half of the views are upright, as most objects stand."""
    angle = rng.uniform(0, 360) if rng.random() < 0.5 else rng.normal(0, _TILT)
    turn = np.asarray(cv2.getRotationMatrix2D((0, 0), angle, 1))[:, :2]
    turn[0] *= rng.choice((-1, 1))
    points = (np.argwhere(mask)[:, ::-1] + 0.5) / mask.shape[::-1] * frame_size @ turn.T
    low, high = points.min(0), points.max(0)
    zoom = size * rng.uniform(*_FILL) / max((high - low).max(), 8)
    centre = size * rng.normal(0.5, 0.02, 2)
    return np.asarray(np.c_[zoom * turn, centre - zoom * (low + high) / 2])


def _filmed(view: Rgb, rng: np.random.Generator) -> Rgb:
    size = len(view)
    if rng.random() < _BLURRED_SHARE:
        side = int(size * np.exp(rng.uniform(*np.log(_RESOLUTION))))
        small = cv2.resize(view, (side, side), interpolation=cv2.INTER_AREA)
        view = np.asarray(cv2.resize(small, (size, size)), np.uint8)
    saturation = rng.uniform(0.6, 1.2)
    colours = saturation * np.eye(3) + (1 - saturation) / 3
    colours *= np.exp(rng.uniform(-0.3, 0.25) + rng.normal(0, 0.07, (3, 1)))
    haze = np.full(3, rng.uniform(-15, 25))
    return np.asarray(cv2.transform(view, np.c_[colours, haze]), np.uint8)
