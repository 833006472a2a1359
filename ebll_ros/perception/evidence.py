"""Adds up the evidence that an outlined object is a taught one, and says which.

The weights were fitted on real scenes, with some of their objects left untaught. All the results
are log-odds, which `strictness` is compared with as a probability.
"""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from ebll_ros.readout.adapter import CellMoments
from ebll_ros.readout.calibration import (
    chance_of_being_taught,
    log_odds,
    object_familiarity,
    probability,
)
from ebll_ros.readout.cell_samples import sampled
from ebll_ros.readout.negatives import in_force
from ebll_ros.readout.open_set import AS_A_CROP, IN_A_SCENE, OpenSetScorer
from ebll_ros.readout.readout import OBJECT
from ebll_ros.readout.scores import Answers, softmax
from ebll_ros.readout.similarity import Similarity
from ebll_ros.readout.statistics import BACKGROUND, Floats, Ids
from ebll_ros.readout.streaming_lda import StreamingLDA
from ebll_ros.store.model_state import ModelState
from ebll_ros.store.version import pretrained_of

# The weights of the evidence for an object in a scene,
_MARGIN, _SIMILARITY, _THRESHOLD, _SHARE = 7, 13, 0.355, 0.6
_LDA = (-8, 3), (-2.9, 0.4)
"""From the log-odds of LDA's own familiarity to what they add."""
_BANK, _USUAL_BANK, _NEIGHBOURS = 15, 0.17, 5
"""What resembles the bank's nearest things more than usual is likelier to be one of them."""
_LOCATOR = (-8, -1, 2), (-7.5, -0.1, 0.2)
"""From the locator's log-odds to what they add. It is sure only of scenery that it was shown."""
# and for one that fills a crop.
_CROP_MARGIN = 16
_VOTE = 0.5
"""The weight of a crop's evidence, against the whole picture's log share, in choosing its label."""

_NEGATIVES = 36
_LEAST_SHARE = 0.02
_SCENERY_CELLS = 1024
# From log-odds to the probability that the answer is right. A box may also be badly placed, and
# each e-fold of the number of labels makes a mix-up likelier.
_BOX_SLOPE, _BOX_OFFSET, _MIX_UPS, _SUREST_BOX = 0.7, 2.3, 0.7, 0.98
_CROP_OFFSET = 4.5


class PooledProposal(NamedTuple):
    """Something that may be a taught object. `features` are pooled over it alone."""

    features: Floats
    objectness: float
    locator_odds: float
    """The locator's mean log-odds over it."""
    area: float
    """The share of the picture that its box covers."""


class Judged(NamedTuple):
    """A row for each object. `labels` and `scores` have a column for each guess, best first."""

    labels: Ids
    scores: Floats
    log_odds: Floats
    directions: Floats
    """As `Similarity.directions`."""


class ObjectJudge:
    """`solved` gives the LDA of the objects' readout. It is called last."""

    def __init__(self, model: ModelState, solved: Callable[[], StreamingLDA]) -> None:
        readout, pretrained = model.readout(OBJECT), pretrained_of(model)
        general = pretrained.general_objects if pretrained else _scenery(model)
        self.similarity = Similarity(readout.statistics, general, in_force(model.memory.negatives))
        self._in_scenes = self._as_crops = None
        if pretrained:
            self._bank = self.similarity.directions(pretrained.bank.features)
            self._in_scenes = OpenSetScorer(readout, pretrained.bank, IN_A_SCENE)
            if set(model.memory.object_labels) - model.memory.in_scenes:
                self._as_crops = OpenSetScorer(readout, pretrained.bank, AS_A_CROP)
        self._lda = solved()

    def in_scenes(self, proposals: Sequence[PooledProposal], top: int, handicap: float) -> Judged:
        """LDA chooses the label, since it is trained to tell look-alikes apart.

        The `handicap` is taken off the log-odds.
        """
        features, objectness, locator_odds, _ = map(np.array, zip(*proposals, strict=True))
        lda, directions = self._lda, self.similarity.directions(features)
        penalties = _NEGATIVES * self.similarity.lead_of_negatives(directions)
        projections = lda.project(features)
        logits = lda.logits(projections) / OBJECT.temperature - penalties
        rows, columns = np.arange(len(features)), np.argsort(-logits, 1)[:, :top]
        shares, best = softmax(logits)[rows[:, None], columns], (rows, columns[:, 0])
        familiarity = lda.familiarity(features, projections, columns[:, 0])
        if self._in_scenes:
            odds = _MARGIN * self._in_scenes.margins(features)[best]
            odds += _SIMILARITY * (self.similarity.to_labels(directions)[best] - _THRESHOLD)
            odds += _SHARE * _doubt(shares[:, 0]) + np.interp(locator_odds, *_LOCATOR)
            nearest = np.sort(directions @ self._bank.T)[:, -_NEIGHBOURS:].mean(1)
            contrast = np.interp(log_odds(familiarity), *_LDA) - _BANK * (nearest - _USUAL_BANK)
            # These guard against the mix-ups of many labels. With one, they only lose objects.
            odds += (1 - 1 / len(lda.labels)) * contrast
            odds -= penalties[best] + handicap
            offset = _BOX_OFFSET - _MIX_UPS * math.log(len(lda.labels))
            chance = _SUREST_BOX * probability(_BOX_SLOPE * odds + offset)
        else:
            odds = log_odds(object_familiarity(familiarity, objectness))
            odds -= penalties[best] + handicap
            chance = chance_of_being_taught(probability(odds))
        return Judged(lda.labels[columns], shares * chance[:, None], odds, directions)

    def as_crops(self, proposals: Sequence[PooledProposal], ranked: Answers) -> Judged:
        """Check the whole-picture readout's `ranked` guesses against the object in each picture.

        Each best guess must have been cut out. Another guess that has not is given its evidence.
        """
        features = np.stack([each.features for each in proposals])
        directions = self.similarity.directions(features)
        evidence = -_NEGATIVES * self.similarity.lead_of_negatives(directions)
        if self._as_crops:
            evidence += _CROP_MARGIN * self._as_crops.margins(features)
        else:
            evidence += log_odds(ranked.familiarity)[:, None]
        labels = self._lda.labels
        guessed = np.where(np.isin(ranked.labels, labels), ranked.labels, ranked.labels[:, :1])
        evidence = np.take_along_axis(evidence, np.searchsorted(labels, guessed), 1)

        logits = np.log(ranked.scores + 1e-30) + _VOTE * evidence
        order = np.arange(len(logits))[:, None], np.argsort(-logits, 1)
        odds = evidence[order][:, 0]
        odds[ranked.familiarity < 0] = -np.inf
        scores = softmax(logits[order]) * probability(odds + _CROP_OFFSET)[:, None]
        return Judged(ranked.labels[order], scores, odds, directions)


def _doubt(shares: Floats) -> Floats:
    """LDA often divides a stranger between several labels."""
    logs: Floats = np.log(np.maximum(shares, _LEAST_SHARE))
    return logs


def _scenery(model: ModelState) -> CellMoments:
    """It stands for objects in general, with a backbone for which none are shipped."""
    kept = model.memory.cells
    cells = sampled(kept.get(BACKGROUND) or kept[max(kept)], _SCENERY_CELLS).features
    return CellMoments.of(cells, np.ones(len(cells), np.float32))
