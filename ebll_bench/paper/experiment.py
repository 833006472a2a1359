"""Teaches an old task and then a new one, and measures what each method lets the old one lose."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from pydantic import BaseModel

from ebll_bench.accuracy.cached_test_set import CachedTestSet
from ebll_bench.accuracy.problem import Pictures, Problem, label_ids
from ebll_bench.accuracy.run import movement_meter
from ebll_bench.accuracy.sweep import photo_identities
from ebll_bench.accuracy.trainer import BenchmarkTrainer
from ebll_ros.methods import method_named
from ebll_ros.model.autoencoder import Encoder
from ebll_ros.model.create import new_model
from ebll_ros.progress import Progress
from ebll_ros.readout.heads import head_logits
from ebll_ros.readout.statistics import Floats
from ebll_ros.settings.model import ModelSettings
from ebll_ros.settings.training import TrainingSettings
from ebll_ros.sources.folders.photos import Photo
from ebll_ros.store.files import digest_of, write_atomically
from ebll_ros.store.model_state import ModelState
from ebll_ros.training.network.split_backbone import SplitBackbone

_PENALTY_SETTINGS = ("distillation", "temperature", "alpha", "ewc_lambda", "l2_lambda")
_MOST_FOR_OLD_TASK = {"views": 2, "epochs": 1, "learning_rate": 0.01}
"""So a harder training of the new task starts from the same network."""
_NOTHING_KEPT = {"fit_encoder": False, "fisher_samples": 0}


class CodeQuality(BaseModel):
    """What is left of the old task's test features when they are rebuilt from its code alone."""

    accuracy: float
    variance_explained: float


class MethodRun(BaseModel):
    """Accuracies are those of each task's own head. See `TrainingCost` for the other fields."""

    method: str
    seed: int
    old_before: float
    old_after: float
    new: float
    moved: list[float]
    gradient_shares: dict[str, float]
    code: CodeQuality | None
    cpu_seconds: float


class Experiment:
    """`problem` has two tasks. `folder` keeps each finished training and run, for resuming."""

    def __init__(self, problem: Problem, folder: Path, progress: Progress) -> None:
        self._problem = problem
        self._folder = folder
        self._progress = progress

    def run(self, values: dict[str, Any]) -> MethodRun:
        network = ModelSettings.pick(values)
        settings = TrainingSettings.pick(values)
        folder = self._folder_for(network, settings)
        done = folder / "run.json"
        if done.exists():
            return MethodRun.model_validate_json(done.read_bytes())
        (old, old_photos), (new, new_photos) = self._problem.tasks.items()
        shared = _for_old_task(settings)
        first = BenchmarkTrainer(shared, self._folder_for(network, shared, "old"), self._progress)
        before = first.teach(new_model(network), old, old_photos)

        old_test, new_test = (
            [each for each in self._problem.test if each.annotation.task == task]
            for task in (old, new)
        )
        cached = self._cached(old_test, before, settings)
        second = BenchmarkTrainer(settings.model_copy(update=_NOTHING_KEPT), folder, self._progress)
        second.movement = movement_meter(cached, np.arange(len(old_test)), before, settings)
        after = second.teach(before, new, new_photos)
        features = cached.embed(before)
        (cost,) = second.costs
        # With shared layers after the code, the head could not read what the code rebuilds.
        has_code = cost.gradient_shares.get("code") and not before.architecture.split
        run = MethodRun(
            method=settings.method,
            seed=settings.seed,
            old_before=_accuracy(before, old_test, features),
            old_after=_accuracy(after, old_test, cached.embed(after)),
            new=_accuracy(after, new_test, self._cached(new_test, after, settings).embed(after)),
            moved=cost.moved,
            gradient_shares=cost.gradient_shares,
            code=self._code(before, settings, cached, old_test) if has_code else None,
            cpu_seconds=cost.training_cpu_seconds,
        )
        write_atomically(done, run.model_dump_json().encode())
        second.discard()
        return run

    def _code(
        self,
        model: ModelState,
        settings: TrainingSettings,
        test: CachedTestSet,
        photos: list[Photo],
    ) -> CodeQuality:
        """No decoder is kept, so a linear one is fitted to the old task's training photos."""
        task, taught = next(iter(self._problem.tasks.items()))
        stages = SplitBackbone(model, settings)
        encoder = Encoder.load(model.parts[f"encoder.{model.catalog.task_id(task)}"])
        known = self._cached(taught, model, settings).through(
            stages, range(len(taught)), "extracted"
        )
        features = test.through(stages, range(len(photos)), "extracted")
        codes, test_codes = (
            np.c_[encoder(torch.tensor(each)).numpy(), np.ones(len(each))]
            for each in (known, features)
        )
        rebuilt = (test_codes @ np.linalg.lstsq(codes, known, rcond=1e-4)[0]).astype(np.float32)
        unexplained = np.square(features - rebuilt).mean() / features.var(0).mean()
        return CodeQuality(
            accuracy=_accuracy(model, photos, rebuilt), variance_explained=1 - float(unexplained)
        )

    def _cached(
        self, photos: Sequence[Photo], model: ModelState, settings: TrainingSettings
    ) -> CachedTestSet:
        pictures = Pictures([each.path for each in photos], model.architecture.image_size)
        return CachedTestSet(pictures, model, settings, self._folder, self._progress)

    def _folder_for(
        self, network: ModelSettings, settings: TrainingSettings, name: str = ""
    ) -> Path:
        described = [network.model_dump(), settings.model_dump(), photo_identities(self._problem)]
        digest = digest_of(json.dumps(described).encode())[:12]
        folder = self._folder / f"{name or settings.method}-{digest}"
        folder.mkdir(parents=True, exist_ok=True)
        return folder


def _for_old_task(settings: TrainingSettings) -> TrainingSettings:
    """A first task has nothing to protect, so methods with the same kind of head share its run."""
    defaults = TrainingSettings()
    changes = {name: getattr(defaults, name) for name in _PENALTY_SETTINGS}
    changes |= {name: min(getattr(settings, name), x) for name, x in _MOST_FOR_OLD_TASK.items()}
    has_own_layer = method_named(settings.method).own_units
    method = settings.method if has_own_layer else "finetune"
    return settings.model_copy(update=changes).with_method(method)


def _accuracy(model: ModelState, photos: list[Photo], features: Floats) -> float:
    """Of the head of the task of `photos`. Its first output, "anything else", does not compete."""
    head = model.parts[f"head.{model.catalog.task_id(photos[0].annotation.task)}"]
    guesses = head["labels"][1:][head_logits(head, features)[:, 1:].argmax(1)]
    return float((guesses == label_ids(photos, model.catalog)).mean())
