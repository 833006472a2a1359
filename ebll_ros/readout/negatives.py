"""A label's negative examples: things that resemble it, and are known not to be it.

Each is one vector, the mean of the thing's cells. It counts against its own label alone, so the
thing can still be taught later, under another name.
"""

from collections.abc import Collection, Mapping

import numpy as np

from ebll_ros.readout.heads import Arrays
from ebll_ros.readout.origins import ORIGIN, UNRECORDED, origins_in
from ebll_ros.readout.similarity import Similarity
from ebll_ros.readout.statistics import ClassStatistics, Drift, Floats

MOST_OF_LABEL = 256
_OVERRULED = "overruled"
"""The origin of the lesson that showed the thing to be the label after all, if one did."""


def negatives_of(features: Floats, by_user: bool) -> Arrays:
    """`by_user` says that a person has rejected them. Others were gathered during a lesson."""
    return _bounded({"features": features, "by_user": np.full(len(features), by_user)})


def negatives_from(negatives: Mapping[int, Arrays], origin: int) -> dict[int, Arrays]:
    return {
        label: {**each, ORIGIN: np.full(len(each["by_user"]), origin, np.int64)}
        for label, each in negatives.items()
    }


def in_force(negatives: Mapping[int, Arrays]) -> dict[int, Arrays]:
    """Without those that are overruled, which are kept only in case that lesson is undone."""
    found = {label: _complete(each) for label, each in negatives.items()}
    kept = {label: _rows(x, x[_OVERRULED] == UNRECORDED) for label, x in found.items()}
    return {label: each for label, each in kept.items() if len(each["by_user"])}


def merged_negatives(
    earlier: Mapping[int, Arrays], later: Mapping[int, Arrays]
) -> dict[int, Arrays]:
    merged = {**earlier, **later}
    for label in earlier.keys() & later.keys():
        old, new = _complete(earlier[label]), _complete(later[label])
        merged[label] = _bounded({name: np.concatenate([old[name], new[name]]) for name in old})
    return merged


def moved_negatives(negatives: Mapping[int, Arrays], drift: Drift | None) -> Mapping[int, Arrays]:
    """An estimate on a network whose cells have been trained since."""
    if drift is None:
        return negatives
    return {
        label: _bounded({**each, "features": each["features"] @ drift.matrix + drift.offset})
        for label, each in negatives.items()
    }


def overruled(
    negatives: Mapping[int, Arrays], lesson: ClassStatistics, origin: int, similarity: Similarity
) -> dict[int, Arrays]:
    """Mark those that a `lesson` of their label resembles more than it does the label so far."""
    marked = dict(negatives)
    for label in negatives.keys() & set(lesson.labels.tolist()):
        shown, own = similarity.directions(lesson.mean(label)[None]), _complete(negatives[label])
        to_label = similarity.to_labels(shown)[0, similarity.labels == label]
        rows = similarity.directions(own["features"]) @ shown[0] > to_label
        rows &= own[_OVERRULED] == UNRECORDED
        marked[label] = {**own, _OVERRULED: np.where(rows, origin, own[_OVERRULED])}
    return marked


def without_origin(
    negatives: Mapping[int, Arrays], origin: int, labels: Collection[int] | None = None
) -> dict[int, Arrays]:
    """Drop a lesson's own, and reinstate those that it overruled: of all labels, or of `labels`."""
    kept = dict(negatives)
    for label in negatives.keys() & (negatives if labels is None else labels):
        own = _complete(kept.pop(label))
        marks = np.where(own[_OVERRULED] == origin, UNRECORDED, own[_OVERRULED])
        if (rows := own[ORIGIN] != origin).any():
            kept[label] = _rows({**own, _OVERRULED: marks}, rows)
    return kept


def _complete(arrays: Arrays) -> Arrays:
    count = len(arrays["by_user"])
    return {**arrays, **{name: origins_in(arrays, count, name) for name in (ORIGIN, _OVERRULED)}}


def _rows(arrays: Arrays, rows: np.ndarray) -> Arrays:
    return {name: array[rows] for name, array in arrays.items()}


def _bounded(arrays: Arrays) -> Arrays:
    """Rows are oldest first. Overruled ones give way first, and those of a person last."""
    arrays = _complete({**arrays, "features": arrays["features"].astype(np.float16)})
    ranks = (1 + arrays["by_user"]) * (arrays[_OVERRULED] == UNRECORDED)
    return _rows(arrays, np.sort(np.argsort(ranks, kind="stable")[-MOST_OF_LABEL:]))
