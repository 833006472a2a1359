"""The network that all tasks share, and the conversion of its weights to and from stored parts.

As in Rannen et al. (2017), it is a feature extractor F followed by shared layers T. T may be empty.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor, nn

from ebll_ros.errors import EbllError
from ebll_ros.model.backbones import open_backbone
from ebll_ros.readout.adapter import Adapter
from ebll_ros.readout.readout import PICTURE
from ebll_ros.settings.model import Architecture
from ebll_ros.store.model_state import NETWORK_PREFIX, Arrays, ModelState

_CELL_PIXELS = 16
_FEWEST_CELLS, _MOST_CELLS = 4, 16
"""Along each side of the grid."""


class Features(NamedTuple):
    """Three pooled vectors for each image."""

    extracted: Tensor
    """F(x), which EBLL's encoders read."""
    output: Tensor
    """T(F(x)), the last stage's output, which the task heads read."""
    embedding: Tensor
    """The outputs of several stages, concatenated, which the readout reads. `output` comes last."""


def pool(output: Tensor, masks: Tensor | None = None) -> Tensor:
    """One vector per image: the mean of a feature map, or a transformer's class token.

    With `masks`, N x 1 x H x H, it is a map's mean under those.
    """
    if masks is not None:
        weights = nn.functional.interpolate(masks, output.shape[2:], mode="area") + 1e-6
        return (output.float() * weights).sum((2, 3)) / weights.sum((2, 3))
    if output.dim() == 3:
        return output[:, 0].float()
    return output.float().mean((2, 3)) if output.dim() == 4 else output.float()


def _as_map(output: Tensor) -> Tensor:
    """N x C x H x H. A transformer's tokens are laid out as their patches, without class tokens."""
    if output.dim() == 3:
        output = output.transpose(1, 2).unsqueeze(3)
    if int(output.shape[3]) > 1:
        return output.float()
    side = math.isqrt(int(output.shape[2]))
    return output[:, :, -(side**2) :].reshape(-1, int(output.shape[1]), side, side).float()


def _resampled(maps: Tensor, side: int) -> Tensor:
    """ONNX has no adaptive pooling, so pool by a whole factor and interpolate the rest."""
    factor = int(maps.shape[2]) // side
    if factor > 1:
        maps = nn.functional.avg_pool2d(maps, factor)
    if int(maps.shape[2]) != side:
        maps = nn.functional.interpolate(maps, (side, side), mode="bilinear")
    return maps


def cells_of(outputs: list[Tensor], image_size: int) -> Tensor:
    """N x G x G x C: the outputs of some stages, resampled to one grid."""
    side = min(max(image_size // _CELL_PIXELS, _FEWEST_CELLS), _MOST_CELLS)
    return torch.cat([_resampled(_as_map(each), side) for each in outputs], 1).permute(0, 2, 3, 1)


class Network(nn.Module):
    """From pixels (N x 3 x S x S, 0 to 255) to the embedding. It never enters train mode."""

    mean: Tensor
    std: Tensor
    adapter_weight: Tensor
    adapter_bias: Tensor

    def __init__(
        self, architecture: Architecture, stages: list[nn.Module], adapter: Adapter | None = None
    ) -> None:
        super().__init__()
        for name, array in (adapter or Adapter.empty())._asdict().items():
            self.register_buffer(f"adapter_{name}", torch.tensor(array))
        self.stages = nn.ModuleList(stages)
        self.split, self.embedded_stages = architecture.split, architecture.embedded_stages
        # Whether the embedding starts with the mean of the cells, as an adapter needs it to.
        self.embeds_cells = self.embedded_stages == len(stages)
        self.register_buffer("mean", 255 * torch.tensor(architecture.mean).view(3, 1, 1))
        self.register_buffer("std", 255 * torch.tensor(architecture.std).view(3, 1, 1))
        self.requires_grad_(False).eval()

    def train(self, mode: bool = True) -> "Network":
        # In train mode BatchNorm updates its statistics, which by itself harms old tasks.
        return super().train(False)

    def run(
        self, inputs: Tensor, start: int, stop: int, masks: Tensor | None = None
    ) -> tuple[Tensor, list[Tensor]]:
        """Run `stages[start:stop]`. Returns the last one's output, and each one's pooled output."""
        output = (inputs - self.mean) / self.std if start == 0 < stop else inputs
        pooled = []
        for stage in self.stages[start:stop]:
            output = stage(output)
            pooled.append(pool(output, masks))
        return output, pooled

    def outputs(self, images: Tensor, stop: int) -> list[Tensor]:
        """The output of each stage before `stop`."""
        output, outputs = (images - self.mean) / self.std, []
        for stage in self.stages[:stop]:
            output = stage(output)
            outputs.append(output)
        return outputs

    def adapted(self, cells: Tensor) -> list[Tensor]:
        """The adapter's output for N x G x G x C `cells`, or nothing if there is no adapter."""
        if not len(self.adapter_bias):
            return []
        inputs = cells[..., : len(self.adapter_weight)].float()
        projections = inputs @ self.adapter_weight + self.adapter_bias
        return [(projections * projections).mean((1, 2))]

    def features(self, pooled: list[Tensor], adapted: Sequence[Tensor] = ()) -> Features:
        """Select and join the pooled outputs of all stages, and what `adapted` gave."""
        embedding = torch.cat([*pooled[-self.embedded_stages : -1], *adapted, pooled[-1]], 1)
        return Features(pooled[-1 - self.split], pooled[-1], embedding)

    def forward(self, images: Tensor) -> Tensor:
        if len(self.adapter_bias):
            return self.with_maps(images)[0]
        return self.features(self.run(images, 0, len(self.stages))[1]).embedding

    def with_maps(self, images: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """The three arrays of `readout.cells.Outputs`."""
        outputs = self.outputs(images, len(self.stages))
        *early, last = (each for each in outputs if each.dim() > 2)
        cells = cells_of(early, int(images.shape[2]))
        embedding = self.features([pool(each) for each in outputs], self.adapted(cells)).embedding
        return embedding, cells, _as_map(last).permute(0, 2, 3, 1)

    def parts(self, start: int = 0) -> dict[str, Arrays]:
        """The weights from stage `start` on. A part per stage lets versions share frozen ones."""
        return {
            f"{NETWORK_PREFIX}{index}": arrays_of(stage)
            for index, stage in enumerate(self.stages)
            if index >= start
        }


def arrays_of(module: nn.Module) -> Arrays:
    return {
        name: value.cpu().contiguous().numpy().copy() for name, value in module.state_dict().items()
    }


def tensors_of(arrays: Arrays) -> dict[str, Tensor]:
    return {name: torch.tensor(array) for name, array in arrays.items()}


def embedder(model: ModelState) -> Network:
    """The torch network with the weights of `model`."""
    architecture = model.architecture
    backbone = open_backbone(architecture.backbone, architecture.image_size)
    stages = backbone.stages
    # A store that keeps the ImageNet head may have one more stage, which leads up to that head.
    if backbone.pre_logits and f"{NETWORK_PREFIX}{len(stages)}" in model.parts:
        stages = [*stages, backbone.pre_logits()]
    try:
        for index, stage in enumerate(stages):
            stage.load_state_dict(tensors_of(model.parts[f"{NETWORK_PREFIX}{index}"]))
    except (KeyError, RuntimeError) as error:
        raise EbllError(f"The model's weights do not fit {architecture.backbone}.") from error
    return Network(architecture, stages, model.adapter(PICTURE))
