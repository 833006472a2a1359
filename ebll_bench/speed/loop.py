"""Our training throughput, against a plain torch loop with the same loss, weights and batches."""

import copy
import time
from dataclasses import replace
from pathlib import Path
from statistics import median
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ebll_ros.images.augment import augmented
from ebll_ros.images.drawn import draw_object, object_name
from ebll_ros.methods import method_named
from ebll_ros.model.create import new_model
from ebll_ros.model.network import Features, Network
from ebll_ros.progress import Progress, silent
from ebll_ros.readout.statistics import ClassStatistics
from ebll_ros.settings.model import ModelSettings
from ebll_ros.settings.training import TrainingSettings
from ebll_ros.store.model_state import ModelState
from ebll_ros.training.network.loop import learn
from ebll_ros.training.network.objective import Objective
from ebll_ros.training.network.split_backbone import SplitBackbone
from ebll_ros.training.network.steps import train
from ebll_ros.training.network.views import Views
from ebll_ros.training.update import Lesson

_ROUNDS = 3


def measure_loop(
    values: dict[str, Any], frames: int, scratch: Path, progress: Progress
) -> dict[str, Any]:
    """Timed on a second task, so that there is an old head and encoder to protect.

    Our time includes the first pass, which caches the frozen stages' outputs.
    """
    torch.set_num_threads(1)
    settings = TrainingSettings.pick(values)
    model, lesson = _lesson(new_model(ModelSettings.pick(values)), (0, 1), 8)
    model = learn(model, lesson, settings, progress, scratch).apply(model)
    model, lesson = _lesson(model, (2, 3), frames)
    seconds: dict[str, list[float]] = {"ours": [], "plain": []}
    for done in range(_ROUNDS):
        progress("timing the training loops", done, _ROUNDS)
        for name, times in seconds.items():
            stages = SplitBackbone(model, settings)
            method = method_named(settings.method)(model, stages.shared, settings).to(stages.device)
            objective = _objective(stages, model, lesson, settings)
            start = time.perf_counter()
            if name == "ours":
                views = Views(stages, lesson, 0, settings, scratch, silent)
                rate = settings.learning_rate
                train(
                    stages,
                    objective,
                    method,
                    views,
                    rate,
                    silent,
                    lambda *_: None,
                    torch.arange(len(views)),
                )
            else:
                _plain_loop(stages.network, objective, method, lesson)
            times.append(time.perf_counter() - start)
    count = settings.epochs * settings.views * len(lesson.labels)
    rates = {name: count / median(times) for name, times in seconds.items()}
    return {
        "views_per_second": {name: round(rate, 1) for name, rate in rates.items()},
        "speedup": round(rates["ours"] / rates["plain"], 2),
    }


def _lesson(model: ModelState, objects: tuple[int, ...], frames: int) -> tuple[ModelState, Lesson]:
    size = model.architecture.image_size
    rng = np.random.default_rng(0)
    catalog = model.catalog.taught(str(objects), [object_name(index) for index in objects])
    shown = np.resize(objects, frames)
    images = [draw_object(index, rng, (size, size)) for index in shown]
    return replace(model, catalog=catalog), Lesson(catalog.task_id(str(objects)), images, shown + 1)


@torch.no_grad()
def _features_before_training(stages: SplitBackbone, lesson: Lesson) -> Features:
    return stages.finish(stages.begin(lesson.images)[0])


def _objective(
    stages: SplitBackbone, model: ModelState, lesson: Lesson, settings: TrainingSettings
) -> Objective:
    features = _features_before_training(stages, lesson)
    shown = torch.tensor(lesson.labels).to(stages.device)
    centres = ClassStatistics.of(features.embedding.cpu().numpy(), lesson.labels)
    labels = centres.labels.tolist()
    return Objective(
        features.output, shown, labels, model.statistics, centres, settings.compactness, 0
    )


def _plain_loop(network: Network, objective: Objective, method: Any, lesson: Lesson) -> None:
    """A frozen copy as the teacher, and whole forward passes in fp32."""
    head = objective.head
    settings = method.settings
    device = head.weight.device
    rng = np.random.default_rng(0)
    teacher = copy.deepcopy(network).requires_grad_(False)
    moving = [each for each in (*network.parameters(), *head.parameters()) if each.requires_grad]
    optimiser = torch.optim.Adam(moving, settings.learning_rate)

    def features(of: Network, pixels: Tensor) -> Features:
        return of.features(of.run(pixels, 0, len(of.stages))[1])

    for _ in range(settings.epochs):
        order = torch.randperm(settings.views * len(lesson.labels)) % len(lesson.labels)
        for rows in order.split(settings.batch_size):
            views = np.stack([augmented(lesson.images[row], rng) for row in rows.tolist()])
            pixels = torch.from_numpy(views).to(device).permute(0, 3, 1, 2).float()
            now = features(network, pixels)
            labels = torch.tensor(lesson.labels)[rows].to(device)
            loss = objective(now.output, labels) + method.penalty(now, features(teacher, pixels))
            optimiser.zero_grad()
            loss.backward()
            optimiser.step()
            loss.item()
