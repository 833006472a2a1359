"""A lesson's cut-outs, made as the training process makes them, but with no store."""

from functools import cache

import numpy as np
import torch

from ebll_ros.engines.plans import Plan
from ebll_ros.images.png import scene_sized
from ebll_ros.masks.cutouts import placed_cutouts
from ebll_ros.masks.cutter import Cutter
from ebll_ros.masks.lesson import Scene, spread_out
from ebll_ros.masks.segmenter import Segmenter
from ebll_ros.progress import Progress, counted
from ebll_ros.readout.statistics import BACKGROUND
from ebll_ros.settings.training import TrainingSettings
from ebll_ros.sources.folders.photos import Photo, read_photo
from ebll_ros.store.kept_cutouts import FRAMES, Cutouts
from ebll_ros.store.model_state import ModelState
from ebll_ros.store.version import pretrained_of
from ebll_ros.training.update import Lesson

_FRAMES_OF_KNOWN_LABEL = 4
"""It keeps only a few from each further lesson, so the time for more is saved."""
_segmenter = cache(Segmenter)


def cutouts_of(
    photos: list[Photo],
    lesson: Lesson,
    model: ModelState,
    settings: TrainingSettings,
    progress: Progress,
) -> Cutouts:
    plan = Plan("torch", "fp32")
    engine = plan.backend().load(b"", model, plan, torch.get_num_threads())
    segment = _segmenter(settings.segmenter).candidates if settings.segmenter else None
    cutter = Cutter(engine.run, model.architecture.image_size, pretrained_of(model), segment)
    labels = sorted(set(lesson.labels.tolist()) - {BACKGROUND})
    cutouts = {}
    for label in counted(labels, "cutting out objects", len(labels), progress):
        count = _FRAMES_OF_KNOWN_LABEL if model.statistics.frames(label) else FRAMES
        rows = spread_out(np.flatnonzero(lesson.labels == label).tolist(), count)
        scenes = [Scene(scene_sized(read_photo(photos[row].path))) for row in rows]
        masked, _ = cutter.mask(label, scenes)
        if masked and (own := placed_cutouts(masked)):
            cutouts[label] = [each._replace(origin=lesson.task) for each in own]
    return cutouts
