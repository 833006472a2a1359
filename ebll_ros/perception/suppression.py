"""From the many named boxes of a search to one for each object."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ebll_ros.images.boxes import Box, area, intersection, iou, scaled
from ebll_ros.masks.outline import Outline
from ebll_ros.perception.decoder import Answer
from ebll_ros.readout.statistics import Floats

MOST_OBJECTS = 12
# Overlaps, as shares of the smaller of two boxes.
_INSIDE = 0.5
_SAME_NAME, _OTHER_NAME = 0.2, 0.7
_MOST_IOU = 0.5
_SMALL_PART, _TOUCHING = 0.2, 1.25
"""Such as a bottle's cap: so much smaller than a namesake, and within its box scaled by so much."""
_SIZE_WEIGHT = 1.0
"""A part looks as familiar as its whole. So a box gains this much for each e-fold of its area."""


class Finding(NamedTuple):
    """An outline, and the fields of its `Named`."""

    outline: Outline
    answer: Answer
    log_odds: float
    appearance: Floats | None = None


def one_for_each_object(findings: Sequence[Finding]) -> list[Finding]:
    """Non-maximum suppression, the most familiar first. A part gives its name to its whole."""
    if not findings:
        return []
    findings = sorted(findings, key=lambda each: -each.log_odds)
    boxes = np.stack([each.outline.box for each in findings])
    labels = np.array([each.answer.guesses[0].label_id for each in findings])
    same_name = labels[:, None] == labels

    merits = np.array([each.log_odds for each in findings]) + _SIZE_WEIGHT * np.log(area(boxes))
    wholes = np.where(same_name & (_overlaps(boxes) > _INSIDE), merits, -np.inf).argmax(1)
    boxes = boxes[wholes]
    clashes = _overlaps(boxes) > np.where(same_name, _SAME_NAME, _OTHER_NAME)
    clashes |= iou(boxes[:, None], boxes) > _MOST_IOU
    touches = intersection(boxes[:, None], scaled(boxes, _TOUCHING)) > 0
    clashes |= same_name & touches & (area(boxes)[:, None] < _SMALL_PART * area(boxes))
    kept: list[int] = []
    for row in range(len(findings)):
        if not clashes[row, kept].any():
            kept.append(row)
    return [findings[x]._replace(outline=findings[wholes[x]].outline) for x in kept[:MOST_OBJECTS]]


def including(findings: list[Finding], main: Finding) -> list[Finding]:
    """The known `findings`. If they lack the name of `main`, that replaces whatever lies on it."""
    known = [each for each in findings if each.answer.known]
    if any(each.answer.label == main.answer.label for each in known):
        return known
    others = [each for each in known if iou(each.outline.box, main.outline.box) < _SAME_NAME]
    return [*others[: MOST_OBJECTS - 1], main]


def _overlaps(boxes: Box) -> Box:
    areas = area(boxes)
    smaller = np.minimum(areas[:, None], areas)
    return np.asarray(intersection(boxes[:, None], boxes) / smaller, np.float32)
