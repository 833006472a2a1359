"""The training loop: from a lesson's frames to an update of the model.

The setting is class- and domain-incremental learning: a lesson brings new labels, or known labels
under new conditions, and the images of earlier lessons are gone. The nodes and the benchmarks both
call `learn`. Whatever depends on the method is in `ebll_ros.methods`.
"""

import math
from collections.abc import Callable, Sequence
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
from ebll_ros.readout.memory import LabelMemory
from ebll_ros.readout.readout import PICTURE
from ebll_ros.readout.schedule import cosine_schedule
from ebll_ros.readout.statistics import BACKGROUND, ClassStatistics, Floats
from ebll_ros.settings.training import TrainingSettings
from ebll_ros.store.model_state import Arrays, ModelState
from ebll_ros.training.adapters.growth import AdapterGrowth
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
    stages: SplitBackbone | None = None,
) -> Update:
    """Learn one lesson, and return the changes to `model`. Features are cached in `scratch`.

    `stages` are the model's, if the caller has loaded them already.
    """
    stages = stages or SplitBackbone(model, settings)
    method = method_named(settings.method)(model, stages.shared, settings).to(stages.device)
    # Seeded only now, so that every method gets the same samples in the same order.
    torch.manual_seed(settings.seed)
    labels = _head_labels(model, lesson)
    replayed = _replayed(model, lesson, settings)
    is_alone = len({*lesson.labels.tolist(), *replayed.labels.tolist()}) == 1
    views = Views(stages, lesson, _NEGATIVE_SCENES * is_alone, settings, scratch, progress)
    statistics, drift = measure(views, progress), None
    if not labels:
        # A lesson that shows only background adds statistics, but has no task to learn.
        update = Update({}, LabelMemory({PICTURE: statistics}))
        return _grown(update, model, views, None, 0, progress)

    progress("fitting the head", 0, 1)
    sample = torch.randperm(len(views))[: min(max(_CHUNK, 40 * len(labels)), _MOST_SAMPLED)]
    shown = views.labels[sample]
    known = model.statistics + statistics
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
        if rehearsal:
            statistics = measure(views, progress, stages)
            drift = rehearsal.drift(views)
        else:
            fit = DriftFit(statistics.dimension)
            statistics = measure(views, progress, stages, fit)
            drift = fit.drift()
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
    update = Update(parts | parts_to_keep(task), LabelMemory({PICTURE: statistics}), notes=notes)
    update = update.with_drift(PICTURE, drift)
    # Units that were trained on whole scenes would learn the scenery.
    units = 0 if lesson.in_scenes else settings.units_to_grow_to()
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

    # Measured on the network, since a store of format 1 may not record it.
    first = views.features(torch.arange(1))
    early = first.embedding.shape[1] - first.output.shape[1] - model.adapter(PICTURE).units
    growth = AdapterGrowth(PICTURE, model, update, views.cells, features, early)
    return growth.grown(most_units, progress, {})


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
    among_all = known and method.readout_loss(known, columns)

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
    warm_up_steps = max(_WARM_UP_SHARE * total, 5)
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
        optimiser.param_groups[0]["lr"] = rate * cosine_schedule(step, total, warm_up_steps)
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


def measure(
    views: Views,
    progress: Progress,
    stages: SplitBackbone | None = None,
    fit: DriftFit | None = None,
) -> ClassStatistics:
    """The lesson's statistics, of the features from before training or of those of `stages`.

    `fit` is given each view's features, before and after.
    """
    statistics = ClassStatistics.empty(views.features(torch.arange(1)).embedding.shape[1])
    for rows in torch.arange(views.real).split(_CHUNK):
        progress("computing label statistics", int(rows[0]), views.real)
        features = views.features(rows, stages).embedding.cpu().numpy()
        if fit:
            fit.add(views.features(rows).embedding.cpu().numpy(), features)
        statistics += ClassStatistics.of(features, views.labels[rows].cpu().numpy(), 1 / views.each)
    return statistics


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
