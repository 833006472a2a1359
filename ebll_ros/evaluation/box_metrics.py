"""Scores named boxes against the true ones, as PASCAL VOC does (Everingham et al. 2010)."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ebll_ros.images.boxes import Box, area, intersection, iou, relative
from ebll_ros.images.frame import Region
from ebll_ros.readout.statistics import Floats

NamedBox = tuple[str, Region]
_LEAST_IOU = 0.5
_BINS = 10


class FoundBox(NamedTuple):
    label: str
    box: Region
    score: float
    familiarity: float = 1.0
    appearance: Floats | None = None


def pairing(found: Sequence[NamedBox], truth: Sequence[NamedBox]) -> list[int | None]:
    """For each of `found`, the index of its true box, or None if it is false.

    Each, in order, takes the true box of its name that it overlaps most, of those that are left.
    """
    pairs: list[int | None] = []
    for label, region in found:
        overlaps = {
            index: float(iou(_corners(region), _corners(box)))
            for index, (name, box) in enumerate(truth)
            if name == label and index not in pairs
        }
        is_right = max(overlaps.values(), default=0) >= _LEAST_IOU
        pairs.append(max(overlaps, key=overlaps.__getitem__) if is_right else None)
    return pairs


def matches(found: Sequence[NamedBox], truth: Sequence[NamedBox]) -> int:
    """How many of `found` have the name of a true box, and an IoU of 0.5 with it."""
    return sum(each is not None for each in pairing(found, truth))


def box_f1(frames: Sequence[tuple[Sequence[NamedBox], Sequence[NamedBox]]]) -> float:
    """Each frame is a pair: what was found in it, and what is in it."""
    boxes = sum(len(found) + len(truth) for found, truth in frames)
    return 2 * sum(matches(*frame) for frame in frames) / boxes if boxes else 1.0


def average_precision(scores: Sequence[float], is_right: Sequence[bool], true_boxes: int) -> float:
    """The area under one label's interpolated curve of precision against recall."""
    hits = np.array(is_right, bool)[np.argsort(np.negative(scores), kind="stable")]
    precisions = hits.cumsum() / np.arange(1, len(hits) + 1)
    return float(np.maximum.accumulate(precisions[::-1])[::-1] @ hits / true_boxes)


def calibration_error(scores: Sequence[float], is_right: Sequence[bool]) -> float:
    """The gap between mean score and accuracy in ten equal bins, weighted by their counts."""
    bins = np.minimum(np.array(scores) * _BINS, _BINS - 1).astype(int)
    return float(np.abs(np.bincount(bins, np.subtract(scores, is_right))).sum() / len(scores))


def covered(box: Region, by: Region) -> float:
    """The share of `box` that lies in the other."""
    return float(intersection(_corners(box), _corners(by)) / area(_corners(box)))


def overlap(first: Region, second: Region) -> float:
    """As a share of the smaller one."""
    return max(covered(first, second), covered(second, first))


def _corners(region: Region) -> Box:
    return relative(region, 1, 1)
