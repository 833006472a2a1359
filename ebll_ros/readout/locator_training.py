"""Trains the locator with AdamW. It is in NumPy, since the manager has no torch.

The loss is the cross-entropy of "on an object", plus the L1 error of the box. A full training also
learns to name each cell. That output is thrown away, but it makes the boxes better.
"""

from collections.abc import Mapping

import numpy as np

from ebll_ros.progress import Progress, silent
from ebll_ros.readout.cell_samples import CellSamples, joined
from ebll_ros.readout.heads import Arrays
from ebll_ros.readout.schedule import cosine_schedule
from ebll_ros.readout.statistics import BACKGROUND, Floats, Ids

_HIDDEN = 256
_BATCH = 256
_RATE, _DECAY = 4e-3, 0.05
_WARM_UP_SHARE = 0.15
_NOISE = 0.4
"""Added to the standardised features, so that the few kept cells are not learned by heart."""
_BOX_WEIGHT, _NAME_WEIGHT = 0.5, 1.0
_MOST_NAMES = 256
"""Further labels share the outputs of others, so that a step takes no longer with them."""
_TRAINED = ("hidden.weight", "hidden.bias", "output.weight", "output.bias")


def fit_locator(
    samples: Mapping[int, CellSamples],
    steps: int,
    start: Arrays | None = None,
    progress: Progress = silent,
    rate: float = _RATE,
    batch: int = _BATCH,
) -> Arrays:
    """`samples` are by label. Half of each batch is background, and the labels share the rest.

    With `start` it goes on from those weights, and does not learn to name cells.
    """
    rng = np.random.default_rng(0)
    groups = [samples[label] for label in sorted(samples)]
    features, targets = joined(groups)
    counts = np.array([len(each.features) for each in groups])
    firsts = counts.cumsum() - counts
    shares = np.where(np.array(sorted(samples)) == BACKGROUND, max(1, len(groups) - 1), 1)
    weights = dict(start or _initial(features, min(len(groups), _MOST_NAMES), rng))
    values = [weights[name].astype(np.float32) for name in _TRAINED]
    moments = [np.zeros((2, *each.shape), np.float32) for each in values]
    features -= weights["mean"]
    features /= weights["scale"]
    # Drawing fresh noise would take a third of each step.
    noise = _NOISE * rng.standard_normal((4 * batch, features.shape[1]), np.float32)
    for step in range(steps):
        if not step % 50:
            progress("training the locator", step, steps)
        group = rng.choice(len(groups), batch, p=shares / shares.sum())
        rows = firsts[group] + rng.integers(counts[group])
        inputs = features[rows] + noise[rng.integers(3 * batch) :][:batch]
        gradients = _gradients(values, inputs, targets[rows], group % _MOST_NAMES)
        step_rate = rate * cosine_schedule(step, steps, _WARM_UP_SHARE * steps)
        for each in zip(values, gradients, moments, strict=True):
            _adamw(*each, step + 1, step_rate)
    values[2:] = values[2][:, :5], values[3][:5]
    # These are nearly all of its size, which every robot fetches with each lesson.
    values[0] = values[0].astype(np.float16)
    return weights | {name: x.copy() for name, x in zip(_TRAINED, values, strict=True)}


def _initial(features: Floats, labels: int, rng: np.random.Generator) -> Arrays:
    size, scale = features.shape[1], features.std(0)
    return {
        "mean": features.mean(0),
        "scale": scale + 0.01 * scale.mean() + np.float32(1e-6),
        "hidden.weight": rng.standard_normal((size, _HIDDEN), np.float32) / (3 * size) ** 0.5,
        "hidden.bias": np.zeros(_HIDDEN, np.float32),
        "output.weight": np.zeros((_HIDDEN, 5 + labels), np.float32),
        "output.bias": np.r_[0, 0, 0, -1, -1, np.zeros(labels)].astype(np.float32),
    }


def _gradients(values: list[Floats], inputs: Floats, targets: Floats, names: Ids) -> list[Floats]:
    hidden_weight, hidden_bias, output_weight, output_bias = values
    hidden = np.maximum(inputs @ hidden_weight + hidden_bias, 0)
    outputs = hidden @ output_weight + output_bias
    on_object, errors = targets[:, :1], np.empty_like(outputs)
    errors[:, :1] = (1 + np.tanh(outputs[:, :1] / 2)) / 2 - on_object
    errors[:, 1:5] = _BOX_WEIGHT * on_object * np.sign(outputs[:, 1:5] - targets[:, 1:])
    if outputs.shape[1] > 5:
        shares = np.exp(np.maximum(outputs[:, 5:] - outputs[:, 5:].max(1, keepdims=True), -30))
        shares /= shares.sum(1, keepdims=True)
        shares[np.arange(len(names)), names] -= 1
        errors[:, 5:] = _NAME_WEIGHT * on_object * shares
    errors /= len(errors)
    inner = (errors @ output_weight.T) * (hidden > 0)
    return [inputs.T @ inner, inner.sum(0), hidden.T @ errors, errors.sum(0)]


def _adamw(value: Floats, gradient: Floats, moments: Floats, step: int, rate: float) -> None:
    mean, square = moments
    mean += 0.1 * (gradient - mean)
    square += 0.01 * (gradient**2 - square)
    value *= 1 - rate * _DECAY
    value -= rate * (1 - 0.99**step) ** 0.5 / (1 - 0.9**step) * mean / (np.sqrt(square) + 1e-8)
