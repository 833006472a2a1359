"""A lesson's training samples, and their features from before training.

A view is a frame itself, or a randomly augmented copy of it. The views are drawn once and reused
in every epoch, as in Rannen et al. (2017), so the frozen stages run only once for each.
"""

import os
import tempfile
import weakref
from collections.abc import Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from ebll_ros.images.augment import augmented, random_background
from ebll_ros.images.frame import Rgb
from ebll_ros.limits import MAX_FRAMES_PER_TASK
from ebll_ros.model.head import Head
from ebll_ros.model.network import Features
from ebll_ros.progress import Progress
from ebll_ros.readout.statistics import BACKGROUND
from ebll_ros.settings.training import TrainingSettings
from ebll_ros.training.split_backbone import Latents, SplitBackbone
from ebll_ros.training.update import Lesson


class FeatureCache:
    """Batches of tensors in a temporary file, to be read back by row in any order.

    The file has no name, so it vanishes even if the process is killed.
    """

    def __init__(self, folder: Path) -> None:
        self._file = tempfile.TemporaryFile(dir=folder)  # noqa: SIM115
        weakref.finalize(self, self._file.close)
        self._examples: list[Tensor] = []

    def append(self, *tensors: Tensor) -> None:
        # The network holds its maps channels-last, so storing them that way saves two copies.
        tensors = tuple(each.movedim(1, -1).contiguous() for each in tensors)
        self._examples = [torch.empty_like(each[0]) for each in tensors]
        pieces = [each.flatten(1).view(torch.uint8) for each in tensors if each.numel()]
        self._file.write(torch.cat(pieces, 1).cpu().numpy().data)
        self._file.flush()

    def __getitem__(self, rows: Sequence[int]) -> list[Tensor]:
        sizes = [each.numel() * each.element_size() for each in self._examples]
        data = torch.empty(len(rows), sum(sizes), dtype=torch.uint8)
        for row, buffer in zip(rows, data.numpy(), strict=True):
            os.preadv(self._file.fileno(), [buffer], row * len(buffer))
        tensors = []
        for piece, example in zip(data.split(sizes, 1), self._examples, strict=True):
            tensor = example.new_empty(len(rows), *example.shape)
            if tensor.numel():
                tensor.flatten(1).view(torch.uint8).copy_(piece)
            tensors.append(tensor.movedim(-1, 1))
        return tensors


class Batch(NamedTuple):
    latents: Latents
    recorded: Features
    labels: Tensor


class Views:
    """`each` views of every frame, `real` in all, followed by made-up `scenes` as negatives.

    Methods compute their targets from the features recorded here. So each target belongs to the
    exact view that is trained on, and no copy of the old network is needed in memory.
    """

    def __init__(
        self,
        stages: SplitBackbone,
        lesson: Lesson,
        scenes: int,
        settings: TrainingSettings,
        scratch: Path,
        progress: Progress,
    ) -> None:
        self.each = min(settings.views, max(1, MAX_FRAMES_PER_TASK // len(lesson.labels)))
        self.real = self.each * len(lesson.labels)
        labels = np.concatenate([lesson.labels.repeat(self.each), np.full(scenes, BACKGROUND)])
        self.labels = torch.tensor(labels, device=stages.device)
        self._cache, self._batch_size = FeatureCache(scratch), settings.batch_size
        pictures = _pictures(lesson, self.each, scenes, np.random.default_rng(settings.seed))
        for done in range(0, len(labels), self._batch_size):
            progress("computing features", done, len(labels))
            latents = stages.begin(list(islice(pictures, self._batch_size)))
            with torch.no_grad():
                self._cache.append(*latents, *stages.finish(latents))

    def __len__(self) -> int:
        return len(self.labels)

    def batches(self, rows: Tensor, size: int = 0) -> Iterator[Batch]:
        """The views in `rows`, in batches of nearly equal size: a tiny last one would be noisy."""
        for chosen in rows.tensor_split(-(-len(rows) // (size or self._batch_size))):
            output, pooled, *recorded = self._cache[chosen.tolist()]
            yield Batch(Latents(output, pooled), Features(*recorded), self.labels[chosen])

    @torch.no_grad()
    def features(self, rows: Tensor, stages: SplitBackbone | None = None) -> Features:
        """The features from before training, or with `stages` those that it gives now."""
        parts = [
            stages.finish(each.latents) if stages else each.recorded for each in self.batches(rows)
        ]
        return Features(*map(torch.cat, zip(*parts, strict=True)))

    def losses(self, stages: SplitBackbone, head: Head, count: int) -> Iterator[Tensor]:
        """The loss of `head` on each of `count` random views, one view at a time."""
        for batch in self.batches(torch.randperm(len(self))[:count], size=1):
            yield head.loss(stages.finish(batch.latents).output, batch.labels)


def _pictures(lesson: Lesson, each: int, scenes: int, rng: np.random.Generator) -> Iterator[Rgb]:
    for image in lesson.images:
        yield image
        yield from (augmented(image, rng) for _ in range(each - 1))
    yield from (random_background(len(image), rng) for _ in range(scenes))
