"""The rows of the label list and the version list, which the nodes and the CLI both show."""

from typing import NamedTuple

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
    """One lesson. `created` is Unix time. Undoing it removes the labels in `only_lesson_of`."""

    id: str
    created: float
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
