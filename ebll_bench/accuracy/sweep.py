"""Runs for every combination of some settings, and how each compares with the first."""

import itertools
import json
import math
import shutil
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from statistics import mean, stdev
from typing import Any, NamedTuple

from pydantic import BaseModel

from ebll_bench.accuracy.problem import Problem, problem_of, shuffled
from ebll_bench.accuracy.result import AccuracyResult
from ebll_bench.accuracy.run import run, training_settings
from ebll_ros.progress import Progress
from ebll_ros.settings.model import ModelSettings
from ebll_ros.settings.serving import UnknownSettings
from ebll_ros.sources.folders.datasets import Dataset
from ebll_ros.store.files import digest_of, write_atomically

# Student's t for 95%, by degrees of freedom. The last serves for any more, and errs wide.
_T = (12.71, 4.30, 3.18, 2.78, 2.57, 2.45, 2.36, 2.31, 2.26)


class Sweep(NamedTuple):
    """What all runs of a sweep share. `folder` keeps them, so that they can resume."""

    datasets: dict[str, Dataset]
    imagenet: list[Path]
    tasks: int | None
    split: str
    folder: Path
    shuffle: bool = False

    def result(self, values: dict[str, Any], progress: Progress) -> AccuracyResult:
        method = values["method"]
        training = training_settings(method, values)
        groups = (ModelSettings.pick(values), training, UnknownSettings.pick(values))
        settings = {name: value for group in groups for name, value in group.model_dump().items()}
        problem = problem_of(self.datasets, self.tasks, training.seed)
        problem = shuffled(problem, training.seed) if self.shuffle else problem
        files = photo_identities(problem)
        identity = json.dumps([method, settings, files, [path.name for path in self.imagenet]])
        steps = self.folder / f"{method}-{digest_of(identity.encode())[:12]}"
        done = steps.with_suffix(".json")
        if done.exists():
            return AccuracyResult.model_validate_json(done.read_bytes())
        steps.mkdir(parents=True, exist_ok=True)
        result = AccuracyResult(
            data=list(self.datasets),
            split=self.split,
            method=method,
            seed=training.seed,
            settings=settings,
            **run(problem, self.imagenet, method, values, steps, progress),
        )
        write_atomically(done, result.model_dump_json().encode())
        shutil.rmtree(steps)
        return result


def photo_identities(problem: Problem) -> list[list[tuple[str, int, str, str]]]:
    """Enough of each photo to notice that a kept run was made from other data."""
    return [
        [(path.name, path.stat().st_size, each.task, each.label) for path, each in photos]
        for photos in (*problem.tasks.values(), problem.test)
    ]


def half_width(values: list[float]) -> float:
    """Of the 95% interval of the mean of two or more values."""
    return _T[min(len(values) - 2, len(_T) - 1)] * stdev(values) / math.sqrt(len(values))


def combinations(swept: dict[str, list[Any]]) -> Iterator[dict[str, Any]]:
    return (dict(zip(swept, each, strict=True)) for each in itertools.product(*swept.values()))


class Variant(BaseModel):
    """The runs that differ only in their seed. `difference` is from the first variant."""

    name: str
    runs: list[AccuracyResult]
    final_accuracy: float
    difference: float
    difference_interval: tuple[float, float] | None
    """95%, from the differences seed by seed."""


def compare(runs: list[tuple[dict[str, Any], AccuracyResult]]) -> list[Variant]:
    groups = defaultdict(list)
    for chosen, result in runs:
        words = [f"{name}={value}" for name, value in chosen.items() if name != "seed"]
        groups[" ".join(words).replace("method=", "") or result.method].append(result)
    first = next(iter(groups.values()))
    variants = []
    for name, results in groups.items():
        gaps = [a.final_accuracy - b.final_accuracy for a, b in zip(results, first, strict=True)]
        interval = None
        if len(gaps) > 1 and results is not first:
            reach = half_width(gaps)
            interval = mean(gaps) - reach, mean(gaps) + reach
        variants.append(
            Variant(
                name=name,
                runs=results,
                final_accuracy=mean(each.final_accuracy for each in results),
                difference=mean(gaps),
                difference_interval=interval,
            )
        )
    return variants
