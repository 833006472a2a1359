"""What goes into a training, and what comes out. Neither needs torch."""

from __future__ import annotations

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import safetensors.numpy
from safetensors import SafetensorError, safe_open

from ebll_ros.errors import EbllError
from ebll_ros.images.frame import Rgb
from ebll_ros.readout.statistics import BACKGROUND, ClassStatistics, Drift, Ids
from ebll_ros.store.catalog import PRETRAINED_TASK
from ebll_ros.store.files import write_whole
from ebll_ros.store.model_state import NETWORK_PREFIX, Arrays, ModelState


class Lesson(NamedTuple):
    """Frames at the network's size, with a label ID each."""

    task: int
    images: Sequence[Rgb]
    labels: Ids


@dataclass(frozen=True)
class Update:
    """Changed parts, the lesson's statistics on the new network, and how the old ones move."""

    parts: Mapping[str, Arrays]
    statistics: ClassStatistics
    drift: Drift | None = None
    notes: tuple[str, ...] = ()

    def apply(self, model: ModelState) -> ModelState:
        """Leaves out any label or task that `model` has forgotten since the training began."""
        lesson = self.statistics.keeping({BACKGROUND, *model.catalog.labels})
        tasks = {PRETRAINED_TASK, *model.catalog.tasks}
        parts = {name: part for name, part in self.parts.items() if _task_of(name) in tasks}
        statistics = model.statistics.moved(self.drift) + lesson
        return replace(model, parts={**model.parts, **parts}, statistics=statistics)

    def save(self, path: Path) -> None:
        groups = {**self.parts, "statistics": self.statistics.to_arrays()}
        groups["drift"] = vars(self.drift) if self.drift else {}
        arrays = {
            f"{group}/{name}": np.asarray(array, order="C")
            for group, members in groups.items()
            for name, array in members.items()
        }
        write_whole(path, safetensors.numpy.save(arrays, {"notes": json.dumps(self.notes)}))

    @classmethod
    def load(cls, path: Path) -> Update:
        groups: dict[str, dict[str, Any]] = {}
        try:
            with safe_open(path, "numpy") as file:
                notes = json.loads(file.metadata()["notes"])
                for key in file.keys():  # noqa: SIM118 (it is not a mapping)
                    group, _, name = key.partition("/")
                    groups.setdefault(group, {})[name] = file.get_tensor(key)
        except (OSError, SafetensorError) as error:
            raise EbllError(f"Cannot read the training's result {path}: {error}") from error
        statistics = ClassStatistics.from_arrays(groups.pop("statistics"))
        drift = groups.pop("drift", None)
        return cls(groups, statistics, Drift(**drift) if drift else None, tuple(notes))


def _task_of(part: str) -> int:
    """Parts that serve every task count as the pretrained one's, which is never forgotten."""
    suffix = part.rpartition(".")[2]
    serves_one = suffix.isdigit() and not part.startswith(NETWORK_PREFIX)
    return int(suffix) if serves_one else PRETRAINED_TASK
