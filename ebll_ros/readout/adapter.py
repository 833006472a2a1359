"""Adapters: small layers beside the backbone that grow with each training.

A unit of an adapter squares a learned projection of each cell's first channels, and averages that
over the picture or the object. This is low-rank second-order pooling: it keeps the colours and
textures that a plain average blends away. A unit never changes once it has been trained.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import reduce
from typing import NamedTuple

import numpy as np

from ebll_ros.readout.heads import Arrays
from ebll_ros.readout.statistics import Floats


class Adapter(NamedTuple):
    weight: Floats
    """Channels x units."""
    bias: Floats

    @classmethod
    def empty(cls) -> Adapter:
        return cls(np.zeros((0, 0), np.float32), np.zeros(0, np.float32))

    @property
    def units(self) -> int:
        return len(self.bias)

    def of_cells(self, cells: Floats) -> Floats:
        """Each unit's output for each cell. Channels that the adapter does not read are ignored."""
        return np.square(cells[..., : len(self.weight)] @ self.weight + self.bias)

    def pooled(self, cells: Floats, weights: Floats) -> Floats:
        """The weighted mean over N x C `cells`."""
        used = weights > 0
        mean: Floats = weights[used] @ self.of_cells(cells[used]) / (weights.sum() + 1e-20)
        return mean

    def joined(self, more: Adapter) -> Adapter:
        if not self.units:
            return more
        return Adapter(np.hstack([self.weight, more.weight]), np.r_[self.bias, more.bias])


class CellMoments(NamedTuple):
    """The mean and the covariance of one label's cells, over so many `frames`.

    They give the label's exact mean in any unit, also in one that is added after its images have
    been deleted.
    """

    frames: float
    mean: Floats
    covariance: Floats

    @classmethod
    def of(cls, cells: Floats, weights: Floats) -> CellMoments:
        """Of N x C `cells`. A cell counts as its weight in frames."""
        frames = float(weights.sum())
        mean = weights @ cells / frames
        centred = (cells - mean) * np.sqrt(weights / frames)[:, None]
        return cls(frames, mean, centred.T @ centred)

    def merged(self, other: CellMoments) -> CellMoments:
        frames = self.frames + other.frames
        gap = other.mean - self.mean
        share = np.float32(other.frames / frames)
        within = (1 - share) * self.covariance + share * other.covariance
        between = share * (1 - share) * np.outer(gap, gap)
        return CellMoments(frames, self.mean + share * gap, within + between)

    def less(self, parts: Sequence[CellMoments]) -> CellMoments | None:
        """The inverse of `merged`. None if `parts` are all of it."""
        if not parts:
            return self
        other = reduce(CellMoments.merged, parts)
        frames = self.frames - other.frames
        if frames < 1e-3 * self.frames:
            return None
        share = np.float32(other.frames / self.frames)
        gap = (other.mean - self.mean) / (1 - share)
        covariance = (self.covariance - share * other.covariance) / (1 - share)
        # Stored covariances are rounded, which can leave a negative variance in their difference.
        variances, axes = np.linalg.eigh(covariance - share * np.outer(gap, gap))
        return CellMoments(frames, self.mean - share * gap, axes * variances.clip(0) @ axes.T)

    def expected(self, adapter: Adapter) -> Floats:
        """The label's mean in each unit."""
        if not adapter.units:
            return adapter.bias
        variances = (self.covariance @ adapter.weight * adapter.weight).sum(0)
        expected: Floats = variances + adapter.of_cells(self.mean)
        return expected

    def drawn(self, count: int, rng: np.random.Generator) -> Floats:
        """Cells from the Gaussian with these moments."""
        # The margin covers the rounding of a stored covariance.
        root = np.linalg.cholesky(self.covariance + np.diag(self.covariance.diagonal() / 50 + 1e-6))
        cells: Floats = self.mean + rng.standard_normal((count, len(root)), np.float32) @ root.T
        return cells

    def to_arrays(self) -> Arrays:
        """One triangle of the correlations, in half precision."""
        scale = np.sqrt(self.covariance.diagonal() + np.float32(1e-12))
        correlation = (self.covariance / np.outer(scale, scale))[np.tril_indices(len(scale))]
        return {
            "frames": np.array([self.frames]),
            "mean": self.mean,
            "scale": scale,
            "correlation": correlation.astype(np.float16),
        }

    @classmethod
    def from_arrays(cls, arrays: Arrays) -> CellMoments:
        scale = arrays["scale"]
        rows, columns = np.tril_indices(len(scale))
        correlation = np.empty((len(scale),) * 2, np.float32)
        correlation[rows, columns] = correlation[columns, rows] = arrays["correlation"]
        return cls(arrays["frames"].item(), arrays["mean"], correlation * np.outer(scale, scale))
