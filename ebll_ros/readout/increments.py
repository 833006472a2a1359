"""What a lesson adds to a scatter matrix, in a form that is small and adds up exactly.

A lesson of a few hundred views changes every number of the scatter, but only by a matrix of low
rank. Its factor is rounded to integers, whose products have no rounding error in double precision.
So any machine that adds it to the same scatter gets the same bits.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ebll_ros.readout.statistics import Floats, Ids, lower_triangle

_LEAST_VARIANCE = 1e-3
"""Directions with less are left out. The unit is the variance that a feature has gained."""
_MOST_NEGATIVE = -0.05
"""Rounding gives no lower variance than this."""
_LEVELS = 127
_RIDGE = 1e-3


class Increment(NamedTuple):
    """The factor F, of which F^T F is added, is `steps` * 2^`exponents` * `scales`."""

    steps: NDArray[np.int8]
    exponents: NDArray[np.int8]
    """For each row."""
    scales: Floats
    """For each column."""

    @classmethod
    def of(cls, gained: Floats, totals: Floats) -> "Increment | None":
        """Within about 1% of the symmetric matrix `gained`. None if that is no sum of squares.

        `totals` are the diagonal of the whole scatter, whose rounding errors `gained` has.
        """
        scales = np.sqrt(gained.diagonal().clip(0) + 1e-3 * totals + 1e-12)
        values, vectors = np.linalg.eigh(gained / np.outer(scales, scales))
        if not values[0] > _MOST_NEGATIVE:
            return None
        kept = values > _LEAST_VARIANCE
        factor = (vectors[:, kept] * np.sqrt(values[kept])).T
        exponents = np.ceil(np.log2(np.abs(factor).max(1, keepdims=True) / _LEVELS))
        steps = np.rint(factor / 2**exponents).astype(np.int8)
        return cls(steps, exponents.astype(np.int8), scales.astype(np.float32))

    def added_to(self, triangle: Floats | None) -> Floats:
        """`triangle` is as in `ClassStatistics`. None stands for zeros."""
        factor = np.ldexp(self.steps.astype(np.float64), self.exponents)
        scales = self.scales.astype(np.float64)
        gained = lower_triangle((factor.T @ factor * np.outer(scales, scales)).astype(np.float32))
        return gained if triangle is None else triangle + gained


def with_block(scatter: Floats, columns: Ids, block: Floats) -> Floats:
    """`scatter`, with a slightly different `block` for the features in `columns`.

    The other features keep their regression on those. If they kept their covariances instead,
    the result could have negative variances, and no readout could be solved from it.
    """
    others = np.setdiff1d(np.arange(len(scatter)), columns)
    own, crossed, rest = np.ix_(columns, columns), np.ix_(columns, others), np.ix_(others, others)
    changed: Floats = scatter.copy()
    changed[own] = block
    if len(others):
        exact = scatter[own].astype(np.float64)
        slope = np.linalg.solve(
            exact + np.diag(_RIDGE * exact.diagonal() + 1e-12), scatter[crossed]
        )
        explained = scatter[crossed].T @ slope
        residual = scatter[rest] - explained - explained.T + slope.T @ exact @ slope
        changed[crossed] = block @ slope
        changed.T[crossed] = changed[crossed]
        changed[rest] = residual + slope.T @ block @ slope
    return changed
