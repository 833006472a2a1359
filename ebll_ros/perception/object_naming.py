"""Names the objects that the search outlines, and says which proposals are worth outlining.

With the default backbone, the shipped box network proposes objects of any kind, and `Similarity`
tells the taught ones from the rest. With any other, the model's own locator and LDA do both.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ebll_ros.images.boxes import Box, iou
from ebll_ros.images.windows import from_window
from ebll_ros.masks.outline import BoxSource, Outline
from ebll_ros.perception.decoder import Answer, Guess, LabelDecoder
from ebll_ros.perception.proposals import pool_proposal
from ebll_ros.perception.suppression import Finding
from ebll_ros.pretrained.box_network import BoxNetwork
from ebll_ros.readout.calibration import log_odds, object_familiarity
from ebll_ros.readout.locator import Locator, MaskedProposal, Proposal
from ebll_ros.readout.statistics import Floats

# An object's log-odds of being taught add up these kinds of evidence, with these weights.
_SIMILARITY, _THRESHOLD = 20, 0.39
_LDA, _LDA_RANGE = 0.3, (-12, 3)
_DISTRACTOR = 60
_OBJECTNESS = 1
_LOCATOR = (-8, -1, 2), (-7, -0.1, 0.2)
"""From the locator's log-odds to what they add. It is sure only of scenery that it was shown."""
_SCENERY = (-5, -2.5), (0.2, 1)
"""From the locator's log-odds of a cell to the share of its mask that stays."""
_MANY_WINDOWS = 2.0
"""Taken off log-odds that suit one box a frame, since a search has many more chances to err."""
_SUREST_OF_LOCATOR = 1.0
"""Log-odds. The locator is as sure of a part as of its whole, so size has to decide."""
_PROPOSAL_THRESHOLD, _PROPOSAL_OBJECTNESS = 0.475, 6
"""As `_THRESHOLD` and `_OBJECTNESS`, for a proposal, whose features are coarser."""
_LOCATOR_BOX, _LEAST_AGREEMENT = 0.5, 0.2
"""The weight of the locator's box in the final one, if the two have at least this IoU."""


class ObjectNamer(ABC):
    box_source: BoxSource
    _decoder: LabelDecoder

    @abstractmethod
    def priorities(self, cells: Floats, proposals: Sequence[Proposal]) -> Floats:
        """For each proposal of one window, rough log-odds that it is a taught object."""

    @abstractmethod
    def name(self, outline: Outline) -> Finding: ...

    def box(self, outline: Outline) -> Box:
        """The final box of an outline that needs no more refining."""
        return outline.box

    def _finding(self, outline: Outline, guesses: list[Guess], odds: float) -> Finding:
        """The `guesses` have their shares among the labels, which become probabilities."""
        familiarity = (1 + math.tanh(odds / 2)) / 2
        guesses = [each._replace(score=each.score * familiarity) for each in guesses]
        answer = Answer(guesses, familiarity >= self._decoder.settings.strictness, familiarity)
        return Finding(outline, answer, odds)


def namer_of(decoder: LabelDecoder) -> ObjectNamer:
    """The decoder must have a locator."""
    assert decoder.locator
    if decoder.pretrained:
        return _BySimilarity(decoder, decoder.locator, decoder.pretrained.box_network)
    return _ByLocator(decoder, decoder.locator)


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
    def __init__(self, decoder: LabelDecoder, locator: Locator, box_network: BoxNetwork) -> None:
        self.box_source = _WithoutScenery(box_network, locator)
        self._decoder, self._locator = decoder, locator
        self._similarity = decoder.similarity

    def priorities(self, cells: Floats, proposals: Sequence[Proposal]) -> Floats:
        weights = np.stack([each.weights / each.weights.sum() for each in proposals])
        features = weights @ cells.reshape(weights.shape[1], -1)
        objectness = np.array([each.objectness for each in proposals], np.float32)
        similarity = self._similarity.to_labels(features).max(1)
        odds: Floats = _SIMILARITY * (similarity - _PROPOSAL_THRESHOLD)
        return odds + _PROPOSAL_OBJECTNESS * objectness

    def name(self, outline: Outline) -> Finding:
        """LDA chooses the label, since it is trained to tell look-alikes apart."""
        found, cells = outline.proposal, outline.outputs.cells[0]
        features = pool_proposal(found, outline.outputs, self._decoder.adapter).features
        guesses, lda_familiarity = self._decoder.rank_object(features)
        is_best = self._similarity.labels == guesses[0].label_id
        similarity = self._similarity.to_labels(features[None])[0, is_best].item()
        taught = np.average(self._locator.log_odds(cells), weights=found.pooling_weights)
        lead_of_distractor = max(self._similarity.to_distractors(features) - similarity, 0)
        odds = float(
            _SIMILARITY * (similarity - _THRESHOLD)
            + _LDA * np.clip(log_odds(np.array(lda_familiarity)), *_LDA_RANGE)
            - _DISTRACTOR * lead_of_distractor
            + _OBJECTNESS * found.objectness
            + np.interp(taught, *_LOCATOR)
        )
        return self._finding(outline, guesses, odds)

    def box(self, outline: Outline) -> Box:
        """The locator knows how far the taught objects reach, so its box counts too."""
        own = self._locator.nearest(outline.outputs.cells[0], outline.proposal.box).box
        if iou(own, outline.proposal.box) < _LEAST_AGREEMENT:
            return outline.box
        return (1 - _LOCATOR_BOX) * outline.box + _LOCATOR_BOX * from_window(own, outline.window)


class _ByLocator(ObjectNamer):
    def __init__(self, decoder: LabelDecoder, locator: Locator) -> None:
        self.box_source = locator
        self._decoder = decoder

    def priorities(self, cells: Floats, proposals: Sequence[Proposal]) -> Floats:
        # The search then shortlists from an objectness of about 0.5.
        return 3 * log_odds(np.array([each.objectness for each in proposals], np.float32)) - 5

    def name(self, outline: Outline) -> Finding:
        pooled = pool_proposal(outline.proposal, outline.outputs, self._decoder.adapter)
        guesses, familiarity = self._decoder.rank_object(pooled.features)
        with_objectness = object_familiarity(np.array(familiarity), np.array(pooled.objectness))
        odds = float(log_odds(with_objectness)) - _MANY_WINDOWS
        return self._finding(outline, guesses, odds)._replace(
            log_odds=min(odds, _SUREST_OF_LOCATOR)
        )
