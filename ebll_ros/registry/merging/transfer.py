"""Carries another store's statistics over to this store's network, so that the two can be added.

Both networks are run on the same pictures, and a linear map from their features to ours is fitted,
as after a training. Their adapters are dropped. Their labels' means in our adapters' units follow
exactly from their cell moments.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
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
from ebll_ros.readout.adapter import Adapter, CellMoments
from ebll_ros.readout.cell_samples import unpacked
from ebll_ros.readout.drift import DriftFit
from ebll_ros.readout.readout import OBJECT, PICTURE, READOUT_KINDS, ReadoutKind
from ebll_ros.readout.statistics import ClassStatistics, Drift, Floats
from ebll_ros.store.label_parts import label_of, label_parts
from ebll_ros.store.model_state import NETWORK_PREFIX, Arrays, ModelState
from ebll_ros.store.version import backbone_parts, network_key, network_parts

MOST_FRAMES = 256
_PICTURES, _FEWEST_FRAMES = 512, 32
_CELLS_OF_PICTURE = 16
_LEAST_RESEMBLANCE = 0.5
"""Training hardly changes the features, and those of unrelated networks do not correlate at all."""
_STAGE = "comparing the networks"


class _Features(NamedTuple):
    """One network's features of some pictures, without those of its adapters."""

    of_readouts: dict[ReadoutKind, Floats]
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
    drifts: dict[ReadoutKind, Drift | None] = {}
    cell_drift, moments_hold = None, True
    if backbone_parts(theirs) != backbone_parts(ours):
        pictures = _pictures(frames, ours.architecture.image_size)
        old, new = (_features(evaluator.engine(x), pictures, progress) for x in (theirs, ours))
        _check_origin(old, new, ours)
        drifts = {
            kind: _drift(old.of_readouts[kind], new.of_readouts[kind]) for kind in READOUT_KINDS
        }
        cell_drift = _drift(old.cells, new.cells)
        moments_hold = _share_adapted_channels(theirs, old, new)
    parts = {
        name: part
        for name, part in theirs.parts.items()
        if not name.startswith(NETWORK_PREFIX) and (moments_hold or label_of(name) is None)
    }
    parts |= {name: ours.parts[name] for name in network_parts(ours)}
    memory = theirs.memory.moved({}, cell_drift)
    if not moments_hold:
        contributions = {
            kind: tuple(each._replace(moments={}) for each in own)
            for kind, own in memory.contributions.items()
        }
        memory = replace(memory, contributions=contributions)

    def carried(kind: ReadoutKind, statistics: ClassStatistics) -> ClassStatistics:
        readout = replace(theirs.readout(kind), statistics=statistics)
        readout = readout.without_adapter().moved(drifts.get(kind))
        if ours.adapter(kind).units:
            own, stored = ours.readout(kind), label_parts(parts, kind.moments_part)
            moments = _moments(readout.statistics, stored, memory.cells, len(own.adapter.weight))
            readout = readout.with_adapter_of(own, moments)
        return readout.statistics

    for kind in theirs.memory.statistics:
        memory = memory.transformed(kind, partial(carried, kind))
    return replace(theirs, parts=parts, memory=memory)


def _pictures(frames: Sequence[Rgb], size: int) -> list[Rgb]:
    rng = np.random.default_rng(0)
    drawn = range(_PICTURES // 4 if len(frames) < _FEWEST_FRAMES else 0)
    sources = [*frames, *(draw_object(index, rng, (size, size)) for index in drawn)]
    copies = range(_PICTURES - len(sources))
    return [*sources, *(augmented(sources[i % len(sources)], rng) for i in copies)]


def _features(engine: Engine, pictures: Sequence[Rgb], progress: Progress) -> _Features:
    rng = np.random.default_rng(0)
    wholes, objects, cells = [], [], []
    for done, pixels in enumerate(pictures):
        progress(_STAGE, done, len(pictures))
        outputs = engine.run(pixels[None])
        side = outputs.cells.shape[1]
        # Any box stands for an object.
        top, left = rng.integers(side // 2, size=2)
        box = np.zeros((side, side), np.float32)
        box[top : top + 1 + side // 2, left : left + 1 + side // 2] = 1
        chosen = spread_out(range(side**2), _CELLS_OF_PICTURE)
        wholes.append(outputs.embedding[0])
        objects.append(outputs.pooled(0, box.ravel(), Adapter.empty()))
        cells.append(outputs.cells.reshape(side**2, -1)[chosen])
    return _Features({PICTURE: np.stack(wholes), OBJECT: np.stack(objects)}, np.vstack(cells))


def _check_origin(theirs: _Features, ours: _Features, model: ModelState) -> None:
    correlation = resemblance(theirs.of_readouts[PICTURE], ours.of_readouts[PICTURE], model)
    if correlation < _LEAST_RESEMBLANCE:
        raise EbllError(
            f"The two networks' features correlate only {correlation:.2f}. They started from "
            "different weights, or a training has overwritten one of them."
        )


def _share_adapted_channels(model: ModelState, theirs: _Features, ours: _Features) -> bool:
    """Whether both networks give the same cells, in the channels that `model` has moments of."""
    channels = 0
    for kind in READOUT_KINDS:
        any_label = next(iter(label_parts(model.parts, kind.moments_part).values()), None)
        if any_label:
            channels = max(channels, len(any_label["mean"]))
    return np.allclose(theirs.cells[:, :channels], ours.cells[:, :channels], atol=1e-3)


def _drift(old: Floats, new: Floats) -> Drift | None:
    if np.array_equal(old, new):
        return None
    fit = DriftFit(old.shape[1])
    fit.add(old, new)
    return fit.drift()


def _moments(
    statistics: ClassStatistics,
    stored: Mapping[int, Arrays],
    kept_cells: Mapping[int, Arrays],
    channels: int,
) -> dict[int, CellMoments]:
    """For a label that was never trained on, the covariance is that of its kept cells."""
    found = {}
    for label, mean in zip(statistics.labels.tolist(), statistics.means, strict=True):
        if label in stored:
            found[label] = CellMoments.from_arrays(stored[label])
        elif label in kept_cells:
            cells, targets = unpacked(kept_cells[label])
            estimate = CellMoments.of(cells[:, :channels], targets[:, 0] + np.float32(1e-3))
            found[label] = estimate._replace(mean=mean[:channels])
    return found
