"""From a lesson to an update. The nodes and the benchmarks both learn through `learn`."""

import math
from collections.abc import Callable
from itertools import chain
from pathlib import Path

import torch

from ebll_ros.errors import EbllError
from ebll_ros.methods import method_named
from ebll_ros.methods.base import Method
from ebll_ros.model.network import arrays_of
from ebll_ros.progress import Progress
from ebll_ros.readout.drift import DriftFit
from ebll_ros.readout.statistics import BACKGROUND, ClassStatistics, Drift
from ebll_ros.settings.training import TrainingSettings
from ebll_ros.store.model_state import Arrays, ModelState
from ebll_ros.training.objective import Objective
from ebll_ros.training.protection import encoder_parts, fisher_parts, unprotected
from ebll_ros.training.split_backbone import SplitBackbone
from ebll_ros.training.update import Lesson, Update
from ebll_ros.training.views import Views

_CHUNK = 512
_MOST_SAMPLED = 4096
"""Most views that heads and encoders are fitted to, and that are in memory at once."""

_SCENES = 32
_WARM_UP = 0.1
_MOST_GROWTH = 1000

Watch = Callable[[SplitBackbone, int, int], None]
"""Called after each step, with the network as it then is, the steps done and the steps in all."""


def learn(
    model: ModelState,
    lesson: Lesson,
    settings: TrainingSettings,
    progress: Progress,
    scratch: Path,
    watch: Watch = lambda stages, done, total: None,
) -> Update:
    torch.manual_seed(settings.seed)
    stages = SplitBackbone(model, settings)
    method = method_named(settings.method)(model, stages.shared, settings).to(stages.device)
    labels, remembered = _labels(model, lesson), _remembered(model, lesson, settings)
    is_alone = len({*lesson.labels.tolist(), *remembered.labels.tolist()}) == 1
    views = Views(stages, lesson, _SCENES * is_alone, settings, scratch, progress)
    statistics, drift = measure(views, None, progress)
    if not labels:
        # A lesson of background alone has no task to learn.
        return Update({}, statistics)

    progress("warming the head up", 0, 1)
    sample = torch.randperm(len(views))[: min(max(_CHUNK, 40 * len(labels)), _MOST_SAMPLED)]
    shown, known = views.labels[sample], model.statistics + statistics
    is_tuned = settings.recipe == "tuned"
    objective = Objective(
        views.features(sample).output,
        shown,
        labels,
        remembered,
        known,
        settings.compactness * is_tuned,
        method.own_units,
    )
    parts: dict[str, Arrays] = {}
    notes: tuple[str, ...] = ()
    if method.trains:
        # The more a network has been taught, the less one more lesson may move it.
        share = len(lesson.labels) / float(known.counts.sum()) if is_tuned else 1
        rate = settings.learning_rate * math.sqrt(share)
        train(stages, objective, method, views, rate, progress, watch)
        statistics, drift = measure(views, stages, progress)
        parts = {**stages.network.parts(stages.start), **method.changed_parts()}
        notes = tuple(unprotected(model, lesson.task, method))
    head = objective.head.requires_grad_(False)
    parts[f"head.{lesson.task}"] = arrays_of(head)
    progress("fitting the encoder", 0, 1)
    features = views.features(sample, stages if method.trains else None)
    parts |= encoder_parts(lesson.task, head, features, shown, settings)
    parts |= fisher_parts(
        model, lesson.task, stages, head, views, settings.fisher_samples, progress
    )
    return Update(parts, statistics, drift, notes)


def train(
    stages: SplitBackbone,
    objective: Objective,
    method: Method,
    views: Views,
    rate: float,
    progress: Progress,
    watch: Watch,
) -> None:
    settings, head = method.settings, objective.head
    own = (each for each in chain(head.parameters(), method.parameters()) if each.requires_grad)
    fused = stages.device.type == "cuda" or torch.__version__ >= "2.4"
    optimiser = torch.optim.Adam([*stages.shared.values(), *own], fused=fused)
    total = settings.epochs * math.ceil(len(views) / settings.batch_size)
    epochs = (views.batches(torch.randperm(len(views))) for _ in range(settings.epochs))
    for step, batch in enumerate(chain.from_iterable(epochs)):
        progress("training", step, total)
        now = stages.finish(batch.latents)
        loss = objective(now.output, batch.labels) + method.penalty(now, batch.recorded)
        growth = now.output.norm() / (batch.recorded.output.norm() + 1)
        if not (loss.isfinite() and growth < _MOST_GROWTH and now.output.any()):
            raise EbllError(
                f"Training diverged at step {step + 1} of {total}: its loss or its features have "
                "grown without bound, or died. Lower the learning_rate."
            )
        optimiser.param_groups[0]["lr"] = rate * _schedule(step, total)
        loss.backward()
        optimiser.step()
        optimiser.zero_grad()
        watch(stages, step + 1, total)


def _schedule(step: int, total: int) -> float:
    """A linear rise, since Adam's first steps are blind, and half a cosine."""
    rise = min(1, (step + 1) / max(_WARM_UP * total, 5))
    return rise * (1 + math.cos(math.pi * step / total)) / 2


def measure(
    views: Views, stages: SplitBackbone | None, progress: Progress
) -> tuple[ClassStatistics, Drift | None]:
    """The lesson's statistics as recorded; or as trained `stages` give them, with the drift."""
    size = views.features(torch.arange(1)).embedding.shape[1]
    statistics, fit = ClassStatistics.empty(size), DriftFit(size) if stages else None
    for rows in torch.arange(views.real).split(_CHUNK):
        progress("measuring the lesson", int(rows[0]), views.real)
        features = views.features(rows).embedding.cpu().numpy()
        if fit:
            before, features = features, views.features(rows, stages).embedding.cpu().numpy()
            fit.add(before, features)
        statistics += ClassStatistics.of(features, views.labels[rows].cpu().numpy(), 1 / views.each)
    return statistics, fit.drift() if fit else None


def _labels(model: ModelState, lesson: Lesson) -> list[int]:
    """Those of the task's head: this lesson's, and any from earlier lessons of the same task."""
    task = model.catalog.tasks.get(lesson.task)
    earlier = set(task.labels if task else ()) & set(model.statistics.labels.tolist())
    return sorted({*lesson.labels.tolist(), *earlier} - {BACKGROUND})


def _remembered(model: ModelState, lesson: Lesson, settings: TrainingSettings) -> ClassStatistics:
    """The old labels that the head also learns from. The paper's knows only its own task's."""
    if settings.recipe == "tuned":
        return model.statistics
    return model.statistics.keeping(set(_labels(model, lesson)) - set(lesson.labels.tolist()))
