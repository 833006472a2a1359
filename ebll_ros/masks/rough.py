"""Rough masks from the shared network's own cells, in milliseconds and without torch.

This is co-segmentation by nearest neighbours. A cell belongs to the object if most other frames
of the lesson have a cell like it near their middle, and none has one like it on its border.
"""

from collections.abc import Sequence

import cv2
import numpy as np
from numpy.typing import NDArray

from ebll_ros.images.boxes import Box, cell_centres
from ebll_ros.images.frame import Mask, Rgb
from ebll_ros.images.preprocess import fit
from ebll_ros.masks.motion import SIDE
from ebll_ros.readout.statistics import Floats

# Distances from the centre, where 1 is the frame's edge.
_MIDDLE = 0.3
_BORDER = 0.85
_CENTRE_WEIGHT = 0.15
_NEUTRAL_RADIUS = 0.55
_BORDER_MATCHES = 3
_COLOUR_STEPS = 8
_COLOUR_WEIGHT = 0.8
_RARE = 2e-4
_CORE = 0.2
"""The share of the peak score above which a pixel is surely object."""
_RIM = 0.25
"""The share of the peak score that the outline gives up."""
_EARLY_SHARE = 0.63
"""Of the channels. The later ones come from coarser maps, which blur outlines."""
# Stillness counts against a cell more than motion counts for it, since people move too.
_MOTION_WEIGHT = 0.3
_MOVING_SCENERY = 0.4


def object_scores(cells: Floats, hints: Sequence[Box | None], still: Floats) -> Floats:
    """For N frames of G x G x C `cells`, N x G x G scores. The object's are above 0.

    A frame's hint is a box that holds its object. It takes the place of the frame's own edges.
    `still` is the frames' `motion.stillness`.
    """
    count, side, _, channels = cells.shape
    flat = cells.reshape(-1, channels)[:, : round(_EARLY_SHARE * channels)]
    flat = (flat - flat.mean(0)) / (flat.std(0) + 1e-3)
    flat /= np.linalg.norm(flat, axis=1, keepdims=True) + 1e-6
    layouts = [_layout(side, hint) for hint in hints]
    radius = np.stack([distances for distances, _ in layouts])
    outside = np.stack([is_scenery for _, is_scenery in layouts])
    middle = radius <= np.maximum(radius.min(1, keepdims=True), _MIDDLE)
    frames = flat.reshape(count, side**2, -1)
    like_object = _best_matches(flat, frames, middle)
    like_border = _best_matches(flat, frames, outside)
    scores = like_object[:, -max(1, count // 2) :].mean(1)
    scores -= like_border[:, -min(_BORDER_MATCHES, max(1, count - 1)) :].mean(1)
    scores += _CENTRE_WEIGHT * (_NEUTRAL_RADIUS - radius.ravel())
    if still.any():
        coarse = [cv2.resize(each, (side, side), interpolation=cv2.INTER_AREA) for each in still]
        scores -= _MOTION_WEIGHT * (np.ravel(coarse) + _MOVING_SCENERY)
    return np.asarray(scores.reshape(count, side, side), np.float32)


def rough_mask(scores: Floats) -> Mask:
    """From one frame's `object_scores` alone. It is as coarse as the cells are."""
    return _best_region(_enlarged(scores))


def refined_masks(frames: Sequence[Rgb], scores: Floats) -> list[Mask]:
    """As `rough_mask`, but each pixel's colour counts too, by how typical it is of the object."""
    smooth = np.stack([_enlarged(each) for each in scores])
    smooth /= max(float(np.median(scores.max((1, 2)))), 1e-3)
    bins = np.stack([colour_bins(each, _COLOUR_STEPS) for each in frames])
    # Scenery counts most just around the object, where the two have to be told apart.
    votes = (smooth - _CORE).clip(0), (smooth < 0) * np.exp(smooth.clip(None, 0))
    of_object, of_scenery = (
        np.bincount(bins.ravel(), each.ravel() / (each.sum() + 1e-9), _COLOUR_STEPS**3) + _RARE
        for each in votes
    )
    typical = (np.log(of_object / of_scenery) / 2).clip(-1, 1).astype(np.float32)
    return [
        _best_region(each + _COLOUR_WEIGHT * cv2.GaussianBlur(typical[own], (0, 0), 1.2) - _RIM)
        for each, own in zip(smooth, bins, strict=True)
    ]


def colour_bins(pixels: Rgb, steps: int) -> NDArray[np.int64]:
    """SIDE x SIDE numbers of a histogram's bins, with `steps` levels of each of R, G and B."""
    levels = fit(pixels, SIDE).astype(np.int64) * steps // 256
    return np.asarray(levels @ steps ** np.arange(3), np.int64)


def _enlarged(scores: Floats) -> Floats:
    return np.asarray(cv2.resize(scores, (SIDE, SIDE), interpolation=cv2.INTER_CUBIC), np.float32)


def _best_region(scores: Floats) -> Mask:
    """The connected region above 0 that scores most. It is never empty."""
    scores = scores - min(0, float(np.quantile(scores, 0.99)) - 1e-4)
    _, regions = cv2.connectedComponents((scores > 0).astype(np.uint8))
    mask: Mask = regions == np.bincount(regions.ravel(), scores.clip(0).ravel()).argmax()
    return mask


def _layout(side: int, hint: Box | None) -> tuple[Floats, Mask]:
    """Each cell's distance from the expected centre, and whether it is taken for scenery."""
    centres = cell_centres(side)
    offsets = np.abs(2 * centres - 1)
    border = offsets.max(1) >= min(_BORDER, offsets.max())
    if hint is None:
        return np.hypot(*offsets.T), border
    offsets = np.abs(2 * centres - hint[:2] - hint[2:]) / (hint[2:] - hint[:2])
    outside = offsets.max(1) > 1
    return np.hypot(*offsets.T) * _NEUTRAL_RADIUS, outside if outside.any() else border


def _best_matches(flat: Floats, frames: Floats, chosen: Mask) -> Floats:
    """Each cell's best similarity to the `chosen` cells of each other frame, in ascending order."""
    best = np.stack([(flat @ x[keep].T).max(1) for x, keep in zip(frames, chosen, strict=True)], 1)
    if len(frames) > 1:
        best[np.arange(len(flat)), np.arange(len(flat)) // frames.shape[1]] = -1
    return np.sort(best, 1)
