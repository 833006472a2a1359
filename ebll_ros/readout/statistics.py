"""What streaming LDA remembers: a mean and a count for each label, and one shared scatter."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ebll_ros.errors import EbllError

Floats = NDArray[np.float32]
Ids = NDArray[np.int64]

BACKGROUND = 0
"""The label ID of frames that show no object."""
_MOST_FACTOR_ROWS = 256


@dataclass(frozen=True)
class Drift:
    """How training changed the features: `new = old @ matrix + offset`.

    `residual` is the covariance of the change that this map does not explain. Where its mean is
    known for some `labels`, `shifts` has a row for each. There may be more new features than old.
    """

    matrix: Floats
    offset: Floats
    residual: Floats
    labels: Ids = field(default_factory=lambda: np.zeros(0, np.int64))
    shifts: Floats = field(default_factory=lambda: np.zeros((0, 0), np.float32))

    def only(self, columns: Ids) -> Drift:
        """The drift to only these of the new features."""
        residual, shifts = self.residual[np.ix_(columns, columns)], self.shifts[:, columns]
        return Drift(self.matrix[:, columns], self.offset[columns], residual, self.labels, shifts)


@dataclass(frozen=True)
class ClassStatistics:
    """`labels` are in ascending order, and `counts` and `means` have a row for each.

    `scatter` is the sum over all frames of d d^T, where d is the frame's features minus its label's
    mean. Divided by the number of frames, it is the covariance that all labels share. It is
    symmetric and large, so only its lower `triangle` is held, row after row.

    The statistics of few frames also have a `factor`, with scatter = factor^T factor. It is far
    smaller than the triangle, and is stored in its place.
    """

    labels: Ids
    counts: Floats
    means: Floats
    triangle: Floats
    factor: Floats | None = None

    @classmethod
    def empty(cls, dimension: int) -> ClassStatistics:
        means = np.zeros((0, dimension), np.float32)
        triangle = np.zeros(dimension * (dimension + 1) // 2, np.float32)
        return cls(np.zeros(0, np.int64), np.zeros(0, np.float32), means, triangle, means)

    @classmethod
    def of(cls, features: Floats, labels: Ids, weight: float | Floats = 1.0) -> ClassStatistics:
        """The statistics of `features` (N x D). A row counts as its `weight` in frames."""
        features = np.asarray(features, np.float32)
        if not np.isfinite(features).all():
            raise EbllError("The network's features are not finite: its weights are damaged.")
        ids, rows = np.unique(labels, return_inverse=True)
        weights = np.broadcast_to(weight, len(rows))[:, None]
        counts = np.bincount(rows, weights[:, 0])
        sums = np.zeros((len(ids), features.shape[1]))
        np.add.at(sums, rows, features * weights)
        means = (sums / counts[:, None]).astype(np.float32)
        centred = (features - means[rows]) * np.sqrt(weights, dtype=np.float32)
        triangle = lower_triangle(centred.T @ centred)
        factor = _stacked(centred)
        return cls(ids.astype(np.int64), counts.astype(np.float32), means, triangle, factor)

    @property
    def dimension(self) -> int:
        return int(self.means.shape[1])

    @property
    def scatter(self) -> Floats:
        """A new D x D array."""
        scatter, start = np.empty((self.dimension,) * 2, self.triangle.dtype), 0
        for row in range(1, self.dimension + 1):
            scatter[row - 1, :row] = scatter[:row, row - 1] = self.triangle[start : start + row]
            start += row
        return scatter

    @property
    def spread(self) -> float:
        """The total variance of the frames about their labels' means."""
        diagonal = np.arange(1, self.dimension + 1).cumsum() - 1
        return float(self.triangle[diagonal].sum() / self.counts.sum())

    def mean(self, label: int) -> Floats:
        mean: Floats = self.means[self.labels == label][0]
        return mean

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
        is_in_both = counts.min(0)[:, 0] > 0
        gaps = ((means[0] - means[1]) * np.sqrt(counts.prod(0) / total))[is_in_both]
        triangle = self.triangle + other.triangle
        if len(gaps):
            triangle += lower_triangle(gaps.T @ gaps)
        pooled = (counts / total * means).sum(0)
        factor = _stacked(self.factor, other.factor, gaps)
        return ClassStatistics(labels, total[:, 0], pooled, triangle, factor)

    def keeping(self, labels: Collection[int]) -> ClassStatistics:
        """Drop all other labels. Their part of the scatter is unknown, so it is scaled down."""
        kept = np.isin(self.labels, list(labels))
        if kept.all():
            return self
        share = self.counts[kept].sum() / self.counts.sum()
        factor = None if self.factor is None else self.factor * np.sqrt(share)
        return ClassStatistics(
            self.labels[kept], self.counts[kept], self.means[kept], self.triangle * share, factor
        )

    def relabelled(self, ids: Mapping[int, int]) -> ClassStatistics:
        """`ids` gives each label's new ID."""
        labels = np.array([ids[label] for label in self.labels.tolist()], np.int64)
        order = np.argsort(labels)
        return replace(
            self, labels=labels[order], counts=self.counts[order], means=self.means[order]
        )

    def moved(self, drift: Drift | None) -> ClassStatistics:
        """Estimate the statistics of the same frames after the training that `drift` describes."""
        if drift is None:
            return self
        scatter = drift.matrix.T @ self.scatter @ drift.matrix + self.counts.sum() * drift.residual
        means = self.means @ drift.matrix + drift.offset
        for label, shift in zip(drift.labels, drift.shifts, strict=True):
            means[self.labels == label] += shift
        return replace(self, means=means, triangle=lower_triangle(scatter), factor=None)

    def only(self, columns: Ids) -> ClassStatistics:
        """The statistics of only these features."""
        triangle = lower_triangle(self.scatter[np.ix_(columns, columns)])
        return replace(self, means=self.means[:, columns], triangle=triangle, factor=None)

    def between(self, start: int, stop: int) -> ClassStatistics:
        """As `only` for a range of features, with no copy of the whole scatter."""
        ends = np.arange(start + 1, stop + 1).cumsum() + start * (start + 1) // 2
        rows = [self.triangle[end - count : end] for count, end in enumerate(ends.tolist(), 1)]
        means = self.means[:, start:stop]
        return replace(self, means=means, triangle=np.concatenate(rows), factor=None)

    def first(self, count: int) -> ClassStatistics:
        """As `only` for the first `count` features, with no copy."""
        triangle = self.triangle[: count * (count + 1) // 2]
        return replace(self, means=self.means[:, :count], triangle=triangle, factor=None)

    def to_arrays(self) -> dict[str, NDArray[Any]]:
        arrays = {
            "labels": self.labels,
            "counts": self.counts,
            "means": self.means,
            "scatter": self.triangle,
        }
        return {name: np.ascontiguousarray(array) for name, array in arrays.items()}

    def to_compact_arrays(self) -> dict[str, NDArray[Any]]:
        """The factor is rotated first, after which it tells no more of any frame than `scatter`."""
        arrays = self.to_arrays()
        if self.factor is not None:
            del arrays["scatter"]
            arrays["factor"] = np.asarray(np.linalg.qr(self.factor, "r"))
        return arrays

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, NDArray[Any]]) -> ClassStatistics:
        """Reads a scatter that is stored as a factor, as a triangle or, as in format 1, whole."""
        if "factor" in arrays:
            factor = arrays["factor"]
            triangle = lower_triangle(factor.T @ factor)
            return cls(arrays["labels"], arrays["counts"], arrays["means"], triangle, factor)
        scatter, size = arrays["scatter"], arrays["means"].shape[1]
        triangle = scatter if scatter.ndim == 1 else lower_triangle(scatter)
        triangle = triangle.reshape(size * (size + 1) // 2)
        return cls(arrays["labels"], arrays["counts"], arrays["means"], triangle)


def _stacked(*factors: Floats | None) -> Floats | None:
    """The factor of a sum of scatters, if each has one and together they are still small."""
    known = [each for each in factors if each is not None]
    if len(known) < len(factors):
        return None
    is_small = sum(map(len, known)) <= min(_MOST_FACTOR_ROWS, known[0].shape[1] // 2)
    return np.vstack(known) if is_small else None


def lower_triangle(matrix: Floats) -> Floats:
    triangle: Floats = matrix[np.tri(len(matrix), dtype=bool)]
    return triangle
