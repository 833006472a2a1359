"""Adds units to a readout's adapter, and extends every label's statistics to them."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import reduce

import numpy as np

from ebll_ros.masks.lesson import spread_out
from ebll_ros.progress import Progress
from ebll_ros.readout.adapter import Adapter, CellMoments
from ebll_ros.readout.readout import Readout, ReadoutKind
from ebll_ros.readout.statistics import ClassStatistics, Drift, Floats, Ids
from ebll_ros.readout.streaming_lda import StreamingLDA
from ebll_ros.store.label_parts import label_part
from ebll_ros.store.model_state import ModelState
from ebll_ros.training.adapters.cell_cache import CellCache
from ebll_ros.training.adapters.units import STAGE, trained_units
from ebll_ros.training.update import Update

_UNITS_OF_LABEL, _FEWEST_UNITS = 12, 4
_FITTED_ROWS, _FITTED_CELLS_OF_ROW = 400, 16
_DRAWN_LABELS, _DRAWN_CELLS = 64, 256
_MOST_MEASURED, _CHUNK = 4096, 2048
_RIDGE = 0.01
_RANKING_SHRINKAGE = 0.003


class AdapterGrowth:
    """For one readout of `model`, after the training that gave `update`.

    `cells` are those of the lesson's views, and `features` gives the readout's features of some of
    their rows, as they are without growth. The first `early` of those come before the adapter's.
    """

    def __init__(
        self,
        kind: ReadoutKind,
        model: ModelState,
        update: Update,
        cells: CellCache,
        features: Callable[[Sequence[int]], Floats],
        early: int,
    ) -> None:
        self._model, self._update = model, update
        self._cells, self._features = cells, features
        lesson = replace(model, memory=update.lesson).readout(kind)
        self._lesson = replace(lesson, early=early)
        self._labels = np.array(cells.labels)
        self._frames = np.array(cells.frames, np.float32)

    def grown(
        self, most_units: int, progress: Progress, estimates: Mapping[int, CellMoments]
    ) -> Update:
        """The update, with the moments of the lesson's labels and with any new units.

        There are none with `most_units` at 0, or with only one label. `estimates` are the moments
        of old labels that have none stored. A label with neither follows only by regression.
        """
        kind, stored = self._lesson.kind, self._lesson.moments
        new = self._cells.moments()
        own = {**self._update.moments, kind: {label: x.to_arrays() for label, x in new.items()}}
        needed = [label for label in stored if most_units or label in new]
        old = {**estimates} | {label: CellMoments.from_arrays(stored[label]) for label in needed}
        for label in new.keys() & old.keys():
            new[label] = old[label].merged(new[label])
        parts = {label_part(label, kind.moments_part): x.to_arrays() for label, x in new.items()}
        update = replace(self._update, parts={**self._update.parts, **parts}, moments=own)
        if not most_units or len(old | new) < 2:
            return update
        adapter, statistics, drift = self._with_new_units(old, new, most_units, progress)
        return replace(
            update.with_drift(kind, drift),
            parts={**update.parts, kind.adapter_part: adapter._asdict()},
            lesson=update.lesson.with_statistics(kind, statistics),
        )

    def _with_new_units(
        self,
        old_moments: dict[int, CellMoments],
        new_moments: dict[int, CellMoments],
        most_units: int,
        progress: Progress,
    ) -> tuple[Adapter, ClassStatistics, Drift]:
        """The whole adapter, the lesson's statistics with it, and the drift of the old labels."""
        old, lesson = self._old_statistics(), self._lesson.statistics
        share = float(lesson.counts.sum() / (lesson.counts.sum() + old.counts.sum()))
        count = min(round(most_units * share), _UNITS_OF_LABEL * len(new_moments))
        count = min(max(count, _FEWEST_UNITS), self._cells.channels * len(new_moments))
        moments, earlier = old_moments | new_moments, self._lesson.adapter
        units = trained_units(count, self._cells, moments, [*new_moments], earlier, progress)

        progress(STAGE, 1, 1)
        rows = spread_out(range(len(self._cells)), _MOST_MEASURED)
        units = self._scaled(units, old + lesson, rows)
        lesson, inputs = self._measure(units, rows)
        drift = self._drift(units, old_moments, rows, inputs)
        adapter = earlier.joined(units)
        if adapter.units <= most_units:
            return adapter, lesson, drift
        grown = replace(self._lesson, statistics=old.moved(drift) + lesson, adapter=adapter)
        kept, first = _most_useful(grown, most_units), grown.early
        columns = np.r_[:first, first + kept, grown.unit_columns.stop : lesson.dimension]
        pruned = Adapter(adapter.weight[:, kept], adapter.bias[kept])
        return pruned, lesson.only(columns), drift.only(columns)

    def _old_statistics(self) -> ClassStatistics:
        """Those of the earlier lessons, on the trained network."""
        kind = self._lesson.kind
        old = self._model.memory.statistics.get(kind)
        if old is None:
            return ClassStatistics.empty(self._lesson.statistics.dimension)
        return reduce(ClassStatistics.moved, self._update.drifts.get(kind, ()), old)

    def _scaled(self, units: Adapter, known: ClassStatistics, rows: list[int]) -> Adapter:
        """The readout's shrinkage then keeps it from relying on units that are overfitted."""
        outputs = self._cells.pooled(units, rows)
        within = ClassStatistics.of(outputs, self._labels[rows]).scatter.diagonal() / len(rows)
        variances = within + 1e-2 * np.square(outputs).mean(0) + 1e-12
        usual = known.scatter.diagonal().mean() / known.counts.sum()
        factors = (self._lesson.kind.unit_scale**2 * usual / variances) ** 0.25
        return Adapter(units.weight * factors, units.bias * factors)

    @property
    def _input_columns(self) -> Ids:
        """The features from which new units are predicted: the cells' channels, and old units."""
        columns: Ids = np.r_[: self._cells.channels, self._lesson.unit_columns]
        return columns

    def _measure(self, units: Adapter, sample: list[int]) -> tuple[ClassStatistics, Floats]:
        """The lesson's statistics with the new units, and the `_input_columns` of some rows."""
        end = self._lesson.unit_columns.stop
        total: ClassStatistics | None = None
        inputs = []
        for start in range(0, len(self._cells), _CHUNK):
            rows = list(range(start, min(start + _CHUNK, len(self._cells))))
            before = self._features(rows)
            inputs.append(before[np.isin(rows, sample)][:, self._input_columns])
            after = np.hstack([before[:, :end], self._cells.pooled(units, rows), before[:, end:]])
            more = ClassStatistics.of(after, self._labels[rows], self._frames[rows])
            total = total + more if total else more
        assert total
        return total, np.vstack(inputs)

    def _drift(
        self, units: Adapter, old: Mapping[int, CellMoments], rows: list[int], inputs: Floats
    ) -> Drift:
        """Predicts the new units from features that old labels have. `inputs` are those of `rows`.

        The regression is fitted on single cells, and holds for their averages since it is linear.
        Each label's mean is then shifted by the error that its moments reveal.
        """
        adapter = self._lesson.adapter
        size, end = self._lesson.statistics.dimension, self._lesson.unit_columns.stop
        slope, offset = _regression(self._fitted_cells(old), adapter, units)
        errors = self._cells.pooled(units, rows) - inputs @ slope
        shifts = [
            each.expected(units) - np.r_[each.mean, each.expected(adapter)] @ slope - offset
            for each in old.values()
        ]

        def widened(values: Floats) -> Floats:
            """From columns for the new units, to columns for all features."""
            return np.pad(values, ((0, 0), (end, size - end)))

        matrix = np.insert(np.eye(size, dtype=np.float32), [end] * units.units, 0, 1)
        matrix[self._input_columns] += widened(slope)
        residual = ClassStatistics.of(errors, self._labels[rows]).scatter / len(rows)
        return Drift(
            matrix,
            widened(offset[None])[0],
            widened(widened(residual.astype(np.float32)).T),
            np.array([*old], np.int64),
            widened(np.array(shifts, np.float32).reshape(-1, units.units)),
        )

    def _fitted_cells(self, old: Mapping[int, CellMoments]) -> Floats:
        """Some of the lesson's cells, and some that are drawn from old labels' moments."""
        rng, found = np.random.default_rng(0), []
        for cells, weights in self._cells.chunks(spread_out(range(len(self._cells)), _FITTED_ROWS)):
            chosen = weights.multinomial(_FITTED_CELLS_OF_ROW, replacement=True)
            found.append(cells.take_along_dim(chosen[..., None], 1).flatten(0, 1).numpy())
        drawn_from = spread_out(list(old.values()), _DRAWN_LABELS)
        return np.vstack([*found, *(each.drawn(_DRAWN_CELLS, rng) for each in drawn_from)])


def _regression(cells: Floats, adapter: Adapter, units: Adapter) -> tuple[Floats, Floats]:
    """The slope and the offset, by ridge regression on standardised inputs."""
    inputs, outputs = np.hstack([cells, adapter.of_cells(cells)]), units.of_cells(cells)
    centre, scale = inputs.mean(0), inputs.std(0) + 1e-3
    standard = (inputs - centre) / scale
    products = standard.T @ standard + _RIDGE * len(cells) * np.eye(len(scale), dtype=np.float32)
    slope = np.linalg.solve(products, standard.T @ outputs) / scale[:, None]
    return slope, outputs.mean(0) - centre @ slope


def _most_useful(readout: Readout, count: int) -> Ids:
    """The `count` units on which the readout's answers depend most, in their order."""
    statistics, units = readout.statistics, readout.unit_columns
    weight = StreamingLDA.of(statistics, None, 0, _RANKING_SHRINKAGE).weight[units]
    influence = np.square(weight).sum(1) * statistics.scatter.diagonal()[units]
    return np.sort(np.argsort(-influence)[:count])
