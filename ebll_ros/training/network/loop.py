"""The training loop: from a lesson's frames to an update of the model.

The setting is class- and domain-incremental learning: a lesson brings new labels, or known labels
under new conditions, and the images of earlier lessons are gone. The nodes and the benchmarks both
call `learn`. Whatever depends on the method is in `ebll_ros.methods`.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from itertools import chain
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from ebll_ros.errors import EbllError
from ebll_ros.methods import method_named, parts_to_keep
from ebll_ros.methods.base import LearnedTask, LessonMaps, Method
from ebll_ros.model.network import Features, arrays_of
from ebll_ros.progress import Progress
from ebll_ros.readout.drift import DriftFit
from ebll_ros.readout.statistics import BACKGROUND, ClassStatistics, Drift, Floats
from ebll_ros.settings.training import TrainingSettings
from ebll_ros.store.model_state import Arrays, ModelState
from ebll_ros.training.adapters.growth import FOR_PICTURES, AdapterGrowth
from ebll_ros.training.network.objective import Objective
from ebll_ros.training.network.rehearsal import Rehearsal
from ebll_ros.training.network.split_backbone import SplitBackbone
from ebll_ros.training.network.views import Batch, Views
from ebll_ros.training.update import Lesson, Update

_CHUNK = 512
_MOST_SAMPLED = 4096
"""The largest sample of views whose features are held in memory, to fit the head to."""
_NEGATIVE_SCENES = 32
"""Made-up scenes for a store's very first label, which has nothing else to be told apart from."""
_WARM_UP_SHARE = 0.1
_MOST_GROWTH = 1000
"""Training has diverged if the features grow to this many times their length."""
_MOMENTUM, _WEIGHT_DECAY = 0.9, 5e-4


class Step(NamedTuple):
    """A training step that has just been taken. `terms` computes each loss on a random batch."""

    stages: SplitBackbone
    done: int
    total: int
    terms: Callable[[], dict[str, Tensor]]


Watch = Callable[[Step], None]


def learn(
    model: ModelState,
    lesson: Lesson,
    settings: TrainingSettings,
    progress: Progress,
    scratch: Path,
    watch: Watch = lambda step: None,
) -> Update:
    """Learn one lesson, and return the changes to `model`. Features are cached in `scratch`."""
    stages = SplitBackbone(model, settings)
    method = method_named(settings.method)(model, stages.shared, settings).to(stages.device)
    # Seeded only now, so that every method gets the same samples in the same order.
    torch.manual_seed(settings.seed)
    labels, replayed = _head_labels(model, lesson), _replayed(model, lesson, settings)
    is_alone = len({*lesson.labels.tolist(), *replayed.labels.tolist()}) == 1
    views = Views(stages, lesson, _NEGATIVE_SCENES * is_alone, settings, scratch, progress)
    statistics, drift = measure(views, None, progress)
    if not labels:
        # A lesson that shows only background adds statistics, but has no task to learn.
        return _grown(Update({}, statistics), model, views, None, 0, progress)

    progress("fitting the head", 0, 1)
    sample = torch.randperm(len(views))[: min(max(_CHUNK, 40 * len(labels)), _MOST_SAMPLED)]
    shown, known = views.labels[sample], model.statistics + statistics
    is_tuned = settings.recipe == "tuned"
    objective = Objective(
        views.features(sample).output,
        shown,
        labels,
        replayed,
        known,
        settings.compactness * is_tuned,
        method.own_units,
    )
    parts: dict[str, Arrays] = {}
    notes: tuple[str, ...] = ()
    if method.trains:
        # The more a network has been taught, the less one more lesson may change it.
        share = len(lesson.labels) / float(known.counts.sum()) if is_tuned else 1
        rate = settings.learning_rate * method.rate_factor * math.sqrt(share)
        rehearsed = method.rehearsed()
        rehearsal = Rehearsal(stages, rehearsed) if rehearsed else None
        train(stages, objective, method, views, rate, progress, watch, known, rehearsal)
        statistics, drift = measure(views, stages, progress)
        drift = rehearsal.drift(views) if rehearsal else drift
        parts = {**stages.network.parts(stages.start), **method.changed_parts()}
        notes = tuple(method.warnings(model, lesson.task))

    head = objective.head.requires_grad_(False)
    parts[f"head.{lesson.task}"] = arrays_of(head)
    task = LearnedTask(
        id=lesson.task,
        model=model,
        head=head,
        features=views.features(sample, stages if method.trains else None),
        labels=shown,
        shared=stages.shared,
        views=len(views),
        view_losses=partial(views.losses, stages, head),
        settings=settings,
        progress=progress,
        maps=LessonMaps(stages.start, np.unique(lesson.labels).tolist(), views.maps),
    )
    update = Update(parts | parts_to_keep(task), statistics, drift, notes)
    # Units that were trained on whole scenes would learn the scenery.
    units = settings.most_adapter_units() if method.trains and not lesson.in_scenes else 0
    return _grown(update, model, views, stages if method.trains else None, units, progress)


def _grown(
    update: Update,
    model: ModelState,
    views: Views,
    stages: SplitBackbone | None,
    most_units: int,
    progress: Progress,
) -> Update:
    """`update`, with the lesson's moments and any new units of the whole-picture adapter."""
    if not len(views.cells):
        return update

    def features(rows: Sequence[int]) -> Floats:
        return views.features(torch.tensor(rows), stages).embedding.cpu().numpy()

    last = views.features(torch.arange(1)).output.shape[1]
    growth = AdapterGrowth(FOR_PICTURES, model, views.cells, features, last, {})
    old = model.statistics.moved(update.drift) if most_units else model.statistics
    parts, statistics, drift = growth.grown(old, update.statistics, most_units, progress)
    return replace(update, parts={**update.parts, **parts}, statistics=statistics, growth=drift)


def train(
    stages: SplitBackbone,
    objective: Objective,
    method: Method,
    views: Views,
    rate: float,
    progress: Progress,
    watch: Watch,
    known: ClassStatistics | None = None,
    rehearsal: Rehearsal | None = None,
) -> None:
    """Minimise the method's loss. `rate` is the peak learning rate.

    `known` are the statistics of all labels, for a method that has a `readout_loss`.
    """
    settings, head = method.settings, objective.head
    own = (each for each in chain(head.parameters(), method.parameters()) if each.requires_grad)
    optimiser = _optimiser([*stages.shared.values(), *own], settings, stages.device)

    columns = stages.trained_columns
    among_all = known and method.readout_loss(known.only(columns.cpu().numpy()), stages.device)

    def task_loss(now: Features, batch: Batch) -> Tensor:
        if not among_all:
            return objective(now.output, batch.labels)
        # The head still has to follow the features.
        loss = objective(now.output.detach(), batch.labels)
        for each in (batch, rehearsal.batch(len(batch.labels))) if rehearsal else (batch,):
            features = now if each is batch else stages.finish(each.latents)
            after, before = (x.embedding[:, columns] for x in (features, each.recorded))
            loss = loss + among_all(after, before, each.labels, each is not batch)
        return loss

    def terms() -> dict[str, Tensor]:
        (batch,) = views.batches(torch.randperm(len(views))[: settings.batch_size])
        now = stages.finish(batch.latents)
        return {"new task": task_loss(now, batch)} | method.terms(now, batch.recorded)

    total = settings.epochs * math.ceil(len(views) / settings.batch_size)
    epochs = (views.batches(torch.randperm(len(views))) for _ in range(settings.epochs))
    for step, batch in enumerate(chain.from_iterable(epochs)):
        progress("training", step, total)
        now = stages.finish(batch.latents)
        loss = method.loss(task_loss(now, batch), now, batch.recorded)
        growth = now.output.norm() / (batch.recorded.output.norm() + 1)
        if not (loss.isfinite() and growth < _MOST_GROWTH and now.output.any()):
            raise EbllError(
                f"Training diverged at step {step + 1} of {total}: the loss is not finite, or the "
                "features have become huge or all zero. Lower the learning_rate."
            )
        optimiser.param_groups[0]["lr"] = rate * _schedule(step, total)
        loss.backward()
        optimiser.step()
        optimiser.zero_grad()
        watch(Step(stages, step + 1, total, terms))


def _optimiser(
    weights: list[Tensor], settings: TrainingSettings, device: torch.device
) -> torch.optim.Optimizer:
    if settings.optimiser == "sgd":
        return torch.optim.SGD(weights, settings.learning_rate, _MOMENTUM, 0, _WEIGHT_DECAY)
    # Older fused CUDA kernels refuse a gradient whose strides differ in a dimension of size 1.
    oldest = "2.6" if device.type == "cuda" else "2.4"
    return torch.optim.Adam(weights, fused=torch.__version__ >= oldest)


def _schedule(step: int, total: int) -> float:
    """The share of the peak learning rate: a linear warm-up, and a cosine decay."""
    rise = min(1, (step + 1) / max(_WARM_UP_SHARE * total, 5))
    return rise * (1 + math.cos(math.pi * step / total)) / 2


def measure(
    views: Views, stages: SplitBackbone | None, progress: Progress
) -> tuple[ClassStatistics, Drift | None]:
    """The lesson's statistics for the readout.

    Without `stages` they are of the features recorded before training. With trained `stages` they
    are of the new features, and come with the drift from the old features to the new.
    """
    size = views.features(torch.arange(1)).embedding.shape[1]
    statistics, fit = ClassStatistics.empty(size), DriftFit(size) if stages else None
    for rows in torch.arange(views.real).split(_CHUNK):
        progress("computing label statistics", int(rows[0]), views.real)
        features = views.features(rows).embedding.cpu().numpy()
        if fit:
            before, features = features, views.features(rows, stages).embedding.cpu().numpy()
            fit.add(before, features)
        statistics += ClassStatistics.of(features, views.labels[rows].cpu().numpy(), 1 / views.each)
    return statistics, fit.drift() if fit else None


def _head_labels(model: ModelState, lesson: Lesson) -> list[int]:
    """The labels of the task's head: this lesson's, and those of the task's earlier lessons."""
    task = model.catalog.tasks.get(lesson.task)
    earlier = set(task.labels if task else ()) & set(model.statistics.labels.tolist())
    return sorted({*lesson.labels.tolist(), *earlier} - {BACKGROUND})


def _replayed(model: ModelState, lesson: Lesson, settings: TrainingSettings) -> ClassStatistics:
    """The old labels whose features are replayed to the new head.

    That is all of them, but in the paper's recipe only those of the same task.
    """
    if settings.recipe == "tuned":
        return model.statistics
    return model.statistics.keeping(set(_head_labels(model, lesson)) - set(lesson.labels.tolist()))
