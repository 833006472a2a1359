"""Finds names that mean different objects in two stores, and reads what the user wants done."""

from collections.abc import Sequence
from typing import Literal, cast, get_args

import numpy as np

from ebll_ros.errors import EbllError
from ebll_ros.readout.scores import prior_of
from ebll_ros.readout.statistics import BACKGROUND, ClassStatistics
from ebll_ros.settings.base import check_names
from ebll_ros.store.catalog import clean_name
from ebll_ros.store.model_state import ModelState

Choice = Literal["ours", "theirs", "both", "join"]

_FURTHEST = 0.75
"""The squared distance between one object's means in two stores, as a share of how views vary.

On validation data, nine of ten objects lie closer on another day or in another place, and most
other objects further.
"""
_NEARER = 0.8
"""Another label is clearly nearer if it lies within this share of the squared distance."""
_MOST_NAMED = 10


def choices_for(ours: ModelState, theirs: ModelState, given: Sequence[str]) -> dict[str, Choice]:
    """A choice for each name that both models have. They must be on the same network.

    Each of `given` is LABEL=CHOICE, or a CHOICE for all names whose statistics disagree.
    """
    shared = sorted({*ours.catalog.labels.values()} & {*theirs.catalog.labels.values()})
    chosen = parse_choices(given)
    default = chosen.pop("", None)
    check_names(chosen, shared, "label of both stores")
    conflicts = {
        name: cause
        for name in shared
        if name not in chosen and (cause := _disagreement(ours, theirs, name))
    }
    if conflicts and not default:
        listed = [f"{name!r} ({cause})" for name, cause in conflicts.items()]
        more = f", and {len(listed) - _MOST_NAMED} more" if len(listed) > _MOST_NAMED else ""
        raise EbllError(
            f"Nothing was merged. These names seem to mean different objects in the two stores: "
            f"{', '.join(listed[:_MOST_NAMED])}{more}. Choose ours, theirs, both (theirs gets "
            "another name) or join (they are one object): as `--choose both` for all of them, or "
            "as `--choose LABEL=both` for one. The service takes the same in `choices`."
        )
    return {name: default if default and name in conflicts else "join" for name in shared} | chosen


def parse_choices(given: Sequence[str]) -> dict[str, Choice]:
    """By label. The choice for all others has the empty name."""
    chosen = {}
    for each in given:
        name, equals, choice = each.rpartition("=")
        check_names([choice], get_args(Choice), "choice")
        chosen[clean_name(name, "label") if equals else ""] = cast(Choice, choice)
    return chosen


def _disagreement(ours: ModelState, theirs: ModelState, name: str) -> str:
    """Objects that were cut out are compared without their scenery."""
    here, there = ours.catalog.label_id(name), theirs.catalog.label_id(name)
    own, other = ours.statistics, theirs.statistics
    if ours.objects and theirs.objects:
        cut_out = ours.objects.statistics, theirs.objects.statistics
        if here in cut_out[0].labels and there in cut_out[1].labels:
            own, other = cut_out
    distances = np.square(own.means - other.means[other.labels == there]).sum(1)
    distances[own.labels == BACKGROUND] = np.inf
    distance, nearest = distances[own.labels == here].item(), own.labels[distances.argmin()]
    if distances.min() < _NEARER * distance:
        return f"theirs looks more like our {ours.catalog.labels[nearest]!r}"
    spread = max(_spread(own), _spread(other), prior_of(ours.parts)[0] or 0)
    return "theirs looks unlike ours" if distance > _FURTHEST * spread else ""


def _spread(statistics: ClassStatistics) -> float:
    diagonal = np.arange(1, statistics.dimension + 1).cumsum() - 1
    return float(statistics.triangle[diagonal].sum() / statistics.counts.sum())
