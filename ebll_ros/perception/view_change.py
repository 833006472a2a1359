"""Finds where a run of frames began to show what its newest frame shows."""

import numpy as np

from ebll_ros.readout.statistics import Floats

_CLEAR = 0.75
"""The squared distance between two parts' means, as a multiple of the variance within them, from
which they count as showing different things."""
_CLEAR_FROM_FEW = 4.0
"""The same if the newer part has one or two frames, which may only be blurred."""
_LEAST_SPREAD = 0.02
"""As a share of the features' squared length, since a still camera's frames hardly differ."""
_FEWEST = 3


def last_change(features: Floats) -> int:
    """The index of the first frame after the last clear change. `features` are oldest first.

    This is binary segmentation: split where the means of the two parts differ most for their
    sizes, and go on in the newer part.
    """
    count = len(features)
    if count <= _FEWEST:
        return 0
    centred = features - features.mean(0)
    # The older part's size, for each place where the frames can be split.
    sizes = np.arange(1, count)
    explained = np.square(centred.cumsum(0)[:-1]).sum(1) * count / (sizes * (count - sizes))
    within = (np.square(centred).sum() - explained) / (count - 2)
    # Noise alone sets the means apart by `within` for each part's size.
    between = (explained - within) * count / (sizes * (count - sizes))
    needed = np.where(count - sizes < _FEWEST, _CLEAR_FROM_FEW, _CLEAR)
    least = _LEAST_SPREAD * np.square(features).sum(1).mean()
    is_clear = between > needed * np.maximum(within, least)
    if not is_clear.any():
        return 0
    split = int((explained * is_clear).argmax()) + 1
    return split + last_change(features[split:])
