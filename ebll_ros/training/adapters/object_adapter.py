"""Grows the adapter of the readout that names located objects, from a lesson's pasted objects."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import torch

from ebll_ros.methods import method_named
from ebll_ros.progress import Progress
from ebll_ros.readout.adapter import OBJECT_ADAPTER, Adapter, CellMoments
from ebll_ros.readout.cell_samples import unpacked
from ebll_ros.readout.statistics import ClassStatistics, Floats
from ebll_ros.settings.training import TrainingSettings
from ebll_ros.store.label_parts import OBJECT_MOMENTS, label_parts
from ebll_ros.store.model_state import ModelState
from ebll_ros.training.adapters.cell_cache import CellCache
from ebll_ros.training.adapters.growth import FOR_OBJECTS, AdapterGrowth
from ebll_ros.training.network.split_backbone import SplitBackbone
from ebll_ros.training.objects.learning import ObjectView
from ebll_ros.training.update import Update


class ObjectAdapterTraining:
    """`model` is the model before the training. `add` takes each view of the lesson's objects."""

    def __init__(self, model: ModelState, settings: TrainingSettings, scratch: Path) -> None:
        self._model, self._settings = model, settings
        self._cells = CellCache(scratch, SplitBackbone(model, settings).adapted_channels)
        self._features: list[Floats] = []
        self._early = 0

    def add(self, view: ObjectView) -> None:
        if self._cells.channels and view.shares.any():
            cells, shares = torch.tensor(view.cells).flatten(0, 1), torch.tensor(view.shares)
            self._cells.add(cells[None], shares[None].float(), [view.label], view.weight)
            self._features.append(view.features.astype(np.float32))
            self._early = cells.shape[1]

    def grown(self, update: Update, progress: Progress) -> Update:
        """`update`, with the objects' moments and any new units."""
        objects, earlier = update.objects, self._model.objects
        if not (objects and objects.lesson and self._features):
            return update
        lesson, settings = objects.lesson.statistics, self._settings
        old = ClassStatistics.empty(lesson.dimension)
        if earlier:
            old = earlier.statistics.moved(objects.object_drift)
        growth = AdapterGrowth(
            FOR_OBJECTS,
            self._model,
            self._cells,
            lambda rows: np.stack([self._features[row] for row in rows]),
            lesson.dimension - self._early - Adapter.among(self._model.parts, OBJECT_ADAPTER).units,
            self._estimates(),
        )
        torch.manual_seed(settings.seed)
        units = settings.most_adapter_units() if method_named(settings.method).trains else 0
        parts, statistics, drift = growth.grown(old, lesson, units, progress)
        memory = replace(objects.lesson, statistics=statistics)
        objects = replace(objects, lesson=memory, growth=drift)
        return replace(update, parts={**update.parts, **parts}, objects=objects)

    def _estimates(self) -> dict[int, CellMoments]:
        """Of labels that only got a quick version, from the cells kept for the locator."""
        if not (objects := self._model.objects):
            return {}
        estimates, stored = {}, label_parts(self._model.parts, OBJECT_MOMENTS)
        for label in set(objects.statistics.labels.tolist()) - stored.keys():
            features, targets = unpacked(objects.cells[label])
            weights = targets[:, 0] / targets[:, 0].sum() * max(objects.statistics.frames(label), 1)
            estimates[label] = CellMoments.of(features[:, : self._cells.channels], weights)
        return estimates
