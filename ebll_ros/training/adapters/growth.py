"""Adds units to a readout's adapter, and extends every label's statistics to them.

A readout's features are the early stages' outputs, then the adapter's, then the last stage's.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from ebll_ros.masks.lesson import spread_out
from ebll_ros.progress import Progress
from ebll_ros.readout.adapter import OBJECT_ADAPTER, PICTURE_ADAPTER, Adapter, CellMoments
from ebll_ros.readout.statistics import ClassStatistics, Drift, Floats
from ebll_ros.readout.streaming_lda import StreamingLDA
from ebll_ros.store.label_parts import OBJECT_MOMENTS, PICTURE_MOMENTS, label_part, label_parts
from ebll_ros.store.model_state import Arrays, ModelState
from ebll_ros.training.adapters.cell_cache import CellCache
from ebll_ros.training.adapters.units import STAGE, trained_units

_UNITS_OF_LABEL, _FEWEST_UNITS = 12, 4
_FITTED_ROWS, _FITTED_CELLS_OF_ROW = 400, 16
_DRAWN_LABELS, _DRAWN_CELLS = 64, 256
_MOST_MEASURED, _CHUNK = 4096, 2048
_RIDGE = 0.01


class AdapterKind(NamedTuple):
    """Its stored parts' names, and how much a unit varies, as a share of how other features do."""

    part: str
    moments: str
    scale: float


FOR_PICTURES = AdapterKind(PICTURE_ADAPTER, PICTURE_MOMENTS, 0.15)
FOR_OBJECTS = AdapterKind(OBJECT_ADAPTER, OBJECT_MOMENTS, 0.5)


class Growth(NamedTuple):
    """`statistics` are the lesson's, and `drift` extends those of the old labels likewise."""

    parts: dict[str, Arrays]
    statistics: ClassStatistics
    drift: Drift | None = None


class AdapterGrowth:
    """`features` gives the readout's features of some rows of `cells`, as they are without growth.

    The last stage has `last` of those features. `estimates` are the moments of old labels that
    have none stored. A label with neither follows only by regression.
    """

    def __init__(
        self,
        kind: AdapterKind,
        model: ModelState,
        cells: CellCache,
        features: Callable[[Sequence[int]], Floats],
        last: int,
        estimates: Mapping[int, CellMoments],
    ) -> None:
        self._kind, self._cells, self._features, self._last = kind, cells, features, last
        self._adapter = Adapter.among(model.parts, kind.part)
        stored = label_parts(model.parts, kind.moments)
        self._old = {**estimates} | {key: CellMoments.from_arrays(x) for key, x in stored.items()}
        self._new = cells.moments()
        for label in self._new.keys() & self._old.keys():
            self._new[label] = self._old[label].merged(self._new[label])
        self._labels, self._frames = np.array(cells.labels), np.array(cells.frames, np.float32)

    def grown(
        self, old: ClassStatistics, lesson: ClassStatistics, most_units: int, progress: Progress
    ) -> Growth:
        """With `most_units` at 0, or only one label, it just stores the lesson's moments."""
        parts = {label_part(key, self._kind.moments): x.to_arrays() for key, x in self._new.items()}
        moments = self._old | self._new
        if not most_units or len(moments) < 2:
            return Growth(parts, lesson)
        share = float(lesson.counts.sum() / (lesson.counts.sum() + old.counts.sum()))
        count = min(round(most_units * share), _UNITS_OF_LABEL * len(self._new))
        count = min(max(count, _FEWEST_UNITS), self._cells.channels * len(self._new))
        units = trained_units(count, self._cells, moments, [*self._new], self._adapter, progress)

        progress(STAGE, 1, 1)
        rows = spread_out(range(len(self._cells)), _MOST_MEASURED)
        units = self._scaled(units, old + lesson, rows)
        end = lesson.dimension - self._last
        drift, lesson = self._drift(units, old, end, rows), self._statistics(units, end)
        adapter = self._adapter.joined(units)
        if adapter.units > most_units:
            first = end - self._adapter.units
            kept = _most_useful(old.moved(drift) + lesson, first, adapter.units, most_units)
            columns = np.r_[:first, first + kept, first + adapter.units : lesson.dimension]
            adapter = Adapter(adapter.weight[:, kept], adapter.bias[kept])
            drift, lesson = drift.only(columns), lesson.only(columns)
        return Growth(parts | {self._kind.part: adapter._asdict()}, lesson, drift)

    def _scaled(self, units: Adapter, known: ClassStatistics, rows: list[int]) -> Adapter:
        """The readout's shrinkage then keeps it from trusting units that were fitted too well."""
        outputs = self._cells.pooled(units, rows)
        within = ClassStatistics.of(outputs, self._labels[rows]).scatter.diagonal() / len(rows)
        variances = within + 1e-2 * np.square(outputs).mean(0) + 1e-12
        usual = known.scatter.diagonal().mean() / known.counts.sum()
        factors = (self._kind.scale**2 * usual / variances) ** 0.25
        return Adapter(units.weight * factors, units.bias * factors)

    def _statistics(self, units: Adapter, end: int) -> ClassStatistics:
        total: ClassStatistics | None = None
        for start in range(0, len(self._cells), _CHUNK):
            rows = list(range(start, min(start + _CHUNK, len(self._cells))))
            before = self._features(rows)
            after = np.hstack([before[:, :end], self._cells.pooled(units, rows), before[:, end:]])
            more = ClassStatistics.of(after, self._labels[rows], self._frames[rows])
            total = total + more if total else more
        assert total
        return total

    def _drift(self, units: Adapter, old: ClassStatistics, end: int, rows: list[int]) -> Drift:
        """Predicts the new units from the cells' channels and the old units, which are all known.

        The regression is fitted on single cells, and holds for their averages since it is linear.
        Each label's mean is then shifted by the error that its moments reveal.
        """
        adapter, size = self._adapter, old.dimension
        slope, offset = _regression(self._fitted_cells(), adapter, units)
        known = np.r_[: self._cells.channels, end - adapter.units : end]
        errors = self._cells.pooled(units, rows) - self._features(rows)[:, known] @ slope
        shifts = [
            each.expected(units) - np.r_[each.mean, each.expected(adapter)] @ slope - offset
            for each in self._old.values()
        ]

        def widened(values: Floats) -> Floats:
            """From columns for the new units, to columns for all features."""
            return np.pad(values, ((0, 0), (end, size - end)))

        matrix = np.insert(np.eye(size, dtype=np.float32), [end] * units.units, 0, 1)
        matrix[known] += widened(slope)
        residual = ClassStatistics.of(errors, self._labels[rows]).scatter / len(rows)
        return Drift(
            matrix,
            widened(offset[None])[0],
            widened(widened(residual.astype(np.float32)).T),
            np.array([*self._old], np.int64),
            widened(np.array(shifts, np.float32).reshape(-1, units.units)),
        )

    def _fitted_cells(self) -> Floats:
        """Some of the lesson's cells, and some that are drawn from old labels' moments."""
        rng, found = np.random.default_rng(0), []
        for cells, weights in self._cells.chunks(spread_out(range(len(self._cells)), _FITTED_ROWS)):
            chosen = weights.multinomial(_FITTED_CELLS_OF_ROW, replacement=True)
            found.append(cells.take_along_dim(chosen[..., None], 1).flatten(0, 1).numpy())
        old = spread_out(list(self._old.values()), _DRAWN_LABELS)
        return np.vstack([*found, *(each.drawn(_DRAWN_CELLS, rng) for each in old)])


def _regression(cells: Floats, adapter: Adapter, units: Adapter) -> tuple[Floats, Floats]:
    """The slope and the offset, by ridge regression on standardised inputs."""
    inputs, outputs = np.hstack([cells, adapter.of_cells(cells)]), units.of_cells(cells)
    centre, scale = inputs.mean(0), inputs.std(0) + 1e-3
    standard = (inputs - centre) / scale
    products = standard.T @ standard + _RIDGE * len(cells) * np.eye(len(scale), dtype=np.float32)
    slope = np.linalg.solve(products, standard.T @ outputs) / scale[:, None]
    return slope, outputs.mean(0) - centre @ slope


def _most_useful(statistics: ClassStatistics, first: int, units: int, count: int) -> np.ndarray:
    """The `count` units on which the readout's answers depend most, in their order."""
    own = slice(first, first + units)
    weight = StreamingLDA.of_objects(statistics, 0).weight[own]
    influence = np.square(weight).sum(1) * statistics.scatter.diagonal()[own]
    return np.sort(np.argsort(-influence)[:count])
