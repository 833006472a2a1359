"""What a method decides: the loss to minimise, and what to keep once a task is learned."""

from collections.abc import Callable, Iterator
from types import MappingProxyType
from typing import NamedTuple

from torch import Tensor, nn

from ebll_ros.model.head import Head
from ebll_ros.model.network import Features
from ebll_ros.progress import Progress
from ebll_ros.settings.training import TrainingSettings
from ebll_ros.store.catalog import PRETRAINED_TASK
from ebll_ros.store.kept_cutouts import Cutouts
from ebll_ros.store.model_state import Arrays, ModelState

_MOST_NAMED = 10


class LearnedTask(NamedTuple):
    """A task whose training has just ended, while its images are still at hand."""

    id: int
    model: ModelState
    """The model from before this training."""
    head: Head
    features: Features
    """The trained network's features of a random sample of the task's views."""
    labels: Tensor
    """The label ID of each row of `features`."""
    shared: dict[str, Tensor]
    """The trained weights that all tasks share, by name."""
    views: int
    """How many views the task has in all."""
    view_losses: Callable[[int], Iterator[Tensor]]
    """Yields the head's loss on each of that many random views, ready to differentiate."""
    settings: TrainingSettings
    progress: Progress
    cutouts: Cutouts = MappingProxyType({})
    """Of the lesson's objects."""


class Method(nn.Module):
    """Made before each training, from the model so far and the shared weights that will train.

    Most methods override `terms`, and `keep` if a term needs something stored about each
    old task. Any parameter of a method's own that requires a gradient is trained too.
    """

    trains = True
    """Whether the shared weights change at all."""
    rehearsed: Cutouts = MappingProxyType({})
    """Old labels' cut-outs, to train on as well, and to measure their drift on."""
    anchor_weight = 0.0
    """The weight of `ReadoutLoss`'s term on any change of the features."""
    own_units = 0
    """The size of a fully connected layer that each task's head gets for itself. 0: none."""
    needs: tuple[str, ...] = ()
    """The kinds of stored part, such as "head", that it needs in order to protect an old task."""

    def __init__(
        self, model: ModelState, shared: dict[str, Tensor], settings: TrainingSettings
    ) -> None:
        super().__init__()
        self.settings = settings

    def loss(self, new_task_loss: Tensor, now: Features, recorded: Features) -> Tensor:
        """What one training step minimises."""
        return new_task_loss + self.penalty(now, recorded)

    def penalty(self, now: Features, recorded: Features) -> Tensor:
        """All that protects old tasks."""
        return sum(self.terms(now, recorded).values(), now.output.new_zeros(()))

    def terms(self, now: Features, recorded: Features) -> dict[str, Tensor]:
        """The weighted terms of the penalty, by name.

        `now` holds the features of a batch of views, and `recorded` holds these views' features
        from before training.
        """
        return {}

    def changed_parts(self) -> dict[str, Arrays]:
        """The parts of old tasks that this training has changed, by name."""
        return {}

    @staticmethod
    def keep(task: LearnedTask) -> dict[str, Arrays]:
        """The parts to store so that this method can protect `task` later, by name.

        It is called after every lesson, whichever method trained, so it must consult the settings.
        """
        return {}

    def warnings(self, model: ModelState, new_task: int) -> Iterator[str]:
        """A sentence for each kind of part in `needs` that some old tasks lack."""
        known = set(model.statistics.labels.tolist())
        old = {
            key: task.name
            for key, task in model.catalog.tasks.items()
            if key != new_task and known.intersection(task.labels)
        }
        if f"head.{PRETRAINED_TASK}" in model.parts:
            old[PRETRAINED_TASK] = "ImageNet"
        for kind in self.needs:
            names = [repr(name) for key, name in old.items() if f"{kind}.{key}" not in model.parts]
            if names:
                more = f" and {len(names) - _MOST_NAMED} more" if len(names) > _MOST_NAMED else ""
                yield (
                    f"{self.settings.method} cannot fully protect {', '.join(names[:_MOST_NAMED])}"
                    f"{more}: no {kind} part was stored when they were taught."
                )


def parts_of(model: ModelState, kind: str) -> dict[str, Arrays]:
    """Every task's part of one kind, by the task's ID."""
    prefix = f"{kind}."
    return {
        name.removeprefix(prefix): part
        for name, part in model.parts.items()
        if name.startswith(prefix)
    }
