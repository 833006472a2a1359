"""Single cells with the locator's targets: what it trains on, and what is kept for rehearsal.

A label keeps a few hundred, drawn from about a hundred pictures. They do not record which picture
they come from, nor their place in it.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ebll_ros.images.boxes import box_of, cell_centres, coverage
from ebll_ros.images.frame import Mask
from ebll_ros.readout.heads import Arrays
from ebll_ros.readout.locator import OFFSET_SCALE
from ebll_ros.readout.origins import ORIGIN, origins_in
from ebll_ros.readout.statistics import BACKGROUND, Drift, Floats, Ids

_KEPT_OF_LABEL, _KEPT_OF_BACKGROUND = 384, 4096
_LEAST_SHARE_OF_LESSON = 0.04
_MOST_CLIPPED = 0.01
_FULL_COVERAGE = 2 / 3
"""A cell that is covered this far counts as wholly on the object."""


class CellSamples(NamedTuple):
    features: Floats
    """N x C."""
    targets: Floats
    """N x 5: how far the cell is on its object, the offset to the box's centre, the log size."""

    def sample(self, count: int, rng: np.random.Generator) -> CellSamples:
        """At most `count`, in random order."""
        rows = rng.permutation(len(self.features))[:count]
        return CellSamples(self.features[rows], self.targets[rows])

    def packed(
        self, label: int, lessons: int = 1, origins: Ids | None = None, like: Arrays | None = None
    ) -> Arrays:
        """The share that is kept for `label`, with one byte for each feature.

        Given a packed sample to be `like`, the features are clipped to its range.
        """
        rows = np.random.default_rng(0).permutation(len(self.features))[: _kept(label)]
        features, targets = self.features[rows], self.targets[rows]
        low = like["low"] if like else features.min(0)
        step = like["step"] if like else (features.max(0) - low) / 255 + np.float32(1e-12)
        steps = np.rint((features - low) / step).clip(0, 255).astype(np.uint8)
        scale = {"low": low, "step": step, "lessons": np.array([lessons])}
        arrays = {"steps": steps, "targets": targets.astype(np.float16), **scale}
        return arrays if origins is None else {**arrays, ORIGIN: origins[rows]}


def _kept(label: int) -> int:
    return _KEPT_OF_BACKGROUND if label == BACKGROUND else _KEPT_OF_LABEL


class MergedCells(Mapping[str, NDArray[Any]]):
    """Two packed samples as one, in which each lesson has an equal share.

    They are read and merged on first access, which the classifier never makes.
    """

    def __init__(self, label: int, earlier: Arrays, later: Arrays) -> None:
        self._label, self._parts = label, (earlier, later)

    @cached_property
    def _arrays(self) -> Arrays:
        earlier, later = self._parts
        lessons = int(earlier["lessons"][0] + later["lessons"][0])
        share = max(int(later["lessons"][0]) / lessons, _LEAST_SHARE_OF_LESSON)
        room = _kept(self._label)
        new = unpacked(later, slice(max(round(share * room), room - len(earlier["steps"]))))
        old = unpacked(earlier, slice(room - len(new.features)))
        origins = np.r_[
            _origins(earlier)[: len(old.features)], _origins(later)[: len(new.features)]
        ]
        # With the same range, the earlier cells keep their bytes, which a robot's patch reuses.
        steps = (new.features - earlier["low"]) / earlier["step"]
        like = earlier if np.mean((steps < 0) | (steps > 255)) < _MOST_CLIPPED else None
        return joined([old, new]).packed(self._label, lessons, origins, like)

    def half_from_each(self, count: int) -> CellSamples:
        """At most `count` cells, half of them from the later lesson. It needs no merge."""
        return joined(sampled(each, count // 2) for each in self._parts)

    @property
    def channels(self) -> int:
        return channels_of(self._parts[1])

    def __getitem__(self, name: str) -> NDArray[Any]:
        return self._arrays[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._arrays)

    def __len__(self) -> int:
        return len(self._arrays)


def merged_cells(earlier: Mapping[int, Arrays], later: Mapping[int, Arrays]) -> dict[int, Arrays]:
    """Both are packed samples by label."""
    cells = {**earlier, **later}
    for label in earlier.keys() & later.keys():
        cells[label] = MergedCells(label, earlier[label], later[label])
    return cells


def moved_cells(cells: Mapping[int, Arrays], drift: Drift | None) -> Mapping[int, Arrays]:
    """An estimate of packed samples on a network that has been trained since."""
    if drift is None:
        return cells
    moved = {}
    for label, arrays in cells.items():
        features, targets = unpacked(arrays)
        samples = CellSamples(features @ drift.matrix + drift.offset, targets)
        moved[label] = samples.packed(label, int(arrays["lessons"][0]), _origins(arrays))
    return moved


def cells_from(arrays: Arrays, origin: int) -> Arrays:
    return {**arrays, ORIGIN: np.full(len(arrays["steps"]), origin, np.int64)}


def cells_without(arrays: Arrays, origin: int) -> Arrays:
    """If all are of this origin, they stay: the locator needs some, and a later lesson has more."""
    rows = _origins(arrays) != origin
    if rows.all() or not rows.any():
        return arrays
    kept = {name: arrays[name][rows] for name in ("steps", "targets", ORIGIN)}
    return {**arrays, **kept, "lessons": np.maximum(arrays["lessons"] - 1, 1)}


def _origins(arrays: Arrays) -> Ids:
    return origins_in(arrays, len(arrays["steps"]))


def channels_of(arrays: Arrays) -> int:
    """How many features each cell of a packed sample has. It needs no merge."""
    return arrays.channels if isinstance(arrays, MergedCells) else len(arrays["low"])


def unpacked(arrays: Arrays, rows: slice = slice(None)) -> CellSamples:
    """The samples are stored in random order, so any slice of them is a fair sample."""
    features = arrays["steps"][rows] * arrays["step"] + arrays["low"]
    return CellSamples(features, arrays["targets"][rows].astype(np.float32))


def sampled(arrays: Arrays, count: int) -> CellSamples:
    """At most `count` cells, quickly. Recent lessons may have more than their share of them."""
    if isinstance(arrays, MergedCells):
        return arrays.half_from_each(count)
    return unpacked(arrays, slice(count))


def joined(samples: Iterable[CellSamples]) -> CellSamples:
    return CellSamples(*map(np.concatenate, zip(*samples, strict=True)))


def labelled_cells(cells: Floats, objects: Sequence[tuple[int, Mask]]) -> tuple[CellSamples, Ids]:
    """One picture's G x G x C `cells`, and the label of the object that covers most of each."""
    side = len(cells)
    labels = np.full(side**2, BACKGROUND)
    targets = np.zeros((side**2, 5), np.float32)
    for label, mask in objects:
        shares, box = coverage(mask, side), box_of(mask)
        rows = shares > targets[:, 0]
        if rows.any():
            labels[rows] = label
            targets[rows, 0] = shares[rows]
            targets[rows, 1:3] = ((box[:2] + box[2:]) / 2 - cell_centres(side)[rows]) * OFFSET_SCALE
            targets[rows, 3:] = np.log(box[2:] - box[:2])
    targets[:, 0] = np.minimum(targets[:, 0] / _FULL_COVERAGE, 1)
    return CellSamples(cells.reshape(side**2, -1), targets), labels
