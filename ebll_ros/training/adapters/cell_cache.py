"""The cells of a lesson's pictures, which an adapter is trained on."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from ebll_ros.readout.adapter import Adapter, CellMoments
from ebll_ros.readout.statistics import Floats
from ebll_ros.training.feature_cache import FeatureCache

_CHUNK = 64


class CellCache:
    """A row for each picture or object. `labels` and `frames` say what it shows, and its weight."""

    def __init__(self, scratch: Path, channels: int) -> None:
        self._cache, self.channels = FeatureCache(scratch), channels
        self.labels: list[int] = []
        self.frames: list[float] = []

    def __len__(self) -> int:
        return len(self.labels)

    def add(self, cells: Tensor, weights: Tensor, labels: Sequence[int], frames: float) -> None:
        """`cells` are N x P x C. `weights` are N x P, and say how much each cell counts."""
        shares = weights / weights.sum(1, keepdim=True)
        self._cache.append(cells[..., : self.channels].half().mT, shares)
        self.labels += labels
        self.frames += [frames] * len(labels)

    def __getitem__(self, rows: Sequence[int]) -> tuple[Tensor, Tensor]:
        """The cells, and weights that add up to 1 in each row."""
        cells, weights = self._cache[rows]
        return cells.mT.float(), weights

    def chunks(self, rows: Sequence[int]) -> Iterator[tuple[Tensor, Tensor]]:
        return (self[rows[start : start + _CHUNK]] for start in range(0, len(rows), _CHUNK))

    def pooled(self, adapter: Adapter, rows: Sequence[int]) -> Floats:
        """The adapter's output for each of `rows`."""
        if not adapter.units:
            return np.zeros((len(rows), 0), np.float32)
        weight, bias = map(torch.tensor, adapter)
        return torch.cat([adapted(*each, weight, bias) for each in self.chunks(rows)]).numpy()

    def moments(self) -> dict[int, CellMoments]:
        moments: dict[int, CellMoments] = {}
        labels, frames = np.array(self.labels), np.array(self.frames, np.float32)
        for label in dict.fromkeys(self.labels):
            own = np.flatnonzero(labels == label)
            for rows in np.array_split(own, -(-len(own) // _CHUNK)):
                cells, weights = (each.numpy() for each in self[rows.tolist()])
                weights = np.ravel(weights * frames[rows, None])
                more = CellMoments.of(cells.reshape(-1, self.channels), weights)
                moments[label] = moments[label].merged(more) if label in moments else more
        return moments


def adapted(cells: Tensor, weights: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    """`Adapter.pooled` for a batch, in torch."""
    return (weights[:, None] @ (cells @ weight + bias).square())[:, 0]
