"""What is remembered of labels once their images are gone. It holds no picture."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial, reduce

from ebll_ros.readout.cell_samples import (
    cells_from,
    cells_without,
    channels_of,
    merged_cells,
    moved_cells,
)
from ebll_ros.readout.contributions import (
    Contributions,
    Key,
    contributions_of,
    subtracted,
    transformed,
)
from ebll_ros.readout.heads import Arrays
from ebll_ros.readout.negatives import (
    merged_negatives,
    moved_negatives,
    negatives_from,
    without_origin,
)
from ebll_ros.readout.origins import origin_of
from ebll_ros.readout.readout import OBJECT, ReadoutKind
from ebll_ros.readout.statistics import BACKGROUND, ClassStatistics, Drift, Floats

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
    contributions: Mapping[ReadoutKind, Contributions] = field(default_factory=dict)
    """Each lesson's part in `statistics`. They are read only to make a new version."""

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
        contributions = {
            kind: self.contributions.get(kind, ()) + later.contributions.get(kind, ())
            for kind in self.contributions.keys() | later.contributions.keys()
        }
        in_scenes = self.in_scenes | later.in_scenes
        return LabelMemory(statistics, cells, in_scenes, negatives, contributions)

    def with_statistics(self, kind: ReadoutKind, statistics: ClassStatistics) -> LabelMemory:
        return replace(self, statistics={**self.statistics, kind: statistics})

    def transformed(
        self, kind: ReadoutKind, transform: Callable[[ClassStatistics], ClassStatistics]
    ) -> LabelMemory:
        """With other features for one readout. See `contributions.transformed`."""
        statistics, own = transformed(
            self.statistics[kind], self.contributions.get(kind, ()), transform
        )
        contributions = {**self.contributions, kind: own} if own else self.contributions
        return replace(self.with_statistics(kind, statistics), contributions=contributions)

    def with_mean(self, kind: ReadoutKind, label: int, mean: Floats) -> LabelMemory:
        def shifted(statistics: ClassStatistics) -> ClassStatistics:
            means = statistics.means.copy()
            means[statistics.labels == label] = mean
            return replace(statistics, means=means)

        return self.transformed(kind, shifted)

    def attributed_to(
        self, lesson: str, moments: Mapping[ReadoutKind, Mapping[int, Arrays]] | None = None
    ) -> LabelMemory:
        """One lesson's memory, marked so that it can be taken out of a sum again."""
        origin = origin_of(lesson)
        return replace(
            self,
            cells={label: cells_from(arrays, origin) for label, arrays in self.cells.items()},
            negatives=negatives_from(self.negatives, origin),
            contributions={
                kind: contributions_of(lesson, each, (moments or {}).get(kind, {}))
                for kind, each in self.statistics.items()
            },
        )

    def without_contributions(
        self, removed: Collection[Key], remainders: Collection[int]
    ) -> LabelMemory:
        """See `contributions.subtracted`. A label that is left with no object loses its cells."""
        statistics = {
            kind: subtracted(each, self.contributions.get(kind, ()), removed, remainders)
            for kind, each in self.statistics.items()
        }
        contributions = {
            kind: tuple(each for each in own if each.key not in removed)
            for kind, own in self.contributions.items()
        }
        after = replace(self, statistics=statistics, contributions=contributions)
        gone = set(self.object_labels) - set(after.object_labels)
        return replace(after, cells={x: own for x, own in self.cells.items() if x not in gone})

    def without_origin(self, origin: int, labels: Collection[int] | None) -> LabelMemory:
        """Without one lesson's cells and negative examples: for `labels`, or for all."""
        cells = {
            label: cells_without(arrays, origin) if labels is None or label in labels else arrays
            for label, arrays in self.cells.items()
        }
        return replace(self, cells=cells, negatives=without_origin(self.negatives, origin, labels))

    def keeping(self, labels: Collection[int]) -> LabelMemory:
        """Forget all other labels. The background stays."""
        kept = {BACKGROUND, *labels}
        gone = {x for each in self.statistics.values() for x in each.labels.tolist()} - kept
        keys = {x.key for own in self.contributions.values() for x in own if x.label in gone}
        return replace(
            self.without_contributions(keys, gone) if gone else self,
            cells={label: arrays for label, arrays in self.cells.items() if label in kept},
            in_scenes=self.in_scenes & kept,
            negatives={label: arrays for label, arrays in self.negatives.items() if label in kept},
        )

    def relabelled(self, ids: Mapping[int, int]) -> LabelMemory:
        """`ids` gives each label's new ID, and the background's."""
        return LabelMemory(
            {kind: each.relabelled(ids) for kind, each in self.statistics.items()},
            {ids[label]: arrays for label, arrays in self.cells.items()},
            frozenset(ids[label] for label in self.in_scenes),
            {ids[label]: arrays for label, arrays in self.negatives.items()},
            {
                kind: tuple(each._replace(label=ids[each.label]) for each in own)
                for kind, own in self.contributions.items()
            },
        )

    def moved(self, drifts: Drifts, cell_drift: Drift | None = None) -> LabelMemory:
        """An estimate of this memory on a network that has been trained since."""
        memory = self
        for kind in self.statistics:
            if drifts.get(kind):
                memory = memory.transformed(
                    kind, partial(reduce, ClassStatistics.moved, drifts[kind])
                )
        cells = moved_cells(self.cells, cell_drift)
        return replace(memory, cells=cells, negatives=moved_negatives(self.negatives, cell_drift))
