"""What the person who teaches should do differently, judged from a lesson's rough masks."""

from collections.abc import Sequence

import cv2
import numpy as np

from ebll_ros.images.boxes import area, box_of, in_pixels
from ebll_ros.images.frame import Mask, Rgb
from ebll_ros.images.preprocess import fit
from ebll_ros.readout.statistics import Floats

NO_OBJECT = (
    "No one object stands out, so it is learned as a whole picture and gets no box. For a box, "
    "show one object in the middle of the frame and move it, or give a region."
)
COME_CLOSER = "The object is small in the frame: come closer."
TURN_IT = "The object looks the same in every frame: turn it."
MOVE_IT = "The object stays at one spot: move it about, so that it stands out from the scenery."
FRAME_FAULTS = {
    "alike": "The frames are all alike: turn and move the object while teaching.",
    "blurred": "The frames are blurred: check the focus, and move more slowly.",
    "dark": "The frames are dark: add light, unless that is the condition to learn.",
}

_LEAST_PEAK = 0.2
_LEAST_DETAIL = 6.0
"""The deviation of grey levels in the middle of the frame. Below it lies a bare wall or table."""
_MIDDLE = np.array((0.2, 0.2, 0.8, 0.8), np.float32)
_SMALL_AREA = 0.04
_LEAST_TRAVEL = 0.01
_LEAST_CHANGE = 6.0
"""The mean difference between cut-outs, in grey levels."""
_FEWEST_FRAMES = 4
_THUMBNAIL = 16


def stands_out(frames: Sequence[Rgb], scores: Floats, share: float = 1) -> bool:
    """Whether the frames have one object that their borders lack. A `share` asks for less."""
    detail = np.median(
        [
            fit(x, 2 * _THUMBNAIL, in_pixels(_MIDDLE, *x.shape[1::-1])).std((0, 1)).max()
            for x in frames
        ]
    )
    return bool(detail >= _LEAST_DETAIL and np.median(scores.max((1, 2))) >= share * _LEAST_PEAK)


def advice(frames: Sequence[Rgb], masks: Sequence[Mask]) -> list[str]:
    """For frames in which an object stands out."""
    if len(frames) < _FEWEST_FRAMES:
        return []
    boxes = np.stack([box_of(mask) for mask in masks])
    usual = np.median(boxes, 0)
    looks = np.stack([fit(x, _THUMBNAIL, in_pixels(usual, *x.shape[1::-1])) for x in frames])
    is_same = np.abs(looks - np.median(looks, 0)).mean() < _LEAST_CHANGE
    faults = {
        COME_CLOSER: np.median(area(boxes)) < _SMALL_AREA,
        TURN_IT: is_same,
        MOVE_IT: is_same and (boxes[:, :2] + boxes[:, 2:]).std(0).max() / 2 < _LEAST_TRAVEL,
    }
    return [text for text, applies in faults.items() if applies]


def cutout_strip(frames: Sequence[Rgb], masks: Sequence[Mask] | None) -> Rgb:
    """The frames side by side, with all but the object dimmed. They must be of one size."""
    if masks is None:
        return np.hstack(frames) // 4
    tiles = [
        np.where(cv2.resize(mask.astype(np.uint8), x.shape[1::-1])[..., None], x, x // 4)
        for x, mask in zip(frames, masks, strict=True)
    ]
    return np.hstack(tiles)
