"""The pretrained ImageNet head as the first task, as in the paper."""

from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import torch

from ebll_bench.accuracy.cached_test_set import CachedTestSet
from ebll_bench.accuracy.problem import Pictures
from ebll_ros.errors import EbllError
from ebll_ros.methods import parts_to_keep
from ebll_ros.methods.base import LearnedTask
from ebll_ros.model.head import Head
from ebll_ros.progress import Progress
from ebll_ros.readout.heads import head_logits
from ebll_ros.settings.training import TrainingSettings
from ebll_ros.sources.folders.photos import list_photos
from ebll_ros.store.catalog import PRETRAINED_TASK
from ebll_ros.store.model_state import ModelState
from ebll_ros.training.network.split_backbone import SplitBackbone
from ebll_ros.training.network.views import Views
from ebll_ros.training.update import Lesson

_HEAD = f"head.{PRETRAINED_TASK}"
_CODE_FACTOR = 3
"""The paper's code has 300 numbers for ImageNet, against 100 for other tasks."""


def imagenet_photos(folder: Path) -> list[Path]:
    paths = [photo.path for photo in list_photos(folder, "any").photos]
    named = [path for path in paths if path.name[:3].isdecimal() and path.name[3:4] == "_"]
    if len(named) < 2:
        raise EbllError(
            f"{folder} holds no ImageNet photos. Expected NNN_NAME.jpg, with NNN the class index."
        )
    return named


class ImageNet:
    """Half of the photos give what the methods keep about the task. The others are its test."""

    def __init__(
        self,
        paths: list[Path],
        first: ModelState,
        settings: TrainingSettings,
        scratch: Path,
        progress: Progress,
    ) -> None:
        size = first.architecture.image_size
        classes = np.array([int(p.name[:3]) for p in paths])
        self._classes = classes[1::2]
        self.count = len(self._classes)
        self.test_set = CachedTestSet(
            Pictures(paths[1::2], size), first, settings, scratch, progress
        )

        torch.manual_seed(settings.seed)
        stages = SplitBackbone(first, settings)
        head = Head.load(first.parts[_HEAD]).to(stages.device)
        labels = first.parts[_HEAD]["labels"][classes[::2]]
        lesson = Lesson(PRETRAINED_TASK, Pictures(paths[::2], size), labels)
        views = Views(stages, lesson, 0, settings, scratch, progress)
        wide = settings.model_copy(update={"code_size": _CODE_FACTOR * settings.code_size})
        task = LearnedTask(
            id=PRETRAINED_TASK,
            model=first,
            head=head,
            features=views.features(torch.arange(len(views))),
            labels=views.labels,
            shared=stages.shared,
            views=len(views),
            view_losses=partial(views.losses, stages, head),
            settings=wide,
            progress=progress,
        )
        self.protected = replace(first, parts={**first.parts, **parts_to_keep(task)})

    def accuracy(self, model: ModelState) -> float:
        logits = head_logits(model.parts[_HEAD], self.test_set.embed(model))
        return float((logits.argmax(1) == self._classes).mean())
