"""Finds names that mean different objects in two stores, and reads what the user wants done."""

import itertools
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Literal, cast, get_args

import numpy as np

from ebll_ros.errors import EbllError
from ebll_ros.limits import MAX_NAME_LENGTH
from ebll_ros.readout.readout import OBJECT, PICTURE
from ebll_ros.readout.statistics import BACKGROUND
from ebll_ros.registry.merging.shared_lessons import shared_labels
from ebll_ros.settings.base import check_names
from ebll_ros.store.catalog import clean_name, is_reserved, listed, similar_label
from ebll_ros.store.contents import Contents
from ebll_ros.store.history import History
from ebll_ros.store.model_state import ModelState

PIXEL_RANGE = "pixel_range"
"""It takes a choice as a label does."""
Choice = Literal["ours", "theirs", "both", "join"]

_FURTHEST = 0.75
"""The squared distance between one object's means in two stores, as a share of how views vary.

On validation data, nine of ten objects lie closer on another day or in another place, and most
other objects further.
"""
_NEARER = 0.8
"""Another label is clearly nearer if it lies within this share of the squared distance."""
_MOST_NAMED = 10
_COPY_TOLERANCE = 0.02
"""How far carrying a mean over to another network may move it, as a share of its length."""
_SUMMARIES = {
    "join": "One label now: {}.",
    "ours": "Ours kept, and theirs left out: {}.",
    "theirs": "Ours replaced by theirs: {}.",
}


class Naming:
    """What becomes of each of their labels. The two models must be on the same network.

    `catalog` is theirs with the names that they get here, and `replaced` are the labels of ours
    that give way. `notes` say so to the user.
    """

    def __init__(
        self, ours: ModelState, history: History, theirs: Contents, chosen: Mapping[str, Choice]
    ) -> None:
        self._ours, self._theirs = ours, theirs.model
        self.catalog = theirs.model.catalog
        self.notes: list[str] = []
        self._related = shared_labels(history, theirs.history)
        self._pairs = self._counterparts()
        choices = self._choices(dict(chosen))
        for kind, sentence in _SUMMARIES.items():
            if names := [self._pairs[x] for x, choice in choices.items() if choice == kind]:
                self.notes.append(sentence.format(listed(names)))
        self.replaced = [self._pairs[x] for x, choice in choices.items() if choice == "theirs"]
        self._rename(choices)

    def _counterparts(self) -> dict[int, str]:
        """For some of their labels, ours: the one with a lesson in common, or else by its name."""
        ours, theirs = self._ours.catalog.labels, self.catalog.labels
        by_lesson = {label: ours[own] for label, own in self._related.items()}
        known = set(ours.values())
        by_name = {label: name for label, name in theirs.items() if name in known}
        by_spelling = {
            x: similar_label(name, known) for x, name in theirs.items() if x not in by_name
        }
        pairs: dict[int, str] = {}
        taken = {""}
        for label, name in (*by_lesson.items(), *by_name.items(), *by_spelling.items()):
            if label not in pairs and name not in taken:
                pairs[label] = name
                taken.add(name)
        return pairs

    def _choices(self, chosen: dict[str, Choice]) -> dict[int, Choice]:
        """For each of their labels that has a counterpart. The user may call it by either name."""
        default, theirs = chosen.pop("", None), self.catalog.labels
        names = {theirs[x]: x for x in self._pairs} | {own: x for x, own in self._pairs.items()}
        check_names(chosen, names, "label of both stores")
        choices = {names[name]: choice for name, choice in chosen.items()}
        causes = {label: self._doubt(label) for label in self._pairs if label not in choices}
        conflicts = {label: cause for label, cause in causes.items() if cause}
        if conflicts and not default:
            raise _conflict_error({theirs[label]: cause for label, cause in conflicts.items()})
        choices |= {x: default if default and x in conflicts else "join" for x in causes}
        return {
            label: "ours" if choice == "join" and self._is_copy(label) else choice
            for label, choice in choices.items()
        }

    def _doubt(self, label: int) -> str:
        name = self._pairs[label]
        own = self._ours.catalog.label_id(name)
        if self._related.get(label) == own:
            return ""
        if name != self.catalog.labels[label]:
            return f"it differs from our {name!r} only in case or spacing"
        return _disagreement(self._ours, own, self._theirs, label)

    def _is_copy(self, label: int) -> bool:
        """Whether both got it from the same frames, though they have no lesson of it in common."""
        ours, theirs = self._ours.statistics, self._theirs.statistics
        own = self._ours.catalog.label_id(self._pairs[label])
        if label in self._related or ours.frames(own) != theirs.frames(label):
            return False
        distance = np.linalg.norm(ours.mean(own) - theirs.mean(label))
        return bool(distance < _COPY_TOLERANCE * np.linalg.norm(ours.mean(own)))

    def _rename(self, choices: Mapping[int, Choice]) -> None:
        for label in (x for x, choice in choices.items() if choice == "ours"):
            self.catalog = self.catalog.without(label)
        before, known = self.catalog.labels, set(self._ours.catalog.labels.values())
        taken = {*known, *before.values()}
        names = dict(before)
        for label, name in before.items():
            if choices.get(label) in ("join", "theirs"):
                names[label] = self._pairs[label]
            elif name in known or is_reserved(name):
                numbered = (f"{name[: MAX_NAME_LENGTH - 10]} ({n})" for n in itertools.count(2))
                names[label] = next(each for each in numbered if each not in taken)
                taken.add(names[label])
            if names[label] != name:
                self.notes.append(f"Their {name!r} is now {names[label]!r}.")
                # For a task that is named after it, unless two labels have swapped their names.
                with suppress(EbllError):
                    self.catalog = self.catalog.renamed(name, names[label])
        self.catalog = self.catalog.model_copy(update={"labels": names})


def _conflict_error(causes: Mapping[str, str]) -> EbllError:
    named = [f"{name!r} ({cause})" for name, cause in causes.items()]
    more = f", and {len(named) - _MOST_NAMED} more" if len(named) > _MOST_NAMED else ""
    return EbllError(
        f"Nothing was merged. These names may mean different objects in the two stores: "
        f"{', '.join(named[:_MOST_NAMED])}{more}. Choose ours, theirs, both (theirs gets "
        "another name) or join (they are one object): as `--choose both` for all of them, or "
        "as `--choose LABEL=both` for one. The service takes the same in `choices`."
    )


def parse_choices(given: Sequence[str]) -> dict[str, Choice]:
    """Each is LABEL=CHOICE, or a CHOICE for all names in doubt, which gets the empty name."""
    chosen = {}
    for each in given:
        name, equals, choice = each.rpartition("=")
        check_names([choice], get_args(Choice), "choice")
        chosen[clean_name(name, "label") if equals else ""] = cast(Choice, choice)
    return chosen


def _disagreement(ours: ModelState, here: int, theirs: ModelState, there: int) -> str:
    """Objects that were cut out are compared without their scenery."""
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
