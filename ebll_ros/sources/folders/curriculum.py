"""The order in which a data set is shown to a robot: teach a task, end it, test."""

from collections.abc import Sequence
from typing import NamedTuple

from ebll_ros.errors import EbllError
from ebll_ros.sources.folders.datasets import Dataset, split_by_label
from ebll_ros.sources.folders.photos import Photo


class TaskPhotos(NamedTuple):
    """The photos that teach one task, and the photos to test on once it is learned."""

    task: str
    teach: Sequence[Photo]
    test: Sequence[Photo]


def with_tasks(dataset: Dataset, tasks: int | None, seed: int | None) -> Dataset:
    """Return the data set divided into `tasks` tasks.

    If its folder layout already defines tasks, the first `tasks` of them are kept (None keeps all).
    Otherwise its labels are divided by `split_by_label` (None makes one task).
    """
    if not dataset.tasks:
        return split_by_label(dataset, 1 if tasks is None else tasks, seed)
    if tasks is None:
        return dataset
    count = len(dataset.tasks)
    if not 1 <= tasks <= count:
        raise EbllError(f"The data set has {count} tasks, not {tasks}: choose from 1 to {count}.")
    kept = dataset.tasks[:tasks]
    train, validation, test = (
        [photo for photo in photos if photo.annotation.task in kept]
        for photos in (dataset.train, dataset.validation, dataset.test)
    )
    return dataset._replace(train=train, validation=validation, test=test, tasks=kept)


def plan_curriculum(dataset: Dataset, matrix: bool) -> list[TaskPhotos]:
    """Return the photos to teach and to test on for each task, in teaching order.

    All test photos follow the last task. With `matrix` they follow every task, which gives the full
    accuracy matrix. Validation photos are used if there are no test photos.
    """
    test = dataset.test or dataset.validation
    return [
        TaskPhotos(
            task,
            [photo for photo in dataset.train if photo.annotation.task == task],
            test if matrix or task == dataset.tasks[-1] else [],
        )
        for task in dataset.tasks
    ]
