"""The mask of an object whose box is known, from a data set or from a user's aim."""

import cv2
import numpy as np

from ebll_ros.images.boxes import Box, box_of, cell_centres, in_pixels, iou, scaled
from ebll_ros.images.frame import Mask
from ebll_ros.images.windows import Pyramid, from_window
from ebll_ros.masks.lesson import Scene
from ebll_ros.masks.motion import SIDE
from ebll_ros.masks.outline import Outliner
from ebll_ros.masks.selection import Options, Prompt, Segment
from ebll_ros.readout.statistics import Floats

_SLACK = 1.15
"""A mask may reach so far beyond its box."""
_FIT = 6
"""What it counts that a mask has the given box, beside the merits in `Options`."""
_LEAST_FIT = 0.3
"""A mask whose box has a lower IoU with the given one is of a part, or of something else."""
_LEAST_FILL = 0.3
"""Of its box. The scenery around an object has the same box as the object."""


def marked_mask(scene: Scene, outliner: Outliner | None, segment: Segment | None) -> Mask:
    """The scene's `hint` is the object's box. Where all else fails, it is the oval in that box."""
    box = scene.hint
    assert box is not None
    if scene.outline is not None:
        return _placed(scene.outline, box, *scene.pixels.shape[1::-1])
    allowed = _placed(np.ones((1, 1), bool), scaled(box, _SLACK), SIDE, SIDE)
    own = None
    if outliner:
        frame = Pyramid(scene.pixels)
        own = outliner.once(frame, from_window(box, frame.box)).mask(frame.box, SIDE, SIDE)
        own &= allowed
    if segment:
        opinion = own if own is not None and own.any() else None
        (candidates,) = segment([Prompt(scene.pixels, _nearness(box, 16), box)])
        masks, merits = Options.of(candidates, opinion)
        fits = np.array([_fit(each, box) for each in masks])
        best = (merits + _FIT * fits).argmax()
        if fits[best] >= _LEAST_FIT:
            return np.asarray(masks[best] & allowed)
    if own is not None and _fit(own, box) >= _LEAST_FIT:
        return own
    return _placed(_nearness(np.array((0, 0, 1, 1), np.float32), SIDE) > 0, box, SIDE, SIDE)


def _fit(mask: Mask, box: Box) -> float:
    x, y, width, height = in_pixels(box, SIDE, SIDE)
    fill = mask[y : y + height, x : x + width].mean()
    return float(iou(box_of(mask), box) * min(fill / _LEAST_FILL, 1))


def _nearness(box: Box, side: int) -> Floats:
    """On a square grid: 1 in the middle of the box, and 0 on the oval that fills it."""
    offsets = (2 * cell_centres(side) - box[:2] - box[2:]) / (box[2:] - box[:2])
    return np.asarray(1 - np.hypot(*offsets.T), np.float32).reshape(side, side)


def _placed(part: Mask, box: Box, width: int, height: int) -> Mask:
    """A mask of this size, which is empty but for `part` in `box`."""
    x, y, own_width, own_height = in_pixels(box, width, height)
    resized = cv2.resize(part.astype(np.uint8) * 255, (own_width, own_height)) > 127
    mask = np.zeros((height, width), bool)
    mask[y : y + own_height, x : x + own_width] = resized if resized.any() else True
    return mask
