"""Scores named boxes against the true ones."""

from collections.abc import Sequence

from ebll_ros.images.boxes import iou, relative
from ebll_ros.images.frame import Region

NamedBox = tuple[str, Region]
_LEAST_IOU = 0.5


def true_boxes_found(found: Sequence[NamedBox], truth: Sequence[NamedBox]) -> list[bool]:
    """For each true box, whether it was found.

    Each of `found`, in order, takes the true box of its name that it overlaps most, of those left.
    """
    taken = [False] * len(truth)
    for label, region in found:
        overlaps = {
            index: float(iou(relative(region, 1, 1), relative(box, 1, 1)))
            for index, (name, box) in enumerate(truth)
            if name == label and not taken[index]
        }
        if max(overlaps.values(), default=0) >= _LEAST_IOU:
            taken[max(overlaps, key=overlaps.__getitem__)] = True
    return taken


def matches(found: Sequence[NamedBox], truth: Sequence[NamedBox]) -> int:
    """How many of `found` have the name of a true box, and an IoU of 0.5 with it."""
    return sum(true_boxes_found(found, truth))


def box_f1(frames: Sequence[tuple[Sequence[NamedBox], Sequence[NamedBox]]]) -> float:
    """Each frame is a pair: what was found in it, and what is in it."""
    boxes = sum(len(found) + len(truth) for found, truth in frames)
    return 2 * sum(matches(*frame) for frame in frames) / boxes if boxes else 1.0
