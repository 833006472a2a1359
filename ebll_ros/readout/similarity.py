"""How much an object resembles each label, measured against objects in general.

LDA asks only which label is nearest, and knows nothing of the other things in a room. Here features
are centred on the mean of general objects, and whitened by a blend of their covariance and that of
the taught objects' views. The cosine is then near 0 for most things, however few labels there are.
"""

from collections.abc import Mapping

import numpy as np

from ebll_ros.readout.adapter import CellMoments
from ebll_ros.readout.heads import Arrays
from ebll_ros.readout.statistics import ClassStatistics, Floats

_GENERAL_SHARE = 0.7
_SHRINKAGE = 0.2
_SMALLEST_HALF = 32


class Similarity:
    """It reads only the features that are pooled from cells. `negatives` are by label."""

    def __init__(
        self,
        statistics: ClassStatistics,
        general: CellMoments,
        negatives: Mapping[int, Arrays] | None = None,
    ) -> None:
        self._centre = general.mean
        own = statistics.first(len(general.mean))
        self.labels = own.labels
        views = own.scatter / own.counts.sum()
        self._whitening = whitening(general.covariance, views, _GENERAL_SHARE, _SHRINKAGE)
        self._directions = self.directions(own.means).T
        self._negatives = {
            column: self.directions(negatives[label]["features"])
            for column, label in enumerate(self.labels.tolist())
            if negatives and label in negatives
        }

    def directions(self, features: Floats) -> Floats:
        """Unit vectors. The product of two of them is the similarity of their objects."""
        return unit((features[:, : len(self._centre)] - self._centre) @ self._whitening)

    def direction_of(self, label: int) -> Floats | None:
        columns = np.flatnonzero(self.labels == label)
        return self._directions[:, columns[0]] if len(columns) else None

    def to_labels(self, directions: Floats) -> Floats:
        """For N `directions`, N x L cosines."""
        cosines: Floats = directions @ self._directions
        return cosines

    def lead_of_negatives(self, directions: Floats) -> Floats:
        """N x L. 0 unless a negative example is nearer than its label, and 1 at that example."""
        cosines = self.to_labels(directions)
        nearest = cosines.copy()
        for column, negatives in self._negatives.items():
            nearest[:, column] = (directions @ negatives.T).max(1)
        leads: Floats = np.maximum(nearest - cosines, 0) / (1 - cosines + 1e-3)
        return leads


def whitening(general: Floats, views: Floats, general_share: float, shrinkage: float) -> Floats:
    """The matrix that whitens a blend of two covariances."""
    covariance = general_share * general + (1 - general_share) * views
    covariance += np.diag(shrinkage * covariance.diagonal() + 1e-12)
    matrix: Floats = _inverse_root(covariance.astype(np.float32)).T
    return matrix


def _inverse_root(matrix: Floats) -> Floats:
    """The inverse of the Cholesky factor, by halves. Every new version waits for several of these.

    It takes a third of the time of NumPy's routines, which compute in double precision, and do not
    know that the factor is triangular.
    """
    half = len(matrix) // 2
    if half < _SMALLEST_HALF:
        return np.asarray(np.linalg.inv(np.linalg.cholesky(matrix)), np.float32)
    root: Floats = np.zeros_like(matrix)
    first = root[:half, :half] = _inverse_root(matrix[:half, :half])
    crossed = matrix[half:, :half] @ first.T
    second = root[half:, half:] = _inverse_root(matrix[half:, half:] - crossed @ crossed.T)
    root[half:, :half] = -second @ (crossed @ first)
    return root


def unit(rows: Floats) -> Floats:
    scaled: Floats = rows / (np.linalg.norm(rows, axis=1, keepdims=True) + 1e-12)
    return scaled
