"""Elastic Weight Consolidation (Kirkpatrick et al. 2017): L2, weighted by Fisher information.

One running sum serves all old tasks, with the latest weights as its anchor.
"""

from collections.abc import Iterable

import torch
from torch import Tensor

from ebll_ros.methods.l2 import L2
from ebll_ros.store.model_state import ModelState

FISHER = "fisher"
"""The part that holds the sum. `fisher.TASK` marks each task that it covers."""


def fisher_information(losses: Iterable[Tensor], shared: dict[str, Tensor]) -> dict[str, Tensor]:
    """The mean of the squared gradients of `losses`, each of which is one sample's."""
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
