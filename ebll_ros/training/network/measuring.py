"""What a network makes of a lesson's samples: their statistics, its drift, and its errors."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import torch

from ebll_ros.progress import Progress
from ebll_ros.readout.drift import DriftFit
from ebll_ros.readout.statistics import ClassStatistics, Drift, Floats, Ids
from ebll_ros.readout.streaming_lda import StreamingLDA
from ebll_ros.training.network.split_backbone import SplitBackbone
from ebll_ros.training.network.views import Samples

_CHUNK = 512
_SHIFT_SHARE = 0.5
"""The share of its cut-outs' error by which a mean is shifted. They are few, and trained on."""


class Measured(NamedTuple):
    """`errors` counts the validation views that the readout of all labels names wrongly."""

    statistics: ClassStatistics
    drift: Drift | None
    errors: int


def measure(
    samples: Samples,
    old: ClassStatistics | None,
    progress: Progress,
    stages: SplitBackbone | None = None,
) -> Measured:
    """On the network from before training, to which the `old` statistics belong, or on `stages`."""
    labels = samples.labels.cpu().numpy()
    size = samples.readout_features(torch.arange(1)).shape[1]
    fit = DriftFit(size) if stages else None
    taught = held = ClassStatistics.empty(size)
    validated, rehearsed = [], []
    end = samples.real + samples.rehearsed
    for rows in np.split(np.arange(end), range(_CHUNK, end, _CHUNK)):
        progress("computing label statistics", int(rows[0]), end)
        features = samples.readout_features(torch.tensor(rows), stages)
        is_real, is_held = rows < samples.real, samples.validation[rows]
        if fit:
            before = samples.readout_features(torch.tensor(rows))
            fit.add(before, features)
            rehearsed.append(np.stack([before, features])[:, ~is_real])
        own = is_real & ~is_held
        taught += ClassStatistics.of(features[own], labels[rows][own], samples.weight)
        own = is_real & is_held
        held += ClassStatistics.of(features[own], labels[rows][own], samples.weight)
        validated.append(features[is_held])
    drift = (
        _with_shifts(fit.drift(), np.hstack(rehearsed), labels[samples.real : end]) if fit else None
    )
    known = old.moved(drift) + taught if old else taught
    errors = _errors(known, samples, np.vstack(validated), labels[samples.validation])
    return Measured(taught + held, drift, errors)


def _with_shifts(drift: Drift, features: Floats, labels: Ids) -> Drift:
    """`features` are those of rehearsed views, before and after. They show what the map misses."""
    if not len(labels):
        return drift
    before, after = features
    errors = ClassStatistics.of(after - before @ drift.matrix - drift.offset, labels)
    return replace(drift, labels=errors.labels, shifts=_SHIFT_SHARE * errors.means)


def _errors(known: ClassStatistics, samples: Samples, features: Floats, labels: Ids) -> int:
    if len(known.labels) < 2 or not len(labels):
        return 0
    lda = StreamingLDA.of(known, None, 0, samples.kind.shrinkage)
    return int((lda.labels[lda.logits(lda.project(features)).argmax(1)] != labels).sum())
