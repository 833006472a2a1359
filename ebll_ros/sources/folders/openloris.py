"""Reads the four folder layouts of OpenLORIS-Object (She et al., ICRA 2020).

The folder names give each photo's task and condition. docs/data.md lists the layouts.
"""

import os
import re
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from ebll_ros.images.errors import Skipped
from ebll_ros.images.frame import FACTORS, Condition, Level
from ebll_ros.sources.folders.label_table import TABLE, list_labelled
from ebll_ros.sources.folders.photos import SPLITS, Listing, Photo, entries, natural_key

_LEVELS = 3
_TASKS = [(factor, str(level + 1)) for factor in FACTORS for level in range(_LEVELS)]
_TASK_ORDER = {"-".join(task): index for index, task in enumerate(_TASKS)}
_NUMBERED = re.compile(r"(segment|task|batch)([1-9][0-9]*)")


class Part(NamedTuple):
    """A folder of labelled photos that all belong to one task.

    `split` is the train, validation or test folder that holds it, or None if there is none.
    """

    folder: Path
    layout: str
    split: Path | None
    task: str
    condition: Condition


def find_parts(folder: Path, skipped: list[Skipped]) -> list[Part]:
    """Return the task folders at or below `folder`, in teaching order.

    The list is empty if `folder` is not in an OpenLORIS layout.
    """
    ignored: list[Skipped] = []
    parts = _search(folder, ignored, depth=4)
    if parts:
        skipped += ignored
    return sorted(parts, key=lambda part: task_key(part.task))


def task_key(task: str) -> tuple[int, tuple[str | int, ...]]:
    """Return a key that sorts tasks into the teaching order of the OpenLORIS challenge."""
    return _TASK_ORDER.get(task, len(_TASKS)), natural_key(task)


def list_part(part: Part) -> Listing:
    """List the photos of a task folder, annotated with its task and condition."""
    photos, skipped = list_labelled(part.folder)
    placed = [
        Photo(path, replace(annotation, task=part.task, condition=part.condition))
        for path, annotation in photos
    ]
    return Listing(placed, skipped)


def _search(folder: Path, ignored: list[Skipped], depth: int) -> list[Part]:
    part = _as_part(folder)
    if part:
        return [part]
    files, folders = entries(folder, ignored)
    parts: list[Part] = []
    for child in folders:
        name = child.name.casefold()
        in_layout = name in ("img", *SPLITS, *FACTORS) or _NUMBERED.fullmatch(name)
        found = _search(child, ignored, depth - 1) if in_layout and depth else []
        parts += found
        if not found:
            files.append(child)
    ignored += [Skipped(str(path), "It does not fit the OpenLORIS layout.") for path in files]
    return parts


def _as_part(folder: Path) -> Part | None:
    """Return `folder` as a `Part` if its path fits one of the layouts, or else None."""
    # Symbolic links are not resolved: the layout is in the names that the user sees.
    path = Path(os.path.normpath(folder.absolute()))
    match = _NUMBERED.fullmatch(path.name.casefold())
    if not match or not (entries(folder, [])[1] or (folder / TABLE).is_file()):
        return None
    kind = match[1]
    number = int(match[2])
    parent = path.parent.name.casefold()
    grandparent = path.parent.parent.name.casefold()
    split = path.parent if parent in SPLITS else None
    if kind == "segment":
        if parent not in FACTORS or number > _LEVELS**2:
            return None
        split = path.parent.parent if grandparent in SPLITS else None
        return _part_with_level(folder, "openloris-segments", split, parent, number)
    if split is None:
        return None
    if kind == "task" and grandparent in FACTORS and number <= _LEVELS**2:
        return _part_with_level(folder, "openloris-factors", split, grandparent, number)
    if kind == "task" and number <= len(_TASKS) and _has_the_twelve_tasks(split.parent):
        factor, level = _TASKS[number - 1]
        return Part(folder, "openloris-final", split, f"{factor}-{level}", (Level(factor, level),))
    layout = "openloris-batches" if kind == "batch" else "tasks"
    return Part(folder, layout, split, match[0], ())


def _part_with_level(
    folder: Path, layout: str, split: Path | None, factor: str, number: int
) -> Part:
    """Return the `Part` for folder 1 to 9 of a factor: 1-3 are level 1, 4-6 level 2, and so on."""
    level = str((number - 1) // _LEVELS + 1)
    return Part(folder, layout, split, f"{factor}-{level}", (Level(factor, level),))


def _has_the_twelve_tasks(root: Path) -> bool:
    """Return whether the splits under `root` hold exactly the folders task1 to task12.

    Any data set may have a folder named task1. Only the full set of twelve is taken to be
    OpenLORIS, where the number gives the factor and level.
    """
    splits = [split for split in entries(root, [])[1] if split.name.casefold() in SPLITS]
    names = {task.name.casefold() for split in splits for task in entries(split, [])[1]}
    numbered = {name for name in names if _NUMBERED.fullmatch(name)}
    return numbered == {f"task{index + 1}" for index in range(len(_TASKS))}
