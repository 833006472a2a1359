"""Finds the odd photo of a lesson whose cut-out is of something else than the others'."""

from collections.abc import Sequence

import cv2
import numpy as np

from ebll_ros.images.boxes import box_of, coverage
from ebll_ros.images.frame import Mask, Rgb
from ebll_ros.images.windows import Pyramid, from_window, window_around
from ebll_ros.masks.outline import FILL, Outliner
from ebll_ros.readout.adapter import CellMoments
from ebll_ros.readout.cells import weighted_mean
from ebll_ros.readout.similarity import Similarity
from ebll_ros.readout.statistics import ClassStatistics, Floats

_FEWEST_FRAMES = 4
_LEAST_SHARE = 0.45
"""Of the typical frame's support. An object's back still has more in common with its front."""
_NEIGHBOURS = 2


def poor_cutouts(
    outliner: Outliner, general: CellMoments, frames: Sequence[Rgb], masks: Sequence[Mask]
) -> list[int]:
    """Their indices. They are at most a quarter of the frames."""
    if len(frames) < _FEWEST_FRAMES:
        return []
    support = _support(outliner, general, frames, masks)
    worst = np.argsort(support)[: len(frames) // 4]
    return sorted(worst[support[worst] < _LEAST_SHARE * np.median(support)].tolist())


def _support(
    outliner: Outliner, general: CellMoments, frames: Sequence[Rgb], masks: Sequence[Mask]
) -> Floats:
    """For each cut-out, its similarity to those others that are most like it."""
    features = np.stack([_pooled(outliner, *each) for each in zip(frames, masks, strict=True)])
    each_by_itself = ClassStatistics.of(features, np.arange(len(features)))
    similarity = Similarity(each_by_itself, general)
    cosines = np.sort(similarity.to_labels(similarity.directions(features)))
    support: Floats = cosines[:, -1 - _NEIGHBOURS : -1].mean(1)
    return support


def _pooled(outliner: Outliner, pixels: Rgb, mask: Mask) -> Floats:
    frame = Pyramid(pixels)
    window = window_around(from_window(box_of(mask), frame.box), FILL)
    cells = outliner.look(frame, window).cells[0]
    alpha = np.asarray(cv2.resize(mask.astype(np.uint8) * 255, pixels.shape[1::-1]), np.uint8)
    shares = coverage(Pyramid(alpha).view(window, outliner.size) > 127, len(cells)) + 1e-6
    return weighted_mean(cells, shares)
