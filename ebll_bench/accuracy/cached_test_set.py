"""Caches the frozen stages' output for the test photos, so a test runs only the trained ones."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch

from ebll_ros.images.frame import Rgb
from ebll_ros.progress import Progress
from ebll_ros.readout.statistics import Floats
from ebll_ros.settings.training import TrainingSettings
from ebll_ros.store.model_state import ModelState
from ebll_ros.store.version import network_key
from ebll_ros.training.feature_cache import FeatureCache
from ebll_ros.training.network.split_backbone import Latents, SplitBackbone

_BATCH = 32


class CachedTestSet:
    """Valid for `first`, and for any model trained from it with these `settings`."""

    def __init__(
        self,
        pictures: Sequence[Rgb],
        first: ModelState,
        settings: TrainingSettings,
        scratch: Path,
        progress: Progress,
    ) -> None:
        self._count = len(pictures)
        self._settings = settings
        self._cache = FeatureCache(scratch)
        self._last: dict[str, Floats] = {}
        stages = SplitBackbone(first, settings)
        for start in range(0, len(pictures), _BATCH):
            progress("reading the test photos", start, len(pictures))
            latents, cells = stages.begin(list(pictures[start : start + _BATCH]))
            self._cache.append(*latents, cells)

    def embed(self, model: ModelState) -> Floats:
        key = network_key(model)
        if key not in self._last:
            stages = SplitBackbone(model, self._settings)
            self._last = {key: self.through(stages, range(self._count), "embedding")}
        return self._last[key]

    @torch.no_grad()
    def through(self, stages: SplitBackbone, rows: Sequence[int], which: str) -> Floats:
        """The features of some photos under `stages`. `which` names a field of `Features`."""
        batches = (self._cache[rows[i : i + _BATCH]] for i in range(0, len(rows), _BATCH))
        latents = (stages.adapted(Latents(x, pooled), cells) for x, pooled, cells in batches)
        features = (getattr(stages.finish(each), which) for each in latents)
        return np.concatenate([each.cpu().numpy() for each in features])
