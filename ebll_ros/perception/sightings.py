"""Where objects are in a frame, and the features of each. Naming them is the decoder's job."""

from typing import NamedTuple

import numpy as np

from ebll_ros.images.boxes import Box, iou
from ebll_ros.readout.adapter import Adapter
from ebll_ros.readout.cells import Outputs
from ebll_ros.readout.locator import Locator, Proposal
from ebll_ros.readout.statistics import Floats

_CANDIDATES = 3
_SHARPNESS = 4
"""Favours the surest cells, which hold the least scenery."""


class Sighting(NamedTuple):
    """Something that may be a taught object. `features` are pooled over it alone."""

    box: Box
    objectness: float
    features: Floats


def pooling_weights(proposal: Proposal) -> Floats:
    weights: Floats = ((proposal.weights / proposal.weights.max()) ** _SHARPNESS).round(4)
    return weights


def sighting_of(proposal: Proposal, outputs: Outputs, adapter: Adapter) -> Sighting:
    features = outputs.pooled(0, pooling_weights(proposal), adapter)
    return Sighting(proposal.box, proposal.objectness, features)


def sighting_in(
    window: Box, outputs: Outputs, locator: Locator, adapter: Adapter, expected: Box
) -> Sighting:
    """The object at `expected`, from a pass over only the `window` of the frame."""
    corner, sides = np.tile(window[:2], 2), np.tile(window[2:] - window[:2], 2)
    proposals = locator.propose(outputs.cells[0], _CANDIDATES)
    found = [each._replace(box=corner + each.box * sides) for each in proposals]
    best = max(found, key=lambda each: each.objectness * (float(iou(each.box, expected)) + 1e-3))
    return sighting_of(best, outputs, adapter)
