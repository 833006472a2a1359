"""A task's own classifier on top of the shared network. The paper calls it T_t."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from ebll_ros.model.network import tensors_of
from ebll_ros.readout.statistics import BACKGROUND
from ebll_ros.store.model_state import Arrays

_DECAY = 1e-4
_WARM_UP_STEPS = 30


class Head(nn.Linear):
    """A linear layer with a first output for "anything else", and one for each label of the task.

    Without the extra output, a task of one label would have a constant softmax and no gradient.
    With `hidden` units the head also has a hidden layer, whose outputs add to the linear ones.
    """

    labels: Tensor

    def __init__(self, inputs: int, labels: Tensor, hidden: int = 0) -> None:
        super().__init__(inputs, len(labels))
        self.register_buffer("labels", labels)
        self.own = None
        if hidden:
            last = nn.Linear(hidden, len(labels), bias=False)
            nn.init.zeros_(last.weight)
            self.own = nn.Sequential(nn.Linear(inputs, hidden), nn.ReLU(), last)

    @classmethod
    def load(cls, arrays: Arrays) -> "Head":
        state = tensors_of(arrays)
        head = cls(state["weight"].shape[1], state["labels"], len(state.get("own.0.bias", ())))
        head.load_state_dict(state)
        return head.requires_grad_(False)

    def forward(self, features: Tensor) -> Tensor:
        logits = super().forward(features)
        return logits + self.own(features) if self.own else logits

    def loss(self, features: Tensor, labels: Tensor) -> Tensor:
        """Cross-entropy, in which a label of another task counts as "anything else"."""
        # If no output matches, argmax gives 0, which is the output for "anything else".
        targets = (labels[:, None] == self.labels).byte().argmax(1)
        return functional.cross_entropy(self(features), targets)


def warm_head(features: Tensor, shown: Tensor, labels: Tensor, hidden: int = 0) -> Head:
    """A new head for `labels`, fitted by logistic regression. `shown` labels each row of features.

    Fitting it before the network trains keeps a random head's gradients out of the shared layers
    (the warm-up step of Li and Hoiem 2016).
    """
    outputs = torch.cat([labels.new_tensor([BACKGROUND]), labels[labels != BACKGROUND]])
    head = Head(features.shape[1], outputs, hidden).to(features.device)
    # The features are scaled to length 1, so that one weight decay suits every backbone.
    centre = features.mean(0)
    length = (features - centre).square().sum(1).mean().sqrt() + 1e-6
    unit = (features - centre) / length
    nn.init.zeros_(head.weight)
    optimiser = torch.optim.LBFGS(
        [head.weight, head.bias], max_iter=_WARM_UP_STEPS, line_search_fn="strong_wolfe"
    )

    def objective() -> Tensor:
        optimiser.zero_grad()
        size = head.weight.square().sum() + head.bias.square().sum()
        loss = head.loss(unit, shown) + _DECAY / len(outputs) * size
        loss.backward()
        return loss

    optimiser.step(objective)
    with torch.no_grad():
        head.weight.div_(length)
        head.bias.sub_(head.weight @ centre)
    head.zero_grad()
    return head
