"""The features of a proposed box, pooled over its object alone. The decoder names those."""

from typing import NamedTuple

from ebll_ros.images.boxes import Box
from ebll_ros.readout.adapter import Adapter
from ebll_ros.readout.cells import Outputs
from ebll_ros.readout.locator import MaskedProposal, Proposal
from ebll_ros.readout.statistics import Floats


class PooledProposal(NamedTuple):
    """Something that may be a taught object. `features` are pooled over it alone."""

    box: Box
    objectness: float
    features: Floats


def pool_proposal(
    proposal: Proposal | MaskedProposal, outputs: Outputs, adapter: Adapter
) -> PooledProposal:
    features = outputs.pooled(0, proposal.pooling_weights, adapter)
    return PooledProposal(proposal.box, proposal.objectness, features)
