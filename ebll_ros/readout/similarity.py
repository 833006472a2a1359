"""How much an object resembles each label, measured against objects in general.

LDA asks only which label is nearest, and knows nothing of the other things in a room. Here features
are centred on the mean of general objects, and whitened by a blend of their covariance and that of
the taught objects' views. The cosine is then near 0 for most things, however few labels there are.
"""

import numpy as np

from ebll_ros.readout.adapter import CellMoments
from ebll_ros.readout.statistics import ClassStatistics, Floats

_GENERAL_SHARE = 0.7
_SHRINKAGE = 0.2


class Similarity:
    """It reads only the features that are pooled from cells, which training leaves alone."""

    def __init__(
        self, statistics: ClassStatistics, general: CellMoments, distractors: Floats | None = None
    ) -> None:
        self._centre = general.mean
        own = statistics.first(len(general.mean))
        self.labels = own.labels
        views = own.scatter / own.counts.sum()
        covariance = _GENERAL_SHARE * general.covariance + (1 - _GENERAL_SHARE) * views
        covariance += _SHRINKAGE * np.diag(covariance.diagonal())
        self._whitening = np.linalg.inv(np.linalg.cholesky(covariance)).T.astype(np.float32)
        self._directions = self._unit(own.means).T
        self._distractors = self._unit(own.means[:0] if distractors is None else distractors)

    def to_labels(self, features: Floats) -> Floats:
        """For N rows of features, N x L cosines."""
        cosines: Floats = self._unit(features) @ self._directions
        return cosines

    def to_distractors(self, features: Floats) -> float:
        """The cosine of one object's features to the nearest distractor, or 0 if that is more."""
        return float((self._distractors @ self._unit(features[None])[0]).max(initial=0))

    def _unit(self, features: Floats) -> Floats:
        whitened = (features[:, : len(self._centre)] - self._centre) @ self._whitening
        unit: Floats = whitened / (np.linalg.norm(whitened, axis=1, keepdims=True) + 1e-12)
        return unit
