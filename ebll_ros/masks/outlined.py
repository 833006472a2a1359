"""A lesson's masks from the shipped box network, in milliseconds and without torch."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ebll_ros.images.boxes import box_of, cell_centres, iou
from ebll_ros.images.frame import Mask, Rgb
from ebll_ros.images.windows import Pyramid, from_window
from ebll_ros.masks.motion import SIDE
from ebll_ros.masks.outline import NEARLY_ALL, Outliner
from ebll_ros.masks.selection import Options
from ebll_ros.parallel import map_in_threads
from ebll_ros.readout.statistics import Floats

_PROPOSALS = 6
_OBJECTNESS_WEIGHT = 0.7
_LEAST_OF_CROP = 0.25
"""A mask that covers less of a crop is of a part, such as a label."""


class Outlined(NamedTuple):
    options: list[Options]
    """For each frame."""
    objectness: float
    """Of the best option in the typical frame."""


def outline_frames(
    outliner: Outliner,
    frames: Sequence[Rgb],
    cells: Floats,
    rough: Sequence[Mask],
    refine: bool,
    threads: int,
) -> Outlined:
    """Two masks for each frame: of the `rough` mask's box, and of the proposal that fits it best.

    `cells` are those of the whole frames. Without `refine`, a mask takes one pass of the network.
    """

    def options_in(row: int) -> Options:
        frame, box = Pyramid(frames[row]), box_of(rough[row])
        proposals = outliner.source.propose(cells[row], _PROPOSALS)
        fits = [each.objectness * (iou(each.box, box) + 0.05) for each in proposals]
        prompts = [box, proposals[int(np.argmax(fits))].box] if proposals else [box]
        outlines = []
        for prompt in prompts:
            steps = outliner.refinements(frame, from_window(prompt, frame.box))
            outlines.append(list(steps)[-1] if refine else next(steps))
        masks = np.stack([each.mask(frame.box, SIDE, SIDE) for each in outlines])
        objectness = np.array([each.proposal.objectness for each in outlines], np.float32)
        return Options(masks, _OBJECTNESS_WEIGHT * objectness)

    options = list(map_in_threads(options_in, range(len(frames)), threads))
    typical = np.median([each.merits.max() for each in options]) / _OBJECTNESS_WEIGHT
    return Outlined(options, float(typical))


def outline_crop(outliner: Outliner, pixels: Rgb) -> Mask:
    """Of the object that fills the picture. Where that fails, it is the oval that fills it."""
    frame = Pyramid(pixels)
    outline = outliner.once(frame, from_window(NEARLY_ALL, frame.box))
    mask = outline.mask(frame.box, SIDE, SIDE)
    if mask.mean() >= _LEAST_OF_CROP:
        return mask
    oval: Mask = (np.hypot(*(cell_centres(SIDE) - 0.5).T) < 0.45).reshape(SIDE, SIDE)
    return oval
