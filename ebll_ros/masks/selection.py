"""Chooses one mask for each frame of a lesson, from several that a network offers."""

from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

import cv2
import numpy as np

from ebll_ros.images.boxes import Box
from ebll_ros.images.frame import Mask, Rgb
from ebll_ros.masks.motion import SIDE
from ebll_ros.masks.rough import colour_bins, rough_mask
from ebll_ros.readout.statistics import Floats

# What each kind of evidence counts, where agreement with the rough mask counts 1.
_QUALITY = 4
_STABILITY = 0.5
_SECOND_OPINION = 2
_COLOURS = 2
_ON_BORDER = -4
"""A table, a wall, and an arm that holds the object all run out of the frame."""
_BORDER_OF_CROP = 0.35
"""The share of a crop's border that its object may touch."""
_STILL_PART = -5
_MOTION_COVERED = 1
_ROUNDS = 3
_COLOUR_STEPS = 6
_LARGEST_HOLE = 0.03


class Candidates(NamedTuple):
    """For one frame: maps that are above 0 inside a mask, and the IoU that each is said to have."""

    logits: Floats
    quality: Floats


class Prompt(NamedTuple):
    """A frame, its `rough.object_scores`, and a box that holds its object, if one is known."""

    pixels: Rgb
    scores: Floats
    hint: Box | None


Segment = Callable[[Sequence[Prompt]], Iterable[Candidates]]
"""`Segmenter.candidates`."""


class Options(NamedTuple):
    """For one frame: masks of SIDE x SIDE, and what speaks for each before they are compared."""

    masks: Mask
    merits: Floats

    @classmethod
    def of(cls, candidates: Candidates, second_opinion: Mask | None = None) -> "Options":
        """A segmenter's. It is as sure of a label as of its bottle, so a second mask helps."""
        logits, quality = candidates
        masks = np.stack([cv2.resize(each, (SIDE, SIDE)) > 0 for each in logits])
        stability = (logits > 1).sum((1, 2)) / ((logits > -1).sum((1, 2)) + 1)
        merits = _QUALITY * quality + _STABILITY * stability
        if second_opinion is not None:
            merits += _SECOND_OPINION * _agreement(masks, second_opinion)
        return cls(masks, merits)


def choose_masks(
    frames: Sequence[Rgb],
    scores: Floats,
    still: Floats,
    offered: Sequence[Options],
    are_crops: bool = False,
) -> list[Mask]:
    """Prefer clean masks that agree with the rough ones, and in colour with the other frames'.

    `scores` are the frames' `rough.object_scores`, and `still` is their `motion.stillness`.
    """
    options = []
    merits = []
    colours = []
    for index, (masks, own_merits) in enumerate(offered):
        rough = rough_mask(scores[index])
        masks = np.stack([_main_piece(each, rough) for each in masks])
        border = np.hstack([masks[:, 1], masks[:, -2], masks[:, :, 1], masks[:, :, -2]]).mean(1)
        border = (border - _BORDER_OF_CROP * are_crops).clip(0)
        motion = _motion_merit(masks, still[index])
        options.append(masks)
        merits.append(own_merits + _agreement(masks, rough) + motion + _ON_BORDER * border)
        colours.append(_histograms(frames[index], masks))
    chosen = [int(each.argmax()) for each in merits]
    for _ in range(_ROUNDS):
        picked = np.stack([each[i] for each, i in zip(colours, chosen, strict=True)])
        of_others = (picked.sum(0) - picked) / max(1, len(picked) - 1)
        chosen = [
            int((merit + _COLOURS * each @ usual).argmax())
            for merit, each, usual in zip(merits, colours, of_others, strict=True)
        ]
    return [masks[i] for masks, i in zip(options, chosen, strict=True)]


def _agreement(masks: Mask, other: Mask) -> Floats:
    shares: Floats = (masks & other).sum((1, 2)) / (masks | other).sum((1, 2))
    return shares


def _motion_merit(masks: Mask, still: Floats) -> Floats:
    still_part = (masks * still.clip(0)).sum((1, 2)) / masks.sum((1, 2))
    covered = (masks * -still).sum((1, 2)) / ((-still).clip(0).sum() + 1e-6)
    merit: Floats = _STILL_PART * still_part + _MOTION_COVERED * covered
    return merit


def _main_piece(mask: Mask, fallback: Mask) -> Mask:
    """The largest connected piece, with its pinholes closed."""
    count, pieces, sizes, _ = cv2.connectedComponentsWithStats(mask.astype(np.uint8))
    if count < 2:
        return fallback
    piece = pieces == 1 + sizes[1:, cv2.CC_STAT_AREA].argmax()
    _, gaps, sizes, _ = cv2.connectedComponentsWithStats((~piece).astype(np.uint8), connectivity=4)
    closed: Mask = piece | (sizes[:, cv2.CC_STAT_AREA] < _LARGEST_HOLE * piece.sum())[gaps]
    return closed


def _histograms(pixels: Rgb, masks: Mask) -> Floats:
    """The roots of each mask's colour shares. A product of two is the Bhattacharyya coefficient."""
    bins = colour_bins(pixels, _COLOUR_STEPS)
    counts = np.stack([np.bincount(bins[mask], minlength=_COLOUR_STEPS**3) for mask in masks])
    return np.asarray(np.sqrt(counts / counts.sum(1, keepdims=True)), np.float32)
