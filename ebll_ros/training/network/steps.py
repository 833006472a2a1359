"""The optimiser's steps, which change the trained stages and the new head."""

import math
from collections.abc import Callable
from itertools import chain
from typing import NamedTuple

import torch
from torch import Tensor

from ebll_ros.errors import EbllError
from ebll_ros.methods.base import Method
from ebll_ros.model.network import Features
from ebll_ros.progress import Progress
from ebll_ros.readout.schedule import cosine_schedule
from ebll_ros.settings.training import TrainingSettings
from ebll_ros.training.network.objective import Objective, ReadoutLoss
from ebll_ros.training.network.split_backbone import SplitBackbone
from ebll_ros.training.network.views import Batch, Samples

_WARM_UP_SHARE = 0.1
_MOST_GROWTH = 1000
"""Training has diverged if the features grow to this many times their length."""
_MOMENTUM, _WEIGHT_DECAY = 0.9, 5e-4


class Step(NamedTuple):
    """A training step that has just been taken. `terms` computes each loss on a random batch."""

    stages: SplitBackbone
    done: int
    total: int
    terms: Callable[[], dict[str, Tensor]]


Watch = Callable[[Step], None]


def train(
    stages: SplitBackbone,
    objective: Objective,
    method: Method,
    views: Samples,
    rate: float,
    progress: Progress,
    watch: Watch,
    rows: Tensor,
    among_all: ReadoutLoss | None = None,
) -> None:
    """Minimise the method's loss on these `rows`. `rate` is the peak learning rate.

    With `among_all`, the shared weights learn from that, and not from the head's `objective`.
    """
    settings, head = method.settings, objective.head
    own = (each for each in chain(head.parameters(), method.parameters()) if each.requires_grad)
    optimiser = _optimiser([*stages.shared.values(), *own], settings, stages.device)

    def task_loss(now: Features, batch: Batch) -> Tensor:
        if not among_all:
            return objective(now.output, batch.labels)
        loss = among_all(now, batch.recorded, batch.labels)
        # The head answers for whole pictures, and has to follow their features.
        return loss + objective(now.output.detach(), batch.labels) if batch.masks is None else loss

    def shuffled() -> Tensor:
        return rows[torch.randperm(len(rows))]

    def terms() -> dict[str, Tensor]:
        (batch,) = views.batches(shuffled()[: settings.batch_size])
        now = stages.finish(batch.latents, batch.masks)
        return {"new task": task_loss(now, batch)} | method.terms(now, batch.recorded)

    total = settings.epochs * math.ceil(len(rows) / settings.batch_size)
    warm_up_steps = max(_WARM_UP_SHARE * total, 5)
    epochs = (views.batches(shuffled()) for _ in range(settings.epochs))
    for step, batch in enumerate(chain.from_iterable(epochs)):
        progress("training", step, total)
        now = stages.finish(batch.latents, batch.masks)
        loss = method.loss(task_loss(now, batch), now, batch.recorded)
        growth = now.output.norm() / (batch.recorded.output.norm() + 1)
        if not (loss.isfinite() and growth < _MOST_GROWTH and now.output.any()):
            raise EbllError(
                f"Training diverged at step {step + 1} of {total}: the loss is not finite, or the "
                "features have become huge or all zero. Lower the learning_rate."
            )
        optimiser.param_groups[0]["lr"] = rate * cosine_schedule(step, total, warm_up_steps)
        loss.backward()
        optimiser.step()
        optimiser.zero_grad()
        watch(Step(stages, step + 1, total, terms))


def _optimiser(
    weights: list[Tensor], settings: TrainingSettings, device: torch.device
) -> torch.optim.Optimizer:
    if settings.optimiser == "sgd":
        return torch.optim.SGD(weights, settings.learning_rate, _MOMENTUM, 0, _WEIGHT_DECAY)
    # Older fused CUDA kernels refuse a gradient whose strides differ in a dimension of size 1.
    oldest = "2.6" if device.type == "cuda" else "2.4"
    return torch.optim.Adam(weights, fused=torch.__version__ >= oldest)
