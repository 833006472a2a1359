"""Learns objects apart from their surroundings, from masked frames. It needs no torch.

Each object is pasted over other backgrounds, and the network is run on those pictures. The features
under each mask go into the statistics that name objects, and the cells train the locator.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from itertools import cycle, islice
from typing import NamedTuple

import cv2
import numpy as np

from ebll_ros.engines.plans import Engine
from ebll_ros.images.boxes import box_of, coverage, in_pixels, surroundings
from ebll_ros.images.distant_views import distant_view
from ebll_ros.images.frame import Mask, Rgb
from ebll_ros.images.pasting import Composite, Cutout, Paster, cut_out
from ebll_ros.images.preprocess import crop, fit
from ebll_ros.images.scenery import without_object
from ebll_ros.masks.lesson import MaskedFrames, spread_out
from ebll_ros.parallel import map_in_threads
from ebll_ros.readout.adapter import Adapter
from ebll_ros.readout.cell_samples import CellSamples, joined, labelled_cells
from ebll_ros.readout.cells import Outputs
from ebll_ros.readout.memory import LabelMemory
from ebll_ros.readout.readout import OBJECT
from ebll_ros.readout.statistics import BACKGROUND, ClassStatistics, Floats

_USUAL_ASPECT = 4 / 3
"""Of the frames in which an object that was taught from crops is expected."""
_LABELS_TOGETHER = 12
"""So many labels share their surroundings and their scenes. Their frames are held in memory."""
_BACKGROUND_CELLS, _MOST_OBJECT_CELLS, _CELLS_OF_LABEL = 40_000, 100_000, (384, 2048)
"""Cells held for the locator: of scenery, of all labels, and the range for one label."""
_KEPT_SCENERY = 1024
"""Cells, for each label of a lesson. They are much of what a robot has to fetch for it."""
_EXAMPLES = 256
_DISTANT_WEIGHT = 0.75
"""Blurred views lack the detail that tells look-alikes apart, so they count a little less."""
UNPASTED_WEIGHT = 0.4
"""Features under a mask still tell of the scenery around it, so the lesson's own count less."""


class Effort(NamedTuple):
    """For each label: how many frames are masked, and how many pictures of each kind are made."""

    frames: int
    zooms: int
    close_ups: int
    distant_views: int
    in_place: int
    """Distant views that keep the frame's own surroundings."""
    scenes: int
    empty: int
    crop_views: int
    """Only of a label that is taught from crops."""


QUICK = Effort(
    frames=6, zooms=0, close_ups=8, distant_views=10, in_place=2, scenes=2, empty=1, crop_views=18
)
THOROUGH = Effort(
    frames=16,
    zooms=16,
    close_ups=80,
    distant_views=48,
    in_place=28,
    scenes=32,
    empty=12,
    crop_views=160,
)


class ObjectView(NamedTuple):
    """One object in one picture. Its `features` were pooled from `cells` with these `shares`."""

    label: int
    weight: float
    features: Floats
    cells: Floats
    shares: Floats


class ObjectLesson(NamedTuple):
    """`samples` are by label. They are more than `memory` keeps, for the locator to train on.

    `examples` are some of the pictures.
    """

    memory: LabelMemory
    samples: Mapping[int, CellSamples]
    examples: list[Composite]


def learn_objects(
    labels: Iterable[MaskedFrames],
    engine: Engine,
    size: int,
    effort: Effort,
    adapter: Adapter,
    on_view: Callable[[ObjectView], None] = lambda view: None,
    threads: int = 1,
) -> ObjectLesson:
    """`on_view` gets each view that goes into the statistics."""

    def passed(weighted: tuple[Composite, float]) -> tuple[Composite, float, Outputs]:
        return *weighted, engine.run(weighted[0].pixels[None])

    rng, remaining = np.random.default_rng(0), iter(labels)
    memory = LabelMemory()
    samples: dict[int, CellSamples] = {}
    in_scenes: set[int] = set()
    shows_background = False
    examples: list[Composite] = []
    while group := list(islice(remaining, _LABELS_TOGETHER)):
        in_scenes.update(each.label for each in group if each.in_scenes)
        shows_background |= any(each.label == BACKGROUND for each in group)
        collector = _Collector(adapter, on_view)
        pictures = _pictures(group, size, effort, rng)
        for picture, weight, outputs in map_in_threads(passed, pictures, threads):
            collector.add(picture, outputs, weight)
            if weight and picture.objects:
                examples.append(picture)
        examples = spread_out(examples, _EXAMPLES)
        memory += LabelMemory({OBJECT: collector.statistics()})
        for label, cells in collector.cells.items():
            samples[label] = joined([samples[label], *cells] if label in samples else cells)
        share = int(np.clip(_MOST_OBJECT_CELLS // len(samples), *_CELLS_OF_LABEL))
        for label, each in samples.items():
            features, targets = each.sample(
                _BACKGROUND_CELLS if label == BACKGROUND else share, rng
            )
            samples[label] = CellSamples(features.astype(np.float32), targets)
    kept = {label: each.packed(label) for label, each in samples.items()}
    if BACKGROUND in samples and not shows_background:
        scenery = samples[BACKGROUND].sample(_KEPT_SCENERY * max(len(samples) - 1, 1), rng)
        kept[BACKGROUND] = scenery.packed(BACKGROUND)
    memory = LabelMemory(memory.statistics, kept, frozenset(in_scenes))
    return ObjectLesson(memory, samples, examples)


def pooled_objects(picture: Composite, outputs: Outputs, adapter: Adapter) -> list[Floats]:
    side = outputs.cells.shape[1]
    return [outputs.pooled(0, coverage(mask, side), adapter) for _, mask in picture.objects]


def cutouts_of(masked: MaskedFrames) -> list[Cutout]:
    if masked.label == BACKGROUND:
        return []
    usual = _USUAL_ASPECT if masked.are_crops else 0
    return [
        cut_out(pixels, mask, masked.label, usual or pixels.shape[1] / pixels.shape[0])
        for pixels, mask in zip(masked.frames, masked.masks, strict=True)
    ]


def places_of(masked: MaskedFrames, size: int) -> list[Rgb]:
    """The surroundings in a label's frames. Crops have none."""
    if masked.are_crops:
        return []
    return [without_object(*each, size) for each in zip(masked.frames, masked.masks, strict=True)]


class _Collector:
    def __init__(self, adapter: Adapter, on_view: Callable[[ObjectView], None]) -> None:
        self._adapter, self._on_view = adapter, on_view
        self.cells: defaultdict[int, list[CellSamples]] = defaultdict(list)
        self._rows: list[tuple[Floats, int, float]] = []
        self._dimension = 0

    def add(self, picture: Composite, outputs: Outputs, weight: float) -> None:
        self._dimension = outputs.cells.shape[-1] + self._adapter.units + outputs.last_map.shape[-1]
        cells, labels = labelled_cells(outputs.cells[0].astype(np.float16), picture.objects)
        for label in np.unique(labels).tolist():
            self.cells[label].append(CellSamples(*(each[labels == label] for each in cells)))
        for label, mask in picture.objects if weight else ():
            shares = coverage(mask, outputs.cells.shape[1])
            features = outputs.pooled(0, shares, self._adapter)
            self._rows.append((features, label, weight))
            self._on_view(ObjectView(label, weight, features, outputs.cells[0], shares))

    def statistics(self) -> ClassStatistics:
        if not self._rows:
            return ClassStatistics.empty(self._dimension)
        return ClassStatistics.of(*map(np.array, zip(*self._rows, strict=True)))


def _pictures(
    group: Sequence[MaskedFrames], size: int, effort: Effort, rng: np.random.Generator
) -> Iterator[tuple[Composite, float]]:
    """Each picture, and the weight of its objects in the statistics. Small objects have none."""
    cutouts = [cutouts_of(masked) for masked in group]
    places = [place for masked in group for place in places_of(masked, size)]
    paster = Paster([cutout for own in cutouts for cutout in own], places, size, rng)
    for masked, own in zip(group, cutouts, strict=True):
        pairs = list(zip(masked.frames, masked.masks, strict=True))
        for pixels, mask in pairs:
            yield (
                Composite(fit(pixels, size), [(masked.label, mask)] if own else []),
                UNPASTED_WEIGHT,
            )
        for _ in range(effort.empty):
            yield paster.empty(), 0
        if not own:
            continue
        for pixels, mask in islice(cycle(pairs), effort.zooms):
            yield _zoomed(pixels, mask, masked.label, size, rng), UNPASTED_WEIGHT
        for cutout in islice(cycle(own), effort.close_ups):
            yield paster.close_up(cutout), 1
        for pixels, mask in islice(cycle(pairs), effort.distant_views):
            view, visible = distant_view(pixels, mask, size, rng, paster.scenery())
            if visible.any():
                yield Composite(view, [(masked.label, visible)]), _DISTANT_WEIGHT
        # These show the locator real scenery. In the statistics, it would count as the object's.
        for pixels, mask in islice(cycle(pairs), 0 if masked.are_crops else effort.in_place):
            view, visible = distant_view(pixels, mask, size, rng)
            yield Composite(view, [(masked.label, visible)] if visible.any() else []), 0
        for cutout in islice(cycle(own), effort.scenes):
            yield paster.scene(cutout), 0


def _zoomed(pixels: Rgb, mask: Mask, label: int, size: int, rng: np.random.Generator) -> Composite:
    """The object in its real surroundings, as a second pass over its box would see it."""
    window = surroundings(box_of(mask) + np.tile(rng.normal(0, 0.03, 2), 2), rng.uniform(0.6, 0.95))
    height, width = pixels.shape[:2]
    region = in_pixels(window, width, height)
    full = np.asarray(cv2.resize(mask.astype(np.uint8) * 255, (width, height)), np.uint8)
    return Composite(fit(pixels, size, region), [(label, crop(full, region) > 127)])
