"""Rounding weights to 8 bits so that the layer's output moves least.

Each weight's rounding error is made up for by the weights not yet rounded, in proportion to how
their inputs vary together: GPTQ (Frantar et al., 2022), within blocks of input channels.
"""

import numpy as np
from numpy.typing import NDArray

from ebll_ros.readout.statistics import Floats

_DAMPING = 0.02


def round_weights(steps: Floats, covariance: Floats, limit: int) -> NDArray[np.int8]:
    """`steps` is outputs x inputs, in units of each output's scale.

    `covariance` is blocks x B x B, for the inputs in consecutive blocks of B.
    """
    blocks, width, _ = covariance.shape
    # Damping keeps a few frames from deciding too much, and a dead block invertible.
    damping = _DAMPING * np.einsum("gii->g", covariance) / width + 1e-8
    damped = covariance + damping[:, None, None] * np.eye(width)
    factor = np.linalg.cholesky(np.linalg.inv(damped)).astype(np.float32)
    wanted = steps.T.reshape(blocks, width, -1)
    rounded = np.empty(wanted.shape, np.int8)
    errors = np.empty(wanted.shape, np.float32)
    for i in range(width):
        target = wanted[:, i] - (factor[:, i : i + 1, :i] @ errors[:, :i])[:, 0]
        rounded[:, i] = np.clip(np.rint(target), -limit, limit)
        errors[:, i] = (target - rounded[:, i]) / factor[:, i, i, None]
    return np.ascontiguousarray(rounded.reshape(blocks * width, -1).T)
