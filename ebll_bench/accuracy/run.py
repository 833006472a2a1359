"""One method on one problem, scored after every training."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ebll_bench.accuracy.cached_test_set import CachedTestSet
from ebll_bench.accuracy.imagenet import ImageNet
from ebll_bench.accuracy.problem import Pictures, Problem, label_ids
from ebll_bench.accuracy.result import Matrix
from ebll_bench.accuracy.schedules import REFERENCES, TRAINED_WITH, in_sequence
from ebll_bench.accuracy.trainer import BenchmarkTrainer
from ebll_ros.model.create import new_model
from ebll_ros.progress import Progress
from ebll_ros.readout.heads import TASK_GATE
from ebll_ros.readout.readout import PICTURE
from ebll_ros.readout.scores import AnsweringTask, Scorer
from ebll_ros.readout.statistics import Floats
from ebll_ros.settings.model import ModelSettings
from ebll_ros.settings.serving import UnknownSettings
from ebll_ros.settings.training import TrainingSettings
from ebll_ros.store.model_state import ModelState
from ebll_ros.training.network.split_backbone import SplitBackbone

_MOVEMENT_PHOTOS = 32


class PhotoScores(NamedTuple):
    """How one model did on each test photo. `task_known` is NaN for tasks not yet learned."""

    right: NDArray[np.bool_]
    familiarity: Floats
    task_known: Floats
    picked: NDArray[np.bool_] | None


def training_settings(method: str, values: dict[str, Any]) -> TrainingSettings:
    # A reference that kept its old network would be `frozen` under another name.
    always = {"network_update": "always"} if method in TRAINED_WITH else {}
    return TrainingSettings.pick(always | values | {"method": TRAINED_WITH.get(method, method)})


def run(
    problem: Problem,
    imagenet_paths: list[Path],
    method: str,
    values: dict[str, Any],
    folder: Path,
    progress: Progress,
) -> dict[str, Any]:
    """The measured fields of an `AccuracyResult`. Trainings kept in `folder` are not repeated."""
    settings = training_settings(method, values)
    kept = {"keep_imagenet": True} if imagenet_paths else {}
    first = new_model(ModelSettings.pick(values | kept))
    pictures = Pictures([photo.path for photo in problem.test], first.architecture.image_size)
    test_set = CachedTestSet(pictures, first, settings, folder, progress)
    trainer = BenchmarkTrainer(settings, folder, progress)
    columns = [
        np.flatnonzero([p.annotation.task == t for p in problem.test]) for t in problem.tasks
    ]
    imagenet = None
    pretrained = []
    if imagenet_paths:
        imagenet = ImageNet(imagenet_paths, first, settings, folder, progress)
        pretrained.append(imagenet.accuracy(first))
        first = imagenet.protected
        trainer.movement = movement_meter(
            imagenet.test_set, np.arange(imagenet.count), first, settings
        )

    matrix: Matrix = []
    task_known: Matrix = []
    scores: list[PhotoScores] = []
    for models in REFERENCES.get(method, in_sequence)(first, problem, trainer):
        progress("testing", len(matrix), len(problem.tasks))
        newest = _score(models[-1], test_set.embed(models[-1]), problem)
        scores = [*scores[: len(models) - 1], newest]
        # Where several models answer, each photo goes to the one that finds it most familiar.
        familiarities = np.array([each.familiarity for each in scores])
        familiarity = familiarities.max(0)
        photos = np.arange(len(problem.test))
        right = np.array([each.right for each in scores])[familiarities.argmax(0), photos]
        matrix.append(_by_task(right, columns))
        task_known.append(_by_task(np.fmax.reduce([each.task_known for each in scores]), columns))
        if imagenet:
            # Duplicating leaves the pretrained network as it is.
            pretrained.append(imagenet.accuracy(first if method == "duplicate" else models[0]))
        if not trainer.movement and len(columns[0]):
            trainer.movement = movement_meter(test_set, columns[0], models[0], settings)
    known = familiarity >= UnknownSettings.pick(values).strictness
    picked = scores[-1].picked
    return {
        "tasks": list(problem.tasks),
        "test_photos": len(problem.test),
        "final_accuracy": right.mean(),
        "final_accuracy_unless_unknown": (right & known).mean(),
        "final_accuracy_picked_by_autoencoders": None if picked is None else picked.mean(),
        "matrix": matrix,
        "task_known_matrix": task_known,
        "imagenet": pretrained,
        "costs": trainer.costs,
    }


def _score(model: ModelState, features: Floats, problem: Problem) -> PhotoScores:
    catalog = model.catalog
    truth = label_ids(problem.test, model.catalog)

    def answer(tasks: dict[int, Any] | None, rows: Any = slice(None)) -> tuple[Any, Floats]:
        answering = [AnsweringTask.among(model.parts, *each) for each in (tasks or {}).items()]
        answers = Scorer(model.readout(PICTURE), 0, answering).answer(features[rows], 1)
        return answers.labels[:, 0] == truth[rows], answers.familiarity

    task_known = np.full(len(truth), np.nan, np.float32)
    keys = {task.name: key for key, task in catalog.tasks.items()}
    is_joint = not keys.keys() & problem.tasks.keys()
    for name, photos in problem.tasks.items():
        if is_joint or name in keys:
            rows = np.flatnonzero([photo.annotation.task == name for photo in problem.test])
            labels = set(label_ids(photos, catalog).tolist()) & catalog.labels.keys()
            task_known[rows] = answer({keys.get(name, 1): labels}, rows)[0]
    own = {
        key: task.labels
        for key, task in catalog.tasks.items()
        if f"{TASK_GATE}.{key}" in model.parts
    }
    return PhotoScores(*answer(None), task_known, answer(own)[0] if own else None)


def _by_task(scores: NDArray[Any], columns: list[NDArray[np.intp]]) -> list[float | None]:
    means = (float(scores[rows].mean()) if len(rows) else np.nan for rows in columns)
    return [None if np.isnan(mean) else round(mean, 4) for mean in means]


def movement_meter(
    test_set: CachedTestSet, rows: NDArray[np.intp], model: ModelState, settings: TrainingSettings
) -> Callable[[SplitBackbone], float]:
    """Measures how far F(x) of some photos has moved since `model`, as a share of its length."""
    chosen = rows[:: -(-len(rows) // _MOVEMENT_PHOTOS)].tolist()
    before = test_set.through(SplitBackbone(model, settings), chosen, "extracted")

    def moved(stages: SplitBackbone) -> float:
        change = test_set.through(stages, chosen, "extracted") - before
        return round(float(np.linalg.norm(change) / (np.linalg.norm(before) + 1e-12)), 4)

    return moved
