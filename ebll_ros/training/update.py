"""What goes into a training, and what comes out. Neither needs torch."""

from __future__ import annotations

import json
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from types import MappingProxyType
from typing import Any, NamedTuple

import numpy as np
import safetensors.numpy
from safetensors import SafetensorError, safe_open

from ebll_ros.errors import EbllError
from ebll_ros.images.frame import Rgb
from ebll_ros.readout.memory import Drifts, LabelMemory
from ebll_ros.readout.readout import READOUT_KINDS, ReadoutKind
from ebll_ros.readout.statistics import ClassStatistics, Drift, Ids
from ebll_ros.store.files import write_atomically
from ebll_ros.store.kept_cutouts import Cutouts
from ebll_ros.store.manifest import Manifest
from ebll_ros.store.model_state import Arrays, ModelState, is_needed
from ebll_ros.store.version import network_parts

_Sections = Mapping[str, Mapping[str, Arrays]]
"""An update's file holds arrays under names of the form SECTION/GROUP/ARRAY."""


class Lesson(NamedTuple):
    """Frames at the network's size, with a label ID each. `in_scenes`: they are mostly scenery."""

    task: int
    images: Sequence[Rgb]
    labels: Ids
    in_scenes: bool = False
    cutouts: Cutouts = MappingProxyType({})
    places: Sequence[Rgb] = ()
    """The frames' scenery, without their objects."""


@dataclass(frozen=True)
class Update:
    """What one training changed."""

    parts: Mapping[str, Arrays]
    """New weights."""
    lesson: LabelMemory
    """The lesson's own memory, on the new network."""
    drifts: Drifts = field(default_factory=dict)
    """They move the old labels to the new network, and then extend them to an adapter's units."""
    cell_drift: Drift | None = None
    locator: Arrays | None = None
    located: frozenset[int] = frozenset()
    """The labels that `locator` was trained on."""
    elsewhere: Sequence[tuple[int, Rgb]] = ()
    """The lesson's holdout objects with their labels, pasted over other scenery."""
    notes: tuple[str, ...] = ()
    summary: str = ""
    """What came of training the network."""
    moments: Mapping[ReadoutKind, Mapping[int, Arrays]] = field(default_factory=dict)
    """The lesson's own `CellMoments`, by label. Those in `parts` include earlier lessons'."""
    started_from: Mapping[str, str] = field(default_factory=dict)
    """The checksums of the network before the training, and of the parts that it replaces. A part
    that did not exist has an empty one."""

    def with_drift(self, kind: ReadoutKind, drift: Drift | None) -> Update:
        """With one more change of a readout's features, after those that it has."""
        if drift is None:
            return self
        return replace(self, drifts={**self.drifts, kind: (*self.drifts.get(kind, ()), drift)})

    def starting_from(self, base: Manifest) -> Update:
        names = {*network_parts(base), *self.parts}
        return replace(self, started_from={name: base.parts.get(name, "") for name in names})

    def fits(self, base: Manifest) -> bool:
        """Whether `base` still has the weights that the training started from."""
        return bool(self.started_from) and all(
            base.parts.get(name, "") == digest
            for name, digest in self.started_from.items()
            if is_needed(name, base.catalog)
        )

    def apply(self, model: ModelState) -> ModelState:
        """Leaves out any label or task that `model` has forgotten since the training began."""
        parts = {name: x for name, x in self.parts.items() if is_needed(name, model.catalog)}
        earlier = model.memory.moved(self.drifts, self.cell_drift)
        return replace(
            model,
            parts={**model.parts, **parts},
            memory=earlier + self.lesson.keeping(model.catalog.labels),
            locator=self.locator or model.locator,
        )

    def save(self, path: Path) -> None:
        arrays = {
            f"{section}/{group}/{name}": np.asarray(array, order="C")
            for section, groups in self._sections().items()
            for group, members in groups.items()
            for name, array in members.items()
        }
        record = {
            "in_scenes": sorted(self.lesson.in_scenes),
            "located": sorted(self.located),
            "elsewhere": [label for label, _ in self.elsewhere],
            "notes": self.notes,
            "summary": self.summary,
            "started_from": self.started_from,
        }
        write_atomically(path, safetensors.numpy.save(arrays, {"record": json.dumps(record)}))

    def _sections(self) -> _Sections:
        sections: dict[str, Mapping[str, Arrays]] = {
            "parts": self.parts,
            "statistics": {kind.name: x.to_arrays() for kind, x in self.lesson.statistics.items()},
            "cells": {str(label): arrays for label, arrays in self.lesson.cells.items()},
            "negatives": {str(label): x for label, x in self.lesson.negatives.items()},
            "objects": {
                "cell_drift": vars(self.cell_drift) if self.cell_drift else {},
                "locator": self.locator or {},
                "elsewhere": {str(i): pixels for i, (_, pixels) in enumerate(self.elsewhere)},
            },
        }
        for kind, drifts in self.drifts.items():
            sections[f"{kind.name} drifts"] = {str(i): vars(each) for i, each in enumerate(drifts)}
        for kind, moments in self.moments.items():
            sections[f"{kind.name} moments"] = {str(label): x for label, x in moments.items()}
        return sections

    @classmethod
    def load(cls, path: Path) -> Update:
        sections, record = _read(path)
        objects = sections["objects"]
        statistics, drifts, moments = {}, {}, {}
        for kind in READOUT_KINDS:
            if kind.name in sections["statistics"]:
                statistics[kind] = ClassStatistics.from_arrays(sections["statistics"][kind.name])
            stored = sections[f"{kind.name} drifts"]
            drifts[kind] = [Drift(**stored[str(index)]) for index in range(len(stored))]
            moments[kind] = {int(x): own for x, own in sections[f"{kind.name} moments"].items()}
        cells = {int(label): arrays for label, arrays in sections["cells"].items()}
        negatives = {int(label): arrays for label, arrays in sections["negatives"].items()}
        return cls(
            parts=sections["parts"],
            lesson=LabelMemory(statistics, cells, frozenset(record["in_scenes"]), negatives),
            drifts=drifts,
            cell_drift=Drift(**objects["cell_drift"]) if "cell_drift" in objects else None,
            locator=objects.get("locator"),
            located=frozenset(record["located"]),
            elsewhere=[
                (label, objects["elsewhere"][str(index)])
                for index, label in enumerate(record["elsewhere"])
            ],
            notes=tuple(record["notes"]),
            summary=record.get("summary", ""),
            moments=moments,
            started_from=record["started_from"],
        )


def _read(path: Path) -> tuple[_Sections, dict[str, Any]]:
    sections: defaultdict[str, dict[str, dict[str, Any]]] = defaultdict(dict)
    try:
        with safe_open(path, "numpy") as file:
            record = json.loads(file.metadata()["record"])
            for key in file.keys():  # noqa: SIM118 (it is not a mapping)
                section, group, name = key.split("/", 2)
                sections[section].setdefault(group, {})[name] = file.get_tensor(key)
    except (OSError, SafetensorError, KeyError) as error:
        raise EbllError(f"Cannot read the training's result {path}: {error}") from error
    return sections, record
