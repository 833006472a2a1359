"""Teaches tasks in turn, and measures what each method lets the old ones lose."""

import copy
import json
import time
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path

from pydantic import BaseModel

from ebll_bench.accuracy.problem import Problem
from ebll_bench.accuracy.sweep import photo_identities
from ebll_bench.paper.learner import Learner
from ebll_bench.paper.network import Pretrained
from ebll_bench.paper.tasks import Task, task_of
from ebll_ros.model.create import new_model
from ebll_ros.progress import Progress
from ebll_ros.settings.model import ModelSettings
from ebll_ros.settings.training import TrainingSettings
from ebll_ros.sources.folders.datasets import Dataset
from ebll_ros.store.files import digest_of, write_atomically

_WATCHED_PHOTOS = 64


class MethodRun(BaseModel):
    """`accuracies[i][j]` is that of task j's head after task i has been learned.

    `moved` is how far F's features of the first task have moved after each epoch of the second, as
    a share of their length.
    """

    method: str
    seed: int
    accuracies: list[list[float]]
    moved: list[float]
    cpu_seconds: float


class Experiment:
    """`folder` keeps each finished run, for resuming.

    Its runs may differ from `settings` only in how they train, and not in `views` or the stages.
    """

    def __init__(
        self,
        datasets: Sequence[Dataset],
        network: ModelSettings,
        settings: TrainingSettings,
        folder: Path,
        progress: Progress,
    ) -> None:
        self._datasets, self._network, self._settings = datasets, network, settings
        self._folder, self._progress = folder, progress
        self._first: tuple[object, Learner] | None = None

    @cached_property
    def _pretrained(self) -> Pretrained:
        return Pretrained(new_model(self._network), self._settings.trained_stages)

    @cached_property
    def _tasks(self) -> list[Task]:
        views = self._settings.views
        return [task_of(x, self._pretrained, views, self._progress) for x in self._datasets]

    def run(self, settings: TrainingSettings) -> MethodRun:
        photos = [photo_identities(Problem({"": x.train}, x.test)) for x in self._datasets]
        described = json.dumps([self._network.model_dump(), settings.model_dump(), photos])
        done = self._folder / f"{settings.method}-{digest_of(described.encode())[:12]}.json"
        if not done.exists():
            self._folder.mkdir(parents=True, exist_ok=True)
            write_atomically(done, self._run(settings).model_dump_json().encode())
        return MethodRun.model_validate_json(done.read_bytes())

    def _run(self, settings: TrainingSettings) -> MethodRun:
        tasks, learner = self._tasks, self._after_first_task(settings)
        start = time.process_time()
        watched = tasks[0].test[:: len(tasks[0].test) // _WATCHED_PHOTOS + 1]
        before = learner.extracted(watched)
        accuracies = [[learner.accuracy(0, tasks[0])]]
        moved: list[float] = []

        def after_epoch() -> None:
            self._progress(f"{settings.method}, seed {settings.seed}", len(accuracies), len(tasks))
            if len(accuracies) == 1:
                moved.append(float((learner.extracted(watched) - before).norm() / before.norm()))

        for index, task in enumerate(tasks[1:], 1):
            learner.keep(tasks[index - 1], settings)
            learner.learn(task, settings, after_epoch)
            accuracies.append([learner.accuracy(*each) for each in enumerate(tasks[: index + 1])])
        return MethodRun(
            method=settings.method,
            seed=settings.seed,
            accuracies=accuracies,
            moved=moved,
            cpu_seconds=time.process_time() - start,
        )

    def _after_first_task(self, settings: TrainingSettings) -> Learner:
        """A first task has nothing to protect, so the methods of one seed share its training."""
        key = settings.seed, settings.learning_rate, settings.epochs, settings.batch_size
        if not self._first or self._first[0] != key:
            learner = Learner(self._pretrained)
            learner.learn(self._tasks[0], settings.with_method("finetune"), lambda: None)
            self._first = key, learner
        return copy.deepcopy(self._first[1])
