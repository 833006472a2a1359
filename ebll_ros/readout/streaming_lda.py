"""Streaming linear discriminant analysis (Hayes and Kanan 2020), and a score for "unknown".

Each label is a Gaussian with its own mean, and all share one covariance. New frames only add to
`ClassStatistics`, so labels can be learned in any order, in one pass and with no gradient step.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from ebll_ros.readout.statistics import ClassStatistics, Floats, Ids

SOFTNESS = 0.15
"""How gradually familiarity falls from 1 to 0 as novelty rises."""
NORM_WEIGHT = 0.4
"""The weight of the feature norm's term in novelty."""
_DIRECTIONS = 96
_BLOCK = 96
# The distance limit as a multiple of the spread, with one label and with several. It is wider when
# labels have few frames: twice as wide at _FEW_FRAMES a label. Chosen on validation photos.
_LIMIT_ALONE, _LIMIT, _FEW_FRAMES = 0.5, 1.1, 20
# The limit is never below these multiples of the taught frames' own distance, plus the variance
# that the prior expects and the taught frames do not show.
_OWN_MARGIN, _UNSEEN_MARGIN = 2.5, 2


@dataclass(frozen=True)
class StreamingLDA:
    """The classifier that `ClassStatistics` describe. L labels, and D numbers in the embedding."""

    labels: Ids
    means: Floats
    """L x D."""
    centre: Floats
    """The mean of `means`."""
    weight: Floats
    """D x L. Each label's discriminant direction: inverse covariance @ (its mean - centre)."""
    mean_projections: Floats
    """Each label's mean, projected on its own discriminant direction."""
    view_directions: Floats
    """The main directions in which views of one object differ. Distance along them counts less."""
    last_stage: Floats
    """1 for each number of the embedding that comes from the last stage, and 0 for the others."""
    temperature: float
    limit: float
    """The squared distance from a label's mean at which a frame starts to count as novel."""

    @classmethod
    def of(
        cls, statistics: ClassStatistics, prior: float | None, early: int, shrinkage: float
    ) -> "StreamingLDA":
        """`prior` is the least spread to assume. `early` features come before the last stage's."""
        size, means = statistics.dimension, statistics.means
        covariance = statistics.scatter
        covariance /= max(float(statistics.counts.sum()), 1e-6)
        measured = float(covariance.trace())
        prior = measured + 1e-6 if prior is None else prior
        # Frames from a still camera are nearly identical, and understate how an object varies.
        spread = max(measured, prior)
        view_directions, own_distance = _view_directions(covariance, 2 * spread / size)
        multiple = _LIMIT if len(means) > 1 else _LIMIT_ALONE
        multiple *= 1 + _FEW_FRAMES / float(statistics.counts.mean())
        least = _OWN_MARGIN * own_distance + _UNSEEN_MARGIN * (spread - measured)
        covariance[np.diag_indices(size)] += shrinkage * spread / size
        centre = means.mean(0)
        weight = _solve(covariance, (means - centre).T)
        return cls(
            statistics.labels,
            means,
            centre,
            np.asfortranarray(weight, np.float32),
            np.einsum("ld,dl->l", means - centre, weight),
            view_directions,
            (np.arange(size) >= early).astype(np.float32),
            # Gaussians in many dimensions are overconfident, so the scores are softened.
            temperature=max(1, size**0.5 / 4),
            limit=max(multiple * (spread + prior) / 2, least),
        )

    def to_arrays(self) -> dict[str, Any]:
        """All but `labels` and `means`. Transposed, the column-major matrices need no copy."""
        solved = vars(self).keys() - {"labels", "means"}
        return {name: np.asarray(np.transpose(vars(self)[name]), order="C") for name in solved}

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, Any], statistics: ClassStatistics) -> "StreamingLDA":
        solved = {name: array.T if array.ndim else array.item() for name, array in arrays.items()}
        return cls(statistics.labels, statistics.means, **solved)

    def project(self, features: Floats) -> Floats:
        """Each frame's position along each label's discriminant direction."""
        return (features - self.centre) @ self.weight

    def logits(self, projections: Floats) -> Floats:
        logits: Floats = (projections - self.mean_projections / 2) / np.float32(self.temperature)
        return logits

    def familiarity(self, features: Floats, projections: Floats, best: Ids) -> Floats:
        """From 0 for an object that was never taught, to 1. `best` indexes each frame's best label.

            familiarity = sigmoid(-novelty / SOFTNESS)
            novelty = log(distance / limit) / 2 + (1 - margin)
                      + NORM_WEIGHT * max(1 - feature_norm_ratio, 0)

        distance: the squared Mahalanobis distance from the frame to the label's mean, the score of
            Lee et al. (2018), here with a heavily shrunk covariance.
        margin: the frame's projection / the mean's, on the label's discriminant direction. It is 1
            at the label's mean, and 0 for a frame with nothing that sets the label apart.
        feature_norm_ratio: the frame's last-stage features as a multiple of the mean's. An empty
            scene can lie as close to the mean as a small object does, but excites that stage less.
        """
        mean = self.means[best]
        offset = features - mean
        distance = np.square(offset).sum(1) - np.square(offset @ self.view_directions).sum(1)
        expected = self.mean_projections[best]
        # These are 1 - margin and 1 - feature_norm_ratio.
        margin_loss = (expected - projections[np.arange(len(best)), best]) / (expected + 1e-6)
        norm_loss = -(offset * mean) @ self.last_stage / (np.square(mean) @ self.last_stage + 1e-12)
        novelty = margin_loss + NORM_WEIGHT * norm_loss.clip(0)
        novelty += np.log(np.maximum(distance / self.limit, 1e-12)) / 2
        familiarity: Floats = (1 - np.tanh(novelty / (2 * SOFTNESS))) / 2
        return familiarity


def shrunk_covariance(covariance: Floats, means: Floats, shrinkage: float) -> Floats:
    """For an LDA that serves as a training loss, between labels with these `means`."""
    # Frames from a still camera may not vary at all.
    variance = covariance.diagonal().mean() + 1e-3 * np.square(means).mean() + 1e-12
    shrunk: Floats = covariance.copy()
    shrunk[np.diag_indices(len(shrunk))] += shrinkage * variance
    return shrunk


def _solve(matrix: Floats, right: Floats) -> Floats:
    """Solve `matrix @ x = right` for a positive definite `matrix`, which is overwritten.

    This is a blocked Cholesky factorisation. It takes a third of the time of `np.linalg.solve`,
    which ignores the symmetry and always computes in double precision.
    """
    solution: Floats = right.copy()
    blocks = [slice(start, start + _BLOCK) for start in range(0, len(matrix), _BLOCK)]
    # Each block row becomes that of the upper factor, with its diagonal block inverted.
    for block in blocks:
        above, rest = slice(block.start), slice(block.start, None)
        matrix[block, rest] -= matrix[above, block].T @ matrix[above, rest]
        inverse = np.linalg.inv(np.linalg.cholesky(matrix[block, block]))
        matrix[block, rest] = inverse @ matrix[block, rest]
        matrix[block, block] = inverse.T
        solution[block] = inverse @ (solution[block] - matrix[above, block].T @ solution[above])
    for block in reversed(blocks):
        known = matrix[block, block.stop :] @ solution[block.stop :]
        solution[block] = matrix[block, block] @ (solution[block] - known)
    return solution


def _view_directions(covariance: Floats, shrinkage: float) -> tuple[Floats, float]:
    """`view_directions`, and the mean `distance` of the taught frames from their labels' means.

    The directions are the covariance's main eigenvectors, each scaled by how much of the distance
    along it is discounted. A randomised range finder (Halko, Martinsson and Tropp 2011) gets them
    in a tenth of the time of a full decomposition, which every new version would wait for.
    """
    start = np.random.default_rng(0).standard_normal((len(covariance), _DIRECTIONS), np.float32)
    basis = np.linalg.qr(covariance @ (covariance @ start))[0]
    variances, rotation = np.linalg.eigh(basis.T @ covariance @ basis)
    discounts = variances.clip(0) / (variances.clip(0) + shrinkage)
    directions = np.asfortranarray(basis @ rotation * np.sqrt(discounts), np.float32)
    return directions, float(covariance.trace() - variances @ discounts)
