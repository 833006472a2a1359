"""What streaming LDA remembers: a mean and a count for each label, and one shared scatter."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ebll_ros.errors import EbllError

Floats = NDArray[np.float32]
Ids = NDArray[np.int64]

BACKGROUND = 0
"""The label ID of frames that show no object."""


@dataclass(frozen=True)
class Drift:
    """How training changed the features: `new = old @ matrix + offset`.

    `residual` is the covariance of the change that this map does not explain.
    """

    matrix: Floats
    offset: Floats
    residual: Floats


@dataclass(frozen=True)
class ClassStatistics:
    """`labels` are in ascending order, and `counts` and `means` have a row for each.

    `scatter` is the sum over all frames of d d^T, where d is the frame's features minus its label's
    mean. Divided by the number of frames, it is the covariance that all labels share.
    """

    labels: Ids
    counts: Floats
    means: Floats
    scatter: Floats

    @classmethod
    def empty(cls, dimension: int) -> ClassStatistics:
        return cls.of(np.zeros((0, dimension), np.float32), np.zeros(0, np.int64))

    @classmethod
    def of(cls, features: Floats, labels: Ids, weight: float = 1.0) -> ClassStatistics:
        """The statistics of `features` (N x D). Each row counts as `weight` frames."""
        features = np.asarray(features, np.float32)
        if not np.isfinite(features).all():
            raise EbllError("The network's features are not finite: its weights are damaged.")
        ids, rows, counts = np.unique(labels, return_inverse=True, return_counts=True)
        sums = np.zeros((len(ids), features.shape[1]))
        np.add.at(sums, rows, features)
        means = (sums / counts[:, None]).astype(np.float32)
        centred = features - means[rows]
        scatter = centred.T @ centred * np.float32(weight)
        return cls(ids.astype(np.int64), (counts * weight).astype(np.float32), means, scatter)

    @property
    def dimension(self) -> int:
        return len(self.scatter)

    def frames(self, label: int) -> int:
        return round(float(self.counts[self.labels == label].sum()))

    def __add__(self, other: ClassStatistics) -> ClassStatistics:
        """Exactly the statistics that the frames of both would give together."""
        labels = np.union1d(self.labels, other.labels)
        counts = np.zeros((2, len(labels), 1), np.float32)
        means = np.zeros((2, len(labels), self.dimension), np.float32)
        for side, part in enumerate((self, other)):
            rows = np.searchsorted(labels, part.labels)
            counts[side, rows, 0], means[side, rows] = part.counts, part.means
        total = counts.sum(0)
        # A label on both sides gains the spread between its two means.
        gaps = ((means[0] - means[1]) * np.sqrt(counts.prod(0) / total))[counts.min(0)[:, 0] > 0]
        scatter = self.scatter + other.scatter + gaps.T @ gaps
        return ClassStatistics(labels, total[:, 0], (counts / total * means).sum(0), scatter)

    def keeping(self, labels: Collection[int]) -> ClassStatistics:
        """Drop all other labels. Their part of the scatter is unknown, so it is scaled down."""
        kept = np.isin(self.labels, list(labels))
        if kept.all():
            return self
        share = self.counts[kept].sum() / self.counts.sum()
        return ClassStatistics(
            self.labels[kept], self.counts[kept], self.means[kept], self.scatter * share
        )

    def moved(self, drift: Drift | None) -> ClassStatistics:
        """Estimate the statistics of the same frames after the training that `drift` describes."""
        if drift is None:
            return self
        scatter = drift.matrix.T @ self.scatter @ drift.matrix + self.counts.sum() * drift.residual
        return replace(self, means=self.means @ drift.matrix + drift.offset, scatter=scatter)

    def to_arrays(self) -> dict[str, NDArray[Any]]:
        """For storing. The scatter is symmetric and large, so only its lower triangle is kept."""
        arrays = vars(self) | {"scatter": self.scatter[np.tri(self.dimension, dtype=bool)]}
        return {name: np.ascontiguousarray(array) for name, array in arrays.items()}

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, NDArray[Any]]) -> ClassStatistics:
        """Reads a scatter that is stored as a triangle or, as in older stores, whole."""
        means, scatter = arrays["means"], arrays["scatter"]
        if scatter.ndim == 1:
            lower = np.tri(means.shape[1], dtype=bool)
            triangle, scatter = scatter, np.empty(lower.shape, scatter.dtype)
            scatter[lower] = scatter.T[lower] = triangle
        return cls(arrays["labels"], arrays["counts"], means, scatter)
