"""The paper's model T_t(T(F(x))), of which the early stages of F are frozen and run only once."""

import copy
from collections.abc import Iterable
from itertools import islice

import numpy as np
import torch
from torch import Tensor, nn

from ebll_ros.images.frame import Rgb
from ebll_ros.model.network import Features, embedder, pool
from ebll_ros.store.model_state import ModelState

_CHUNK = 16


class _Extractor(nn.Module):
    def __init__(self, stages: nn.Module) -> None:
        super().__init__()
        self.stages = stages

    def forward(self, maps: Tensor) -> Tensor:
        if maps.dim() == 4:
            # Depthwise convolutions train twice as fast so.
            maps = maps.contiguous(memory_format=torch.channels_last)
        outputs: Tensor = self.stages(maps)
        return outputs.flatten(1)


class SharedLayers(nn.Module):
    """T. It takes F's feature maps as flat rows, which is how the autoencoders read them."""

    def __init__(self, stages: Iterable[nn.Module], shape: torch.Size) -> None:
        super().__init__()
        self.stages = nn.Sequential(*stages)
        self._shape = shape

    def forward(self, extracted: Tensor) -> Features:
        output = pool(self.stages(extracted.view(-1, *self._shape)))
        return Features(extracted, output, output)


class Pretrained:
    """The last `trained_stages` of F are trained, and so is T."""

    def __init__(self, model: ModelState, trained_stages: int) -> None:
        self.model = model
        self._network = embedder(model)
        self._end = len(self._network.stages) - model.architecture.split
        self._start = max(self._end - trained_stages, 1)

    @torch.no_grad()
    def frozen_outputs(self, pictures: Iterable[Rgb]) -> Tensor:
        pictures, outputs = iter(pictures), []
        while chunk := list(islice(pictures, _CHUNK)):
            pixels = torch.from_numpy(np.stack(chunk)).permute(0, 3, 1, 2).float()
            outputs.append(self._network.run(pixels, 0, self._start)[0])
        return torch.cat(outputs)

    def trainable(self) -> tuple[nn.Module, SharedLayers]:
        """New copies of the late stages of F, which give flat rows, and of T."""
        stages = copy.deepcopy(self._network.stages)
        late = nn.Sequential(*stages[self._start : self._end])
        size = self.model.architecture.image_size
        shape = late(self.frozen_outputs([np.zeros((size, size, 3), np.uint8)])).shape[1:]
        shared = SharedLayers(stages[self._end :], shape)
        # In eval mode, BatchNorm keeps its statistics.
        extractor = _Extractor(late)
        return extractor.eval().requires_grad_(), shared.eval().requires_grad_()
