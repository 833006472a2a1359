"""A label's negative examples: things that resemble it, and are known not to be it.

Each is one vector, the mean of the thing's cells. It counts against its own label alone, so the
thing can still be taught later, under another name.
"""

from collections.abc import Mapping

import numpy as np

from ebll_ros.readout.heads import Arrays
from ebll_ros.readout.similarity import Similarity
from ebll_ros.readout.statistics import ClassStatistics, Drift, Floats

MOST_OF_LABEL = 256


def negatives_of(features: Floats, by_user: bool) -> Arrays:
    """`by_user` says that a person has rejected them. Others were gathered during a lesson."""
    return _bounded(features, np.full(len(features), by_user))


def merged_negatives(
    earlier: Mapping[int, Arrays], later: Mapping[int, Arrays]
) -> dict[int, Arrays]:
    merged = {**earlier, **later}
    for label in earlier.keys() & later.keys():
        both = earlier[label], later[label]
        features = np.vstack([each["features"] for each in both])
        merged[label] = _bounded(features, np.concatenate([each["by_user"] for each in both]))
    return merged


def moved_negatives(negatives: Mapping[int, Arrays], drift: Drift | None) -> Mapping[int, Arrays]:
    """An estimate on a network whose cells have been trained since."""
    if drift is None:
        return negatives
    return {
        label: _bounded(each["features"] @ drift.matrix + drift.offset, each["by_user"])
        for label, each in negatives.items()
    }


def without_shown(
    negatives: Mapping[int, Arrays], lesson: ClassStatistics, similarity: Similarity
) -> dict[int, Arrays]:
    """Drop those that a `lesson` of their label resembles more than it does the label so far."""
    kept = dict(negatives)
    for label in negatives.keys() & set(lesson.labels.tolist()):
        shown, own = similarity.directions(lesson.mean(label)[None]), kept.pop(label)
        to_label = similarity.to_labels(shown)[0, similarity.labels == label]
        rows = similarity.directions(own["features"]) @ shown[0] <= to_label
        if rows.any():
            kept[label] = {name: array[rows] for name, array in own.items()}
    return kept


def _bounded(features: Floats, by_user: np.ndarray) -> Arrays:
    """Rows are oldest first. Gathered ones give way before those of a person."""
    rows = np.sort(np.argsort(by_user, kind="stable")[-MOST_OF_LABEL:])
    return {"features": features[rows].astype(np.float16), "by_user": by_user[rows]}
