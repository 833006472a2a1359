"""Where a depth image says that the shown object is: near, central, and not the table."""

import cv2
import numpy as np

from ebll_ros.images.boxes import Box, box_of, cell_centres
from ebll_ros.images.frame import Depth, Mask

_SIDE = 64
_PLANE_TRIALS = 24
_PLANE_TOLERANCE = 0.02
"""As a share of the distance."""
_LEAST_PLANE_SHARE = 0.2
_THICKNESS = 0.25
"""How far behind its front an object may reach, as a share of its distance."""
_FEWEST_PIXELS = 12


def nearest_object(depth: Depth) -> Box | None:
    """The box of the nearest thing around the picture's middle. None if nothing stands clear."""
    small = np.asarray(
        cv2.resize(depth, (_SIDE, _SIDE), interpolation=cv2.INTER_NEAREST), np.float32
    ).ravel()
    offsets = np.abs(cell_centres(_SIDE) - 0.5).max(1)
    standing = np.isfinite(small) & ~_on_main_plane(small, offsets > 0.3)
    central = standing & (offsets < 0.2)
    if central.sum() < _FEWEST_PIXELS:
        return None
    front = np.quantile(small[central], 0.1)
    near = standing & (np.abs(small - front) < _THICKNESS * front)
    # Closing joins the pieces that holes in the depth have parted.
    closed = cv2.morphologyEx(
        near.reshape(_SIDE, -1).astype(np.uint8), cv2.MORPH_CLOSE, np.ones((3, 3), np.uint8)
    )
    pieces = cv2.connectedComponents(closed)[1]
    box = box_of(pieces == np.bincount(pieces.ravel()[near & central]).argmax())
    return None if (box[2:] - box[:2]).max() > 0.95 else box


def _on_main_plane(depth: Depth, outer: Mask) -> Mask:
    """By RANSAC on the `outer` pixels. On a plane, 1 / depth is linear in x and y."""
    places = np.c_[cell_centres(_SIDE), np.ones(_SIDE**2)]
    inverse = 1 / depth
    usable = np.flatnonzero(outer & np.isfinite(depth))
    if len(usable) < _FEWEST_PIXELS:
        return np.zeros_like(outer)
    triples = np.random.default_rng(0).choice(usable, (_PLANE_TRIALS, 3))
    planes = (np.linalg.pinv(places[triples]) @ inverse[triples, None])[..., 0]
    inliers = np.abs(planes @ places.T - inverse) < _PLANE_TOLERANCE * inverse
    support = inliers[:, usable].mean(1)
    best: Mask = inliers[support.argmax()] & (support.max() >= _LEAST_PLANE_SHARE)
    return best
