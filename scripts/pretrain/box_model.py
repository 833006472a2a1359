"""The box network's two parts in torch, and their export as the ONNX files that ship."""

from pathlib import Path

import torch
from torch import Tensor, nn
from torch.nn import functional

from ebll_ros.images.boxes import cell_centres
from ebll_ros.pretrained.box_network import DECODER_FILE, TRUNK_FILE

GRID = 10
SUBCELLS = 4
"""A mask has so many pixels along each side of a cell."""
_WIDTH = 80
_DILATIONS = (1, 2, 1, 1)
_MASK_LAYERS = 2
_USUAL_CELLS = 4
"""Sizes are predicted as multiples of so many cells."""


class Trunk(nn.Module):
    """From N x H x W x C cells to N x H x W features, and each cell's objectness and box.

    A box's four sides are in cells, from the middle of its own. `served` gives probabilities in
    place of logits.
    """

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.cells = nn.Linear(channels, _WIDTH)
        self.layers = nn.ModuleList(nn.Conv2d(_WIDTH, _WIDTH, 3, 1, d, d) for d in _DILATIONS)
        self.boxes = nn.Linear(_WIDTH, 5)
        self.served = False

    def forward(self, cells: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        features = _residual(self.cells(cells), self.layers)
        logits, offsets, sizes = self.boxes(features).flatten(1, 2).split([1, 2, 2], -1)
        halves = sizes.clamp(-3, 3).exp() * (_USUAL_CELLS / 2)
        extents = torch.cat([(offsets - 1) * halves, (offsets + 1) * halves], -1)
        return features, (logits.sigmoid() if self.served else logits).squeeze(-1), extents


class MaskDecoder(nn.Module):
    """The mask of the object in each box of `prompts`. `places` are the centres of the cells."""

    def __init__(self) -> None:
        super().__init__()
        self.prompt = nn.Linear(3 * _WIDTH + 5, _WIDTH)
        self.layers = nn.ModuleList(nn.Conv2d(_WIDTH, _WIDTH, 3, 1, 1) for _ in range(_MASK_LAYERS))
        self.mask = nn.Linear(_WIDTH, SUBCELLS**2)
        self.served = False

    def forward(self, features: Tensor, places: Tensor, prompts: Tensor) -> Tensor:
        rows = features.flatten(1, 2)
        corner, other = prompts[:, None].split(2, -1)
        offsets = ((2 * places - corner - other) / (other - corner + 1e-6)).clamp(-2, 2)
        nearness = (-2 * (offsets * offsets).sum(-1, keepdim=True)).exp()
        middle = nearness.transpose(1, 2) @ rows / (nearness.sum(1, True) + 1e-6)
        inputs = [rows, middle.expand_as(rows), (rows - middle).abs()]
        prompted = self.prompt(torch.cat([*inputs, offsets, offsets.abs(), nearness], -1))
        logits = self.mask(_residual(prompted.reshape_as(features), self.layers))
        if not self.served:
            return logits.flatten(1, 2)
        return functional.pixel_shuffle(logits.permute(0, 3, 1, 2), SUBCELLS).squeeze(1).sigmoid()


def _residual(features: Tensor, layers: nn.ModuleList) -> Tensor:
    maps = features.permute(0, 3, 1, 2)
    for layer in layers:
        maps = maps + layer(maps.relu())
    return maps.relu().permute(0, 2, 3, 1)


def export(trunk: Trunk, decoder: MaskDecoder) -> None:
    trunk.served = decoder.served = True
    cells = torch.zeros(1, GRID, GRID, trunk.cells.in_features)
    _export(trunk, {"cells": cells}, ["features", "objectness", "extents"], TRUNK_FILE)
    inputs = {
        "features": trunk(cells)[0],
        "places": torch.tensor(cell_centres(GRID)),
        "prompts": torch.tensor([[0.0, 0, 1, 1]]),
    }
    _export(decoder, inputs, ["probabilities"], DECODER_FILE)


def _export(module: nn.Module, inputs: dict[str, Tensor], outputs: list[str], path: Path) -> None:
    grid = {1: "rows", 2: "columns"}
    axes = {"cells": grid, "features": grid, "places": {0: "count"}}
    torch.onnx.utils.export(
        module.eval(),
        tuple(inputs.values()),
        str(path),
        input_names=list(inputs),
        output_names=outputs,
        dynamic_axes={name: axes[name] for name in inputs if name in axes},
        opset_version=17,
    )
