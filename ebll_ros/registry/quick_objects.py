"""The quick version's way of learning objects: few frames, rough masks, and no torch."""

import threading
from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ebll_ros.child import usable_cores
from ebll_ros.engines.plans import Engine
from ebll_ros.evaluation.evaluator import Evaluator
from ebll_ros.images.frame import Rgb
from ebll_ros.masks.cutter import Cutter
from ebll_ros.masks.lesson import MaskedFrames, spread_out
from ebll_ros.masks.tiles import cutout_tile
from ebll_ros.progress import Progress, silent
from ebll_ros.readout.cell_samples import merged_cells
from ebll_ros.readout.memory import LabelMemory
from ebll_ros.readout.readout import OBJECT
from ebll_ros.readout.statistics import BACKGROUND
from ebll_ros.settings.serving import DecisionSettings
from ebll_ros.store.blobs import arrays_digest
from ebll_ros.store.catalog import Catalog
from ebll_ros.store.model_state import Arrays, ModelState
from ebll_ros.store.spool import CaptureBatch, Spool, SpooledFrame
from ebll_ros.store.version import network_key, pretrained_of
from ebll_ros.training.objects.crops import CropLearner
from ebll_ros.training.objects.learning import QUICK, learn_objects
from ebll_ros.training.objects.locator_schedule import adapted_locator
from ebll_ros.training.objects.negatives import in_background
from ebll_ros.training.objects.scenes import draw_cutouts, frames_by_label, read_scene

_MOST_WARNINGS = 10
_PREVIEW_TILES = 4
_MOST_THREADS = 4
_CAMERAS = 3
"""So many lessons can record at once without undoing each other's head start."""
_UNNAMED = 2**31
"""Stands for a label that has yet to get its ID."""


class QuickObjects(NamedTuple):
    """`memory` is empty if no object was cut out. `advice` is by label ID.

    `locator` is the model's, adapted to this lesson, if that has been done already.
    """

    memory: LabelMemory
    advice: list[tuple[int, str]]
    locator: Arrays | None = None

    def warnings(self, catalog: Catalog) -> list[str]:
        return [f"{catalog.labels[key]!r}: {text}" for key, text in self.advice[:_MOST_WARNINGS]]


class QuickObjectLearner:
    """Someone waits for a live lesson, so its object is learned from `Spool.early_file`.

    `work_ahead` does that while the last frames are recorded. The result is the same without it.
    That file holds the first two thirds of the lesson: with only half, far fewer objects are named
    in other places.
    """

    def __init__(self, evaluator: Evaluator) -> None:
        self._evaluator = evaluator
        self._lock = threading.Lock()
        self._early: deque[tuple[object, QuickObjects]] = deque(maxlen=_CAMERAS)

    def work_ahead(self, model: ModelState, spool: Spool) -> None:
        """It does nothing once the lesson's frames are complete."""
        early = spool.early_frames()
        if early and early[0] not in spool.frames(spool.batches()[-1:]):
            self._learn_early(model, spool, early, silent)

    def learn_newest(
        self,
        model: ModelState,
        spool: Spool,
        frames: Sequence[SpooledFrame],
        labels: Sequence[int],
        progress: Progress,
    ) -> QuickObjects:
        """As `learn`, for the `frames` of the job's newest batch."""
        early = spool.early_frames()
        if not (early and set(early) <= set(frames) and len(set(labels)) == 1):
            return self.learn(model, spool, frames, labels, progress)
        memory, advice, locator = self._learn_early(model, spool, early, progress)
        memory = memory.relabelled({BACKGROUND: BACKGROUND, _UNNAMED: labels[0]})
        return QuickObjects(memory, [(labels[0], text) for _, text in advice], locator)

    def _learn_early(
        self, model: ModelState, spool: Spool, frames: tuple[SpooledFrame, ...], progress: Progress
    ) -> QuickObjects:
        known = model.memory.cells
        key = network_key(model), model.locator and arrays_digest(model.locator), set(known), frames
        with self._lock:
            for kept, found in self._early:
                if kept == key:
                    return found
            found = self.learn(model, spool, frames, [_UNNAMED] * len(frames), progress)
            if found.memory.cells:
                cells = merged_cells(known, found.memory.cells)
                found = found._replace(locator=adapted_locator(model.locator, cells, [_UNNAMED]))
            self._early.append((key, found))
            return found

    def learn(
        self,
        model: ModelState,
        spool: Spool,
        frames: Sequence[SpooledFrame],
        labels: Sequence[int],
        progress: Progress,
    ) -> QuickObjects:
        chosen = list(frames_by_label(frames, labels, QUICK.frames))
        size, adapter = model.architecture.image_size, model.adapter(OBJECT)
        advice: list[tuple[int, str]] = []
        engine = self._evaluator.served_engine(model)
        threads = min(usable_cores(), _MOST_THREADS)
        cutter = _cutter(engine, model)._replace(threads=threads)

        def masked() -> Iterator[MaskedFrames]:
            for done, (label, own) in enumerate(chosen):
                progress("cutting out objects", done, len(chosen))
                found, texts = cutter.mask(label, [read_scene(spool, x) for x in own])
                if found:
                    texts += draw_cutouts(spool, "quick", own, found)
                advice.extend((label, text) for text in texts)
                if found:
                    yield found

        lesson = learn_objects(masked(), engine, size, QUICK, adapter, threads=threads)
        # A rough mask is too small to say whether a region is a tight crop, so it is taken for one.
        cropped = {label for label, own in chosen if any(frame.region for frame in own)}
        memory = replace(lesson.memory, in_scenes=lesson.memory.in_scenes - cropped)
        crops = CropLearner(engine, cutter.pretrained, adapter, QUICK.crop_views, threads=threads)
        memory = crops.added_to(memory, spool, frames, labels)
        if BACKGROUND in labels and model.locator and model.memory.object_labels:
            loaded = self._evaluator.loaded(model, DecisionSettings())
            memory += LabelMemory(negatives=in_background(loaded, spool, frames))
        return QuickObjects(memory, advice)


def _cutter(engine: Engine, model: ModelState) -> Cutter:
    return Cutter(engine.run, model.architecture.image_size, pretrained_of(model))


class Preview(NamedTuple):
    """The cut-outs of a lesson that is being recorded, as a row of squares, and what to mend."""

    strip: Rgb
    advice: list[str]


def preview(engine: Engine, model: ModelState, spool: Spool) -> Preview | None:
    """Of the label that is being collected. None for the background, which has no object."""
    entries = CaptureBatch.read(spool.preview_file).entries
    if not entries[0].label:
        return None
    scenes = [read_scene(spool, each) for each in entries]
    masked, advice = _cutter(engine, model).mask(_UNNAMED, scenes)
    masks = masked.masks if masked else [None] * len(scenes)
    shown = spread_out(list(zip(scenes, masks, strict=True)), _PREVIEW_TILES)
    return Preview(np.hstack([cutout_tile(scene.pixels, mask) for scene, mask in shown]), advice)
