"""EBLL with rehearsal of compressed feature maps, as in REMIND (Hayes et al. 2020).

Each label keeps a few of the maps that enter the trained stages. Later trainings mix them into
their batches, and measure on them where the label's features have moved. Pictures can be roughly
rebuilt from such maps, so this is never the default.
"""

import logging
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from ebll_ros.methods.base import LearnedTask, ReadoutLoss, Rehearsed
from ebll_ros.methods.ebll import Ebll
from ebll_ros.readout.statistics import BACKGROUND, ClassStatistics, Floats
from ebll_ros.readout.streaming_lda import shrunk_covariance
from ebll_ros.settings.training import TrainingSettings
from ebll_ros.store.files import DamagedError
from ebll_ros.store.label_parts import MAPS, label_part, label_parts
from ebll_ros.store.model_state import Arrays, ModelState

log = logging.getLogger(__name__)

_BYTES_OF_LABEL = 100_000
_HEADER_BYTES = 1000
_LEVELS, _CLIPPED = 16, 0.002
"""Each number is rounded to 4 bits. That share of a channel's is clipped at each end."""
_SHRINKAGE, _TEMPERATURE = 0.1, 60
_REHEARSED_WEIGHT = 0.3
"""Of old maps' cross-entropy. They are few and come up again and again, so more would overfit."""


def _packed(maps: Floats, stage: int, lessons: int) -> Arrays:
    """`maps` are N x C x H x W, or N x L x C for a transformer's tokens."""
    others = (0, 2, 3) if maps.ndim == 4 else (0, 1)
    low, high = np.quantile(maps, (_CLIPPED, 1 - _CLIPPED), others, keepdims=True).astype("f4")
    step = (high - low) / (_LEVELS - 1) + np.float32(1e-12)
    levels = np.rint((maps - low) / step).clip(0, _LEVELS - 1).astype(np.uint8).ravel()
    pairs = np.pad(levels, (0, len(levels) % 2)).reshape(-1, 2)
    return {
        "levels": pairs[:, 0] * np.uint8(_LEVELS) + pairs[:, 1],
        "shape": np.array(maps.shape),
        "low": low,
        "step": step,
        "stage": np.array([stage]),
        "lessons": np.array([lessons]),
    }


def _unpacked(arrays: Arrays) -> Floats:
    levels = np.stack(np.divmod(arrays["levels"], _LEVELS), 1).ravel()[: arrays["shape"].prod()]
    maps: Floats = levels.reshape(arrays["shape"]) * arrays["step"] + arrays["low"]
    return maps


def _stored(model: ModelState, stage: int) -> dict[int, Arrays]:
    """The maps that enter `stage`, by label. A training can do without any that are damaged."""
    stored = {}
    for label, arrays in label_parts(model.parts, MAPS).items():
        try:
            if arrays["stage"].item() == stage:
                stored[label] = arrays
        except DamagedError as error:
            log.warning("The maps of label %d are not rehearsed: %s", label, error)
    return stored


class EbllRehearsal(Ebll):
    """Heads and encoders hold only tasks that lack maps. Holding all loses most of the gain."""

    rate_factor = 2.0
    extra_stages = 1
    keeps_maps = True

    def __init__(
        self, model: ModelState, shared: dict[str, Tensor], settings: TrainingSettings
    ) -> None:
        # A weight's name begins with the index of its stage.
        maps = _stored(model, min(int(name.partition(".")[0]) for name in shared))
        unused = {
            f"{kind}.{key}"
            for key, task in model.catalog.tasks.items()
            for kind in self.needs
            if maps.keys() >= set(task.labels)
        }
        parts = {name: part for name, part in model.parts.items() if name not in unused}
        super().__init__(replace(model, parts=parts), shared, settings)
        self._maps = maps

    def rehearsed(self) -> Rehearsed | None:
        kept = {label: torch.tensor(_unpacked(each)) for label, each in self._maps.items()}
        labels = [label for label, maps in kept.items() for _ in maps]
        return Rehearsed(torch.cat([*kept.values()]), torch.tensor(labels)) if kept else None

    def readout_loss(self, known: ClassStatistics, columns: Tensor) -> ReadoutLoss:
        """The cross-entropy of a fixed LDA among all labels, plus an anchor.

        The anchor is the mean squared change of the whitened features. Without it, training
        exploits directions in which the features used to vary little, and the readout gets worse.
        """
        known, device = known.only(columns.cpu().numpy()), columns.device
        labels, means = (torch.tensor(x, device=device) for x in (known.labels, known.means))
        covariance = shrunk_covariance(known.scatter / known.counts.sum(), known.means, _SHRINKAGE)
        # Factored on the CPU, since a Jetson's torch may lack these for CUDA tensors.
        root = torch.linalg.cholesky(torch.tensor(covariance))
        whitening = torch.linalg.inv(root).T.to(device)
        centres = means @ whitening

        def loss(now: Tensor, recorded: Tensor, shown: Tensor, is_rehearsed: bool) -> Tensor:
            white = now @ whitening
            logits = (white @ centres.T - centres.square().sum(1) / 2) / _TEMPERATURE
            anchor: Tensor = (white - recorded @ whitening).square().mean()
            error = functional.cross_entropy(logits, torch.searchsorted(labels, shown))
            weight = _REHEARSED_WEIGHT if is_rehearsed else 1
            return weight * error + self.settings.anchor * anchor

        return loss

    @staticmethod
    def keep(task: LearnedTask) -> dict[str, Arrays]:
        """Maps of the lesson's labels, and fewer of every label if they exceed the budget."""
        if task.settings.method != "ebll-rehearsal" or not task.maps:
            return {}
        stored = _stored(task.model, task.maps.stage)
        shown = set(task.maps.labels) - {BACKGROUND}
        budget = task.settings.rehearsal_budget_mb * 1e6 / max(len({*stored, *shown}), 1)
        example = _packed(task.maps.of_label(task.maps.labels[0], 1).cpu().numpy(), 0, 0)
        spare = min(budget, _BYTES_OF_LABEL) - _HEADER_BYTES - 2 * example["low"].nbytes
        room = max(int(spare // example["levels"].nbytes), 0)
        parts: dict[str, Arrays] = {}
        for label in sorted({*stored, *shown}):
            old = stored.get(label)
            if old and label not in shown and old["shape"][0] <= room:
                continue
            lessons = (old["lessons"].item() if old else 0) + (label in shown)
            maps = [_unpacked(old)] if old else []
            if label in shown and room:
                # Each of a label's lessons gets about the same share.
                count = max(room // lessons, room - sum(map(len, maps)), 1)
                maps.insert(0, task.maps.of_label(label, count).cpu().numpy())
            parts[label_part(label, MAPS)] = _first_of(maps, room, task.maps.stage, lessons)
        return parts


def _first_of(maps: list[Floats], count: int, stage: int, lessons: int) -> Arrays:
    """Packs the first `count` in a random order, so that any that are dropped later are random."""
    if not count:
        return {"stage": np.array([-1])}
    chosen = np.concatenate(maps)[:count]
    return _packed(chosen[torch.randperm(len(chosen)).numpy()], stage, lessons)
