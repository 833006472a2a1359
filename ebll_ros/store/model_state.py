"""A model as plain arrays, so that it can be stored, scored and served without torch."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np

from ebll_ros.readout.heads import Arrays
from ebll_ros.readout.object_memory import ObjectMemory
from ebll_ros.readout.statistics import BACKGROUND, ClassStatistics
from ebll_ros.settings.model import Architecture
from ebll_ros.store.catalog import PRETRAINED_TASK, Catalog
from ebll_ros.store.label_parts import MAPS, NETWORK_PREFIX, kind_of, label_of, task_of

__all__ = ["NETWORK_PREFIX", "Arrays", "ModelState", "is_finite", "is_needed"]


@dataclass(frozen=True)
class ModelState:
    """Everything that has been learned: weights, class statistics and names.

    `parts` are named groups of arrays. Each is stored as one file, which versions share for as
    long as it does not change. The parts named `network.*` are the backbone's weights. The others
    belong to one task (`head.3` to task 3) or one label (`label.7.maps`), or serve later training.

    `objects` and `locator` find and name objects anywhere in a frame.
    `calibrated` is False for a version from an early release, which keeps the scores that it gave.
    """

    architecture: Architecture
    parts: Mapping[str, Arrays]
    statistics: ClassStatistics
    catalog: Catalog = field(default_factory=Catalog)
    objects: ObjectMemory | None = None
    locator: Arrays | None = None
    calibrated: bool = True


def is_needed(part: str, catalog: Catalog) -> bool:
    """False for a part of a task or a label that has been forgotten."""
    if (label := label_of(part)) is not None:
        return label == BACKGROUND or label in catalog.labels
    return task_of(part) in (None, PRETRAINED_TASK, *catalog.tasks)


def is_finite(model: ModelState) -> bool:
    """Whether the model is free of NaN and infinity, which a diverged training leaves."""
    weights = (part for name, part in model.parts.items() if kind_of(name) != MAPS)
    groups = [*weights, model.statistics.to_arrays(), model.locator or {}]
    if model.objects:
        groups.append(model.objects.statistics.to_arrays())
    return all(np.isfinite(array).all() for group in groups for array in group.values())
