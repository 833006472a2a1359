"""The second half of a training: with the network settled, learn to find the lesson's objects."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

import numpy as np

from ebll_ros.engines.plans import Engine
from ebll_ros.errors import EbllError
from ebll_ros.images.boxes import Box, box_of
from ebll_ros.images.frame import Rgb
from ebll_ros.images.pasting import Composite, Paster
from ebll_ros.images.png import from_png
from ebll_ros.masks.cutter import Cutter
from ebll_ros.masks.lesson import MaskedFrames, spread_out
from ebll_ros.masks.selection import Candidates, Segment
from ebll_ros.perception.decoder import LabelDecoder
from ebll_ros.perception.perception import LoadedModel
from ebll_ros.pretrained.shipped import Pretrained, pretrained_for
from ebll_ros.progress import Progress
from ebll_ros.readout.adapter import Adapter
from ebll_ros.readout.cell_samples import moved_cells
from ebll_ros.readout.drift import DriftFit
from ebll_ros.readout.locator import Locator
from ebll_ros.readout.memory import LabelMemory
from ebll_ros.readout.readout import OBJECT
from ebll_ros.readout.statistics import BACKGROUND, ClassStatistics, Drift, Floats
from ebll_ros.settings.serving import AnswerSettings
from ebll_ros.settings.training import TrainingSettings
from ebll_ros.store.manifest import QuickLesson
from ebll_ros.store.model_state import Arrays, ModelState
from ebll_ros.store.spool import Spool, SpooledFrame, lesson_frames
from ebll_ros.training.objects.crops import CropLearner
from ebll_ros.training.objects.learning import (
    THOROUGH,
    UNPASTED_WEIGHT,
    ObjectView,
    cutouts_of,
    learn_objects,
    places_of,
    pooled_objects,
)
from ebll_ros.training.objects.locator_schedule import trained_locator
from ebll_ros.training.objects.negatives import in_background, in_surroundings
from ebll_ros.training.objects.scenes import draw_cutouts, frames_by_label, read_scene
from ebll_ros.training.update import Update

STAGE = "cutting out objects"
_STATISTICS = "computing object statistics"
_HELD_FRAMES = 3
"""Of each label, that are pasted elsewhere for the holdout."""
_LEFT_OUT = "Left out, since the cut-out is unlike those of the other frames: {}."
_DRIFT_PICTURES = 256
_MOST_OTHER_FRAMES = 100
_SURE = 0.7
"""The objectness above which the locator's find counts as a view of the lesson's object."""


class ObjectTraining:
    """`model` is the model before the training."""

    def __init__(
        self,
        model: ModelState,
        spool: Spool,
        quick: QuickLesson,
        settings: TrainingSettings,
        progress: Progress,
        on_view: Callable[[ObjectView], None] = lambda view: None,
    ) -> None:
        self._adapter = model.adapter(OBJECT)
        self._on_view = on_view
        self._model, self._spool, self._quick = model, spool, quick
        self._settings, self._progress = settings, progress
        self._size = model.architecture.image_size
        self._elsewhere: list[tuple[int, Rgb]] = []
        self._shown: dict[int, tuple[Rgb, Box]] = {}
        """For each label that was taught in a scene, one frame and its object's box."""
        self._done = 0, 1
        self._notes: list[str] = []

    def run(self, update: Update, engine: Engine, before: Engine | None) -> Update:
        """`update`, with the lesson's objects and a new locator.

        `engine` runs the trained network, and `before` the old one, if that is another.
        """
        frames, labels = lesson_frames(self._spool, self._quick.takes, self._model.catalog)
        pretrained = pretrained_for(self._model.architecture, {**self._model.parts, **update.parts})
        masked = self._masked(frames, labels, engine, pretrained)
        lesson = learn_objects(masked, engine, self._size, THOROUGH, self._adapter, self._on_view)
        drift = cell_drift = None
        if before:
            pictures = lesson.examples or self._plain(frames)
            drift, cell_drift = _drifts(pictures, before, engine, self._adapter)
        kept_cells = moved_cells(self._model.memory.cells, cell_drift)
        located = frozenset({*lesson.samples, *kept_cells})
        memory, locator = lesson.memory, None
        if located - {BACKGROUND}:
            locator = trained_locator(kept_cells, lesson.samples, self._progress)
            memory = self._with_other_frames(memory, frames, labels, engine, locator)
            crops = CropLearner(
                engine, pretrained, self._adapter, THOROUGH.crop_views, self._on_crop
            )
            memory = crops.added_to(memory, self._spool, frames, labels)
        update = replace(
            update.with_drift(OBJECT, drift),
            lesson=update.lesson + memory,
            cell_drift=cell_drift,
            locator=locator,
            located=located,
            elsewhere=self._elsewhere,
            notes=(*update.notes, *self._notes),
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
        segmented = dict(frames_by_label(frames, labels, THOROUGH.frames))
        for label, own in frames_by_label(frames, labels, _MOST_OTHER_FRAMES):
            if label not in memory.in_scenes:
                continue
            self._progress(_STATISTICS, 0, 1)
            views = []
            for frame in (each for each in own if each not in segmented[label]):
                outputs = engine.run(from_png(self._spool.images.get(frame.image))[None])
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

    def _masked(
        self,
        frames: Sequence[SpooledFrame],
        labels: Sequence[int],
        engine: Engine,
        pretrained: Pretrained | None,
    ) -> Iterator[MaskedFrames]:
        takes, catalog = self._quick.takes, self._model.catalog
        held_frames, held_labels = lesson_frames(self._spool, takes, catalog, held=True)
        held = dict(frames_by_label(held_frames, held_labels, _HELD_FRAMES))
        chosen = list(frames_by_label(frames, labels, THOROUGH.frames))
        segment = self._segment(sum(len(own) + len(held.get(label, ())) for label, own in chosen))
        cutter = Cutter(engine.run, self._size, pretrained, segment)
        for label, own in chosen:
            self._progress(STAGE, *self._done)
            every = [*own, *held.get(label, ())]
            masked, warnings = cutter.mask(label, [read_scene(self._spool, x) for x in every])
            if masked:
                warnings += draw_cutouts(self._spool, "trained", every, masked)
                poor = cutter.poor_cutouts(masked)
                taught = [row for row in range(len(own)) if row not in poor] or [0]
                tested = [row for row in range(len(own), len(every)) if row not in poor]
                if left_out := [x.source for row, x in enumerate(own) if row not in taught]:
                    warnings.append(_LEFT_OUT.format(", ".join(left_out)))
                if label != BACKGROUND and tested:
                    self._paste_elsewhere(masked.only(tested))
                if label != BACKGROUND and not masked.are_crops:
                    row = taught[len(taught) // 2]
                    self._shown[label] = masked.frames[row], box_of(masked.masks[row])
                yield masked.only(taught)
            self._notes += [f"{catalog.labels[label]!r}: {text}" for text in warnings]

    def _paste_elsewhere(self, held: MaskedFrames) -> None:
        """Over drawn scenery, and over the lesson's own, which is turned and recoloured."""
        rng = np.random.default_rng([self._settings.seed, held.label])
        paster = Paster([], places_of(held, self._size), self._size, rng)
        self._elsewhere += [(held.label, paster.close_up(x).pixels) for x in cutouts_of(held)]

    def _segment(self, total: int) -> Segment | None:
        self._done = 0, total
        if not (total and self._settings.segmenter):
            return None
        self._progress("loading the segmenter", 0, 1)
        # Imported here, since the manager imports this folder and must not load torch.
        from ebll_ros.masks.segmenter import Segmenter

        try:
            segmenter = Segmenter(self._settings.segmenter)
        except EbllError as error:
            self._notes.append(
                f"{error} Rough masks are used, so the objects will often be missed in other "
                "places. Fetch the segmenter (docs/install.md), and teach them again."
            )
            return None

        def segment(pixels: Rgb, scores: Floats, hint: Box | None) -> Candidates:
            self._progress(STAGE, *self._done)
            self._done = min(self._done[0] + 1, total), total
            return segmenter.candidates(pixels, scores, hint)

        return segment

    def _plain(self, frames: Sequence[SpooledFrame]) -> list[Composite]:
        images = (self._spool.images.get(x.image) for x in spread_out(frames, _DRIFT_PICTURES))
        return [Composite(from_png(each), [(BACKGROUND, np.ones((1, 1), bool))]) for each in images]


def _drifts(
    pictures: Sequence[Composite], before: Engine, after: Engine, adapter: Adapter
) -> tuple[Drift | None, Drift | None]:
    """Of objects' features, and of single cells. The cells' is None unless their stages trained."""
    objects: list[list[Floats]] = [[], []]
    cell_fit: DriftFit | None = None
    for picture in pictures:
        outputs = [engine.run(picture.pixels[None]) for engine in (before, after)]
        for rows, each in zip(objects, outputs, strict=True):
            rows += pooled_objects(picture, each, adapter)
        old, new = (each.cells.reshape(-1, each.cells.shape[-1]) for each in outputs)
        if not np.array_equal(old, new):
            cell_fit = cell_fit or DriftFit(old.shape[1])
            cell_fit.add(old, new)
    fit = DriftFit(len(objects[0][0]))
    fit.add(np.stack(objects[0]), np.stack(objects[1]))
    return fit.drift(), cell_fit.drift() if cell_fit else None
