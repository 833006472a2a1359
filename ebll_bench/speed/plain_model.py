"""The classifier that a tutorial would build: our backbone and weights, and a linear layer."""

import warnings
from pathlib import Path

import torch
from torch import Tensor, nn

from ebll_ros.model.network import embedder, pool
from ebll_ros.store.model_state import ModelState


class PlainClassifier(nn.Module):
    """From normalised pictures, N x 3 x S x S, to their scores and their pooled features.

    The linear layer is untrained, which makes it no faster.
    """

    def __init__(self, model: ModelState) -> None:
        super().__init__()
        size = model.architecture.image_size
        self.backbone = nn.Sequential(*embedder(model).stages)
        self.example = torch.zeros(1, 3, size, size)
        self.head = nn.Linear(pool(self.backbone(self.example)).shape[1], len(model.catalog.labels))
        self.eval()

    def forward(self, images: Tensor) -> tuple[Tensor, Tensor]:
        features = pool(self.backbone(images))
        return self.head(features).softmax(1), features


def export_plain(model: ModelState, path: Path) -> None:
    """As ONNX with a fixed input shape, which both runtimes run fastest."""
    classifier = PlainClassifier(model)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        torch.onnx.utils.export(
            classifier,
            (classifier.example,),
            str(path),
            input_names=["x"],
            output_names=["scores", "features"],
            opset_version=17,
        )
