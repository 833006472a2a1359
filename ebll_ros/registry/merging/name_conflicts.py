"""Finds names that mean different objects in two stores, and reads what the user wants done."""

from collections.abc import Sequence
from typing import Literal, cast, get_args

import numpy as np

from ebll_ros.errors import EbllError
from ebll_ros.readout.readout import OBJECT, PICTURE
from ebll_ros.readout.statistics import BACKGROUND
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
    causes = {name: _disagreement(ours, theirs, name) for name in shared if name not in chosen}
    conflicts = {name: cause for name, cause in causes.items() if cause}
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
    is_cut_out = here in ours.memory.object_labels and there in theirs.memory.object_labels
    kind = OBJECT if is_cut_out else PICTURE
    own, other = ours.memory.statistics[kind], theirs.memory.statistics[kind]
    distances = np.square(own.means - other.mean(there)).sum(1)
    distances[own.labels == BACKGROUND] = np.inf
    distance = distances[own.labels == here].item()
    if distances.min() < _NEARER * distance:
        nearest = own.labels[distances.argmin()]
        return f"theirs looks more like our {ours.catalog.labels[nearest]!r}"
    spread = max(own.spread, other.spread, ours.readout(PICTURE).least_spread or 0)
    return "theirs looks unlike ours" if distance > _FURTHEST * spread else ""
