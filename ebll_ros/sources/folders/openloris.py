"""The four layouts of OpenLORIS-Object, whose folder names give each photo's task and condition."""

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
    """A folder of labelled photos that share a task. `split` is None if no folder names one."""

    folder: Path
    layout: str
    split: Path | None
    task: str
    condition: Condition


def find_parts(folder: Path, skipped: list[Skipped]) -> list[Part]:
    """The parts at or below `folder`, in teaching order. There are none in another layout."""
    ignored: list[Skipped] = []
    parts = _search(folder, ignored, depth=4)
    if parts:
        skipped += ignored
    return sorted(parts, key=lambda part: task_key(part.task))


def task_key(task: str) -> tuple[int, tuple[str | int, ...]]:
    """Sorts tasks into the order in which the challenge teaches them."""
    return _TASK_ORDER.get(task, len(_TASKS)), natural_key(task)


def list_part(part: Part) -> Listing:
    """The part's photos, each with its task and condition."""
    photos, skipped = list_labelled(part.folder)
    placed = [
        Photo(path, replace(annotation, task=part.task, condition=part.condition))
        for path, annotation in photos
    ]
    return Listing(placed, skipped)


def _search(folder: Path, ignored: list[Skipped], depth: int) -> list[Part]:
    part = _part(folder)
    if part:
        return [part]
    files, folders = entries(folder, ignored)
    parts: list[Part] = []
    for child in folders:
        name = child.name.casefold()
        fits = name in ("img", *SPLITS, *FACTORS) or _NUMBERED.fullmatch(name)
        found = _search(child, ignored, depth - 1) if fits and depth else []
        parts += found
        if not found:
            files.append(child)
    ignored += [Skipped(str(path), "It has no place in an OpenLORIS layout.") for path in files]
    return parts


def _part(folder: Path) -> Part | None:
    # Links stay as they are: the names that count are those that the user sees.
    path = Path(os.path.normpath(folder.absolute()))
    match = _NUMBERED.fullmatch(path.name.casefold())
    if not match or not (entries(folder, [])[1] or (folder / TABLE).is_file()):
        return None
    kind, number = match[1], int(match[2])
    parent, grandparent = path.parent.name.casefold(), path.parent.parent.name.casefold()
    split = path.parent if parent in SPLITS else None
    if kind == "segment":
        if parent not in FACTORS or number > _LEVELS**2:
            return None
        split = path.parent.parent if grandparent in SPLITS else None
        return _leveled(folder, "openloris-segments", split, parent, number)
    if split is None:
        return None
    if kind == "task" and grandparent in FACTORS and number <= _LEVELS**2:
        return _leveled(folder, "openloris-factors", split, grandparent, number)
    if kind == "task" and number <= len(_TASKS) and _has_the_twelve_tasks(split.parent):
        factor, level = _TASKS[number - 1]
        return Part(folder, "openloris-final", split, f"{factor}-{level}", (Level(factor, level),))
    layout = "openloris-batches" if kind == "batch" else "tasks"
    return Part(folder, layout, split, match[0], ())


def _leveled(folder: Path, layout: str, split: Path | None, factor: str, number: int) -> Part:
    level = str((number - 1) // _LEVELS + 1)
    return Part(folder, layout, split, f"{factor}-{level}", (Level(factor, level),))


def _has_the_twelve_tasks(root: Path) -> bool:
    """Anyone may name a folder task1. Only all twelve say which factor and level each holds."""
    splits = [split for split in entries(root, [])[1] if split.name.casefold() in SPLITS]
    names = {task.name.casefold() for split in splits for task in entries(split, [])[1]}
    numbered = {name for name in names if _NUMBERED.fullmatch(name)}
    return numbered == {f"task{index + 1}" for index in range(len(_TASKS))}
