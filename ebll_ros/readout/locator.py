"""Finds where taught objects are in a picture, from its cells.

A small network gives each cell the probability that it lies on a taught object, and that object's
box, as in FCOS (Tian et al. 2019). Cells that agree on a box make one proposal. Labels play no
part in this, so its time does not grow with their number.
"""

from collections.abc import Iterator
from math import isqrt
from typing import NamedTuple

import numpy as np

from ebll_ros.images.boxes import Box, cell_centres, iou
from ebll_ros.readout.heads import Arrays
from ebll_ros.readout.last_result import LastResult
from ebll_ros.readout.statistics import Floats

OFFSET_SCALE = 5
"""The network gives the offset from a cell to the box's centre in fifths of the picture."""
_LEAST_PROBABILITY = 0.25
_SAME_BOX = 0.35
_MARGIN = 0.02
_PROPOSALS_IN_A_WINDOW = 3
_SHARPNESS = 4
"""Favours the surest cells, which hold the least scenery."""


class Proposal(NamedTuple):
    box: Box
    weights: Floats
    """For each cell, its probability if it lies on this object, and otherwise 0."""
    objectness: float
    """The weighted mean of `weights`: how sure it is that this is a taught object."""

    @property
    def prominence(self) -> float:
        """Large and certain objects have the most."""
        return float(self.weights @ self.weights)

    @property
    def pooling_weights(self) -> Floats:
        weights: Floats = ((self.weights / self.weights.max()) ** _SHARPNESS).round(4)
        return weights

    def masked(self) -> "MaskedProposal":
        """With a mask that is as coarse as the cells."""
        probabilities = (self.weights / self.weights.max()).reshape(isqrt(len(self.weights)), -1)
        return MaskedProposal(self.box, probabilities, self.pooling_weights, self.objectness)


class MaskedProposal(NamedTuple):
    box: Box
    probabilities: Floats
    """A square map of the picture, which is above 0.5 on the object."""
    pooling_weights: Floats
    """For each cell."""
    objectness: float


class Locator:
    """`weights` come from `locator_training.fit_locator`."""

    def __init__(self, weights: Arrays) -> None:
        self._hidden = weights["hidden.weight"] / weights["scale"][:, None]
        self._hidden_bias = weights["hidden.bias"] - weights["mean"] @ self._hidden
        self._output, self._output_bias = weights["output.weight"], weights["output.bias"]
        self._last: LastResult[Floats] = LastResult()

    def propose(self, cells: Floats, most: int) -> list[Proposal]:
        """From one picture's G x G x C `cells`, at least one proposal, the most prominent first."""
        outputs = self._outputs(cells)
        probabilities = 1 / (1 + np.exp(-outputs[:, 0].clip(-15, 15)))
        places = cell_centres(len(cells))
        centres = places + outputs[:, 1:3] / OFFSET_SCALE
        halves = np.exp(outputs[:, 3:].clip(-4, 0.5)) / 2
        boxes = np.hstack([centres - halves, centres + halves])
        found = _grouped(probabilities, boxes, places, most)
        return sorted(found, key=lambda each: -each.prominence)

    def nearest(self, cells: Floats, box: Box) -> Proposal:
        """The proposal that fits `box` best."""

        def fit(proposal: Proposal) -> float:
            # The small constant lets objectness decide if no proposal overlaps the box.
            return proposal.objectness * (float(iou(proposal.box, box)) + 1e-3)

        return max(self.propose(cells, _PROPOSALS_IN_A_WINDOW), key=fit)

    def segment(self, cells: Floats, box: Box, visible: Box) -> MaskedProposal:
        """See `masks.outline.BoxSource`."""
        return self.nearest(cells, box).masked()

    def log_odds(self, cells: Floats) -> Floats:
        """For each cell, row after row, that it is on a taught object and not on scenery."""
        return self._outputs(cells)[:, 0]

    def _outputs(self, cells: Floats) -> Floats:
        return self._last.of(cells, self._forward)

    def _forward(self, cells: Floats) -> Floats:
        hidden = cells.reshape(-1, cells.shape[-1]) @ self._hidden + self._hidden_bias
        outputs: Floats = np.maximum(hidden, 0) @ self._output + self._output_bias
        return outputs


def _grouped(probabilities: Floats, boxes: Box, places: Floats, most: int) -> Iterator[Proposal]:
    """Again and again, the box with the most support from the cells that have not been used."""
    voters = np.flatnonzero(probabilities >= min(_LEAST_PROBABILITY, probabilities.max()))
    votes, boxes = probabilities[voters], boxes[voters]
    overlaps = iou(boxes[:, None], boxes)
    for _ in range(most):
        if not votes.any():
            return
        members = votes * (overlaps[(overlaps @ votes * votes).argmax()] > _SAME_BOX)
        box = members**2 @ boxes / (members @ members)
        belongs = ((places > box[:2] - _MARGIN) & (places < box[2:] + _MARGIN)).all(1)
        belongs[voters[members > 0]] = True
        weights = probabilities * belongs
        yield Proposal(box.clip(0, 1), weights, float(weights @ weights / weights.sum()))
        votes = votes * ~belongs[voters]
