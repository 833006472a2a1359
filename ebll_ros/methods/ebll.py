"""Encoder Based Lifelong Learning (Rannen, Aljundi, Blaschko and Tuytelaars 2017).

LwF, and a loss that keeps each old task's codes of the new images where they were recorded.
`model/autoencoder.py` fits the encoders.
"""

from torch import Tensor, nn

from ebll_ros.methods.base import parts_of
from ebll_ros.methods.lwf import Lwf
from ebll_ros.model.autoencoder import Encoder
from ebll_ros.model.network import Features
from ebll_ros.settings.training import TrainingSettings
from ebll_ros.store.model_state import ModelState


def code_loss(codes: Tensor, recorded: Tensor) -> Tensor:
    """Half the sum over the code. A mean would make the term vanish, and EBLL would be LwF."""
    return (codes - recorded).square().sum(1).mean() / 2


class Ebll(Lwf):
    needs = ("head", "encoder")

    def __init__(
        self, model: ModelState, shared: dict[str, Tensor], settings: TrainingSettings
    ) -> None:
        super().__init__(model, shared, settings)
        self.encoders = nn.ModuleList(map(Encoder.load, parts_of(model, "encoder").values()))

    def penalty(self, now: Features, recorded: Features) -> Tensor:
        """LwF's + sum over t of alpha / 2 * |sigmoid(W_enc,t F(x)) - its recorded code|^2"""
        loss = super().penalty(now, recorded)
        for encoder in self.encoders:
            term = code_loss(encoder(now.extracted), encoder(recorded.extracted))
            loss = loss + self.settings.alpha * term
        return loss
