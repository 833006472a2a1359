"""From one pixel on an object to the whole object."""

import numpy as np

from ebll_ros.images.boxes import Box, iou
from ebll_ros.images.windows import Pyramid, from_window
from ebll_ros.masks.outline import Outline, Outliner

_WINDOW_SIDES = (1.3, 0.85, 0.55, 0.36, 0.22)
"""Of the windows around the point, as shares of the frame's shorter side."""
_LEAST_WINDOW = 64
_PROPOSALS, _OUTLINED = 10, 2
"""In each window, and of those that hold the point."""
_AGREEMENT, _OFF_CENTRE = 4, 0.5
"""Beside its objectness, an outline gains from others like it, and loses for a point at its rim."""
_HELD_UP, _MIDDLE = 0.25, 0.1
"""A thing that is held up spans this share of the frame, and comes so near to its middle."""


def is_held_up(box: Box) -> bool:
    """Whether a box, in shares of its frame, is that of an object that is shown to the camera."""
    is_central = (box[:2] < 0.5 + _MIDDLE).all() and (box[2:] > 0.5 - _MIDDLE).all()
    return bool(is_central and (box[2:] - box[:2]).max() >= _HELD_UP)


def _outlines_at(outliner: Outliner, frame: Pyramid, point: tuple[int, int]) -> list[Outline]:
    """Of the things at several scales on which the pixel may lie."""
    spot = np.array(point * 2, np.float32) + 0.5
    outlines: list[Outline] = []
    for share in _WINDOW_SIDES:
        side = max(share * min(frame.width, frame.height), _LEAST_WINDOW)
        # Inside the frame where it fits, since the edge is only repeated beyond that.
        room = frame.box[2:] - side
        corner = (spot[:2] - side / 2).clip(np.minimum(room, 0), np.maximum(room, 0))
        window = np.r_[corner, corner + side].astype(np.float32)
        proposals = outliner.source.propose(outliner.look(frame, window).cells[0], _PROPOSALS)
        boxes = (
            from_window(each.box, window).clip(0, np.tile(frame.box[2:], 2)) for each in proposals
        )
        for box in [each for each in boxes if _holds(each, spot)][:_OUTLINED]:
            outlines += outliner.refinements(frame, box)
    return [each for each in outlines if _holds(each.box, spot)]


def object_at(outliner: Outliner, frame: Pyramid, point: tuple[int, int]) -> Box | None:
    """Its box in pixels. None if nothing there looks like an object."""
    outlines = _outlines_at(outliner, frame, point)
    if not outlines:
        return None
    boxes = np.stack([each.box for each in outlines])
    objectness = np.array([each.proposal.objectness for each in outlines])
    agreement = np.square(iou(boxes[:, None], boxes)) @ objectness / len(outlines)
    offsets = (2 * np.array(point) - boxes[:, :2] - boxes[:, 2:]) / (boxes[:, 2:] - boxes[:, :2])
    merits = objectness + _AGREEMENT * agreement - _OFF_CENTRE * np.square(offsets).max(1)
    return outlines[int(merits.argmax())].box


def _holds(box: Box, spot: Box) -> bool:
    return bool((box[:2] <= spot[:2]).all() and (spot[:2] <= box[2:]).all())
