"""Fixed views of a lesson's frames, and what the network made of each before training."""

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

from ebll_ros.images.augment import augmented, made_up_scene
from ebll_ros.images.frame import Rgb
from ebll_ros.limits import MAX_FRAMES_PER_TASK
from ebll_ros.model.network import Features
from ebll_ros.progress import Progress
from ebll_ros.readout.statistics import BACKGROUND
from ebll_ros.settings.training import TrainingSettings
from ebll_ros.training.split_backbone import Latents, SplitBackbone
from ebll_ros.training.update import Lesson


class FeatureCache:
    """Each row holds one item of several tensors. The file has no name, so nothing outlives it."""

    def __init__(self, folder: Path) -> None:
        self._file = tempfile.TemporaryFile(dir=folder)  # noqa: SIM115
        weakref.finalize(self, self._file.close)
        self._examples: list[Tensor] = []

    def append(self, *tensors: Tensor) -> None:
        # Channels come last, as the network holds them, so that neither way needs a shuffle.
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
    """The first `real` show the lesson, `each` per frame. Made-up `scenes` follow as negatives.

    Old heads and encoders read the recorded features, so every target belongs to the very view
    that is trained on, and no second network is needed.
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
            progress("recording", done, len(labels))
            latents = stages.begin(list(islice(pictures, self._batch_size)))
            with torch.no_grad():
                self._cache.append(*latents, *stages.finish(latents))

    def __len__(self) -> int:
        return len(self.labels)

    def batches(self, rows: Tensor, size: int = 0) -> Iterator[Batch]:
        """Of nearly equal sizes, since a last batch of one would make a wild step."""
        for chosen in rows.tensor_split(-(-len(rows) // (size or self._batch_size))):
            output, pooled, *recorded = self._cache[chosen.tolist()]
            yield Batch(Latents(output, pooled), Features(*recorded), self.labels[chosen])

    @torch.no_grad()
    def features(self, rows: Tensor, stages: SplitBackbone | None = None) -> Features:
        """As they were recorded, or as `stages` now give them."""
        parts = [
            stages.finish(each.latents) if stages else each.recorded for each in self.batches(rows)
        ]
        return Features(*map(torch.cat, zip(*parts, strict=True)))


def _pictures(lesson: Lesson, each: int, scenes: int, rng: np.random.Generator) -> Iterator[Rgb]:
    for image in lesson.images:
        yield image
        yield from (augmented(image, rng) for _ in range(each - 1))
    yield from (made_up_scene(len(image), rng) for _ in range(scenes))
