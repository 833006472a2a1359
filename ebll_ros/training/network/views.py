"""A lesson's training samples, and their features from before training.

A view is a frame itself, a randomly augmented copy of it, or a cut-out over other scenery. The
views are drawn once and reused in every epoch, as in Rannen et al. (2017), so the frozen stages run
only once for each.
"""

from collections.abc import Iterable, Iterator
from itertools import chain, islice
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from ebll_ros.images.augment import augmented, random_background
from ebll_ros.images.boxes import coverage
from ebll_ros.images.distant_views import distant_view
from ebll_ros.images.frame import Rgb
from ebll_ros.images.scenery import random_scenery
from ebll_ros.limits import MAX_FRAMES_PER_TASK
from ebll_ros.masks.cutouts import PlacedCutout
from ebll_ros.masks.lesson import spread_out
from ebll_ros.model.head import Head
from ebll_ros.model.network import Features
from ebll_ros.progress import Progress
from ebll_ros.readout.readout import OBJECT, PICTURE, ReadoutKind
from ebll_ros.readout.statistics import BACKGROUND, Floats, Ids
from ebll_ros.settings.training import TrainingSettings
from ebll_ros.store.kept_cutouts import Cutouts
from ebll_ros.training.adapters.cell_cache import CellCache
from ebll_ros.training.feature_cache import FeatureCache
from ebll_ros.training.network.split_backbone import Latents, SplitBackbone
from ebll_ros.training.update import Lesson

_MOST_REHEARSED = 2048
_VALIDATION_SHARE = 0.2
_OBJECT_VIEWS, _OBJECT_VIEW_WEIGHT = 96, 1.5
"""Of each label. With this weight they count as much as its views do in the objects' readout."""
_MASK_SIDE = 20


class Batch(NamedTuple):
    """`masks` say where in each picture the features are pooled. None is everywhere."""

    latents: Latents
    masks: Tensor | None
    recorded: Features
    labels: Tensor


class Samples:
    """For the readout of one `kind`. The first `real` rows make up the lesson's statistics.

    Each of those counts as `weight` frames. `rehearsed` rows follow, which show old labels. The
    rows that are marked for `validation` are never trained on.

    Methods compute their targets from the features recorded here. So each target belongs to the
    exact view that is trained on, and no copy of the old network is needed in memory.
    """

    kind: ReadoutKind
    real: int
    weight: float
    rehearsed: int
    validation: NDArray[np.bool_]

    def __init__(self, stages: SplitBackbone, labels: Ids, batch_size: int, scratch: Path) -> None:
        self.labels = torch.tensor(labels, device=stages.device)
        self._cache, self._batch_size = FeatureCache(scratch), batch_size

    def __len__(self) -> int:
        return len(self.labels)

    @torch.no_grad()
    def _record(self, stages: SplitBackbone, latents: Latents, masks: Tensor | None) -> None:
        stored = latents.pooled[:, :0] if masks is None else masks
        self._cache.append(*latents, stored, *stages.finish(latents, masks))

    def batches(self, rows: Tensor, size: int = 0) -> Iterator[Batch]:
        """The views in `rows`, in batches of nearly equal size: a tiny last one would be noisy."""
        for chosen in rows.tensor_split(-(-len(rows) // (size or self._batch_size))):
            output, pooled, masks, *recorded = self._cache[chosen.tolist()]
            latents, labels = Latents(output, pooled), self.labels[chosen]
            yield Batch(latents, masks if masks.numel() else None, Features(*recorded), labels)

    @torch.no_grad()
    def features(self, rows: Tensor, stages: SplitBackbone | None = None) -> Features:
        """The features from before training, or with `stages` those that it gives now."""
        parts = [
            stages.finish(each.latents, each.masks) if stages else each.recorded
            for each in self.batches(rows)
        ]
        return Features(*map(torch.cat, zip(*parts, strict=True)))

    def readout_features(self, rows: Tensor, stages: SplitBackbone | None = None) -> Floats:
        """As `features`, those that the readout reads."""
        return self.features(rows, stages).embedding.cpu().numpy()


class Views(Samples):
    """Whole pictures: views of every frame, any `rehearsed` cut-outs, and made-up `scenes`.

    With rehearsal the lesson's own cut-outs are pasted too, or a pasted edge would mean "old".
    """

    kind = PICTURE

    def __init__(
        self,
        stages: SplitBackbone,
        lesson: Lesson,
        scenes: int,
        settings: TrainingSettings,
        scratch: Path,
        progress: Progress,
        rehearsed: Cutouts | None = None,
    ) -> None:
        each = min(settings.views, max(1, MAX_FRAMES_PER_TASK // len(lesson.labels)))
        old = _listed(rehearsed or {}, _MOST_REHEARSED)
        pasted = old + _listed(lesson.cutouts, len(old))
        self.real, self.weight, self.rehearsed = each * len(lesson.labels), 1 / each, len(old)
        others = np.array([label for label, _ in pasted] + [BACKGROUND] * scenes, np.int64)
        labels = np.concatenate([lesson.labels.repeat(each), others])
        super().__init__(stages, labels, settings.batch_size, scratch)
        held = [_last_of_each(lesson.labels).repeat(each), _last_of_each(others[: len(old)])]
        self.validation = np.concatenate([*held, np.zeros(len(others) - len(old), bool)])
        self.cells = CellCache(scratch, stages.adapted_channels * stages.network.embeds_cells)

        rng, size = np.random.default_rng(settings.seed), len(lesson.images[0])
        pictures = chain(
            _with_copies(lesson.images, each, rng),
            (_in_place(cutout, size, rng) for _, cutout in pasted),
            (random_background(size, rng) for _ in range(scenes)),
        )
        for done in range(0, len(labels), self._batch_size):
            progress("computing features", done, len(labels))
            latents, cells = stages.begin(list(islice(pictures, self._batch_size)))
            if self.cells.channels and done < self.real:
                real = cells[: self.real - done].flatten(1, 2).cpu()
                shown = labels[done : done + len(real)].tolist()
                self.cells.add(real, torch.ones(real.shape[:2]), shown, self.weight)
            self._record(stages, latents, None)

    def losses(self, stages: SplitBackbone, head: Head, count: int) -> Iterator[Tensor]:
        """The loss of `head` on each of `count` random views, one view at a time."""
        for batch in self.batches(torch.randperm(len(self))[:count], size=1):
            yield head.loss(stages.finish(batch.latents).output, batch.labels)


class ObjectViews(Samples):
    """Cut-outs as the search sees them across a room: pasted, shrunk, blurred and relit.

    Their features are pooled under their masks, and lack an adapter's.
    """

    kind = OBJECT
    weight = _OBJECT_VIEW_WEIGHT

    def __init__(
        self,
        stages: SplitBackbone,
        lesson: Lesson,
        settings: TrainingSettings,
        scratch: Path,
        progress: Progress,
        rehearsed: Cutouts,
    ) -> None:
        own = _listed(lesson.cutouts, MAX_FRAMES_PER_TASK)
        own_labels, old = np.array([label for label, _ in own]), _listed(rehearsed, _MOST_REHEARSED)
        count = min(_OBJECT_VIEWS, MAX_FRAMES_PER_TASK // len(lesson.cutouts))
        rows = np.concatenate(
            [np.resize(np.flatnonzero(own_labels == label), count) for label in lesson.cutouts]
        )
        shown = [own[row] for row in rows] + old
        labels = np.array([label for label, _ in shown], np.int64)
        super().__init__(stages, labels, settings.batch_size, scratch)
        self.real, self.rehearsed = len(rows), len(old)
        self.validation = np.r_[_last_of_each(own_labels)[rows], _last_of_each(labels[len(rows) :])]
        self._columns = stages.backbone_columns.cpu().numpy()

        rng, size = np.random.default_rng(settings.seed), len(lesson.images[0])
        for done in range(0, len(shown), self._batch_size):
            progress("pasting objects", done, len(shown))
            pictures, shares = [], []
            for _, cutout in shown[done : done + self._batch_size]:
                pixels, scenery = cutout.pixels(), random_scenery(lesson.places, size, rng)
                colours = np.ascontiguousarray(pixels[..., :3])
                view, mask = distant_view(colours, pixels[..., 3] > 0, size, rng, scenery)
                pictures.append(view)
                shares.append(coverage(mask, _MASK_SIDE).reshape(1, _MASK_SIDE, _MASK_SIDE))
            masks = torch.tensor(np.stack(shares), dtype=torch.float32, device=stages.device)
            self._record(stages, stages.begin(pictures, masks)[0], masks)

    def readout_features(self, rows: Tensor, stages: SplitBackbone | None = None) -> Floats:
        return super().readout_features(rows, stages)[:, self._columns]


def _listed(cutouts: Cutouts, most: int) -> list[tuple[int, PlacedCutout]]:
    return spread_out([(label, each) for label, own in cutouts.items() for each in own], most)


def _last_of_each(labels: Ids) -> NDArray[np.bool_]:
    """Marks each label's last rows. Random ones would be near-copies of the rest, in a video."""
    marks = np.zeros(len(labels), bool)
    for label in np.unique(labels):
        rows = np.flatnonzero(labels == label)
        marks[rows[len(rows) - round(_VALIDATION_SHARE * len(rows)) :]] = True
    return marks


def _with_copies(images: Iterable[Rgb], each: int, rng: np.random.Generator) -> Iterator[Rgb]:
    for image in images:
        yield image
        yield from (augmented(image, rng) for _ in range(each - 1))


def _in_place(cutout: PlacedCutout, size: int, rng: np.random.Generator) -> Rgb:
    if rng.random() < 0.5:
        return cutout.over(np.full((size, size, 3), rng.integers(40, 200), np.uint8))[0]
    return augmented(cutout.over(random_scenery([], size, rng))[0], rng)
