"""Tells scenery that stays put from an object that is turned or moved before it.

The frames are aligned on their borders, which allows for a camera that shakes. A patch is scenery
if frames from other moments show the same texture at its place.
"""

from collections.abc import Sequence

import cv2
import numpy as np

from ebll_ros.images.frame import Rgb
from ebll_ros.images.preprocess import fit
from ebll_ros.readout.statistics import Floats

SIDE = 96
_WINDOW = (9, 9)
_FLAT = 6.0
"""The variance, in grey levels squared, below which a patch has too little texture to tell."""
_MATCH = 0.6
_LEAST_EVIDENCE = 0.15


def stillness(frames: Sequence[Rgb]) -> Floats:
    """N x SIDE x SIDE: up to 1 on scenery, down to -1 on what moves, and 0 where it cannot tell.

    It is 0 throughout unless the border stays put and the middle does not. So it says nothing of
    an object that stands still, or that the camera is carried around.
    """
    grey = [cv2.cvtColor(fit(each, SIDE), cv2.COLOR_RGB2GRAY).astype(np.float32) for each in frames]
    detail = [each - cv2.GaussianBlur(each, (0, 0), 2) for each in grey]
    energy = [cv2.blur(each**2, _WINDOW) for each in detail]
    radius = np.hypot(*np.meshgrid(*[np.linspace(-1, 1, SIDE, dtype=np.float32)] * 2))
    rim = (2 * radius - 0.8).clip(0, 1)
    shifts = np.array([cv2.phaseCorrelate(detail[0] * rim, each * rim)[0] for each in detail])
    evidence = np.zeros((len(frames), SIDE, SIDE), np.float32)
    for index in range(len(frames)):
        best = np.zeros((SIDE, SIDE), np.float32)
        # An object that turns slowly looks the same in the frames just before and after.
        for other in (i for i in range(len(frames)) if abs(i - index) > len(frames) // 8):
            move = np.c_[np.eye(2), shifts[index] - shifts[other]]
            aligned = cv2.warpAffine(detail[other], move, (SIDE, SIDE))
            both = np.sqrt(energy[index].clip(0) * cv2.blur(aligned**2, _WINDOW).clip(0))
            np.maximum(best, cv2.blur(detail[index] * aligned, _WINDOW) / (both + 0.1), out=best)
        textured = energy[index] / (energy[index] + _FLAT)
        evidence[index] = textured * ((best - _MATCH) / (1 - _MATCH) * 2 - 1).clip(-1, 1)
    border = evidence[:, radius > 0.8].mean()
    middle = evidence[:, radius < 0.3].mean()
    return evidence if border > _LEAST_EVIDENCE and middle < 0 else np.zeros_like(evidence)
