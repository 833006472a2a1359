"""The network split for training: early stages that stay frozen, and late stages that train."""

from collections.abc import Sequence
from functools import cached_property
from itertools import accumulate
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from ebll_ros.engines.machine import cpu_flags
from ebll_ros.images.frame import Rgb
from ebll_ros.model.network import Features, cells_of, embedder, pool
from ebll_ros.readout.readout import READOUT_KINDS
from ebll_ros.settings.training import TrainingSettings
from ebll_ros.store.label_parts import label_parts
from ebll_ros.store.model_state import ModelState

_CPU_CHUNK = 4
"""Pictures in one pass of the frozen stages. The large early maps of more overflow the cache."""
_MOST_ADAPTED_CHANNELS = 320
"""A label's moments grow with the square of this."""


class Latents(NamedTuple):
    """What the frozen stages give for a batch. It is computed once, and cached."""

    output: Tensor
    """The last frozen stage's output, which is the input of the trained stages."""
    pooled: Tensor
    """The pooled outputs of all frozen stages, and then the adapter's, concatenated."""


class SplitBackbone:
    """The stages from index `start` on are trained. `shared` holds their weights, by name.

    Adapters read the first `adapted_channels` of each cell, which may be none. The stages that
    give them stay frozen once an adapter or a label's moments have been stored.
    """

    def __init__(self, model: ModelState, settings: TrainingSettings) -> None:
        self.device, has_bf16 = _hardware(settings.gpu_memory_mb)
        self._mixed = settings.mixed_precision and has_bf16
        self.network = embedder(model)
        self.network.to(self.device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        stages = self.network.stages
        size = model.architecture.image_size
        with torch.no_grad():
            blank = torch.zeros(1, 3, size, size, device=self.device)
            last, pooled = self.network.run(blank, 0, len(stages))
        self._widths = [each.shape[1] for each in pooled]
        self.has_maps = self.network.embeds_cells and last.dim() == 4 and last.shape[3] > 1
        """Whether the embedding is pooled from the same maps as an object's features are."""
        trained = model.architecture.split + settings.trained_stages
        self.start = max(0, len(stages) - trained)
        self._adapted = sum(x <= _MOST_ADAPTED_CHANNELS for x in accumulate(self._widths[:-2]))
        if _depends_on_cells(model):
            self.start = max(self.start, self._adapted)
        elif self.start < self._adapted or not settings.most_adapter_units():
            self._adapted = 0
        self.adapted_channels = sum(self._widths[: self._adapted])
        stages[self.start :].requires_grad_()
        self.shared: dict[str, Tensor] = {
            name: weight for name, weight in stages.named_parameters() if weight.requires_grad
        }
        self.is_single_layer = sum(each.dim() > 1 for each in self.shared.values()) == 1

    @torch.no_grad()
    def begin(self, images: Sequence[Rgb], masks: Tensor | None = None) -> tuple[Latents, Tensor]:
        """Run the frozen stages. It also gives the cells that adapters read: N x G x G x C.

        With `masks`, N x 1 x H x H, each stage is pooled under those.
        """
        step = _CPU_CHUNK if self.device.type == "cpu" else len(images)
        parts = (slice(start, start + step) for start in range(0, len(images), step))
        chunks = [self._run_frozen(images[x], None if masks is None else masks[x]) for x in parts]
        output, pooled, cells = map(torch.cat, zip(*chunks, strict=True))
        return self.adapted(Latents(output, pooled), cells), cells

    def _run_frozen(
        self, images: Sequence[Rgb], masks: Tensor | None
    ) -> tuple[Tensor, Tensor, Tensor]:
        pixels = torch.from_numpy(np.stack(images)).to(self.device).permute(0, 3, 1, 2).float()
        with torch.autocast(self.device.type, torch.bfloat16, self._mixed):
            outputs = self.network.outputs(pixels, self.start)
        cells = pixels.new_zeros(len(pixels), 1, 1, 0)
        if self._adapted:
            cells = cells_of(outputs[: self._adapted], pixels.shape[2])
        pooled = torch.cat(
            [pixels.new_zeros(len(pixels), 0), *(pool(x, masks) for x in outputs)], 1
        )
        return outputs[-1] if outputs else pixels, pooled, cells

    def adapted(self, latents: Latents, cells: Tensor) -> Latents:
        """`latents` with this network's adapter, in place of any that they were computed with."""
        early = latents.pooled[:, : sum(self._widths[: self.start])]
        return Latents(latents.output, torch.cat([early, *self.network.adapted(cells)], 1))

    @cached_property
    def trained_columns(self) -> Tensor:
        """The indices of the embedding's numbers that come from trained stages."""
        return self._columns_from(self.start).to(self.device)

    @cached_property
    def backbone_columns(self) -> Tensor:
        """The indices of the embedding's numbers that do not come from the adapter."""
        return self._columns_from(0)

    def _columns_from(self, stage: int) -> Tensor:
        marks = [torch.full((1, x), index >= stage) for index, x in enumerate(self._widths)]
        adapted = torch.full((1, len(self.network.adapter_bias)), False)
        return self.network.features(marks, [adapted]).embedding[0].nonzero()[:, 0]

    def finish(self, latents: Latents, masks: Tensor | None = None) -> Features:
        """Run the trained stages. `masks` are those that `begin` was given."""
        with torch.autocast(self.device.type, torch.bfloat16, self._mixed):
            late = self.network.run(latents.output, self.start, len(self._widths), masks)[1]
        widths = [*self._widths[: self.start], len(self.network.adapter_bias)]
        *early, adapted = latents.pooled.split(widths, 1)
        return self.network.features([*early, *late], [adapted])


def _depends_on_cells(model: ModelState) -> bool:
    """Whether it holds an adapter or a label's moments, which the early stages must not change."""
    return any(
        kind.adapter_part in model.parts or label_parts(model.parts, kind.moments_part)
        for kind in READOUT_KINDS
    )


def _hardware(gpu_memory_mb: int) -> tuple[torch.device, bool]:
    """Where to train, and whether bf16 is fast there."""
    if not torch.cuda.is_available():
        return torch.device("cpu"), bool(cpu_flags() & {"avx512_bf16", "amx_bf16"})
    card = torch.cuda.get_device_properties(0)
    torch.cuda.set_per_process_memory_fraction(min(1.0, gpu_memory_mb * 1e6 / card.total_memory))
    return torch.device("cuda"), card.major >= 8
