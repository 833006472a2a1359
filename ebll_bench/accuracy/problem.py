"""Folders of photos as a sequence of tasks to teach, and photos to test on."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple, overload

import numpy as np

from ebll_ros.errors import EbllError
from ebll_ros.images.errors import ImageError, Skipped
from ebll_ros.images.frame import Rgb
from ebll_ros.images.preprocess import fit
from ebll_ros.progress import Progress, counted
from ebll_ros.readout.statistics import BACKGROUND, Ids
from ebll_ros.sources.folders.curriculum import with_tasks
from ebll_ros.sources.folders.datasets import Dataset, read_dataset
from ebll_ros.sources.folders.photos import Photo, read_photo
from ebll_ros.store.catalog import Catalog
from ebll_ros.training.update import Lesson

DEFAULT_TASKS = 5


class Pictures(Sequence[Rgb]):
    """Photos at the network's size. Each is read from disk when it is asked for."""

    def __init__(self, paths: Sequence[Path], size: int) -> None:
        self._paths = paths
        self._size = size

    def __len__(self) -> int:
        return len(self._paths)

    @overload
    def __getitem__(self, index: int) -> Rgb: ...
    @overload
    def __getitem__(self, index: slice) -> Sequence[Rgb]: ...
    def __getitem__(self, index: int | slice) -> Rgb | Sequence[Rgb]:
        if isinstance(index, slice):
            return Pictures(self._paths[index], self._size)
        return fit(read_photo(self._paths[index]), self._size)


def label_ids(photos: Sequence[Photo], catalog: Catalog) -> Ids:
    """Each photo's label ID. A label that the catalog lacks gets -1, which no answer matches."""
    ids = {"": BACKGROUND} | {name: key for key, name in catalog.labels.items()}
    return np.array([ids.get(photo.annotation.label, -1) for photo in photos], np.int64)


def lesson_of(task: str, photos: list[Photo], known: Catalog, size: int) -> tuple[Catalog, Lesson]:
    catalog = known.taught(task, sorted({photo.annotation.label for photo in photos} - {""}))
    pictures = Pictures([photo.path for photo in photos], size)
    return catalog, Lesson(catalog.task_id(task), pictures, label_ids(photos, catalog))


class Problem(NamedTuple):
    """The photos to teach, by task and in order."""

    tasks: dict[str, list[Photo]]
    test: list[Photo]


def load(folder: Path, validation: bool, progress: Progress) -> Dataset:
    """The readable photos of a data set. With `validation`, its `test` is cut from `train`."""
    dataset = read_dataset(folder)
    thumbnails = {}
    test = dataset.validation if validation else dataset.test or dataset.validation
    if not (test or validation):
        raise EbllError(f"{folder} has no photos to test on. Expected {{train,test}}/LABEL/.")
    photos = [*dataset.train, *test]
    for path, _ in counted(photos, "checking the photos", len(photos), progress):
        try:
            thumbnails[path] = fit(read_photo(path), 4).ravel()
        except ImageError as error:
            dataset.skipped.append(Skipped(str(path), str(error)))
    train = [photo for photo in dataset.train if photo.path in thumbnails]
    test = [photo for photo in test if photo.path in thumbnails]
    if validation and not test:
        train, test = cut_off_a_third(train, None if dataset.tasks else thumbnails)
    test = [photo for photo in test if photo.annotation.label]
    taught = {photo.annotation.label for photo in train}
    untaught = sorted({photo.annotation.label for photo in test} - taught)
    if untaught:
        raise EbllError(
            f"{folder} tests {', '.join(map(repr, untaught[:10]))}, but has no such photos to "
            "teach. Expected every test label among the labels of train."
        )
    if not test:
        raise EbllError(f"None of the photos to test on in {folder} can be used.")
    return dataset._replace(train=train, validation=[], test=test)


def cut_off_a_third(
    photos: list[Photo], thumbnails: dict[Path, Rgb] | None
) -> tuple[list[Photo], list[Photo]]:
    """Split off a third of each label's photos for validation.

    A random third would hold near-copies of the rest, and reward memorising them. So the photos are
    sorted along the first principal component of their `thumbnails`, and one end is taken.
    Without `thumbnails`, the last third is taken.
    """
    groups = defaultdict(list)
    held = set()
    for path, annotation in photos:
        groups[annotation.task, annotation.label].append(path)
    for paths in groups.values():
        if thumbnails:
            pixels = np.array([thumbnails[path] for path in paths], float)
            pixels -= pixels.mean(0)
            axis = np.linalg.svd(pixels, full_matrices=False)[2][0]
            paths = [paths[i] for i in np.argsort(pixels @ axis * np.sign(axis[0] or 1))]
        held.update(paths[len(paths) - len(paths) // 3 :])
    return [p for p in photos if p.path not in held], [p for p in photos if p.path in held]


def shuffled(problem: Problem, seed: int) -> Problem:
    """The same tasks in a random order."""
    names = np.random.default_rng(seed).permutation(list(problem.tasks)).tolist()
    return problem._replace(tasks={name: problem.tasks[name] for name in names})


def problem_of(datasets: dict[str, Dataset], tasks: int | None, seed: int) -> Problem:
    """Split one data set's labels into tasks, unless it has its own. Of several, each is a task."""
    if len(datasets) == 1:
        (dataset,) = datasets.values()
        if tasks is None and not dataset.tasks:
            tasks = min(DEFAULT_TASKS, len({p.annotation.label for p in dataset.train} - {""}))
        dataset = with_tasks(dataset, tasks, seed)
        lessons = {
            task: [photo for photo in dataset.train if photo.annotation.task == task]
            for task in dataset.tasks
        }
        return Problem({task: photos for task, photos in lessons.items() if photos}, dataset.test)
    if tasks is not None:
        raise EbllError("Of several folders each is one task, so --tasks cannot be used.")
    return Problem(
        {name: _as_task(name, dataset.train) for name, dataset in datasets.items()},
        [photo for name, dataset in datasets.items() for photo in _as_task(name, dataset.test)],
    )


def _as_task(name: str, photos: list[Photo]) -> list[Photo]:
    return [
        Photo(
            path,
            replace(annotation, task=name, label=annotation.label and f"{name}/{annotation.label}"),
        )
        for path, annotation in photos
    ]
