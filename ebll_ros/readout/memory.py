"""What is remembered of labels once their images are gone. It holds no picture."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import reduce

from ebll_ros.readout.cell_samples import channels_of, merged_cells, moved_cells
from ebll_ros.readout.heads import Arrays
from ebll_ros.readout.negatives import merged_negatives, moved_negatives
from ebll_ros.readout.readout import OBJECT, ReadoutKind
from ebll_ros.readout.statistics import BACKGROUND, ClassStatistics, Drift

Drifts = Mapping[ReadoutKind, Sequence[Drift]]
"""For each readout, the changes of its features in the order in which they happened."""


@dataclass(frozen=True)
class LabelMemory:
    """Of one lesson, or of all that a version holds: memories on the same network add up."""

    statistics: Mapping[ReadoutKind, ClassStatistics] = field(default_factory=dict)
    """For each readout that has been given any frame."""
    cells: Mapping[int, Arrays] = field(default_factory=dict)
    """`CellSamples.packed` for each label and the background, for the locator to rehearse."""
    in_scenes: frozenset[int] = frozenset()
    """The labels with a lesson of mostly scenery, whose whole-picture features thus mislead."""
    negatives: Mapping[int, Arrays] = field(default_factory=dict)
    """For some labels, things that resemble them and are not them."""

    @property
    def object_labels(self) -> list[int]:
        """The labels that were cut out of their frames. A locator needs at least one."""
        return self.statistics[OBJECT].labels.tolist() if OBJECT in self.statistics else []

    @property
    def cell_channels(self) -> int:
        # The background has the lowest ID, and by far the most cells to read.
        return channels_of(self.cells[max(self.cells)])

    def __add__(self, later: LabelMemory) -> LabelMemory:
        statistics = dict(self.statistics)
        for kind, more in later.statistics.items():
            statistics[kind] = statistics[kind] + more if kind in statistics else more
        cells = merged_cells(self.cells, later.cells)
        negatives = merged_negatives(self.negatives, later.negatives)
        return LabelMemory(statistics, cells, self.in_scenes | later.in_scenes, negatives)

    def with_statistics(self, kind: ReadoutKind, statistics: ClassStatistics) -> LabelMemory:
        return replace(self, statistics={**self.statistics, kind: statistics})

    def keeping(self, labels: Collection[int]) -> LabelMemory:
        """Forget all other labels. The background stays."""
        kept = {BACKGROUND, *labels}
        return LabelMemory(
            {kind: each.keeping(kept) for kind, each in self.statistics.items()},
            {label: arrays for label, arrays in self.cells.items() if label in kept},
            self.in_scenes & kept,
            {label: arrays for label, arrays in self.negatives.items() if label in kept},
        )

    def relabelled(self, ids: Mapping[int, int]) -> LabelMemory:
        """`ids` gives each label's new ID, and the background's."""
        return LabelMemory(
            {kind: each.relabelled(ids) for kind, each in self.statistics.items()},
            {ids[label]: arrays for label, arrays in self.cells.items()},
            frozenset(ids[label] for label in self.in_scenes),
            {ids[label]: arrays for label, arrays in self.negatives.items()},
        )

    def moved(self, drifts: Drifts, cell_drift: Drift | None = None) -> LabelMemory:
        """An estimate of this memory on a network that has been trained since."""
        statistics = {
            kind: reduce(ClassStatistics.moved, drifts.get(kind, ()), each)
            for kind, each in self.statistics.items()
        }
        cells = moved_cells(self.cells, cell_drift)
        negatives = moved_negatives(self.negatives, cell_drift)
        return LabelMemory(statistics, cells, self.in_scenes, negatives)
