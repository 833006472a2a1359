"""A lesson's training samples, and their features from before training.

A view is a frame itself, or a randomly augmented copy of it. The views are drawn once and reused
in every epoch, as in Rannen et al. (2017), so the frozen stages run only once for each.
"""

from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from ebll_ros.images.augment import augmented, random_background
from ebll_ros.images.frame import Rgb
from ebll_ros.limits import MAX_FRAMES_PER_TASK
from ebll_ros.masks.lesson import spread_out
from ebll_ros.model.head import Head
from ebll_ros.model.network import Features
from ebll_ros.progress import Progress
from ebll_ros.readout.statistics import BACKGROUND
from ebll_ros.settings.training import TrainingSettings
from ebll_ros.training.adapters.cell_cache import CellCache
from ebll_ros.training.feature_cache import FeatureCache
from ebll_ros.training.network.split_backbone import Latents, SplitBackbone
from ebll_ros.training.update import Lesson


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
        self.cells = CellCache(scratch, stages.adapted_channels * stages.network.embeds_cells)
        pictures = _pictures(lesson, self.each, scenes, np.random.default_rng(settings.seed))
        for done in range(0, len(labels), self._batch_size):
            progress("computing features", done, len(labels))
            latents, cells = stages.begin(list(islice(pictures, self._batch_size)))
            if self.cells.channels and done < self.real:
                real = cells[: self.real - done].flatten(1, 2).cpu()
                shown = labels[done : done + len(real)].tolist()
                self.cells.add(real, torch.ones(real.shape[:2]), shown, 1 / self.each)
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

    def maps(self, label: int, count: int) -> Tensor:
        """The trained stages' inputs for at most `count` of a label's frames, not augmented."""
        frames = (self.labels[: self.real : self.each] == label).nonzero()[:, 0].tolist()
        return self._cache[[self.each * row for row in spread_out(frames, count)]][0].float()

    def losses(self, stages: SplitBackbone, head: Head, count: int) -> Iterator[Tensor]:
        """The loss of `head` on each of `count` random views, one view at a time."""
        for batch in self.batches(torch.randperm(len(self))[:count], size=1):
            yield head.loss(stages.finish(batch.latents).output, batch.labels)


def _pictures(lesson: Lesson, each: int, scenes: int, rng: np.random.Generator) -> Iterator[Rgb]:
    for image in lesson.images:
        yield image
        yield from (augmented(image, rng) for _ in range(each - 1))
    yield from (random_background(len(image), rng) for _ in range(scenes))
