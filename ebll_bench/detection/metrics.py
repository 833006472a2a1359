"""Precision and recall of named boxes, and the expected calibration error of scores."""

from collections.abc import Collection, Sequence
from statistics import mean
from typing import NamedTuple

import numpy as np

from ebll_ros.evaluation.box_metrics import NamedBox, box_f1, true_boxes_found

_SMALL = 0.15
"""An object is small if its box spans less than this share of the frame's width."""
_BINS = 10

Figures = dict[str, float]


class ScoredScene(NamedTuple):
    """A frame's width in pixels, the boxes found in it, best first, and its true boxes."""

    width: int
    found: list[NamedBox]
    truth: list[NamedBox]


def box_figures(scenes: Sequence[ScoredScene], taught: Collection[str]) -> Figures:
    """An object that is not among the `taught` need not be found, and a box on it is false.

    A figure that would be a share of no boxes is left out.
    """
    pairs = []
    hits: list[bool] = []
    small_hits: list[bool] = []
    for width, found, truth in scenes:
        wanted = [(label, box) for label, box in truth if label in taught]
        pairs.append((found, wanted))
        for (_, box), is_found in zip(wanted, true_boxes_found(found, wanted), strict=True):
            hits.append(is_found)
            if box.width < _SMALL * width:
                small_hits.append(is_found)
    figures = {"box_f1": box_f1(pairs)}
    reported = sum(len(scene.found) for scene in scenes)
    if reported:
        figures["box_precision"] = sum(hits) / reported
    if hits:
        figures["box_recall"] = mean(hits)
    if small_hits:
        figures["small_box_recall"] = mean(small_hits)
    return figures


def calibration_error(scores: Sequence[float], is_right: Sequence[bool]) -> float:
    """The gap between mean score and accuracy in ten equal bins, weighted by their frames."""
    bins = np.minimum(np.array(scores) * _BINS, _BINS - 1).astype(int)
    return float(np.abs(np.bincount(bins, np.subtract(scores, is_right))).sum() / len(scores))
