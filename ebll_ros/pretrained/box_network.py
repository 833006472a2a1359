"""A small convolutional network on the backbone's cells, which outlines objects of any kind.

Each cell gives the box of the object that it lies on, as in FCOS (Tian et al. 2019), and predicts
that box's IoU, as in OLN (Kim et al. 2022). Given a box, a second part gives the object's mask.
"""

from collections.abc import Sequence
from pathlib import Path

import cv2
import numpy as np

from ebll_ros.images.boxes import Box, box_of, cell_centres, iou
from ebll_ros.readout.heads import Arrays
from ebll_ros.readout.last_result import LastResult
from ebll_ros.readout.locator import MaskedProposal, Proposal
from ebll_ros.readout.statistics import Floats

FILE = Path(__file__).with_name("box_network.safetensors")
DILATIONS = (1, 2, 1, 1)
MASK_LAYERS = 2
SUBCELLS = 4
"""A mask has so many pixels along each side of a cell."""
_USUAL_CELLS = 4
"""Sizes are predicted as multiples of so many cells."""
_LEAST_OBJECTNESS = 0.08
_LEAST_PEAK = 0.65
_SAME_BOX, _SAME_OBJECT = 0.55, 0.4
"""IoUs, from which another cell's box is averaged with the best one, and its features pooled."""


class BoxNetwork:
    def __init__(self, weights: Arrays) -> None:
        self._weights = {name: each.astype(np.float32) for name, each in weights.items()}
        self._last = LastResult()

    def propose(self, cells: Floats, most: int) -> list[Proposal]:
        """From one picture's G x G x C `cells`, the surest first."""
        objectness, boxes = self._boxes(self._trunk(cells))
        free = objectness * (objectness > _LEAST_OBJECTNESS)
        proposals: list[Proposal] = []
        while len(proposals) < most and free.any():
            best = free.argmax()
            overlaps = iou(boxes[best], boxes)
            votes = np.square(objectness) * (overlaps > _SAME_BOX)
            weights = objectness * (overlaps > _SAME_OBJECT)
            proposals.append(Proposal(votes @ boxes / votes.sum(), weights, float(free[best])))
            free[overlaps > _SAME_BOX] = 0
        return proposals

    def segment(
        self, cells: Floats, box: Box, visible: Box, allowed: Floats | None = None
    ) -> MaskedProposal:
        """See `masks.outline.BoxSource`. Its objectness says how far the cells bear its box out.

        `allowed` is G x G, and falls from 1 to 0 where the cells are known to be scenery.
        """
        features = self._trunk(cells)
        probabilities = self._mask(features, box)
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
        objectness, boxes = self._boxes(features)
        support = np.square(shares) @ (objectness * iou(own, boxes)) / (shares @ shares)
        return MaskedProposal(own, probabilities, shares, float(support))

    def _trunk(self, cells: Floats) -> Floats:
        return self._last.of(
            cells, lambda x: self._residual("trunk", self._linear("cells", x), DILATIONS)
        )

    def _boxes(self, features: Floats) -> tuple[Floats, Box]:
        """Each cell's objectness and box, row after row."""
        side = len(features)
        outputs = self._linear("boxes", features).reshape(side**2, -1)
        halves = np.exp(outputs[:, 3:].clip(-3, 3)) * (_USUAL_CELLS / side / 2)
        centres = cell_centres(side) + outputs[:, 1:3] * halves
        return _sigmoid(outputs[:, 0]), np.hstack([centres - halves, centres + halves])

    def _mask(self, features: Floats, box: Box) -> Floats:
        """For each place in the picture, the probability that it is on the object at `box`."""
        side = len(features)
        places = cell_centres(side).reshape(side, side, 2)
        offsets = ((2 * places - box[:2] - box[2:]) / (box[2:] - box[:2] + 1e-6)).clip(-2, 2)
        nearness = np.exp(-2 * np.square(offsets).sum(2, keepdims=True))
        middle = (nearness * features).sum((0, 1)) / (nearness.sum() + 1e-6)
        inputs = [features, np.broadcast_to(middle, features.shape), np.abs(features - middle)]
        prompted = self._linear("prompt", np.dstack([*inputs, offsets, np.abs(offsets), nearness]))
        logits = self._linear("mask", self._residual("decoder", prompted, [1] * MASK_LAYERS))
        blocks = logits.reshape(side, side, SUBCELLS, SUBCELLS).swapaxes(1, 2)
        return _sigmoid(blocks.reshape(side * SUBCELLS, -1))

    def _linear(self, layer: str, maps: Floats) -> Floats:
        flat = maps.reshape(-1, maps.shape[-1]) @ self._weights[f"{layer}.weight"]
        outputs: Floats = (flat + self._weights[f"{layer}.bias"]).reshape(*maps.shape[:2], -1)
        return outputs

    def _residual(self, name: str, maps: Floats, dilations: Sequence[int]) -> Floats:
        """A chain of 3 x 3 convolutions, each of which adds to its input."""
        side, _, channels = maps.shape
        for index, step in enumerate(dilations):
            padded = np.zeros((side + 2 * step, side + 2 * step, channels), np.float32)
            padded[step:-step, step:-step] = np.maximum(maps, 0)
            starts = (0, step, 2 * step)
            taps = [padded[y : y + side, x : x + side] for y in starts for x in starts]
            maps = maps + self._linear(f"{name}.{index}", np.concatenate(taps, 2))
        return np.maximum(maps, 0)


def _sigmoid(logits: Floats) -> Floats:
    probabilities: Floats = (1 + np.tanh(logits / 2)) / 2
    return probabilities
