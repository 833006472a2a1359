"""Reads a job's frames label by label, and gives each its mask."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from ebll_ros.engines.plans import Engine
from ebll_ros.images.boxes import Box
from ebll_ros.images.frame import Rgb
from ebll_ros.images.png import from_png
from ebll_ros.images.preprocess import fit
from ebll_ros.masks.advice import NO_OBJECT, advice, stands_out
from ebll_ros.masks.lesson import MaskedFrames, Scene, spread_out
from ebll_ros.masks.motion import SIDE, stillness
from ebll_ros.masks.rough import object_scores, refined_masks
from ebll_ros.masks.selection import Candidates, choose_masks
from ebll_ros.readout.statistics import BACKGROUND, Floats
from ebll_ros.store.spool import Spool, SpooledFrame

Segment = Callable[[Rgb, Floats, Box | None], Candidates]
"""`Segmenter.candidates`."""

_CROP_PEAK_SHARE = 0.5
"""The border of a crop is partly object, so its object stands out less."""
_TRIAL_FRAMES = 3
"""So many frames are segmented to see whether a doubtful lesson is one of crops."""


class Masked(NamedTuple):
    """What became of one label. `frames` is None if it is to be learned as whole pictures only."""

    frames: MaskedFrames | None
    warnings: list[str]


def mask_frames(
    label: int, scenes: list[Scene], engine: Engine, size: int, segment: Segment | None = None
) -> Masked:
    """Without `segment` the masks are rough, and crops get none."""
    if label == BACKGROUND:
        return Masked(MaskedFrames(label, scenes, [np.zeros((SIDE, SIDE), bool)] * len(scenes)), [])
    frames, hints = [each.pixels for each in scenes], [each.hint for each in scenes]
    has_hints = any(hint is not None for hint in hints)
    # A camera's frames are all of one size. A detector's crops hardly ever are.
    sizes_vary = len({each.shape for each in frames}) > max(2, len(frames) / 2)
    if sizes_vary and not (segment or has_hints):
        return Masked(None, [])
    cells = np.concatenate([engine.run(fit(each, size)[None]).cells for each in frames])
    still = stillness(frames)
    scores = object_scores(cells, hints, still)

    def segmented(segment: Segment, rows: list[int]) -> MaskedFrames:
        candidates = [segment(frames[i], scores[i], hints[i]) for i in rows]
        masks = choose_masks([frames[i] for i in rows], scores[rows], still[rows], candidates)
        return MaskedFrames(label, [scenes[i] for i in rows], masks)

    rows = list(range(len(frames)))
    if not (has_hints or stands_out(frames, scores)):
        if not (segment and stands_out(frames, scores, _CROP_PEAK_SHARE)):
            return Masked(None, [NO_OBJECT])
        if not segmented(segment, spread_out(rows, _TRIAL_FRAMES)).are_crops:
            return Masked(None, [NO_OBJECT])
    if segment:
        return Masked(segmented(segment, rows), [])
    masks = refined_masks(frames, scores)
    return Masked(MaskedFrames(label, scenes, masks), advice(frames, masks))


def frames_by_label(
    frames: Sequence[SpooledFrame], labels: Sequence[int], most: int
) -> Iterator[tuple[int, list[SpooledFrame]]]:
    """At most `most` frames of each label, from all through its lesson.

    Frames have no scene, and are left out, if they were collected without `find_objects`.
    """
    members = defaultdict(list)
    for frame, label in zip(frames, labels, strict=True):
        if frame.scene:
            members[label].append(frame)
    return ((label, spread_out(own, most)) for label, own in members.items())


def read_scene(spool: Spool, frame: SpooledFrame) -> Scene:
    assert frame.scene
    region, hint = (x and np.array(x, np.float32) for x in (frame.region, frame.hint))
    return Scene(from_png(spool.scenes.get(frame.scene)), region, hint)
