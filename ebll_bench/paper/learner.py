"""The paper's training procedure. The losses are those of `ebll_ros.methods`."""

import copy
import math
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import NamedTuple

import torch
from torch import Tensor, nn

from ebll_bench.paper.network import Pretrained, SharedLayers
from ebll_bench.paper.tasks import Task
from ebll_ros.errors import EbllError
from ebll_ros.methods import method_named
from ebll_ros.methods.base import Method
from ebll_ros.methods.ewc import FISHER, fisher_information
from ebll_ros.model.autoencoder import fit_autoencoder
from ebll_ros.model.head import Head, warm_head
from ebll_ros.model.network import Features, arrays_of
from ebll_ros.readout.schedule import cosine_schedule
from ebll_ros.settings.training import TrainingSettings
from ebll_ros.store.model_state import Arrays

_MOMENTUM, _WEIGHT_DECAY = 0.9, 5e-4
_WARM_UP_STEPS = 10
_LONGEST_GRADIENT = 10
"""With BatchNorm's statistics fixed, one bad batch can otherwise wreck the network."""
_CHUNK = 256


class _Protection(NamedTuple):
    """A method, the T that its tasks answer through, and T's outputs from before the training."""

    method: Method
    layers: SharedLayers
    recorded: Tensor


class Learner:
    """`layers` has each task's T. Those are all the same one, except with `ebll-separate`."""

    def __init__(self, network: Pretrained) -> None:
        self._model = network.model
        self._extractor, self._newest = network.trainable()
        self._layers: list[SharedLayers] = []
        self._parts: dict[str, Arrays] = {}

    @torch.no_grad()
    def extracted(self, inputs: Tensor) -> Tensor:
        return torch.cat([self._extractor(each) for each in inputs.split(_CHUNK)])

    @torch.no_grad()
    def accuracy(self, index: int, task: Task) -> float:
        """Of that task's own head. Its first output, "anything else", does not compete."""
        head = self._head(index)
        logits = head(self._layers[index](self.extracted(task.test)).output)
        return float((head.labels[1:][logits[:, 1:].argmax(1)] == task.test_labels).float().mean())

    def learn(
        self, task: Task, settings: TrainingSettings, after_epoch: Callable[[], None]
    ) -> None:
        torch.manual_seed(settings.seed + len(self._layers))
        is_separate = settings.method == "ebll-separate"
        if is_separate:
            self._newest = copy.deepcopy(self._newest)
        inputs, labels = (
            task.views.flatten(0, 1),
            task.labels.repeat_interleave(task.views.shape[1]),
        )
        before = self.extracted(inputs)
        head = warm_head(_outputs(self._newest, before), labels, labels.unique())
        old = range(len(self._layers))
        groups = [[each] for each in old] if is_separate else [[*old]] * bool(old)
        protections = [self._protection(each, before, settings) for each in groups]

        def loss_of(rows: Tensor) -> Tensor:
            now = self._newest(self._extractor(inputs[rows]))
            loss = head.loss(now.output, labels[rows])
            for method, layers, recorded in protections:
                own = now if layers is self._newest else layers(now.extracted)
                outputs = recorded[rows]
                loss = loss + method.penalty(own, Features(before[rows], outputs, outputs))
            return loss

        if method_named(settings.method).trains:
            modules = [
                self._extractor,
                self._newest,
                head,
                *(x for p in protections for x in p[:2]),
            ]
            _train(nn.ModuleList(modules), loss_of, task, settings, after_epoch)
        for each in protections:
            self._parts |= each.method.changed_parts()
        self._parts[f"head.{len(self._layers)}"] = arrays_of(head)
        self._layers.append(self._newest)

    def keep(self, task: Task, settings: TrainingSettings) -> None:
        """Store what the method needs in order to protect the task that was learned last."""
        index = len(self._layers) - 1
        torch.manual_seed(settings.seed + index)
        needs, head, layers = method_named(settings.method).needs, self._head(index), self._newest
        inputs, labels = (
            task.views.flatten(0, 1),
            task.labels.repeat_interleave(task.views.shape[1]),
        )
        if "encoder" in needs:
            fixed = copy.deepcopy(layers).requires_grad_(False)
            fitted = fit_autoencoder(
                self.extracted(inputs),
                labels,
                lambda rebuilt, shown: head.loss(fixed(rebuilt).output, shown),
                settings.code_size,
                settings.recipe == "paper",
            )
            self._parts[f"encoder.{index}"] = arrays_of(fitted.encoder)
        if FISHER in needs:
            rows = torch.randperm(len(labels))[: settings.fisher_views(), None]
            losses = (head.loss(layers(self._extractor(inputs[x])).output, labels[x]) for x in rows)
            total = self._parts.get(FISHER, {})
            added = fisher_information(losses, self._shared())
            self._parts[FISHER] = {k: x.numpy() + total.get(k, 0) for k, x in added.items()}

    def _head(self, index: int) -> Head:
        return Head.load(self._parts[f"head.{index}"])

    def _shared(self) -> dict[str, Tensor]:
        return dict(nn.ModuleList([self._extractor, self._newest]).named_parameters())

    def _protection(
        self, tasks: list[int], extracted: Tensor, settings: TrainingSettings
    ) -> _Protection:
        names = {FISHER, *(f"{kind}.{each}" for kind in ("head", "encoder") for each in tasks)}
        model = replace(self._model, parts={k: x for k, x in self._parts.items() if k in names})
        method = method_named(settings.method)(model, self._shared(), settings)
        layers = self._layers[tasks[0]]
        return _Protection(method, layers, _outputs(layers, extracted))


@torch.no_grad()
def _outputs(layers: SharedLayers, extracted: Tensor) -> Tensor:
    return torch.cat([layers(each).output for each in extracted.split(_CHUNK)])


def _train(
    modules: nn.Module,
    loss_of: Callable[[Tensor], Tensor],
    task: Task,
    settings: TrainingSettings,
    after_epoch: Callable[[], None],
) -> None:
    weights = [each for each in modules.parameters() if each.requires_grad]
    rate = settings.learning_rate
    optimiser = torch.optim.SGD(weights, rate, _MOMENTUM, 0, _WEIGHT_DECAY, fused=True)
    batches = math.ceil(len(task.labels) / settings.batch_size)
    for epoch in range(settings.epochs):
        for step, rows in enumerate(_batches(task, batches), epoch * batches):
            loss = loss_of(rows)
            if not loss.isfinite():
                raise EbllError("Training diverged. Lower the learning_rate.")
            share = cosine_schedule(step, settings.epochs * batches, _WARM_UP_STEPS)
            optimiser.param_groups[0]["lr"] = rate * share
            loss.backward()
            nn.utils.clip_grad_norm_(weights, _LONGEST_GRADIENT, foreach=True)
            optimiser.step()
            optimiser.zero_grad()
        after_epoch()


def _batches(task: Task, count: int) -> Iterator[Tensor]:
    """One random view of each photo."""
    photos, views = task.views.shape[:2]
    yield from (torch.randperm(photos) * views + torch.randint(views, (photos,))).tensor_split(
        count
    )
