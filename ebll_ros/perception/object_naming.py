"""Names the objects that the search outlines, and says which proposals are worth outlining.

With the default backbone, the shipped box network proposes objects of any kind, and `Similarity`
tells the taught ones from the rest. With any other, the model's own locator and LDA do both.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ebll_ros.images.boxes import Box, area, iou
from ebll_ros.images.windows import from_window
from ebll_ros.masks.outline import BoxSource, Outline
from ebll_ros.perception.decoder import LabelDecoder
from ebll_ros.perception.evidence import PooledProposal
from ebll_ros.perception.suppression import Finding
from ebll_ros.pretrained.box_network import BoxNetwork
from ebll_ros.readout.calibration import log_odds
from ebll_ros.readout.locator import Locator, MaskedProposal, Proposal
from ebll_ros.readout.statistics import Floats

_SCENERY = (-5, -2.5), (0.2, 1)
"""From the locator's log-odds of a cell to the share of its mask that stays."""
_MANY_WINDOWS = 2.0
"""Taken off log-odds that suit one box a frame, since a search has many more chances to err."""
_SUREST_OF_LOCATOR = 1.0
"""Log-odds. The locator is as sure of a part as of its whole, so size has to decide."""
_SIMILARITY, _THRESHOLD, _OBJECTNESS = 20, 0.408, 3
"""A proposal's priority weighs its similarity above the threshold, and its objectness."""
_OUTWARDS, _INWARDS, _LEAST_AGREEMENT = 0.6, 0.4, 0.2
"""How far each side of a mask's box moves to the locator's, if the two have at least this IoU.
A mask lacks an ear or a handle more often than it takes in scenery."""


class ObjectNamer(ABC):
    most_named = 20

    def __init__(self, decoder: LabelDecoder, locator: Locator, box_source: BoxSource) -> None:
        self.box_source = box_source
        self._decoder, self._locator = decoder, locator

    @abstractmethod
    def priorities(self, cells: Floats, proposals: Sequence[Proposal]) -> Floats:
        """For each proposal of one window, rough log-odds that it is a taught object."""

    def pooled(self, outline: Outline, frame: Box) -> PooledProposal:
        weights = outline.proposal.pooling_weights
        return PooledProposal(
            outline.outputs.pooled(0, weights, self._decoder.adapter),
            outline.proposal.objectness,
            float(np.average(self._locator.log_odds(outline.outputs.cells[0]), weights=weights)),
            float(area(outline.box) / area(frame)),
        )

    def name(self, outline: Outline, frame: Box) -> Finding:
        return Finding(outline, *self._decoder.name_objects([self.pooled(outline, frame)])[0])

    def box(self, outline: Outline) -> Box:
        """The final box of an outline that needs no more refining."""
        return outline.box


def namer_of(decoder: LabelDecoder) -> ObjectNamer:
    """The decoder must have a locator."""
    locator = decoder.locator
    assert locator
    if decoder.pretrained:
        source = _WithoutScenery(decoder.pretrained.box_network, locator)
        return _BySimilarity(decoder, locator, source)
    return _ByLocator(decoder, locator, locator)


class _WithoutScenery(NamedTuple):
    """The box network, kept from growing a mask into what the locator is sure is scenery."""

    box_network: BoxNetwork
    locator: Locator

    def propose(self, cells: Floats, most: int) -> list[Proposal]:
        return self.box_network.propose(cells, most)

    def segment(self, cells: Floats, box: Box, visible: Box) -> MaskedProposal:
        odds = self.locator.log_odds(cells).reshape(cells.shape[:2])
        allowed = np.interp(odds, *_SCENERY).astype(np.float32)
        return self.box_network.segment(cells, box, visible, allowed)


class _BySimilarity(ObjectNamer):
    def priorities(self, cells: Floats, proposals: Sequence[Proposal]) -> Floats:
        weights = np.stack([each.weights / each.weights.sum() for each in proposals])
        features = weights @ cells.reshape(weights.shape[1], -1)
        objectness = np.array([each.objectness for each in proposals], np.float32)
        similarity = self._decoder.judge.similarity
        best = similarity.to_labels(similarity.directions(features)).max(1)
        odds: Floats = _SIMILARITY * (best - _THRESHOLD) + _OBJECTNESS * objectness
        return odds

    def box(self, outline: Outline) -> Box:
        """The locator knows how far the taught objects reach, so its box counts too."""
        own = self._locator.nearest(outline.outputs.cells[0], outline.proposal.box).box
        if iou(own, outline.proposal.box) < _LEAST_AGREEMENT:
            return outline.box
        moves = from_window(own, outline.window) - outline.box
        shares = np.where(moves * (-1, -1, 1, 1) > 0, _OUTWARDS, _INWARDS)
        return np.asarray(outline.box + shares * moves, np.float32)


class _ByLocator(ObjectNamer):
    def priorities(self, cells: Floats, proposals: Sequence[Proposal]) -> Floats:
        # The search then shortlists from an objectness of about 0.5.
        return 3 * log_odds(np.array([each.objectness for each in proposals], np.float32)) - 5

    def name(self, outline: Outline, frame: Box) -> Finding:
        (named,) = self._decoder.name_objects([self.pooled(outline, frame)], _MANY_WINDOWS)
        return Finding(outline, *named._replace(log_odds=min(named.log_odds, _SUREST_OF_LOCATOR)))
