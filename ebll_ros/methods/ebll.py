"""Encoder Based Lifelong Learning (Rannen, Aljundi, Blaschko and Tuytelaars 2017).

After each task, a small autoencoder learns which features that task relies on, and its encoder is
kept. Later trainings add a term to LwF's loss: each old encoder must go on giving the same output,
its "code", for the new images. The other features stay free to change.
"""

import torch
from torch import Tensor, nn

from ebll_ros.methods.base import LearnedTask, parts_of
from ebll_ros.methods.lwf import Lwf
from ebll_ros.model.autoencoder import Encoder, fit_autoencoder
from ebll_ros.model.head import warm_head
from ebll_ros.model.network import Features, arrays_of
from ebll_ros.settings.training import TrainingSettings
from ebll_ros.store.model_state import Arrays, ModelState


def code_loss(codes: Tensor, recorded: Tensor) -> Tensor:
    """Half the squared distance between two codes, averaged over the batch.

    It sums over the code's numbers, as the paper does. A mean would divide alpha by their count.
    """
    return (codes - recorded).square().sum(1).mean() / 2


class Ebll(Lwf):
    needs = ("head", "encoder")

    def __init__(
        self, model: ModelState, shared: dict[str, Tensor], settings: TrainingSettings
    ) -> None:
        super().__init__(model, shared, settings)
        self.encoders = nn.ModuleList(map(Encoder.load, parts_of(model, "encoder").values()))

    def terms(self, now: Features, recorded: Features) -> dict[str, Tensor]:
        """LwF's term, and sum_t alpha / 2 * |sigmoid(W_enc,t F(x)) - its recorded code|^2"""
        loss = now.output.new_zeros(())
        for encoder in self.encoders:
            loss = loss + code_loss(encoder(now.extracted), encoder(recorded.extracted))
        return super().terms(now, recorded) | {"code": self.settings.alpha * loss}

    @staticmethod
    def keep(task: LearnedTask) -> dict[str, Arrays]:
        """The encoder of an autoencoder fitted to the task's features F(x)."""
        settings, features = task.settings, task.features.extracted
        if not settings.fit_encoder:
            return {}
        task.progress("fitting the encoder", 0, 1)
        # The paper scores rebuilt features with the shared layers T and the head. Our T reads whole
        # feature maps and the autoencoder rebuilds pooled ones, so a linear probe stands in.
        has_shared_layers = not torch.equal(features, task.features.output)
        head = task.head
        probe = warm_head(features, task.labels, head.labels) if has_shared_layers else head
        as_in_paper = settings.recipe == "paper"
        fitted = fit_autoencoder(features, task.labels, probe.loss, settings.code_size, as_in_paper)
        return {f"encoder.{task.id}": arrays_of(fitted.encoder.half())}
