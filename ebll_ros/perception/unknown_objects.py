"""The search for objects of any kind, of which those that were never taught are then kept."""

from collections.abc import Sequence

import numpy as np

from ebll_ros.errors import EbllError
from ebll_ros.images.boxes import Box, area, intersection, iou
from ebll_ros.masks.appearance import Appearance
from ebll_ros.masks.outline import Outline
from ebll_ros.perception.decoder import Answer, Guess, LabelDecoder
from ebll_ros.perception.suppression import MOST_OBJECTS, Finding
from ebll_ros.readout.locator import Proposal
from ebll_ros.readout.statistics import Floats

_NO_LABEL = -1
UNNAMED = {_NO_LABEL: ""}
"""The one label of these objects, by its ID, for a tracker."""
NO_BOX_NETWORK = "takes the box network, and that takes the default backbone with its weights."

_LEAST_OBJECTNESS = 0.3
_STEEPNESS = 15
"""From objectness to the log-odds by which the search ranks and refines boxes."""
_MOST_IOU, _INSIDE = 0.4, 0.7
_SIZE_WEIGHT = 0.1
"""A part looks as much like an object as its whole. So a box gains this for each e-fold of area."""
_AGREEMENT = 0.3
"""A real object is outlined alike from several starts, and a patch of scenery is not."""
_EDGE_PENALTY, _EDGE_PIXELS = 0.1, 2
"""For each side of a box that lies on the frame's edge, as those of walls and tables do."""


class AnyObject:
    """A `Namer` that takes whatever looks like an object. Its one guess scores that."""

    most_named = 40

    def __init__(self, decoder: LabelDecoder) -> None:
        if not decoder.pretrained:
            raise EbllError(f"To find unknown objects {NO_BOX_NETWORK}")
        self.box_source = decoder.pretrained.box_network
        self._appearance = Appearance(decoder.pretrained.general_objects)

    def priorities(self, cells: Floats, proposals: Sequence[Proposal]) -> Floats:
        objectness = np.array([each.objectness for each in proposals], np.float32)
        return _STEEPNESS * (objectness - _LEAST_OBJECTNESS)

    def name(self, outline: Outline, frame: Box) -> Finding:
        objectness = outline.proposal.objectness
        odds = _STEEPNESS * (objectness - _LEAST_OBJECTNESS)
        answer = Answer([Guess(_NO_LABEL, "", objectness)], odds >= 0, 0.0)
        return Finding(outline, answer, odds, self._appearance.of(outline))

    def box(self, outline: Outline) -> Box:
        return outline.box


def apart_from(findings: Sequence[Finding], known: Sequence[Box], frame: Box) -> list[Finding]:
    """One of `AnyObject`'s findings for each thing that is none of the `known` objects."""
    if not findings:
        return []
    boxes = np.stack([each.outline.box for each in findings])
    objectness = np.array([each.answer.guesses[0].score for each in findings])
    agreement = (np.square(iou(boxes[:, None], boxes)) @ objectness - objectness).clip(0)
    edges = (np.abs(boxes - frame) < _EDGE_PIXELS).sum(1)
    merits = objectness + _AGREEMENT * np.sqrt(agreement) - _EDGE_PENALTY * edges
    order = np.argsort(-merits - _SIZE_WEIGHT * np.log(area(boxes)))
    taken, kept = list(known), []
    for each in (findings[row] for row in order if merits[row] > _LEAST_OBJECTNESS):
        box, others = each.outline.box, np.array(taken).reshape(-1, 4)
        is_nested = intersection(box, others) > _INSIDE * np.minimum(area(box), area(others))
        if not (is_nested | (iou(box, others) > _MOST_IOU)).any():
            taken.append(box)
            kept.append(each._replace(answer=each.answer._replace(known=False)))
    return kept[:MOST_OBJECTS]
