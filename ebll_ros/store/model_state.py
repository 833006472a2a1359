"""A model as plain arrays, so that it can be stored, scored and served without torch."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

import numpy as np

from ebll_ros.readout.adapter import Adapter
from ebll_ros.readout.heads import Arrays
from ebll_ros.readout.memory import LabelMemory
from ebll_ros.readout.readout import PICTURE, Readout, ReadoutKind
from ebll_ros.readout.statistics import BACKGROUND, ClassStatistics
from ebll_ros.settings.model import Architecture
from ebll_ros.store.catalog import PRETRAINED_TASK, Catalog
from ebll_ros.store.label_parts import (
    CUTOUTS,
    NETWORK_PREFIX,
    PRIOR,
    kind_of,
    label_of,
    label_parts,
    task_of,
)

__all__ = ["NETWORK_PREFIX", "Arrays", "ModelState", "is_finite", "is_needed"]


@dataclass(frozen=True)
class ModelState:
    """Everything that has been learned: weights, the memory of each label, and names.

    `parts` are named groups of arrays. Each is stored as one file, which versions share for as
    long as it does not change. The parts named `network.*` are the backbone's weights and the
    adapters. The others belong to one task (`head.3` to task 3) or one label (`label.7.cutouts`),
    or serve later training.

    `locator` proposes where objects are. `calibrated` is False for a version of format 1, which
    keeps the scores that it gave.
    """

    architecture: Architecture
    parts: Mapping[str, Arrays]
    memory: LabelMemory = field(default_factory=LabelMemory)
    catalog: Catalog = field(default_factory=Catalog)
    locator: Arrays | None = None
    calibrated: bool = True

    @property
    def statistics(self) -> ClassStatistics:
        """Those of the whole-picture readout, which has every label and counts every frame."""
        return self.memory.statistics[PICTURE]

    def adapter(self, kind: ReadoutKind) -> Adapter:
        """It has no unit until one has been grown."""
        stored = self.parts.get(kind.adapter_part)
        return Adapter(**stored) if stored else Adapter.empty()

    def readout(self, kind: ReadoutKind) -> Readout:
        """`kind` must be among those of `memory.statistics`."""
        readout = Readout(
            kind,
            self.memory.statistics[kind],
            adapter=self.adapter(kind),
            moments=label_parts(self.parts, kind.moments_part),
        )
        if kind != PICTURE:
            # Its features are pooled from cells, of pasted objects that vary enough as they are.
            return replace(readout, early=self.memory.cell_channels)
        prior = {name: array.item() for name, array in self.parts.get(PRIOR, {}).items()}
        return replace(
            readout,
            early=prior.get("early", 0),
            least_spread=prior.get("spread"),
            calibrated=self.calibrated,
        )

    def with_statistics(self, kind: ReadoutKind, statistics: ClassStatistics) -> ModelState:
        return replace(self, memory=self.memory.with_statistics(kind, statistics))

    def keeping(self, catalog: Catalog) -> ModelState:
        """Forget the labels and tasks that `catalog` lacks."""
        parts = {name: part for name, part in self.parts.items() if is_needed(name, catalog)}
        memory = self.memory.keeping(catalog.labels)
        return replace(self, parts=parts, memory=memory, catalog=catalog)


def is_needed(part: str, catalog: Catalog) -> bool:
    """False for a part of a task or a label that has been forgotten."""
    label = label_of(part)
    if label is not None:
        return label == BACKGROUND or label in catalog.labels
    return task_of(part) in (None, PRETRAINED_TASK, *catalog.tasks)


def is_finite(model: ModelState) -> bool:
    """Whether the model is free of NaN and infinity, which a diverged training leaves."""
    weights = [part for name, part in model.parts.items() if kind_of(name) != CUTOUTS]
    statistics = [each.to_arrays() for each in model.memory.statistics.values()]
    groups = [*weights, *statistics, *model.memory.negatives.values(), model.locator or {}]
    return all(np.isfinite(array).all() for group in groups for array in group.values())
