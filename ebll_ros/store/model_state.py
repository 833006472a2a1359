"""A model as plain arrays, so that it can be stored, scored and served without torch."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np

from ebll_ros.readout.heads import Arrays
from ebll_ros.readout.statistics import ClassStatistics
from ebll_ros.settings.model import Architecture
from ebll_ros.store.catalog import Catalog

__all__ = ["NETWORK_PREFIX", "Arrays", "ModelState", "is_finite"]

NETWORK_PREFIX = "network."


@dataclass(frozen=True)
class ModelState:
    """What a robot knows.

    `parts` are named groups of arrays, each stored as one file that versions share while it
    does not change. Those whose name starts with `network.` decide the embedding, together with
    `architecture`. The others serve one task (`head.3`, `encoder.3`) or later training.
    """

    architecture: Architecture
    parts: Mapping[str, Arrays]
    statistics: ClassStatistics
    catalog: Catalog = field(default_factory=Catalog)


def is_finite(model: ModelState) -> bool:
    groups = (*model.parts.values(), model.statistics.to_arrays())
    return all(np.isfinite(array).all() for group in groups for array in group.values())
