"""Old labels' feature maps in a training: batches of them, and the drift that they reveal."""

import numpy as np
import torch
from torch import Tensor

from ebll_ros.methods.base import Rehearsed
from ebll_ros.model.network import Features
from ebll_ros.readout.drift import DriftFit
from ebll_ros.readout.statistics import ClassStatistics, Drift, Floats
from ebll_ros.training.network.split_backbone import SplitBackbone
from ebll_ros.training.network.views import Batch, Views

_CHUNK = 64
_MOST_VIEWS = 1024
_SHIFT_SHARE = 0.5
"""The share of its maps' error by which a mean is shifted. They are few, and were trained on."""


class Rehearsal:
    """The frozen stages' features of a map are unknown, so only `trained_columns` are of use."""

    def __init__(self, stages: SplitBackbone, rehearsed: Rehearsed) -> None:
        self._stages = stages
        self._maps, self._labels = (each.to(stages.device) for each in rehearsed)
        self._recorded = self._features()

    def batch(self, size: int) -> Batch:
        rows = torch.randint(len(self._labels), (size,))
        recorded = Features(*(each[rows] for each in self._recorded))
        return Batch(self._stages.from_maps(self._maps[rows]), recorded, self._labels[rows])

    @torch.no_grad()
    def _features(self) -> Features:
        chunks = (self._stages.from_maps(each) for each in self._maps.split(_CHUNK))
        return Features(*map(torch.cat, zip(*map(self._stages.finish, chunks), strict=True)))

    def drift(self, views: Views) -> Drift:
        """After training: a linear map for all labels, and a shift for each label that has maps."""
        columns, size = self._stages.trained_columns, self._recorded.embedding.shape[1]

        def trained(features: Features) -> Floats:
            return features.embedding[:, columns].cpu().numpy()

        rows: Tensor = torch.randperm(views.real)[:_MOST_VIEWS]
        before, after = trained(self._recorded), trained(self._features())
        fit = DriftFit(len(columns))
        fit.add(before, after)
        fit.add(trained(views.features(rows)), trained(views.features(rows, self._stages)))
        fitted = fit.drift()
        errors = after - before @ fitted.matrix - fitted.offset
        by_label = ClassStatistics.of(errors, self._labels.cpu().numpy())

        place = np.eye(size, dtype=np.float32)[columns.cpu().numpy()]
        change = fitted.matrix - np.eye(len(columns), dtype=np.float32)
        return Drift(
            np.eye(size, dtype=np.float32) + place.T @ change @ place,
            fitted.offset @ place,
            place.T @ fitted.residual @ place,
            by_label.labels,
            _SHIFT_SHARE * by_label.means @ place,
        )
