"""Linear discriminant analysis over all labels, and how strange a frame is for the best of them."""

from dataclasses import dataclass

import numpy as np

from ebll_ros.readout.statistics import ClassStatistics, Floats, Ids

PRIOR = "prior"
"""The part whose `spread` is the least variance that the views of one object are taken to have.

Its `early` counts the features that come before the last stage's.
"""

SOFTNESS = 0.15
_SHRINKAGE = 0.03
_DIRECTIONS = 96
FAINTNESS = 0.4
# Fitted on validation photos: the squared distance, in spreads, at which a frame is as likely
# unknown as known, with one label and with more. It is twice that at `_FEW_FRAMES` a label.
_ROOM_ALONE, _ROOM, _FEW_FRAMES = 0.5, 1.1, 20
# The least limit, against the taught frames' own distance and against any spread that they lack.
_OWN_ROOM, _UNSEEN_ROOM = 2.5, 2


@dataclass(frozen=True)
class StreamingLDA:
    """A column of `weight`, and a row of `means` and of `reach`, belong to each of `labels`."""

    labels: Ids
    means: Floats
    centre: Floats
    weight: Floats
    reach: Floats
    """How far each label's mean lies along its own column."""
    usual: Floats
    """Columns along which the frames of one object vary, so that an offset there says little."""
    last: Floats
    """1 for each feature of the last stage, and 0 for the others."""
    temperature: float
    limit: float
    """The squared distance beyond which a frame is strange."""

    @classmethod
    def of(cls, statistics: ClassStatistics, prior: float | None, early: int) -> "StreamingLDA":
        size, means = statistics.dimension, statistics.means
        covariance = statistics.scatter / max(float(statistics.counts.sum()), 1e-6)
        measured = float(covariance.trace())
        prior = measured + 1e-6 if prior is None else prior
        # Frames that are all alike say nothing of how an object varies.
        spread = max(measured, prior)
        usual, own = _usual(covariance, 2 * spread / size)
        room = _ROOM if len(means) > 1 else _ROOM_ALONE
        room *= 1 + _FEW_FRAMES / float(statistics.counts.mean())
        least = _OWN_ROOM * own + _UNSEEN_ROOM * (spread - measured)
        covariance[np.diag_indices(size)] += _SHRINKAGE * spread / size
        centre = means.mean(0)
        weight = np.linalg.solve(covariance, (means - centre).T)
        return cls(
            statistics.labels,
            means,
            centre,
            np.asfortranarray(weight, np.float32),
            np.einsum("ld,dl->l", means - centre, weight),
            usual,
            (np.arange(size) >= early).astype(np.float32),
            # Gaussians in many dimensions are far too sure of themselves.
            temperature=max(1, size**0.5 / 4),
            limit=max(room * (spread + prior) / 2, least),
        )

    def along(self, features: Floats) -> Floats:
        return (features - self.centre) @ self.weight

    def logits(self, along: Floats) -> Floats:
        logits: Floats = (along - self.reach / 2) / np.float32(self.temperature)
        return logits

    def familiarity(self, features: Floats, along: Floats, best: Ids) -> Floats:
        """A stranger lies far from the `best` label's mean, and lacks what sets it apart."""
        mean = self.means[best]
        offset = features - mean
        distance = np.square(offset).sum(1) - np.square(offset @ self.usual).sum(1)
        reach = self.reach[best]
        shortfall = (reach - along[np.arange(len(best)), best]) / (reach + 1e-6)
        # An empty scene is much like a small object, but leaves the last stage quiet.
        faintness = -(offset * mean) @ self.last / (np.square(mean) @ self.last + 1e-12)
        strangeness = shortfall + FAINTNESS * faintness.clip(0)
        strangeness += np.log(np.maximum(distance / self.limit, 1e-12)) / 2
        familiarity: Floats = (1 - np.tanh(strangeness / (2 * SOFTNESS))) / 2
        return familiarity


def _usual(covariance: Floats, shrinkage: float) -> tuple[Floats, float]:
    """`usual`, and the mean squared distance that it leaves to the taught frames.

    That distance is Mahalanobis's, with all but the main directions shrunk away. A randomised
    search finds those in a tenth of the time that a full decomposition would add to each version.
    """
    start = np.random.default_rng(0).standard_normal((len(covariance), _DIRECTIONS), np.float32)
    basis = np.linalg.qr(covariance @ (covariance @ start))[0]
    variances, turn = np.linalg.eigh(basis.T @ covariance @ basis)
    shares = variances.clip(0) / (variances.clip(0) + shrinkage)
    usual = np.asfortranarray(basis @ turn * np.sqrt(shares), np.float32)
    return usual, float(covariance.trace() - variances @ shares)
