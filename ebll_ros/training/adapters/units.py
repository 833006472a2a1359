"""Trains an adapter's new units to tell a lesson's labels from each other and from the old ones."""

import math
from collections.abc import Mapping
from functools import reduce

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from ebll_ros.progress import Progress
from ebll_ros.readout.adapter import Adapter, CellMoments
from ebll_ros.readout.schedule import cosine_schedule
from ebll_ros.readout.statistics import ClassStatistics, Floats
from ebll_ros.readout.streaming_lda import shrunk_covariance
from ebll_ros.training.adapters.cell_cache import CellCache, adapted

STAGE = "training the adapter"
_WHITENING_FLOOR = 0.3
"""Added to the eigenvalues of the cells' correlations, so that noise is not amplified."""
_EPOCHS, _BATCH, _RATE = 2, 32, 3e-2
_WARM_UP_STEPS = 5
_REFITS, _MOST_REFITTED = 8, 1024
"""How often the loss's LDA is solved again, and from how many rows at most."""
_SHRINKAGE, _TEMPERATURE = 0.1, 20
_DROPOUT = 0.5
"""The share of a row's cells that a step leaves out, as if they were hidden."""


def trained_units(
    count: int,
    cells: CellCache,
    moments: Mapping[int, CellMoments],
    new: list[int],
    adapter: Adapter,
    progress: Progress,
) -> Adapter:
    """`moments` are those of every label, and `new` are the lesson's labels.

    The loss is the cross-entropy of an LDA on the outputs of `adapter` and the new units. Old
    labels take part by their means, which follow from their moments.
    """
    whole = reduce(CellMoments.merged, moments.values())
    whitening = _whitening(whole.covariance)
    start = _starting_units(count, [moments[label] for label in new], whole, whitening)
    units = torch.tensor(start, requires_grad=True)
    to_white, centre = torch.tensor(whitening), torch.tensor(whole.mean)

    def on_raw_cells() -> tuple[Tensor, Tensor]:
        weight = to_white @ units[:-1]
        return weight, units[-1] - centre @ weight

    def so_far() -> Adapter:
        return Adapter(*(each.detach().numpy() for each in on_raw_cells()))

    loss = _LdaLoss(cells, moments, adapter)
    optimiser = torch.optim.Adam([units])
    steps = math.ceil(len(cells) / _BATCH)
    batches = [x for _ in range(_EPOCHS) for x in torch.randperm(len(cells)).tensor_split(steps)]
    for step, rows in enumerate(batches):
        progress(STAGE, step, len(batches))
        if step % math.ceil(len(batches) / _REFITS) == 0:
            loss.refit(so_far())
        features, weights = cells[rows.tolist()]
        weights = weights * ((torch.rand_like(weights) > _DROPOUT) + 1e-6)
        outputs = adapted(features, weights / weights.sum(1, keepdim=True), *on_raw_cells())
        rate = _RATE * cosine_schedule(step, len(batches), _WARM_UP_STEPS)
        optimiser.param_groups[0]["lr"] = rate
        loss(outputs, rows).backward()
        optimiser.step()
        optimiser.zero_grad()
    return so_far()


def _whitening(covariance: Floats) -> Floats:
    scale = np.sqrt(covariance.diagonal() + np.float32(1e-6))
    values, vectors = np.linalg.eigh(covariance / np.outer(scale, scale))
    whitening: Floats = vectors / np.sqrt(values + _WHITENING_FLOOR) / scale[:, None]
    return whitening


def _starting_units(
    count: int, labels: list[CellMoments], whole: CellMoments, whitening: Floats
) -> Floats:
    """The directions in which each label's cells stand out most from all cells.

    These are the generalised eigenvectors of Karampatziakis and Mineiro (2014). They are columns
    that apply to whitened cells, with the bias in the last row.
    """

    def second_moment(moments: CellMoments) -> Floats:
        mean = np.r_[(moments.mean - whole.mean) @ whitening, np.float32(1)]
        covariance = np.pad(whitening.T @ moments.covariance @ whitening, (0, 1))
        moment: Floats = covariance + np.outer(mean, mean)
        return moment

    usual = second_moment(whole)
    chosen = [labels[i] for i in torch.randperm(len(labels))[:count].tolist()]
    vectors = np.stack([np.linalg.eigh(second_moment(x) - usual)[1][:, ::-1] for x in chosen], 2)
    units: Floats = vectors.reshape(len(usual), -1)[:, :count]
    return units


class _LdaLoss:
    def __init__(
        self, cells: CellCache, moments: Mapping[int, CellMoments], adapter: Adapter
    ) -> None:
        self._cells, self._moments = cells, list(moments.values())
        self._earlier = cells.pooled(adapter, range(len(cells)))
        self._earlier_means = np.stack([each.expected(adapter) for each in self._moments])
        index = {label: row for row, label in enumerate(moments)}
        self._truth = torch.tensor([index[label] for label in cells.labels])

    def refit(self, units: Adapter) -> None:
        rows = torch.randperm(len(self._cells))[:_MOST_REFITTED].numpy()
        outputs = np.hstack([self._earlier[rows], self._cells.pooled(units, rows.tolist())])
        covariance = ClassStatistics.of(outputs, self._truth.numpy()[rows]).scatter
        covariance /= len(rows)
        means = np.hstack([self._earlier_means, [each.expected(units) for each in self._moments]])
        covariance = shrunk_covariance(covariance, means, _SHRINKAGE)
        centre = means.mean(0)
        weight = np.linalg.solve(covariance, (means - centre).T) / _TEMPERATURE
        self._weight = torch.tensor(weight)
        self._bias = torch.tensor(-np.einsum("ld,dl->l", (means + centre) / 2, weight))

    def __call__(self, outputs: Tensor, rows: Tensor) -> Tensor:
        features = torch.cat([torch.from_numpy(self._earlier)[rows], outputs], 1)
        return functional.cross_entropy(features @ self._weight + self._bias, self._truth[rows])
