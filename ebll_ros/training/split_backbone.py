"""The network split for training: early stages that stay frozen, and late stages that train."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from ebll_ros.engines.machine import cpu_flags
from ebll_ros.images.frame import Rgb
from ebll_ros.model.network import Features, embedder
from ebll_ros.settings.training import TrainingSettings
from ebll_ros.store.model_state import ModelState

_CPU_CHUNK = 4
"""Pictures in one pass of the frozen stages. The large early maps of more overflow the cache."""


class Latents(NamedTuple):
    """What the frozen stages give for a batch. It is computed once, and cached."""

    output: Tensor
    """The last frozen stage's output, which is the input of the trained stages."""
    pooled: Tensor
    """The pooled outputs of all frozen stages, concatenated."""


class SplitBackbone:
    """The stages from index `start` on are trained. `shared` holds their weights, by name."""

    def __init__(self, model: ModelState, settings: TrainingSettings) -> None:
        self.device, has_bf16 = _hardware(settings.gpu_memory_mb)
        self._mixed = settings.mixed_precision and has_bf16
        self.network = embedder(model)
        self.network.to(self.device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        stages = self.network.stages
        self.start = max(0, len(stages) - model.architecture.split - settings.trained_stages)
        stages[self.start :].requires_grad_()
        self.shared: dict[str, Tensor] = {
            name: weight for name, weight in stages.named_parameters() if weight.requires_grad
        }
        size = model.architecture.image_size
        with torch.no_grad():
            blank = torch.zeros(1, 3, size, size, device=self.device)
            self._widths = [each.shape[1] for each in self.network.run(blank, 0, len(stages))[1]]

    @torch.no_grad()
    def begin(self, images: Sequence[Rgb]) -> Latents:
        """Run the frozen stages."""
        step = _CPU_CHUNK if self.device.type == "cpu" else len(images)
        chunks = [self._run_frozen(images[i : i + step]) for i in range(0, len(images), step)]
        return Latents(*map(torch.cat, zip(*chunks, strict=True)))

    def _run_frozen(self, images: Sequence[Rgb]) -> Latents:
        pixels = torch.from_numpy(np.stack(images)).to(self.device).permute(0, 3, 1, 2).float()
        with torch.autocast(self.device.type, torch.bfloat16, self._mixed):
            output, pooled = self.network.run(pixels, 0, self.start)
        return Latents(output, torch.cat([pixels.new_zeros(len(pixels), 0), *pooled], 1))

    def finish(self, latents: Latents) -> Features:
        """Run the trained stages."""
        with torch.autocast(self.device.type, torch.bfloat16, self._mixed):
            late = self.network.run(latents.output, self.start, len(self._widths))[1]
        early = latents.pooled.split(self._widths[: self.start], 1) if self.start else ()
        return self.network.features([*early, *late])


def _hardware(gpu_memory_mb: int) -> tuple[torch.device, bool]:
    """Where to train, and whether bf16 is fast there."""
    if not torch.cuda.is_available():
        return torch.device("cpu"), bool(cpu_flags() & {"avx512_bf16", "amx_bf16"})
    card = torch.cuda.get_device_properties(0)
    torch.cuda.set_per_process_memory_fraction(min(1.0, gpu_memory_mb * 1e6 / card.total_memory))
    return torch.device("cuda"), card.major >= 8
