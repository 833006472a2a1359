"""The last step of a training: with the network settled, learn to find the lesson's objects."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

import numpy as np

from ebll_ros.engines.plans import Engine
from ebll_ros.images.boxes import Box, box_of
from ebll_ros.images.frame import Rgb
from ebll_ros.images.pasting import Composite
from ebll_ros.images.png import from_png
from ebll_ros.masks.lesson import MaskedFrames, spread_out
from ebll_ros.parallel import map_in_threads
from ebll_ros.perception.decoder import LabelDecoder
from ebll_ros.perception.perception import LoadedModel
from ebll_ros.pretrained.shipped import pretrained_for
from ebll_ros.progress import Progress
from ebll_ros.readout.adapter import Adapter
from ebll_ros.readout.cell_samples import moved_cells
from ebll_ros.readout.cells import Outputs
from ebll_ros.readout.drift import DriftFit
from ebll_ros.readout.locator import Locator
from ebll_ros.readout.memory import LabelMemory
from ebll_ros.readout.readout import OBJECT
from ebll_ros.readout.statistics import BACKGROUND, ClassStatistics, Drift, Floats
from ebll_ros.settings.serving import AnswerSettings
from ebll_ros.store.model_state import Arrays, ModelState
from ebll_ros.store.spool import SpooledFrame
from ebll_ros.training.objects.crops import CropLearner
from ebll_ros.training.objects.cutting import CutLesson
from ebll_ros.training.objects.learning import (
    THOROUGH,
    UNPASTED_WEIGHT,
    ObjectView,
    learn_objects,
    pooled_objects,
)
from ebll_ros.training.objects.locator_schedule import trained_locator
from ebll_ros.training.objects.negatives import in_background, in_surroundings
from ebll_ros.training.objects.scenes import frames_by_label
from ebll_ros.training.update import Update

_STATISTICS = "computing object statistics"
_DRIFT_PICTURES = 256
_MOST_OTHER_FRAMES = 100
_SURE = 0.7
"""The objectness above which the locator's find counts as a view of the lesson's object."""


class ObjectTraining:
    """`model` is the model before the training."""

    def __init__(
        self,
        model: ModelState,
        cut: CutLesson,
        progress: Progress,
        on_view: Callable[[ObjectView], None] = lambda view: None,
        threads: int = 1,
    ) -> None:
        self._threads = threads
        self._adapter = model.adapter(OBJECT)
        self._on_view = on_view
        self._model, self._cut, self._spool = model, cut, cut.spool
        self._progress = progress
        self._size = model.architecture.image_size
        self._shown: dict[int, tuple[Rgb, Box]] = {}
        """For each label that was taught in a scene, one frame and its object's box."""

    def run(self, update: Update, engine: Engine, before: Engine | None) -> Update:
        """`update`, with the lesson's objects and a new locator.

        `engine` runs the trained network, and `before` the old one, if that is another.
        """
        frames, labels = self._cut.frames, self._cut.labels
        pretrained = pretrained_for(self._model.architecture, {**self._model.parts, **update.parts})
        masked = self._masked()
        lesson = learn_objects(
            masked, engine, self._size, THOROUGH, self._adapter, self._on_view, self._threads
        )
        drift = cell_drift = None
        if before:
            pictures = lesson.examples or self._plain(frames)
            drift, cell_drift = _drifts(pictures, before, engine, self._adapter, self._threads)
        kept_cells = moved_cells(self._model.memory.cells, cell_drift)
        located = frozenset({*lesson.samples, *kept_cells})
        memory, locator = lesson.memory, None
        if located - {BACKGROUND}:
            locator = trained_locator(kept_cells, lesson.samples, self._progress)
            memory = self._with_other_frames(memory, frames, labels, engine, locator)
            crops = CropLearner(
                engine, pretrained, self._adapter, THOROUGH.crop_views, self._on_crop, self._threads
            )
            memory = crops.added_to(memory, self._spool, frames, labels)
        update = replace(
            update.with_drift(OBJECT, drift),
            lesson=update.lesson + memory,
            cell_drift=cell_drift,
            locator=locator,
            located=located,
            elsewhere=self._cut.elsewhere,
        )
        return self._with_negatives(update, frames, engine) if locator else update

    def _on_crop(self, view: ObjectView) -> None:
        self._progress(_STATISTICS, 0, 1)
        self._on_view(view)

    def _with_negatives(
        self, update: Update, frames: Sequence[SpooledFrame], engine: Engine
    ) -> Update:
        """Search the lesson's own frames with the new model, for what it takes for its objects."""
        if not self._shown and all(each.label for each in frames):
            return update
        self._progress(_STATISTICS, 0, 1)
        model = LoadedModel(engine, LabelDecoder(update.apply(self._model), AnswerSettings()))
        if not model.decoder.locator:
            return update
        found = LabelMemory(negatives=in_background(model, self._spool, frames))
        for label, shown in self._shown.items():
            self._progress(_STATISTICS, 0, 1)
            found += LabelMemory(negatives=in_surroundings(model, label, *shown))
        return replace(update, lesson=update.lesson + found)

    def _with_other_frames(
        self,
        memory: LabelMemory,
        frames: Sequence[SpooledFrame],
        labels: Sequence[int],
        engine: Engine,
        weights: Arrays,
    ) -> LabelMemory:
        """Add the views that were not segmented, pooled where the new locator finds the object."""
        locator = Locator(weights)
        for label, own in frames_by_label(frames, labels, _MOST_OTHER_FRAMES):
            if label not in memory.in_scenes:
                continue
            self._progress(_STATISTICS, 0, 1)
            views = []
            others = (each.image for each in own if each not in self._cut.chosen[label])
            inputs = (from_png(self._spool.images.get(each))[None] for each in others)
            for outputs in map_in_threads(engine.run, inputs, self._threads):
                main = locator.propose(outputs.cells[0], 2)[0]
                if main.objectness > _SURE:
                    shares = main.pooling_weights
                    features = outputs.pooled(0, shares, self._adapter)
                    views.append(ObjectView(label, 0, features, outputs.cells[0].copy(), shares))
            if views:
                weight = min(UNPASTED_WEIGHT, THOROUGH.frames / len(views))
                rows = np.stack([each.features for each in views])
                statistics = ClassStatistics.of(rows, np.full(len(rows), label), weight)
                memory += LabelMemory({OBJECT: statistics})
                for view in views:
                    self._on_view(view._replace(weight=weight))
        return memory

    def _masked(self) -> Iterator[MaskedFrames]:
        for done, masked in enumerate(self._cut):
            self._progress(_STATISTICS, done, len(self._cut.chosen))
            if masked.label != BACKGROUND and not masked.are_crops:
                row = len(masked.masks) // 2
                self._shown[masked.label] = masked.frames[row], box_of(masked.masks[row])
            yield masked

    def _plain(self, frames: Sequence[SpooledFrame]) -> list[Composite]:
        images = (self._spool.images.get(x.image) for x in spread_out(frames, _DRIFT_PICTURES))
        return [Composite(from_png(each), [(BACKGROUND, np.ones((1, 1), bool))]) for each in images]


def _drifts(
    pictures: Sequence[Composite], before: Engine, after: Engine, adapter: Adapter, threads: int
) -> tuple[Drift | None, Drift | None]:
    """Of objects' features, and of single cells. The cells' is None unless their stages trained."""

    def passes(picture: Composite) -> list[Outputs]:
        return [engine.run(picture.pixels[None]) for engine in (before, after)]

    objects: list[list[Floats]] = [[], []]
    cell_fit: DriftFit | None = None
    for picture, outputs in zip(pictures, map_in_threads(passes, pictures, threads), strict=True):
        for rows, each in zip(objects, outputs, strict=True):
            rows += pooled_objects(picture, each, adapter)
        old, new = (each.cells.reshape(-1, each.cells.shape[-1]) for each in outputs)
        if not np.array_equal(old, new):
            cell_fit = cell_fit or DriftFit(old.shape[1])
            cell_fit.add(old, new)
    fit = DriftFit(len(objects[0][0]))
    fit.add(np.stack(objects[0]), np.stack(objects[1]))
    return fit.drift(), cell_fit.drift() if cell_fit else None
