"""Gives each frame of one label its mask, with the best means that are at hand."""

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ebll_ros.images.boxes import area, box_of
from ebll_ros.images.frame import Mask, Rgb
from ebll_ros.images.preprocess import fit
from ebll_ros.masks.advice import NO_OBJECT, TURN_IT, advice, stands_out
from ebll_ros.masks.lesson import MaskedFrames, Scene, spread_out
from ebll_ros.masks.marked import marked_mask
from ebll_ros.masks.motion import SIDE, stillness
from ebll_ros.masks.outliers import poor_cutouts
from ebll_ros.masks.outline import Outliner
from ebll_ros.masks.outlined import Outlined, outline_crop, outline_frames
from ebll_ros.masks.rough import object_scores, refined_masks
from ebll_ros.masks.selection import Candidates, Options, Prompt, Segment, choose_masks
from ebll_ros.parallel import map_in_threads
from ebll_ros.pretrained.shipped import Pretrained
from ebll_ros.readout.cells import Outputs
from ebll_ros.readout.statistics import BACKGROUND, Floats

_CROP_PEAK_SHARE = 0.5
"""The border of a crop is partly object, so its object stands out less."""
_FEW_FRAMES, _FEW_PEAK_SHARE, _CLEAR_OBJECT = 8, 0.7, 0.3
"""Few photos have less in common, so less is asked of them if the box network sees an object."""
_LARGE_PART = 0.33
"""Of a crop. The box network often outlines only such a part of the object that fills it."""
_TRIAL_FRAMES = 3
"""So many frames are segmented to see whether a doubtful lesson is one of crops."""


class Masked(NamedTuple):
    """What became of one label. `frames` is None if it is to be learned as whole pictures only."""

    frames: MaskedFrames | None
    warnings: list[str]


class Cutter(NamedTuple):
    """`run` is an engine's, which takes pictures of `size`.

    The masks come from `segment`, or else from the `pretrained` box network. With neither they are
    rough, and crops get none.
    """

    run: Callable[[Rgb], Outputs]
    size: int
    pretrained: Pretrained | None
    segment: Segment | None = None
    threads: int = 1

    @property
    def outliner(self) -> Outliner | None:
        if not self.pretrained:
            return None
        return Outliner(self.pretrained.box_network, self.run, self.size)

    def mask(self, label: int, scenes: list[Scene]) -> Masked:
        if label == BACKGROUND:
            empty = np.zeros((SIDE, SIDE), bool)
            return Masked(MaskedFrames(label, scenes, [empty] * len(scenes)), [])
        lesson = _Lesson(self, label, scenes)
        if any(each.is_marked for each in scenes):
            return lesson.marked()
        return lesson.segmented(self.segment) if self.segment else lesson.quick()

    def poor_cutouts(self, masked: MaskedFrames) -> list[int]:
        """The indices of the frames that are better left out."""
        if not (self.pretrained and self.outliner) or masked.label == BACKGROUND:
            return []
        general = self.pretrained.general_objects
        return poor_cutouts(self.outliner, general, masked.frames, masked.masks)


class _Lesson:
    def __init__(self, cutter: Cutter, label: int, scenes: list[Scene]) -> None:
        self._cutter, self._label, self._scenes = cutter, label, scenes
        self._frames = [each.pixels for each in scenes]
        self._hints = [each.hint for each in scenes]
        self._has_hints = any(hint is not None for hint in self._hints)
        # Cameras give few shapes of picture. A detector's crops hardly ever have the same.
        shapes = {round(30 * np.log(len(each) / each.shape[1])) for each in self._frames}
        self._may_be_crops = len(shapes) > max(2, len(scenes) / 2) and not self._has_hints

    def marked(self) -> Masked:
        outliner, segment = self._cutter.outliner, self._cutter.segment
        masks = [
            marked_mask(scene, outliner, segment) if scene.is_marked else self._own_masks[row]
            for row, scene in enumerate(self._scenes)
        ]
        # A close-up keeps its object in the middle and at one size, wherever that moves.
        texts = [each for each in advice(self._frames, masks) if each == TURN_IT]
        return Masked(MaskedFrames(self._label, self._scenes, masks), [] if segment else texts)

    def quick(self) -> Masked:
        if self._look_like_crops():
            return Masked(self._as_crops(), [])
        if not self._stands_out:
            return Masked(None, [NO_OBJECT])
        masks = self._own_masks
        return Masked(MaskedFrames(self._label, self._scenes, masks), advice(self._frames, masks))

    def segmented(self, segment: Segment) -> Masked:
        rows = list(range(len(self._frames)))
        if not (self._stands_out or self._is_segmented_as_crops(segment)):
            crops = self._as_crops() if self._may_be_crops else None
            return Masked(crops, [] if crops else [NO_OBJECT])
        candidates = self._candidates(segment, rows)
        masked = self._chosen(rows, [Options.of(each) for each in candidates], are_crops=True)
        if masked.are_crops or self._look_like_crops():
            return Masked(masked, [])
        opinions: Sequence[Mask | None] = self._own_masks if self._outlined else [None] * len(rows)
        options = [Options.of(*each) for each in zip(candidates, opinions, strict=True)]
        return Masked(self._chosen(rows, options, are_crops=False), [])

    def _look_like_crops(self) -> bool:
        if not self._may_be_crops:
            return False
        if not (self._stands_out and self._outlined):
            return True
        return bool(np.median([area(box_of(each)) for each in self._own_masks]) >= _LARGE_PART)

    @cached_property
    def _stands_out(self) -> bool:
        frames = self._frames
        if self._has_hints or stands_out(frames, self._scores):
            return True
        is_close = len(frames) <= _FEW_FRAMES and stands_out(frames, self._scores, _FEW_PEAK_SHARE)
        if not is_close or self._may_be_crops or not self._outlined:
            return False
        return self._outlined.objectness > _CLEAR_OBJECT

    def _is_segmented_as_crops(self, segment: Segment) -> bool:
        if not stands_out(self._frames, self._scores, _CROP_PEAK_SHARE):
            return False
        rows = spread_out(range(len(self._frames)), _TRIAL_FRAMES)
        options = [Options.of(each) for each in self._candidates(segment, rows)]
        return self._chosen(rows, options, are_crops=True).are_crops

    def _as_crops(self) -> MaskedFrames | None:
        outliner = self._cutter.outliner
        if not outliner:
            return None
        masks = [outline_crop(outliner, each) for each in self._frames]
        return MaskedFrames(self._label, self._scenes, masks, known_crops=True)

    @cached_property
    def _own_masks(self) -> list[Mask]:
        """The best that there are without a segmenter."""
        if not self._outlined:
            return self._rough
        return choose_masks(self._frames, self._scores, self._still, self._outlined.options)

    def _candidates(self, segment: Segment, rows: list[int]) -> list[Candidates]:
        return list(
            segment([Prompt(self._frames[i], self._scores[i], self._hints[i]) for i in rows])
        )

    def _chosen(self, rows: list[int], options: list[Options], are_crops: bool) -> MaskedFrames:
        frames = [self._frames[i] for i in rows]
        masks = choose_masks(frames, self._scores[rows], self._still[rows], options, are_crops)
        return MaskedFrames(self._label, [self._scenes[i] for i in rows], masks)

    @cached_property
    def _cells(self) -> Floats:
        cutter = self._cutter
        inputs = (fit(each, cutter.size)[None] for each in self._frames)
        return np.concatenate([x.cells for x in map_in_threads(cutter.run, inputs, cutter.threads)])

    @cached_property
    def _still(self) -> Floats:
        return stillness(self._frames)

    @cached_property
    def _scores(self) -> Floats:
        return object_scores(self._cells, self._hints, self._still)

    @cached_property
    def _rough(self) -> list[Mask]:
        return refined_masks(self._frames, self._scores)

    @cached_property
    def _outlined(self) -> Outlined | None:
        outliner = self._cutter.outliner
        if not outliner:
            return None
        # With no segmenter, someone may be waiting.
        refine, threads = self._cutter.segment is not None, self._cutter.threads
        return outline_frames(outliner, self._frames, self._cells, self._rough, refine, threads)
