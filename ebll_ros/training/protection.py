"""What is fitted before a lesson's frames go, so that any later method can protect its task."""

from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor

from ebll_ros.methods.base import Method
from ebll_ros.methods.ewc import FISHER, fisher_information
from ebll_ros.model.autoencoder import fit_autoencoder
from ebll_ros.model.head import Head, warm_head
from ebll_ros.model.network import Features, arrays_of
from ebll_ros.progress import Progress
from ebll_ros.settings.training import TrainingSettings
from ebll_ros.store.catalog import PRETRAINED_TASK
from ebll_ros.store.model_state import Arrays, ModelState
from ebll_ros.training.split_backbone import SplitBackbone
from ebll_ros.training.views import Views

_MOST_NAMED = 10


def encoder_parts(
    task: int, head: Head, features: Features, labels: Tensor, settings: TrainingSettings
) -> dict[str, Arrays]:
    """The task's encoder and, if its head has a layer of its own, an autoencoder to pick it by."""
    parts: dict[str, Arrays] = {}
    size = settings.code_size
    if settings.fit_encoder:
        # T reads whole maps and an encoder pooled ones, so a linear probe stands in for T_t(T(.)).
        has_t = not torch.equal(features.extracted, features.output)
        probe = warm_head(features.extracted, labels, head.labels) if has_t else head
        paper = settings.recipe == "paper"
        fitted = fit_autoencoder(features.extracted, labels, probe.loss, size, paper)
        parts[f"encoder.{task}"] = arrays_of(fitted.encoder)
    if head.own:
        picker = fit_autoencoder(features.output, labels, head.loss, size, as_in_paper=False)
        parts[f"picker.{task}"] = arrays_of(picker)
    return parts


def fisher_parts(
    model: ModelState,
    task: int,
    stages: SplitBackbone,
    head: Head,
    views: Views,
    samples: int,
    progress: Progress,
) -> dict[str, Arrays]:
    """The running sum, with this task's Fisher information added."""
    rows = torch.randperm(len(views))[:samples]
    if not len(rows):
        return {}

    def losses() -> Iterator[Tensor]:
        for done, batch in enumerate(views.batches(rows, size=1)):
            progress("weighing the weights", done, len(rows))
            yield head.loss(stages.finish(batch.latents).output, batch.labels)

    total = dict(model.parts.get(FISHER, {}))
    for name, added in fisher_information(losses(), stages.shared).items():
        total[name] = added.cpu().contiguous().numpy() + total.get(name, np.float32(0))
    return {FISHER: total, f"{FISHER}.{task}": {"samples": np.array([len(rows)])}}


def unprotected(model: ModelState, task: int, method: Method) -> Iterator[str]:
    """Names the old tasks that lack a part which the method needs."""
    known = set(model.statistics.labels.tolist())
    old = {
        key: each.name
        for key, each in model.catalog.tasks.items()
        if key != task and known.intersection(each.labels)
    }
    if f"head.{PRETRAINED_TASK}" in model.parts:
        old[PRETRAINED_TASK] = "ImageNet"
    for kind in method.needs:
        if names := [repr(name) for key, name in old.items() if f"{kind}.{key}" not in model.parts]:
            more = f" and {len(names) - _MOST_NAMED} more" if len(names) > _MOST_NAMED else ""
            yield (
                f"{method.settings.method} cannot fully protect {', '.join(names[:_MOST_NAMED])}"
                f"{more}: no {kind} was fitted for them."
            )
