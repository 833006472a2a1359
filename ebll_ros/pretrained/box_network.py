"""A small convolutional network on the backbone's cells, which outlines objects of any kind.

Each cell gives the box of the object that it lies on, as in FCOS (Tian et al. 2019), and predicts
that box's IoU, as in OLN (Kim et al. 2022). Given a box, a second part gives the object's mask.
"""

from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import cv2
import numpy as np

from ebll_ros.images.boxes import Box, box_of, cell_centres, iou
from ebll_ros.readout.last_result import LastResult
from ebll_ros.readout.locator import MaskedProposal, Proposal
from ebll_ros.readout.statistics import Floats
from ebll_ros.runtimes import open_session

TRUNK_FILE = Path(__file__).with_name("box_trunk.onnx")
DECODER_FILE = Path(__file__).with_name("mask_decoder.onnx")
_LEAST_OBJECTNESS = 0.08
_LEAST_PEAK = 0.65
_SAME_BOX, _SAME_OBJECT = 0.55, 0.4
"""IoUs, from which another cell's box is averaged with the best one, and its features pooled."""


class _Cells(NamedTuple):
    """`features` are the mask decoder's input. The others have a row for each cell."""

    features: Floats
    objectness: Floats
    boxes: Box


class BoxNetwork:
    """Both parts are ONNX graphs, which `scripts/pretrain/box_model.py` defines."""

    def __init__(self) -> None:
        self._last: LastResult[_Cells] = LastResult()

    def propose(self, cells: Floats, most: int) -> list[Proposal]:
        """From one picture's G x G x C `cells`, the surest first."""
        _, objectness, boxes = self._last.of(cells, self._forward)
        rectangles = np.hstack([boxes[:, :2], boxes[:, 2:] - boxes[:, :2]]).tolist()
        kept = cv2.dnn.NMSBoxes(rectangles, objectness.tolist(), _LEAST_OBJECTNESS, _SAME_BOX)
        best = np.ravel(kept).astype(int)[:most]
        overlaps = iou(boxes[best, None], boxes)
        votes = np.square(objectness) * (overlaps > _SAME_BOX)
        voted = votes @ boxes / votes.sum(1, keepdims=True)
        weights = objectness * (overlaps > _SAME_OBJECT)
        return [*map(Proposal, voted, weights, objectness[best].tolist())]

    def segment(
        self, cells: Floats, box: Box, visible: Box, allowed: Floats | None = None
    ) -> MaskedProposal:
        """See `masks.outline.BoxSource`. Its objectness says how far the cells bear its box out.

        `allowed` is G x G, and falls from 1 to 0 where the cells are known to be scenery.
        """
        features, objectness, boxes = self._last.of(cells, self._forward)
        prompts = np.asarray(box[None], np.float32)
        inputs = {"features": features, "places": cell_centres(len(cells)), "prompts": prompts}
        probabilities = self._decoder.run(None, inputs)[0][0]
        if allowed is not None:
            probabilities *= cv2.resize(allowed, probabilities.shape)
        steps = (np.arange(len(probabilities)) + 0.5) / len(probabilities)
        probabilities[:, (steps < visible[0]) | (steps > visible[2])] = 0
        probabilities[(steps < visible[1]) | (steps > visible[3])] = 0
        # A doubtful object gets a mask too, since its name may still be clear.
        probabilities /= min(probabilities.max() / _LEAST_PEAK + 1e-6, 1)
        inside = probabilities > 0.5
        own = box_of(inside) if inside.any() else box
        coarse = cv2.resize(probabilities, cells.shape[:2], interpolation=cv2.INTER_AREA)
        shares = np.asarray(coarse.ravel() + 1e-6, np.float32)
        support = np.square(shares) @ (objectness * iou(own, boxes)) / (shares @ shares)
        return MaskedProposal(own, probabilities, shares, float(support))

    def _forward(self, cells: Floats) -> _Cells:
        features, objectness, extents = self._trunk.run(None, {"cells": cells[None]})
        boxes = np.hstack([cell_centres(len(cells))] * 2) + extents[0] / len(cells)
        return _Cells(features, objectness[0], boxes)

    @cached_property
    def _trunk(self) -> Any:
        return open_session(TRUNK_FILE.read_bytes(), 1)

    @cached_property
    def _decoder(self) -> Any:
        return open_session(DECODER_FILE.read_bytes(), 1)
