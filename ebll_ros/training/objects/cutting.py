"""The first step of a training: the masks of the lesson's objects, which all later steps use."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from ebll_ros.engines.plans import Engine
from ebll_ros.errors import EbllError
from ebll_ros.images.frame import Rgb
from ebll_ros.images.pasting import Paster
from ebll_ros.images.png import from_png, to_mask_png
from ebll_ros.masks.cutouts import PlacedCutout, placed_cutouts
from ebll_ros.masks.cutter import Cutter
from ebll_ros.masks.lesson import MaskedFrames, spread_out
from ebll_ros.masks.selection import Candidates, Prompt, Segment
from ebll_ros.progress import Progress, silent
from ebll_ros.readout.origins import origin_of
from ebll_ros.readout.statistics import BACKGROUND
from ebll_ros.settings.training import TrainingSettings
from ebll_ros.store import kept_cutouts
from ebll_ros.store.catalog import listed
from ebll_ros.store.manifest import QuickLesson
from ebll_ros.store.model_state import ModelState
from ebll_ros.store.spool import Spool, SpooledFrame, lesson_frames
from ebll_ros.store.version import pretrained_of
from ebll_ros.training.objects.learning import THOROUGH, cutouts_of, places_of
from ebll_ros.training.objects.scenes import draw_cutouts, frames_by_label, read_scene

STAGE = "cutting out objects"
_HELD_FRAMES = 3
"""Of each label, that are pasted elsewhere for the holdout."""
_LEFT_OUT = "Left out, since the cut-out is unlike those of the other frames: {}."
_MOST_PLACES = 64


class _Masked(NamedTuple):
    """`MaskedFrames` with no pixels, of which a large lesson has too many to hold."""

    label: int
    frames: list[SpooledFrame]
    masks: list[bytes]
    known_crops: bool


class CutLesson:
    """A job's frames, which `cut` masks with an engine for the network of `model`.

    `cutouts` and `places`, the scenery without its objects, are for training the network.
    `elsewhere` are the holdout's objects with their labels, pasted over other scenery.
    """

    def __init__(
        self,
        model: ModelState,
        spool: Spool,
        quick: QuickLesson,
        settings: TrainingSettings,
    ) -> None:
        self._model, self._quick = model, quick
        self._settings = settings
        self._progress: Progress = silent
        self._size = model.architecture.image_size
        self._masked: list[_Masked] = []
        self._done = 0, 1
        self.spool = spool
        self.frames, self.labels = lesson_frames(spool, quick.takes, model.catalog)
        most = kept_cutouts.FRAMES if settings.keeps_cutouts() else THOROUGH.frames
        self.chosen = dict(frames_by_label(self.frames, self.labels, most))
        self.cutouts: dict[int, list[PlacedCutout]] = {}
        self.places: list[Rgb] = []
        self.elsewhere: list[tuple[int, Rgb]] = []
        self._notes: list[str] = []

    def __iter__(self) -> Iterator[MaskedFrames]:
        """The frames that are taught, label by label."""
        for label, frames, masks, known_crops in self._masked:
            scenes = [read_scene(self.spool, each) for each in frames]
            yield MaskedFrames(label, scenes, [from_png(x)[..., 0] > 0 for x in masks], known_crops)

    def cut(self, engine: Engine, progress: Progress, threads: int) -> None:
        self._progress = progress
        catalog = self._model.catalog
        held_frames, held_labels = lesson_frames(self.spool, self._quick.takes, catalog, held=True)
        held = dict(frames_by_label(held_frames, held_labels, _HELD_FRAMES))
        total = sum(len(own) + len(held.get(label, ())) for label, own in self.chosen.items())
        segment = self._segment(total)
        cutter = Cutter(engine.run, self._size, pretrained_of(self._model), segment, threads)
        for label, own in self.chosen.items():
            self._progress(STAGE, *self._done)
            warnings = self._cut_label(cutter, label, own, held.get(label, ()))
            self._notes += [f"{catalog.labels[label]!r}: {text}" for text in warnings]
        if self._settings.keeps_cutouts() and self._settings.segmenter and not segment:
            # Rough masks take in scenery, which nobody has agreed to keep.
            self.cutouts = {}

    def warnings(self) -> list[str]:
        lacking = sorted(set(self.labels) - self.cutouts.keys() - {BACKGROUND})
        if not (lacking and self._settings.keeps_cutouts()):
            return self._notes
        names = listed([self._model.catalog.labels[label] for label in lacking])
        return [*self._notes, f"This lesson gives no cut-outs of {names} to rehearse or rebuild."]

    def _cut_label(
        self, cutter: Cutter, label: int, own: list[SpooledFrame], held: Sequence[SpooledFrame]
    ) -> list[str]:
        """Gives the warnings."""
        every = [*own, *held]
        masked, warnings = cutter.mask(label, [read_scene(self.spool, x) for x in every])
        if not masked:
            return warnings
        warnings += draw_cutouts(self.spool, "trained", every, masked)
        poor = cutter.poor_cutouts(masked)
        taught = [row for row in range(len(own)) if row not in poor] or [0]
        tested = [row for row in range(len(own), len(every)) if row not in poor]
        if left_out := [x.source for row, x in enumerate(own) if row not in taught]:
            warnings.append(_LEFT_OUT.format(", ".join(left_out)))
        if label != BACKGROUND and tested:
            self._paste_elsewhere(masked.only(tested))
        masked = masked.only(taught)
        masks = [to_mask_png(each) for each in masked.masks]
        self._masked.append(_Masked(label, [own[row] for row in taught], masks, masked.known_crops))
        self.places = spread_out([*self.places, *places_of(masked, self._size)], _MOST_PLACES)
        if cutouts := placed_cutouts(masked):
            origin = origin_of(self.spool.job)
            self.cutouts[label] = [each._replace(origin=origin) for each in cutouts]
        return warnings

    def _paste_elsewhere(self, held: MaskedFrames) -> None:
        """Over drawn scenery, and over the lesson's own, which is turned and recoloured."""
        rng = np.random.default_rng([self._settings.seed, held.label])
        paster = Paster([], places_of(held, self._size), self._size, rng)
        self.elsewhere += [(held.label, paster.close_up(x).pixels) for x in cutouts_of(held)]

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

        def segment(prompts: Sequence[Prompt]) -> Iterator[Candidates]:
            for each in segmenter.candidates(prompts):
                self._done = min(self._done[0] + 1, total), total
                self._progress(STAGE, *self._done)
                yield each

        return segment
