"""Searches some pictures with the live version and with a candidate, for the gate's box rules."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from ebll_ros.evaluation import box_gate
from ebll_ros.evaluation.box_gate import Compared, Harm
from ebll_ros.evaluation.found_boxes import Find
from ebll_ros.images.boxes import in_pixels
from ebll_ros.images.frame import ELSEWHERE, Rgb
from ebll_ros.images.png import from_png
from ebll_ros.masks.lesson import spread_out
from ebll_ros.readout.statistics import BACKGROUND, Floats
from ebll_ros.registry.changes import LessonFrames
from ebll_ros.store.blobs import Blobs
from ebll_ros.store.manifest import Sample
from ebll_ros.store.model_state import ModelState
from ebll_ros.store.scenes import KeptScenes
from ebll_ros.store.spool import SpooledFrame

_MOST_LABELS = 8
_EARLIER_FRAMES = 6


class BoxCheck(NamedTuple):
    """`before` finds the boxes of the model `base`, and `after` those of `candidate`."""

    base: ModelState
    candidate: ModelState
    before: Find
    after: Find
    appearance_of: Callable[[int], Floats | None]
    """A label's in `base`, by its ID."""

    def kept_scenes(self, kept: KeptScenes, tolerance: float) -> tuple[Harm | None, list[str]]:
        """Any harm, and remarks for the version's reason."""
        scenes, warnings = kept.read()
        if not scenes:
            return None, warnings
        catalog = self.candidate.catalog
        compared = []
        for scene in scenes:
            picture = scene.image, partial(kept.pixels, scene)
            later = {name for label, name in catalog.labels.items() if label >= scene.next_label}
            truth = scene.boxes_in(catalog)
            # A merge may replace a label by another of the same name, or drop it.
            before = [x for x in self.before(*picture) if x.label in catalog.labels.values()]
            compared.append(Compared(before, self.after(*picture), truth, later))
        harm, counts = box_gate.in_kept_scenes(compared, tolerance)
        return harm, [counts, *warnings]

    def lesson(self, lesson: LessonFrames) -> Harm | None:
        """Two frames of each label are searched. A lost or false box must show in both."""
        if not self.base.locator:
            return None
        members = defaultdict(list)
        for frame, label in zip(lesson.frames, lesson.labels, strict=True):
            is_in_a_scene = label == BACKGROUND or label in self.candidate.memory.in_scenes
            if frame.scene and (is_in_a_scene or frame.region):
                members[label].append(frame)
        for label in spread_out(list(members), _MOST_LABELS):
            frames = members[label]
            harms = self._harms(lesson.spool.scenes, label, [frames[0], frames[len(frames) // 2]])
            if label == BACKGROUND:
                if harm := next(filter(None, harms), None):
                    return harm
            elif (harm := next(harms)) and next(harms):
                return harm
        return None

    def earlier_lessons(self, blobs: Blobs, holdout: Sequence[Sample]) -> Harm | None:
        in_scenes = {BACKGROUND, *self.base.memory.in_scenes}
        samples = [x for x in holdout if x.label in in_scenes and ELSEWHERE not in x.condition]
        frames = []
        for sample in spread_out(samples, _EARLIER_FRAMES):
            picture = sample.image, partial(_read, blobs, sample.image)
            label = self.candidate.catalog.labels.get(sample.label, "")
            frames.append((label, Compared(self.before(*picture), self.after(*picture))))
        return box_gate.in_earlier_frames(frames)

    def _harms(
        self, scenes: Blobs, label: int, frames: Sequence[SpooledFrame]
    ) -> Iterator[Harm | None]:
        name = self.candidate.catalog.labels.get(label, "")
        for frame in frames:
            assert frame.scene
            pixels = _read(scenes, frame.scene)
            picture = frame.scene, pixels.copy
            before = self.before(*picture)
            if label == BACKGROUND:
                yield box_gate.in_background_frame(before)
                continue
            is_new = label not in self.base.catalog.labels
            if is_new and not any(each.familiarity >= box_gate.SURE for each in before):
                # Nothing that is known can suffer here, and someone may be waiting.
                yield None
                continue
            region = frame.region and in_pixels(
                np.array(frame.region, np.float32), *pixels.shape[1::-1]
            )
            compared = Compared(before, self.after(*picture))
            yield box_gate.in_lesson_frame(compared, name, region, self.appearance_of(label))


def _read(blobs: Blobs, digest: str) -> Rgb:
    return from_png(blobs.get(digest))
