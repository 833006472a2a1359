"""A lesson's object as the search sees it across a room: turned, blurred, and in other light."""

import cv2
import numpy as np

from ebll_ros.images.frame import Mask, Rgb
from ebll_ros.images.preprocess import fit
from ebll_ros.images.windows import brightened

_FILL = (0.6, 0.85)
_TILT = 7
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
