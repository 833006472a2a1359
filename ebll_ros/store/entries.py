"""The rows of the lists of labels, lessons and versions, which the nodes and the CLI both show."""

from collections.abc import Sequence
from typing import NamedTuple

from ebll_ros.errors import EbllError
from ebll_ros.readout.statistics import BACKGROUND
from ebll_ros.store.blobs import Blobs
from ebll_ros.store.catalog import listed
from ebll_ros.store.history import cannot_undo, lessons_by_label, with_history
from ebll_ros.store.kinds import Kind
from ebll_ros.store.manifest import Manifest
from ebll_ros.store.model_state import ModelState


class LabelEntry(NamedTuple):
    """One label, with the tasks that taught it and the number of frames it was learned from."""

    id: int
    name: str
    tasks: list[str]
    frames: int


class LessonEntry(NamedTuple):
    """One lesson. Undoing it removes the labels in `only_lesson_of`.

    `kind` is teach, reject, or earlier: all that an earlier release taught of one label. `created`
    is Unix time, or 0 if it is not known. A lesson of only the background has no `labels`.
    """

    id: str
    created: float
    kind: str
    task: str
    labels: list[str]
    frames: int
    can_undo: bool
    only_lesson_of: list[str]


class VersionEntry(NamedTuple):
    """One version. `created` is Unix time. `accuracy` is on the holdout, or None if unmeasured."""

    version: int
    parent: int
    created: float
    kind: Kind
    task: str
    method: str
    accepted: bool
    live: bool
    reason: str
    labels: int
    accuracy: float | None


def labels_of(model: ModelState) -> list[LabelEntry]:
    entries = {
        label: LabelEntry(label, name, [], model.statistics.frames(label))
        for label, name in model.catalog.labels.items()
    }
    for task in model.catalog.tasks.values():
        for label in task.labels:
            entries[label].tasks.append(task.name)
    return list(entries.values())


def lessons_of(manifest: Manifest, blobs: Blobs) -> list[LessonEntry]:
    """Oldest first."""
    manifest = with_history(manifest, blobs)
    names, tasks = manifest.catalog.labels, manifest.catalog.tasks
    lessons, stuck = lessons_by_label(manifest.history), cannot_undo(manifest, blobs)
    entries = []
    for each in manifest.history:
        labels = [x.label for x in each.taught if x.label != BACKGROUND]
        counts = [x.frames for x in each.taught]
        entries.append(
            LessonEntry(
                id=each.id,
                created=each.created,
                kind=each.kind,
                task=tasks[each.task].name if each.task in tasks else "",
                labels=[names[x] for x in labels],
                frames=max(counts) if each.kind == "reject" else sum(counts),
                can_undo=each.id not in stuck,
                only_lesson_of=[names[x] for x in labels if lessons[x] == {each.id}],
            )
        )
    return entries


def lesson_named(given: str, entries: Sequence[LessonEntry]) -> LessonEntry:
    for each in entries:
        if each.id == given.strip().lower():
            return each
    raise EbllError(f"There is no lesson {given[:64]!r}. `ebll lessons` lists their IDs.")


def describe_lesson(entry: LessonEntry) -> str:
    """A phrase for a message."""
    labels = listed(entry.labels) or "the background"
    if entry.kind == "reject":
        return f"lesson {entry.id}, a rejection of {labels}"
    frames = f"{entry.frames} {'frame' if entry.frames == 1 else 'frames'}"
    return f"lesson {entry.id}, {frames} of {labels}"


def entry_of(manifest: Manifest, live: int) -> VersionEntry:
    """The row for `manifest`, given the number of the live version."""
    origin = manifest.origin
    return VersionEntry(
        version=manifest.number,
        parent=manifest.parent,
        created=manifest.created,
        kind=origin.kind,
        task=origin.task,
        method=origin.method,
        accepted=origin.accepted,
        live=manifest.number == live,
        reason=origin.reason,
        labels=len(manifest.catalog.labels),
        accuracy=manifest.accuracy,
    )
