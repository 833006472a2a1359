"""A readout turns the network's features into labels. It is all that streaming LDA needs, as one
value. A model has one of each kind in `READOUT_KINDS`. They differ in what they are pooled over.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from ebll_ros.readout.adapter import Adapter, CellMoments
from ebll_ros.readout.heads import Arrays
from ebll_ros.readout.statistics import ClassStatistics, Drift, Ids
from ebll_ros.readout.streaming_lda import StreamingLDA

_RIDGE = 0.1


class ReadoutKind(NamedTuple):
    """The constants of one readout, and the names under which its parts are stored."""

    name: str
    shrinkage: float
    """Added to the covariance's diagonal, as a share of the features' mean variance. The scores
    and "unknown" are calibrated for this value, though less would guess slightly better."""
    temperature: float
    """Temperature scaling (Guo et al. 2017) on top of the LDA's own, fitted on validation data."""
    unit_scale: float
    """How much a new unit of its adapter varies, as a share of how the other features do."""

    @property
    def adapter_part(self) -> str:
        """The name under which its adapter is stored."""
        return f"network.{self.name}_adapter"

    @property
    def moments_part(self) -> str:
        """How the name of each label's stored `CellMoments` ends."""
        return f"{self.name}_moments"


PICTURE = ReadoutKind("picture", shrinkage=0.03, temperature=3.0, unit_scale=0.15)
"""Reads features that are pooled over the whole picture. It knows every label, and names crops."""
OBJECT = ReadoutKind("object", shrinkage=0.003, temperature=1.2, unit_scale=0.5)
"""Reads features that are pooled over one object. It names what the locator proposes."""
READOUT_KINDS = (PICTURE, OBJECT)


@dataclass(frozen=True)
class Readout:
    """Its features are the early stages' outputs, then the adapter's, then the last stage's."""

    kind: ReadoutKind
    statistics: ClassStatistics
    early: int = 0
    """How many features come from the early stages."""
    adapter: Adapter = field(default_factory=Adapter.empty)
    moments: Mapping[int, Arrays] = field(default_factory=dict)
    """The stored `CellMoments` of the labels that have been trained."""
    least_spread: float | None = None
    """Views of one object are taken to vary at least this much, in total variance."""
    calibrated: bool = True
    """Whether its scores are probabilities. Those of a store of format 1 are not."""

    @property
    def unit_columns(self) -> slice:
        return slice(self.early, self.early + self.adapter.units)

    @property
    def last_stage_width(self) -> int:
        return self.statistics.dimension - self.early - self.adapter.units

    @property
    def backbone_columns(self) -> Ids:
        """All features but the adapter's. These indices hold for an adapter of any size."""
        columns: Ids = np.r_[: self.early, -self.last_stage_width : 0]
        return columns

    def solve(self) -> StreamingLDA:
        """It takes about a tenth of a second. `perception.lda_cache` keeps the result."""
        return StreamingLDA.of(
            self.statistics, self.least_spread, self.unit_columns.stop, self.kind.shrinkage
        )

    def moved(self, drift: Drift | None) -> Readout:
        return replace(self, statistics=self.statistics.moved(drift))

    def without_adapter(self) -> Readout:
        statistics = self.statistics.only(self.backbone_columns)
        return replace(self, statistics=statistics, adapter=Adapter.empty())

    def with_adapter_of(self, other: Readout, moments: Mapping[int, CellMoments]) -> Readout:
        """This readout, which has no adapter, extended to the units of `other`.

        The units are taken to follow the other features as they do in `other`. A label that has
        `moments` gets its exact mean in them.
        """
        statistics = self.statistics.moved(_unit_regression(other))
        for label, each in moments.items():
            is_label = statistics.labels == label
            statistics.means[is_label, other.unit_columns] = each.expected(other.adapter)
        return replace(self, statistics=statistics, adapter=other.adapter)


def _unit_regression(readout: Readout) -> Drift:
    """The map from the backbone's features to all of the readout's, by ridge regression."""
    known, others = readout.statistics, readout.backbone_columns
    units, size = np.r_[readout.unit_columns], len(others)
    covariance = known.scatter / max(float(known.counts.sum()), 1e-6)
    inputs = covariance[np.ix_(others, others)]
    crossed = covariance[np.ix_(others, units)]
    ridge = (_RIDGE * inputs.diagonal().mean() + 1e-12) * np.eye(size, dtype=np.float32)
    slope = np.linalg.solve(inputs + ridge, crossed)

    matrix = np.insert(np.eye(size, dtype=np.float32), [readout.early] * len(units), 0, 1)
    matrix[:, units] = slope
    residual = np.zeros_like(covariance)
    residual[np.ix_(units, units)] = covariance[np.ix_(units, units)] - crossed.T @ slope
    offset = np.zeros(known.dimension, np.float32)
    if len(known.labels):
        offset[units] = known.means[:, units].mean(0) - known.means[:, others].mean(0) @ slope
    return Drift(matrix, offset, residual)
