"""Elastic Weight Consolidation (Kirkpatrick et al. 2017): important weights are held in place.

This is the L2 penalty, with each weight's importance given by its Fisher information. One running
sum serves all old tasks, and weights are pulled towards their values after the last task, as in
online EWC (Schwarz et al. 2018) with no decay. The penalty has a factor of 1/2, and the gradients
are those of single samples. Avalanche differs in both, so its lambda is not ours.
"""

from collections.abc import Iterable

import numpy as np
import torch
from torch import Tensor

from ebll_ros.methods.base import LearnedTask
from ebll_ros.methods.l2 import L2
from ebll_ros.progress import counted
from ebll_ros.store.model_state import Arrays, ModelState

FISHER = "fisher"
"""The part that holds the running sum. A small part `fisher.TASK` marks each task in it."""


def fisher_information(losses: Iterable[Tensor], shared: dict[str, Tensor]) -> dict[str, Tensor]:
    """The mean squared gradient of each weight. Each of `losses` must be of a single sample."""
    sums, count = [torch.zeros_like(weight) for weight in shared.values()], 0
    for loss in losses:
        count += 1
        gradients = torch.autograd.grad(loss, list(shared.values()), materialize_grads=True)
        for total, gradient in zip(sums, gradients, strict=True):
            total.addcmul_(gradient, gradient)
    return {name: total / count for name, total in zip(shared, sums, strict=True)}


class Ewc(L2):
    needs = (FISHER,)

    def weigh(self, model: ModelState) -> dict[str, Tensor | float]:
        fisher, strength = model.parts.get(FISHER, {}), self.settings.ewc_lambda
        return {
            name: strength * torch.empty_like(weight).copy_(torch.tensor(fisher[name]))
            for name, weight in self.shared.items()
            if name in fisher
        }

    @staticmethod
    def keep(task: LearnedTask) -> dict[str, Arrays]:
        """The running sum, with this task's Fisher information added, if the settings ask for it.

        It is as large as the trained weights, so other stores do without.
        """
        samples = min(task.settings.fisher_views(), task.views)
        if not samples:
            return {}
        stage = "estimating Fisher information"
        losses = counted(task.view_losses(samples), stage, samples, task.progress)
        total = dict(task.model.parts.get(FISHER, {}))
        for name, added in fisher_information(losses, task.shared).items():
            total[name] = added.cpu().contiguous().numpy() + total.get(name, np.float32(0))
        return {FISHER: total, f"{FISHER}.{task.id}": {"samples": np.array([samples])}}
