"""Runs a benchmark's trainings, measures their cost, and keeps each so that a run can resume."""

import time
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from statistics import mean

import psutil
import torch

from ebll_bench.accuracy.cutouts import cutouts_of
from ebll_bench.accuracy.problem import lesson_of
from ebll_bench.accuracy.result import TrainingCost
from ebll_ros.progress import Progress
from ebll_ros.readout.readout import PICTURE
from ebll_ros.settings.training import TrainingSettings
from ebll_ros.sources.folders.photos import Photo
from ebll_ros.store.files import write_atomically
from ebll_ros.store.label_parts import label_of, task_of
from ebll_ros.store.model_state import ModelState
from ebll_ros.training.network.loop import learn
from ebll_ros.training.network.split_backbone import SplitBackbone
from ebll_ros.training.network.steps import Step
from ebll_ros.training.update import Lesson, Update

_MOVEMENT_SAMPLES = 8


class BenchmarkTrainer:
    """`movement`, if set, is called during training to measure how far old features have moved."""

    def __init__(self, settings: TrainingSettings, folder: Path, progress: Progress) -> None:
        self._settings = settings
        self._folder = folder
        self._progress = progress
        self.movement: Callable[[SplitBackbone], float] | None = None
        self.costs: list[TrainingCost] = []

    def teach(
        self, model: ModelState, task: str, photos: list[Photo], keeps_cutouts: bool = True
    ) -> ModelState:
        catalog, lesson = lesson_of(task, photos, model.catalog, model.architecture.image_size)
        model = replace(model, catalog=catalog)
        step = self._folder / str(len(self.costs))
        if step.with_suffix(".json").exists():
            update = Update.load(step)
            cost = TrainingCost.model_validate_json(step.with_suffix(".json").read_bytes())
        else:
            if keeps_cutouts and self._settings.keeps_cutouts():
                lesson = lesson._replace(
                    cutouts=cutouts_of(photos, lesson, model, self._settings, self._progress)
                )
            update, cost = self._learn(model, task, lesson)
            update.save(step)
            write_atomically(step.with_suffix(".json"), cost.model_dump_json().encode())
        self.costs.append(cost)
        return update.apply(model)

    def _learn(self, model: ModelState, task: str, lesson: Lesson) -> tuple[Update, TrainingCost]:
        process = psutil.Process()
        peak = 0
        moved: list[float] = []
        # The time that measuring takes is not the training's.
        measuring_wall = measuring_cpu = 0.0
        shares: list[dict[str, float]] = []

        def progress(stage: str, done: int, total: int) -> None:
            nonlocal peak
            peak = max(peak, process.memory_info().rss)
            self._progress(f"{task}: {stage}", done, total)

        def watch(step: Step) -> None:
            nonlocal measuring_wall, measuring_cpu
            if self.movement and step.done * _MOVEMENT_SAMPLES // step.total > len(moved):
                wall = time.perf_counter()
                cpu = time.process_time()
                moved.append(self.movement(step.stages))
                shares.append(_gradient_shares(step))
                measuring_wall += time.perf_counter() - wall
                measuring_cpu += time.process_time() - cpu

        seed = (self._settings.seed * 1000 + len(self.costs)) % 2**31
        settings = self._settings.model_copy(update={"seed": seed})
        wall = time.perf_counter()
        cpu = time.process_time()
        update = learn(model, lesson, settings, progress, self._folder, watch)
        own = (
            array
            for name, part in update.parts.items()
            if label_of(name) is not None or task_of(name) == lesson.task
            for array in part.values()
        )
        means = update.lesson.statistics[PICTURE].means
        return update, TrainingCost(
            task=task,
            training_seconds=round(time.perf_counter() - wall - measuring_wall, 2),
            training_cpu_seconds=round(time.process_time() - cpu - measuring_cpu, 2),
            peak_memory_mb=round(peak / 1e6),
            stored_bytes=sum(array.nbytes for array in own) + means.nbytes,
            moved=moved,
            gradient_shares={
                name: round(mean(each[name] for each in shares), 4)
                for name in (shares[0] if shares else ())
            },
        )


def _gradient_shares(step: Step) -> dict[str, float]:
    # Measuring must not change what the training draws.
    with torch.random.fork_rng():
        terms = step.terms()
    lengths = dict.fromkeys(terms, 0.0)
    weights = list(step.stages.shared.values())
    for name, term in terms.items():
        if term.requires_grad:
            parts = torch.autograd.grad(term, weights, retain_graph=True, materialize_grads=True)
            lengths[name] = float(torch.stack([each.norm() for each in parts]).norm())
    return {name: length / (sum(lengths.values()) or 1) for name, length in lengths.items()}
