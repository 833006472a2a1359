"""Lists a whole data set: its train, validation and test photos, and its tasks."""

from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ebll_ros.errors import EbllError
from ebll_ros.images.errors import Skipped
from ebll_ros.sources.annotated.dataset import find_annotated
from ebll_ros.sources.folders.label_table import list_labelled
from ebll_ros.sources.folders.openloris import find_parts, list_part
from ebll_ros.sources.folders.photos import SPLITS, Listing, Photo, entries

_EXPECTED = """Expected one of these layouts, where SPLIT is train, validation or test:
  LABEL/PHOTO
  SPLIT/LABEL/PHOTO
  SPLIT/FACTOR/segmentN/LABEL/PHOTO
  img/FACTOR/SPLIT/taskN/LABEL/PHOTO
  SPLIT/taskN/LABEL/PHOTO
  SPLIT/batchN/label.csv"""


class Dataset(NamedTuple):
    """Labelled photos by split. `tasks` is in teaching order, and empty if the layout has none."""

    layout: str
    train: list[Photo]
    validation: list[Photo]
    test: list[Photo]
    tasks: list[str]
    skipped: list[Skipped]


def read_dataset(folder: Path) -> Dataset:
    """List a data set without decoding it. A plain folder of `LABEL/` folders is all `train`."""
    if not folder.is_dir():
        raise EbllError(f"There is no folder {folder}.")
    if annotated := find_annotated(folder):
        raise annotated.not_by_label()
    skipped: list[Skipped] = []
    layout, listings = _listings(folder, skipped)
    splits: dict[str, list[Photo]] = {"train": [], "validation": [], "test": []}
    for split, listing in listings:
        skipped += listing.skipped
        for path, annotation in listing.photos:
            if not annotation.label and not annotation.background:
                skipped.append(Skipped(str(path), "It lies outside the LABEL/ folders."))
            elif split == "train":
                splits[split].append(Photo(path, annotation))
            else:
                splits[split].append(Photo(path, replace(annotation, role="test")))
    if not splits["train"]:
        raise EbllError(f"{folder} holds no labelled photos to teach. {_EXPECTED}")
    tasks = dict.fromkeys(photo.annotation.task for photo in splits["train"])
    return Dataset(layout, **splits, tasks=[task for task in tasks if task], skipped=skipped)


def split_by_label(dataset: Dataset, tasks: int, seed: int | None) -> Dataset:
    """Divide the labels into `tasks` tasks of nearly equal size, for class-incremental learning.

    The labels are taken in name order, or shuffled if `seed` is given. Background photos go into
    the first task. Test photos of a label that is never taught are skipped.
    """
    labels = sorted({photo.annotation.label for photo in dataset.train} - {""})
    if not 1 <= tasks <= len(labels):
        raise EbllError(
            f"{len(labels)} labels cannot make {tasks} tasks: choose from 1 to {len(labels)}."
        )
    order = np.arange(len(labels))
    if seed is not None:
        np.random.default_rng(seed).shuffle(order)
    names = [f"task-{number + 1}" for number in range(tasks)]
    task_of = {"": names[0]}
    for name, indices in zip(names, np.array_split(order, tasks), strict=True):
        task_of.update({labels[index]: name for index in indices})
    skipped = list(dataset.skipped)

    def assign_tasks(photos: list[Photo]) -> list[Photo]:
        assigned = []
        for path, annotation in photos:
            if annotation.label in task_of:
                assigned.append(Photo(path, replace(annotation, task=task_of[annotation.label])))
            else:
                skipped.append(Skipped(str(path), "Its label has no photos to teach."))
        return assigned

    splits = (
        assign_tasks(dataset.train),
        assign_tasks(dataset.validation),
        assign_tasks(dataset.test),
    )
    return Dataset(dataset.layout, *splits, names, skipped)


def _listings(folder: Path, skipped: list[Skipped]) -> tuple[str, list[tuple[str, Listing]]]:
    """Return the layout's name, and a (split, listing) pair for each folder of labelled photos."""
    parts = find_parts(folder, skipped)
    if parts:
        names = [SPLITS[part.split.name.casefold()] if part.split else "train" for part in parts]
        return parts[0].layout, list(zip(names, map(list_part, parts), strict=True))
    ignored: list[Skipped] = []
    files, folders = entries(folder, ignored)
    splits = [child for child in folders if child.name.casefold() in SPLITS]
    if len(splits) < 2 and not (splits and splits == folders):
        return "labels", [("train", list_labelled(folder))]
    outside_splits = [path for path in files + folders if path not in splits]
    skipped += ignored + [
        Skipped(str(path), "It lies outside the splits.") for path in outside_splits
    ]
    return "splits", [(SPLITS[split.name.casefold()], list_labelled(split)) for split in splits]
