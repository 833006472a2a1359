"""Scores named boxes against the true ones."""

from collections.abc import Sequence

import numpy as np

from ebll_ros.images.boxes import iou, relative
from ebll_ros.images.frame import Region

NamedBox = tuple[str, Region]
_LEAST_IOU = 0.5


def matches(found: Sequence[NamedBox], truth: Sequence[NamedBox]) -> int:
    """How many of `found`, taken in order, hit a true box of their name that is not yet taken."""
    left = list(truth)
    for label, region in found:
        overlaps = [
            float(iou(relative(region, 1, 1), relative(box, 1, 1))) * (name == label)
            for name, box in left
        ]
        if max(overlaps, default=0) >= _LEAST_IOU:
            del left[int(np.argmax(overlaps))]
    return len(truth) - len(left)


def box_f1(frames: Sequence[tuple[Sequence[NamedBox], Sequence[NamedBox]]]) -> float:
    """Each frame is a pair: what was found in it, and what is in it."""
    boxes = sum(len(found) + len(truth) for found, truth in frames)
    return 2 * sum(matches(*frame) for frame in frames) / boxes if boxes else 1.0
