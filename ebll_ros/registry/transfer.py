"""Carries another store's statistics over to this store's network, so that the two can be added.

Both networks are run on the same pictures, and a linear map from their features to ours is fitted,
as after a training. Their adapters are dropped. Their labels' means in our adapters' units follow
exactly from their cell moments.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ebll_ros.engines.plans import Engine
from ebll_ros.errors import EbllError
from ebll_ros.evaluation.evaluator import Evaluator
from ebll_ros.evaluation.gate import resemblance
from ebll_ros.images.augment import augmented
from ebll_ros.images.drawn import draw_object
from ebll_ros.images.frame import Rgb
from ebll_ros.masks.lesson import spread_out
from ebll_ros.progress import Progress
from ebll_ros.readout.adapter import OBJECT_ADAPTER, PICTURE_ADAPTER, Adapter, CellMoments
from ebll_ros.readout.cell_samples import unpacked
from ebll_ros.readout.drift import DriftFit
from ebll_ros.readout.scores import prior_of
from ebll_ros.readout.statistics import ClassStatistics, Drift, Floats
from ebll_ros.store.label_parts import OBJECT_MOMENTS, PICTURE_MOMENTS, label_of, label_parts
from ebll_ros.store.model_state import NETWORK_PREFIX, ModelState
from ebll_ros.store.version import network_key, network_parts

MOST_FRAMES = 256
_PICTURES, _FEWEST_FRAMES = 512, 32
_CELLS_OF_PICTURE = 16
_LEAST_RESEMBLANCE = 0.5
"""Training hardly changes the features, and those of unrelated networks do not correlate at all."""
_RIDGE = 0.1
_STAGE = "comparing the networks"


class _Features(NamedTuple):
    """One network's features of some pictures, without those of its adapters."""

    pictures: Floats
    objects: Floats
    cells: Floats


def on_our_network(
    theirs: ModelState,
    ours: ModelState,
    evaluator: Evaluator,
    frames: Sequence[Rgb],
    progress: Progress,
) -> ModelState:
    """`frames` are camera pictures at the network's size. Drawn ones make up a lack."""
    if network_key(theirs) == network_key(ours):
        return theirs
    of_pictures = of_objects = of_cells = None
    moments_hold = True
    if _backbone(theirs) != _backbone(ours):
        pictures = _pictures(frames, ours.architecture.image_size)
        old, new = (_features(x, evaluator.engine(x), pictures, progress) for x in (theirs, ours))
        _check_origin(old, new, ours)
        of_pictures, of_objects, of_cells = map(_drift, old, new)
        moments_hold = _share_adapted_channels(theirs, old, new)
    parts = {
        name: part
        for name, part in theirs.parts.items()
        if not name.startswith(NETWORK_PREFIX) and (moments_hold or label_of(name) is None)
    }
    early = prior_of(theirs.parts)[1] - Adapter.among(theirs.parts, PICTURE_ADAPTER).units
    statistics = _without_units(theirs.statistics, early, theirs, PICTURE_ADAPTER)
    parts |= {name: ours.parts[name] for name in network_parts(ours)}
    moved = replace(theirs, parts=parts, statistics=statistics.moved(of_pictures))
    if objects := theirs.objects:
        channels = len(next(iter(objects.cells.values()))["low"])
        plain = _without_units(objects.statistics, channels, theirs, OBJECT_ADAPTER)
        objects = replace(objects, statistics=plain).moved(of_objects, of_cells)
        moved = replace(moved, objects=objects)
        known = ours.objects.statistics if ours.objects else None
        adapter = Adapter.among(ours.parts, OBJECT_ADAPTER)
        moments = _moments(moved, OBJECT_MOMENTS, objects.statistics, adapter)
        widened = _with_units(objects.statistics, channels, adapter, moments, known)
        objects = replace(objects, statistics=widened)
    adapter = Adapter.among(ours.parts, PICTURE_ADAPTER)
    moments = _moments(moved, PICTURE_MOMENTS, moved.statistics, adapter)
    statistics = _with_units(moved.statistics, early, adapter, moments, ours.statistics)
    return replace(moved, statistics=statistics, objects=objects)


def _backbone(model: ModelState) -> dict[str, str]:
    parts = network_parts(model).items()
    return {name: x for name, x in parts if name not in (PICTURE_ADAPTER, OBJECT_ADAPTER)}


def _pictures(frames: Sequence[Rgb], size: int) -> list[Rgb]:
    rng = np.random.default_rng(0)
    drawn = range(_PICTURES // 4 if len(frames) < _FEWEST_FRAMES else 0)
    sources = [*frames, *(draw_object(index, rng, (size, size)) for index in drawn)]
    copies = range(_PICTURES - len(sources))
    return [*sources, *(augmented(sources[i % len(sources)], rng) for i in copies)]


def _features(
    model: ModelState, engine: Engine, pictures: Sequence[Rgb], progress: Progress
) -> _Features:
    end, units = prior_of(model.parts)[1], Adapter.among(model.parts, PICTURE_ADAPTER).units
    rng, rows = np.random.default_rng(0), []
    for done, pixels in enumerate(pictures):
        progress(_STAGE, done, len(pictures))
        outputs = engine.run(pixels[None])
        side = outputs.cells.shape[1]
        # Any box stands for an object.
        box, (top, left) = np.zeros((side, side), np.float32), rng.integers(side // 2, size=2)
        box[top : top + 1 + side // 2, left : left + 1 + side // 2] = 1
        cells = outputs.cells.reshape(side**2, -1)[spread_out(range(side**2), _CELLS_OF_PICTURE)]
        whole = np.delete(outputs.embedding, np.s_[end - units : end], 1)
        rows.append((whole, outputs.pooled(0, box.ravel(), Adapter.empty())[None], cells))
    return _Features(*map(np.vstack, zip(*rows, strict=True)))


def _check_origin(theirs: _Features, ours: _Features, model: ModelState) -> None:
    correlation = resemblance(theirs.pictures, ours.pictures, model)
    if correlation < _LEAST_RESEMBLANCE:
        raise EbllError(
            f"The two networks' features correlate only {correlation:.2f}. They started from "
            "different weights, or a training has overwritten one of them."
        )


def _share_adapted_channels(model: ModelState, theirs: _Features, ours: _Features) -> bool:
    """Whether both networks give the same cells, in the channels that `model` has moments of."""
    stored = (label_parts(model.parts, kind) for kind in (PICTURE_MOMENTS, OBJECT_MOMENTS))
    channels = max((len(x["mean"]) for each in stored for x in [*each.values()][:1]), default=0)
    return np.allclose(theirs.cells[:, :channels], ours.cells[:, :channels], atol=1e-3)


def _drift(old: Floats, new: Floats) -> Drift | None:
    if np.array_equal(old, new):
        return None
    fit = DriftFit(old.shape[1])
    fit.add(old, new)
    return fit.drift()


def _without_units(
    statistics: ClassStatistics, first: int, model: ModelState, adapter: str
) -> ClassStatistics:
    units = Adapter.among(model.parts, adapter).units
    return statistics.only(np.r_[:first, first + units : statistics.dimension])


def _moments(
    model: ModelState, kind: str, statistics: ClassStatistics, adapter: Adapter
) -> dict[int, CellMoments]:
    """For a label that was never trained on, the covariance is that of its kept cells."""
    stored, channels, found = label_parts(model.parts, kind), len(adapter.weight), {}
    kept = model.objects.cells if model.objects else {}
    for label, mean in zip(statistics.labels.tolist(), statistics.means, strict=True):
        if label in stored:
            found[label] = CellMoments.from_arrays(stored[label])
        elif label in kept:
            cells, targets = unpacked(kept[label])
            estimate = CellMoments.of(cells[:, :channels], targets[:, 0] + np.float32(1e-3))
            found[label] = estimate._replace(mean=mean[:channels])
    return found


def _with_units(
    statistics: ClassStatistics,
    first: int,
    adapter: Adapter,
    moments: Mapping[int, CellMoments],
    known: ClassStatistics | None,
) -> ClassStatistics:
    """Insert the adapter's units. They are taken to follow the other features as in `known`."""
    if not adapter.units:
        return statistics
    size = statistics.dimension
    known = known or ClassStatistics.empty(size + adapter.units)
    own = np.r_[first : first + adapter.units]
    others = np.delete(np.arange(known.dimension), own)
    covariance = known.scatter / max(float(known.counts.sum()), 1e-6)
    inputs, crossed = covariance[np.ix_(others, others)], covariance[np.ix_(others, own)]
    ridge = (_RIDGE * inputs.diagonal().mean() + 1e-12) * np.eye(size, dtype=np.float32)
    slope = np.linalg.solve(inputs + ridge, crossed)

    matrix = np.insert(np.eye(size, dtype=np.float32), [first] * adapter.units, 0, 1)
    matrix[:, own] = slope
    residual, offset = np.zeros_like(covariance), np.zeros(known.dimension, np.float32)
    residual[np.ix_(own, own)] = covariance[np.ix_(own, own)] - crossed.T @ slope
    if len(known.labels):
        offset[own] = known.means[:, own].mean(0) - known.means[:, others].mean(0) @ slope
    widened = statistics.moved(Drift(matrix, offset, residual))
    for label, each in moments.items():
        widened.means[widened.labels == label, first : first + adapter.units] = each.expected(
            adapter
        )
    return widened
