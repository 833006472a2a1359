"""The network's features at each place in a picture, and their pooling under a mask."""

from typing import Any, NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from ebll_ros.readout.adapter import Adapter
from ebll_ros.readout.statistics import Floats


class Outputs(NamedTuple):
    """What one pass of the network gives for N pictures."""

    embedding: Floats
    """N x D, pooled over the whole picture."""
    cells: Floats
    """N x G x G x C: every stage but the last, resampled to one grid of about 16 pixels a cell."""
    last_map: Floats
    """N x H x H x K: the last stage, on its own grid. It is wide, so it is not resampled."""

    def of(self, index: int) -> "Outputs":
        return Outputs(*(each[index : index + 1] for each in self))

    def embedding_with(self, adapter: Adapter) -> Floats:
        """With the units of the whole-picture `adapter`, which come before the last stage."""
        if not adapter.units:
            return self.embedding
        count, _, _, channels = self.cells.shape
        units = adapter.of_cells(self.cells.reshape(-1, channels)).reshape(count, -1, adapter.units)
        return np.hstack(
            [self.embedding[:, : self.early], units.mean(1), self.embedding[:, self.early :]]
        )

    @property
    def early(self) -> int:
        """How many numbers come before the last stage's, in an `embedding` of every stage."""
        cells, last = self.cells.shape[-1], self.last_map.shape[-1]
        # The last stage may be a fully connected layer after `last_map`.
        return int(cells + last if self.embedding.shape[1] > cells + last else cells)

    def pooled(self, index: int, weights: Floats, adapter: Adapter) -> Floats:
        """The features of one object in picture `index`. `weights` has a number for each cell."""
        cells, last = self.cells[index], self.last_map[index]
        grid = weights.reshape(cells.shape[:2])
        coarse = cv2.resize(grid, last.shape[:2], interpolation=cv2.INTER_AREA)
        adapted = adapter.pooled(cells.reshape(grid.size, -1), grid.ravel())
        return np.concatenate([weighted_mean(cells, grid), adapted, weighted_mean(last, coarse)])


def weighted_mean(maps: Floats, weights: NDArray[Any]) -> Floats:
    mean: Floats = weights.ravel() @ maps.reshape(weights.size, -1) / (weights.sum() + 1e-20)
    return mean
