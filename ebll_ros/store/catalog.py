"""The names of labels and tasks. Everything else refers to them by ID."""

from __future__ import annotations

import itertools
import re
import unicodedata
from collections.abc import Collection, Iterable, Sequence

from pydantic import BaseModel, ConfigDict

from ebll_ros.errors import EbllError
from ebll_ros.images.frame import normalize_name
from ebll_ros.limits import MAX_LABELS, MAX_NAME_LENGTH
from ebll_ros.settings.base import check_names

PRETRAINED_TASK = 0
"""The task ID that stands for what the backbone was pretrained on."""
_MOST_LISTED = 5


def clean_name(name: str, kind: str) -> str:
    """Normalise the Unicode form of a name and check it. `kind` says in errors what it names."""
    name = normalize_name(name)
    if not name:
        raise EbllError(f"The {kind} is empty: give it a name.")
    if len(name) > MAX_NAME_LENGTH:
        raise EbllError(f"The {kind} has {len(name)} characters; the limit is {MAX_NAME_LENGTH}.")
    if any(unicodedata.category(character) in ("Cc", "Cs") for character in name):
        raise EbllError(f"The {kind} {name!r} holds a control character, or is not Unicode text.")
    return name


class SimilarLabelError(EbllError):
    """A new label may be another spelling of a known one. Only the user can say."""


def _spelling_aside(name: str) -> str:
    return re.sub(r"[\s_-]+", "", unicodedata.normalize("NFKC", name).casefold())


def similar_label(name: str, known: Collection[str]) -> str:
    """The one of `known` that a new `name` differs from only in case or spacing, or else ""."""
    plain = _spelling_aside(name)
    return "" if name in known else next((x for x in known if _spelling_aside(x) == plain), "")


def check_distinct(names: Iterable[str], known: Collection[str]) -> None:
    """Raises if one of `names` is new, and may be another spelling of a label or of each other."""
    spellings = {_spelling_aside(each): each for each in known}
    for name in (each for each in names if each not in known):
        other = spellings.setdefault(_spelling_aside(name), name)
        if other != name:
            raise SimilarLabelError(
                f"Is {name!r} the same as {other!r}? If so, spell it that way. If they are two "
                "things, set distinct (--distinct)."
            )


def is_reserved(name: str) -> bool:
    return _spelling_aside(name) == "unknown"


def _check_new_label(name: str) -> None:
    if is_reserved(name):
        raise EbllError(f"{name!r} cannot be a label, since it is the answer for a stranger.")


def listed(names: Sequence[str]) -> str:
    """The first few of `names`, for a message."""
    more = f" and {len(names) - _MOST_LISTED} more" if len(names) > _MOST_LISTED else ""
    return ", ".join(map(repr, names[:_MOST_LISTED])) + more


class Task(BaseModel):
    """A named group of lessons, with the IDs of the labels that they taught."""

    model_config = ConfigDict(frozen=True)

    name: str
    labels: tuple[int, ...] = ()


class Catalog(BaseModel):
    """Labels and tasks by ID. IDs start at 1 and are never reused."""

    model_config = ConfigDict(frozen=True)

    labels: dict[int, str] = {}
    tasks: dict[int, Task] = {}
    next_label: int = 1
    next_task: int = 1

    def task_names(self) -> list[str]:
        """The names of the tasks, in the order in which they were first taught."""
        return [task.name for task in self.tasks.values()]

    def label_id(self, name: str) -> int:
        ids = {known: label for label, known in self.labels.items()}
        name = clean_name(name, "label")
        check_names([name], ids, "label")
        return ids[name]

    def task_id(self, name: str) -> int:
        ids = {known.name: task for task, known in self.tasks.items()}
        name = clean_name(name, "task")
        check_names([name], ids, "task")
        return ids[name]

    def taught(self, task: str, labels: list[str]) -> Catalog:
        """A copy with `labels` added to `task`. A label or task that is new gets a new ID."""
        task = clean_name(task, "task")
        ids = {name: label for label, name in self.labels.items()}
        next_label = self.next_label
        members = []
        for name in (clean_name(name, "label") for name in labels):
            if name not in ids:
                _check_new_label(name)
                ids[name] = next_label
                next_label = next_label + 1
            members.append(ids[name])
        if len(ids) > MAX_LABELS:
            raise EbllError(f"That makes {len(ids)} labels; the limit is {MAX_LABELS}.")
        key = next((key for key, old in self.tasks.items() if old.name == task), self.next_task)
        before = self.tasks[key].labels if key in self.tasks else ()
        after = Task(name=task, labels=tuple(sorted({*before, *members})))
        return Catalog(
            labels={label: name for name, label in ids.items()},
            tasks={**self.tasks, key: after},
            next_label=next_label,
            next_task=max(self.next_task, key + 1),
        )

    def renamed(self, old: str, new: str, distinct: bool = True) -> Catalog:
        """A task that has only this label, and is named after it, takes the new name too.

        Unless `distinct`, the name must not be another spelling of another label.
        """
        label = self.label_id(old)
        new = clean_name(new, "new label")
        _check_new_label(new)
        if new in self.labels.values():
            raise EbllError(f"There is already a label named {new!r}.")
        others = [name for key, name in self.labels.items() if key != label]
        if not distinct and (other := similar_label(new, others)):
            raise SimilarLabelError(
                f"Is {new!r} the same as {other!r}? If so, forget {old!r}, and teach it as "
                f"{other!r}. If they are two things, set distinct (--distinct)."
            )
        namesake = Task(name=self.labels[label], labels=(label,))
        is_free = new not in self.task_names()
        tasks = {
            key: Task(name=new, labels=task.labels) if is_free and task == namesake else task
            for key, task in self.tasks.items()
        }
        return self.model_copy(update={"labels": {**self.labels, label: new}, "tasks": tasks})

    def without(self, label: int) -> Catalog:
        """A copy without this label, and without any task that had no other label."""
        tasks = {
            key: Task(name=task.name, labels=tuple(kept for kept in task.labels if kept != label))
            for key, task in self.tasks.items()
            if task.labels != (label,)
        }
        labels = {key: name for key, name in self.labels.items() if key != label}
        return self.model_copy(update={"labels": labels, "tasks": tasks})

    def joined(self, other: Catalog) -> Catalog:
        """The union with a catalog that `replaced_by` has renumbered."""
        count = len(self.labels | other.labels)
        if count > MAX_LABELS:
            raise EbllError(f"That makes {count} labels; the limit is {MAX_LABELS}.")
        tasks = self.tasks | other.tasks
        for key in self.tasks.keys() & other.tasks.keys():
            members = {*self.tasks[key].labels, *other.tasks[key].labels}
            tasks[key] = Task(name=tasks[key].name, labels=tuple(sorted(members)))
        return other.model_copy(update={"labels": self.labels | other.labels, "tasks": tasks})

    def replaced_by(self, other: Catalog) -> tuple[Catalog, dict[int, int], dict[int, int]]:
        """Renumber an imported catalog, `other`, so that it can take this one's place.

        A name that both have keeps this catalog's ID, and any other gets a new ID. Returns the
        renumbered catalog, and the maps from old to new IDs for labels and for tasks.
        """
        if len(other.labels) > MAX_LABELS:
            raise EbllError(
                f"The imported model has {len(other.labels)} labels; the limit is {MAX_LABELS}."
            )
        names = {key: clean_name(name, "label") for key, name in other.labels.items()}
        task_names = {key: clean_name(task.name, "task") for key, task in other.tasks.items()}
        labels = _ids_for(names, self.labels, self.next_label)
        known_tasks = {key: task.name for key, task in self.tasks.items()}
        tasks = _ids_for(task_names, known_tasks, self.next_task)
        catalog = Catalog(
            labels={labels[key]: name for key, name in names.items()},
            tasks={
                tasks[key]: Task(
                    name=task_names[key], labels=tuple(sorted(labels[i] for i in task.labels))
                )
                for key, task in other.tasks.items()
            },
            next_label=max(self.next_label, max(labels.values(), default=0) + 1),
            next_task=max(self.next_task, max(tasks.values(), default=0) + 1),
        )
        return catalog, labels, tasks


def _ids_for(names: dict[int, str], known: dict[int, str], first_free: int) -> dict[int, int]:
    """Map each ID in `names` to the ID of that name in `known`, or else to an unused ID."""
    if len(set(names.values())) < len(names):
        raise EbllError("The imported model has two labels or tasks of one name.")
    ids = {name: key for key, name in known.items()}
    fresh = itertools.count(first_free)
    return {key: ids.get(name) or next(fresh) for key, name in names.items()}
