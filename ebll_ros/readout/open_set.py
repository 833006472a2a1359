"""Open-set recognition: whether an object is the label that it resembles most, or a stranger.

A stranger often shares much with the taught objects: the camera, the light, and being a household
thing. So features are centred on the labels' own mean here, and only what sets a label apart
counts. Each version scores a bank of general objects too, and raises its threshold with the
scores that those reach, since every new label is one more chance to name a stranger.
"""

from typing import NamedTuple

import numpy as np

from ebll_ros.readout.adapter import CellMoments
from ebll_ros.readout.readout import Readout
from ebll_ros.readout.similarity import unit, whitening
from ebll_ros.readout.statistics import ClassStatistics, Floats

LAST_CHANNELS = 480
"""So many channels of the last stage are read. The rest add little, and take long to whiten."""
FALSE_NAME_RATE = 0.01
"""At most this share of the bank passes a threshold."""
_LAST_GENERAL_SHARE, _LAST_SHRINKAGE = 0.3, 0.3
_FEW_VIEWS = 100
"""With so few, as in a quick version, the labels' own covariance counts only half as much."""
_BANK_WEIGHT = 0.4
_LEAST_VIEWS = 60


class Bank(NamedTuple):
    """Other things. Each row of `features` has the pooled cells, and then `LAST_CHANNELS`."""

    features: Floats
    cells: CellMoments
    last_stage: CellMoments


class Weights(NamedTuple):
    """How the score is made, and its `threshold` before the bank's part is added.

    The cells' features are whitened with this `general_share` and `shrinkage`. With `adapted`,
    the adapter's units join them. `projection` weighs how far an object gets towards a label.
    A label's threshold is lowered by `allowance` over its number of views, since with few, as in
    a quick version, its own object and strangers both score less.
    """

    general_share: float
    shrinkage: float
    adapted: bool
    last_stage: float
    projection: float
    threshold: float
    allowance: float = 0


IN_A_SCENE = Weights(0.3, 0.05, adapted=False, last_stage=0.5, projection=0, threshold=0.21)
AS_A_CROP = Weights(
    0.15, 0.005, adapted=True, last_stage=0.25, projection=0.25, threshold=0.51, allowance=8
)
"""A crop is much like the lesson's own, so finer differences can be trusted."""


class OpenSetScorer:
    """Columns are in the order of the `readout`'s labels."""

    def __init__(self, readout: Readout, bank: Bank, weights: Weights) -> None:
        first = readout.unit_columns.stop
        self._weights = weights
        self._cell_columns = slice(first if weights.adapted else readout.early)
        self._last_columns = slice(first, first + LAST_CHANNELS)
        cells = readout.statistics.first(self._cell_columns.stop)
        general = _with_units(bank.cells, cells)
        self._cells = _Space(cells, general, weights.general_share, weights.shrinkage)
        last_stage = readout.statistics.between(first, first + LAST_CHANNELS)
        self._last_stage = _Space(last_stage, bank.last_stage, _LAST_GENERAL_SHARE, _LAST_SHRINKAGE)

        of_cells, of_last_stage = np.hsplit(bank.features, [readout.early])
        units = np.tile(general.mean[readout.early :], (len(of_cells), 1))
        best = self._scores(np.hstack([of_cells, units]), of_last_stage).max(1)
        reached = float(np.quantile(best, 1 - FALSE_NAME_RATE))
        # Strangers in the robot's own rooms come nearer than general objects do.
        wanted = weights.threshold + _BANK_WEIGHT * reached
        allowances = weights.allowance / np.maximum(cells.counts, _LEAST_VIEWS)
        self._thresholds: Floats = np.maximum(reached, wanted - allowances)

    def margins(self, features: Floats) -> Floats:
        """For N rows of the readout's features, N x L scores less their thresholds."""
        scores = self._scores(features[:, self._cell_columns], features[:, self._last_columns])
        return scores - self._thresholds

    def _scores(self, cells: Floats, last_stage: Floats) -> Floats:
        share, projection = self._weights.last_stage, self._weights.projection
        of_cells = self._cells.scores(cells, projection)
        return (1 - share) * of_cells + share * self._last_stage.scores(last_stage, projection)


class _Space:
    def __init__(
        self, own: ClassStatistics, general: CellMoments, general_share: float, shrinkage: float
    ) -> None:
        views = own.scatter / own.counts.sum()
        general_share += (1 - general_share) * _FEW_VIEWS / (_FEW_VIEWS + float(own.counts.sum()))
        self._whitening = whitening(general.covariance, views, general_share, shrinkage)
        # General objects count as one more label, or a single label would be its own centre.
        self._centre = np.vstack([own.means, general.mean]).mean(0)
        means = (own.means - self._centre) @ self._whitening
        self._directions = unit(means).T
        self._lengths = np.linalg.norm(means, axis=1) + 1e-6
        spread = np.vdot(self._whitening, views @ self._whitening)
        # A plain label's own views have a low cosine to it. Half of that is made up for.
        self._gains = (1 + spread / self._lengths**2) ** 0.25

    def scores(self, features: Floats, projection: float) -> Floats:
        whitened = (features - self._centre) @ self._whitening
        along = whitened @ self._directions
        cosines = along / (np.linalg.norm(whitened, axis=1, keepdims=True) + 1e-12)
        scores: Floats = self._gains * cosines + projection * (along / self._lengths).clip(0, 1)
        return scores


def _with_units(general: CellMoments, own: ClassStatistics) -> CellMoments:
    """General objects have no moments in an adapter's units, so the labels' own stand in."""
    cells = len(general.mean)
    covariance = own.scatter / own.counts.sum()
    covariance[:cells] = covariance[:, :cells] = 0
    covariance[:cells, :cells] = general.covariance
    return CellMoments(1, np.r_[general.mean, own.means[:, cells:].mean(0)], covariance)
