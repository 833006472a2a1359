"""The features of a proposed box, pooled over its object alone. The decoder names those."""

from typing import NamedTuple

import numpy as np

from ebll_ros.images.boxes import Box, iou
from ebll_ros.readout.adapter import Adapter
from ebll_ros.readout.cells import Outputs
from ebll_ros.readout.locator import Locator, Proposal
from ebll_ros.readout.statistics import Floats

_PROPOSALS_IN_A_WINDOW = 3
_SHARPNESS = 4
"""Favours the surest cells, which hold the least scenery."""


class PooledProposal(NamedTuple):
    """Something that may be a taught object. `features` are pooled over it alone."""

    box: Box
    objectness: float
    features: Floats


def pooling_weights(proposal: Proposal) -> Floats:
    weights: Floats = ((proposal.weights / proposal.weights.max()) ** _SHARPNESS).round(4)
    return weights


def pool_proposal(proposal: Proposal, outputs: Outputs, adapter: Adapter) -> PooledProposal:
    features = outputs.pooled(0, pooling_weights(proposal), adapter)
    return PooledProposal(proposal.box, proposal.objectness, features)


def refine_proposal(
    window: Box, outputs: Outputs, locator: Locator, adapter: Adapter, expected: Box
) -> PooledProposal:
    """The object at `expected`, from a pass over only the `window` of the frame."""
    corner = np.tile(window[:2], 2)
    sides = np.tile(window[2:] - window[:2], 2)
    in_window = locator.propose(outputs.cells[0], _PROPOSALS_IN_A_WINDOW)
    in_frame = [each._replace(box=corner + each.box * sides) for each in in_window]

    def score(proposal: Proposal) -> float:
        # The small constant lets objectness decide if no proposal overlaps the expected box.
        return proposal.objectness * (float(iou(proposal.box, expected)) + 1e-3)

    return pool_proposal(max(in_frame, key=score), outputs, adapter)
