"""Outlines things that need not have been taught, and says how alike two of them look."""

from typing import NamedTuple

import numpy as np

from ebll_ros.images.boxes import Box
from ebll_ros.images.windows import Pyramid
from ebll_ros.masks.outline import Outline, Outliner
from ebll_ros.readout.adapter import CellMoments
from ebll_ros.readout.cells import weighted_mean
from ebll_ros.readout.similarity import unit, whitening
from ebll_ros.readout.statistics import Floats

_SHRINKAGE = 0.2


class Thing(NamedTuple):
    outline: Outline
    appearance: Floats
    """A unit vector. The product of two is near 0 for most things, and near 1 for the same view."""


class Appearance:
    """`general` are the moments of the pooled cells of objects in general."""

    def __init__(self, general: CellMoments) -> None:
        self._mean = general.mean
        self._whitening = whitening(general.covariance, general.covariance, 1, _SHRINKAGE)

    def of_cells(self, cells: Floats, weights: Floats) -> Floats:
        direction: Floats = unit(
            (weighted_mean(cells, weights)[None] - self._mean) @ self._whitening
        )
        return np.asarray(direction[0], np.float32)

    def of(self, outline: Outline) -> Floats:
        return self.of_cells(outline.outputs.cells[0], outline.proposal.pooling_weights)

    def thing_at(self, outliner: Outliner, frame: Pyramid, box: Box) -> Thing:
        outline = outliner.once(frame, box)
        return Thing(outline, self.of(outline))
