"""The tasks' own heads and autoencoders, run in NumPy so that serving needs no torch."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ebll_ros.readout.statistics import Floats

Arrays = Mapping[str, NDArray[Any]]

TASK_GATE = "picker"
"""The stored name of a task gate: an autoencoder whose error says if a frame is of its task."""


def head_logits(head: Arrays, features: Floats) -> Floats:
    """A column for each of the head's `labels`. A head reads only the last stage's features."""
    output = features[:, -head["weight"].shape[1] :]
    logits: Floats = output @ head["weight"].T + head["bias"]
    if "own.0.weight" in head:
        hidden = np.maximum(output @ head["own.0.weight"].T + head["own.0.bias"], 0)
        logits += hidden @ head["own.2.weight"].T
    return logits


def reconstruction_errors(gate: Arrays, features: Floats) -> Floats:
    """How badly a task gate rebuilds each row of `features`."""
    output = features[:, -len(gate["decoder.bias"]) :]
    codes = (1 + np.tanh((output @ gate["encoder.weight"].T + gate["encoder.bias"]) / 2)) / 2
    rebuilt = codes @ gate["decoder.weight"].T + gate["decoder.bias"]
    errors: Floats = np.linalg.norm(rebuilt - output, axis=1)
    return errors
