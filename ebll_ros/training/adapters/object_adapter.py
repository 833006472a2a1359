"""Grows the adapter of the readout that names located objects, from a lesson's pasted objects."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch

from ebll_ros.progress import Progress
from ebll_ros.readout.adapter import CellMoments
from ebll_ros.readout.cell_samples import unpacked
from ebll_ros.readout.readout import OBJECT
from ebll_ros.readout.statistics import Floats
from ebll_ros.settings.training import TrainingSettings
from ebll_ros.store.label_parts import label_parts
from ebll_ros.store.model_state import ModelState
from ebll_ros.training.adapters.cell_cache import CellCache
from ebll_ros.training.adapters.growth import AdapterGrowth
from ebll_ros.training.objects.learning import ObjectView
from ebll_ros.training.update import Update


class ObjectAdapterTraining:
    """`model` is the model before the training. `add` takes each view of the lesson's objects.

    The adapter reads the first `channels` of each cell, which may be none.
    """

    def __init__(self, model: ModelState, channels: int, scratch: Path) -> None:
        self._model = model
        self._cells = CellCache(scratch, channels)
        self._features: list[Floats] = []

    def add(self, view: ObjectView) -> None:
        if self._cells.channels and view.shares.any():
            cells, shares = torch.tensor(view.cells).flatten(0, 1), torch.tensor(view.shares)
            self._cells.add(cells[None], shares[None].float(), [view.label], view.weight)
            self._features.append(view.features.astype(np.float32))

    def grown(self, update: Update, settings: TrainingSettings, progress: Progress) -> Update:
        """`update`, with the objects' moments and any new units."""
        if not self._features:
            return update
        torch.manual_seed(settings.seed)
        early = update.lesson.cell_channels
        growth = AdapterGrowth(OBJECT, self._model, update, self._cells, self._features_of, early)
        return growth.grown(settings.units_to_grow_to(), progress, self._estimates())

    def _features_of(self, rows: Sequence[int]) -> Floats:
        return np.stack([self._features[row] for row in rows])

    def _estimates(self) -> dict[int, CellMoments]:
        """Of labels that only got a quick version, from the cells kept for the locator."""
        memory = self._model.memory
        trained = label_parts(self._model.parts, OBJECT.moments_part)
        estimates = {}
        for label in set(memory.object_labels) - trained.keys():
            features, targets = unpacked(memory.cells[label])
            frames = max(memory.statistics[OBJECT].frames(label), 1)
            weights = targets[:, 0] / targets[:, 0].sum() * frames
            estimates[label] = CellMoments.of(features[:, : self._cells.channels], weights)
        return estimates
