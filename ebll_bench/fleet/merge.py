"""Teaches each half of a data set to a store, and compares their merge with a store taught both."""

import shutil
from contextlib import closing
from pathlib import Path
from typing import Any

from ebll_bench.lessons import frames_of, teach_store
from ebll_ros.engines.autotune.engine import REFERENCE
from ebll_ros.errors import EbllError
from ebll_ros.jobs.job import Request
from ebll_ros.perception.recognizer import Recognizer
from ebll_ros.progress import Progress
from ebll_ros.registry.registry import ModelRegistry
from ebll_ros.settings.serving import AnswerSettings
from ebll_ros.settings.training import TrainingSettings
from ebll_ros.sources.folders.datasets import Dataset, read_dataset, split_by_label
from ebll_ros.sources.folders.photos import read_photo
from ebll_ros.store.store import Store
from ebll_ros.store.writer import Writer


def halves_of(folder: Path, values: dict[str, Any]) -> Dataset:
    """`seed` chooses which labels go into which half."""
    dataset = split_by_label(read_dataset(folder), 2, TrainingSettings.pick(values).seed)
    if not dataset.test:
        raise EbllError(f"{folder} has no test/ folder to score the merge on.")
    return dataset


def measure_merge(
    dataset: Dataset, work: Path, values: dict[str, Any], progress: Progress
) -> dict[str, Any]:
    """Stores that `work` holds already are not taught again."""

    def taught(name: str, task: str, start: Store | None = None) -> Store:
        store = Store(work / name)
        unfinished = work / "unfinished"
        if not store.exists():
            shutil.rmtree(unfinished, ignore_errors=True)
            if start:
                shutil.copytree(start.path, unfinished)
            photos = (each for each in dataset.train if each.annotation.task == task)
            teach_store(unfinished, Request(task, frames_of(photos)), values, progress)
            unfinished.rename(store.path)
        return store

    first, second = (taught(task, task) for task in dataset.tasks)
    result: dict[str, Any] = {
        "taught_both": _score(taught("both", dataset.tasks[1], first), dataset)
    }
    for name, ours, theirs in (("merged", first, second), ("merged_the_other_way", second, first)):
        shutil.rmtree(work / name, ignore_errors=True)
        store = Store(shutil.copytree(ours.path, work / name))
        with closing(Writer(store)) as writer:
            decision = ModelRegistry(writer, values).merge(theirs.path, (), progress)
        result[name] = _score(store, dataset) | {"gate": decision.reason}
    lost = (
        result["taught_both"][kind] - result[name][kind]
        for kind in ("best_guess", "right_and_known")
        for name in ("merged", "merged_the_other_way")
    )
    return result | {"test_photos": len(dataset.test), "points_lost": round(max(lost), 1)}


def _score(store: Store, dataset: Dataset) -> dict[str, Any]:
    """In percent, of the live version. So a merge that the gate refuses counts as none."""
    recognizer = Recognizer(store, store.open_live()[0], REFERENCE)
    answers = recognizer.recognise((read_photo(x.path) for x in dataset.test), AnswerSettings())
    right = [x for x, y in zip(answers, dataset.test, strict=True) if x.label == y.annotation.label]
    return {
        "best_guess": round(100 * len(right) / len(answers), 1),
        "right_and_known": round(100 * sum(each.known for each in right) / len(answers), 1),
    }
