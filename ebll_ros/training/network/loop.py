"""From a lesson's frames to an update of the model.

The setting is class- and domain-incremental learning: a lesson brings new labels, or known labels
under new conditions, and the images of earlier lessons are gone. The nodes and the benchmarks both
call `learn`. Whatever depends on the method is in `ebll_ros.methods`.
"""

import copy
import math
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple

import torch

from ebll_ros.methods import method_named, parts_to_keep
from ebll_ros.methods.base import LearnedTask, Method
from ebll_ros.model.network import arrays_of
from ebll_ros.progress import Progress
from ebll_ros.readout.memory import LabelMemory
from ebll_ros.readout.readout import OBJECT, PICTURE
from ebll_ros.readout.statistics import BACKGROUND, ClassStatistics, Drift, Floats
from ebll_ros.settings.training import TrainingSettings
from ebll_ros.store.model_state import Arrays, ModelState
from ebll_ros.training.adapters.growth import AdapterGrowth
from ebll_ros.training.network.measuring import Measured, measure
from ebll_ros.training.network.objective import Objective, ReadoutLoss
from ebll_ros.training.network.split_backbone import SplitBackbone
from ebll_ros.training.network.steps import Watch, train
from ebll_ros.training.network.views import ObjectViews, Samples, Views
from ebll_ros.training.update import Lesson, Update

_FEWEST_SAMPLED, _MOST_SAMPLED = 512, 4096
"""Of the views whose features are held in memory, to fit the head to."""
_NEGATIVE_SCENES = 32
"""Made-up scenes for a store's very first label, which has nothing else to be told apart from."""
_FEWEST_MENDED, _LEAST_GAIN = 2, 0.05
"""A trained network must make so many errors fewer, and so large a share of them."""
_SINGLE_LAYER_RATE = 10
"""A single layer learns the readout's loss so much faster. A deep stage would be ruined."""


class _Material(NamedTuple):
    """What is trained on. `old` are the earlier lessons' statistics, for the same readout."""

    samples: Samples
    old: ClassStatistics | None
    before: Measured

    @property
    def known(self) -> ClassStatistics:
        return self.old + self.before.statistics if self.old else self.before.statistics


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
    scenes = _NEGATIVE_SCENES * (len({*lesson.labels.tolist(), *replayed.labels.tolist()}) == 1)
    crops = {x: own for x, own in method.rehearsed.items() if x not in model.memory.in_scenes}
    views = Views(stages, lesson, scenes, settings, scratch, progress, crops if labels else None)
    pictures = _Material(views, model.statistics, measure(views, model.statistics, progress))
    if not labels:
        # A lesson that shows only background adds statistics, but has no task to learn.
        update = Update({}, LabelMemory({PICTURE: pictures.before.statistics}))
        return _grown(update, model, views, None, 0, progress)

    progress("fitting the head", 0, 1)
    sample = torch.randperm(len(views))[
        : min(max(_FEWEST_SAMPLED, 40 * len(labels)), _MOST_SAMPLED)
    ]
    shown = views.labels[sample]
    compactness = settings.compactness * (settings.recipe == "tuned")

    def fitted(on: SplitBackbone | None, drift: Drift | None) -> Objective:
        outputs, old = views.features(sample, on).output, replayed.moved(drift)
        return Objective(outputs, shown, labels, old, pictures.known, compactness, method.own_units)

    objective = fitted(None, None)
    measured, trained, summary = pictures.before, None, ""
    parts: dict[str, Arrays] = {}
    objects = {*model.memory.object_labels, *lesson.cutouts}
    if method.trains and _is_judged(settings) and lesson.in_scenes and len(objects) == 1:
        summary = "The network stays as it was: with only one object, training has nothing to gain."
    elif method.trains:
        material = _objects(model, lesson, stages, method, scratch, progress) or pictures
        after, summary = _trained(model, material, stages, objective, method, progress, watch)
        if after:
            measured, trained = after, stages
            parts = {**stages.network.parts(stages.start), **method.changed_parts()}
            if material is not pictures:
                # The head answers for whole pictures, and has seen none since the network moved.
                measured = measure(views, model.statistics, progress, stages)
                objective = fitted(stages, measured.drift)

    head = objective.head.requires_grad_(False)
    parts[f"head.{lesson.task}"] = arrays_of(head)
    task = LearnedTask(
        id=lesson.task,
        model=model,
        head=head,
        features=views.features(sample, trained),
        labels=shown,
        shared=stages.shared,
        views=len(views),
        view_losses=partial(views.losses, stages, head),
        settings=settings,
        progress=progress,
        cutouts=lesson.cutouts,
    )
    update = Update(
        parts | parts_to_keep(task),
        LabelMemory({PICTURE: measured.statistics}),
        notes=tuple(method.warnings(model, lesson.task)) if trained else (),
        summary=summary,
    ).with_drift(PICTURE, measured.drift)
    # Units that were trained on whole scenes would learn the scenery.
    units = 0 if lesson.in_scenes else settings.units_to_grow_to()
    return _grown(update, model, views, trained, units, progress)


def _objects(
    model: ModelState,
    lesson: Lesson,
    stages: SplitBackbone,
    method: Method,
    scratch: Path,
    progress: Progress,
) -> _Material | None:
    """A lesson of scenes is trained on its objects alone, if the network's maps allow that."""
    settings = method.settings
    if not (lesson.in_scenes and lesson.cutouts and stages.has_maps and settings.recipe == "tuned"):
        return None
    old = None
    if model.memory.object_labels:
        old = model.readout(OBJECT).without_adapter().statistics
    rehearsed = {x: own for x, own in method.rehearsed.items() if x in model.memory.object_labels}
    views = ObjectViews(stages, lesson, settings, scratch, progress, rehearsed)
    return _Material(views, old, measure(views, old, progress))


def _is_judged(settings: TrainingSettings) -> bool:
    """Whether a trained network is kept only if it makes fewer errors."""
    return settings.network_update == "if_better" and settings.recipe == "tuned"


def _trained(
    model: ModelState,
    material: _Material,
    stages: SplitBackbone,
    objective: Objective,
    method: Method,
    progress: Progress,
    watch: Watch,
) -> tuple[Measured | None, str]:
    """Train, and say what came of it. With None, `stages` and the head are as they were."""
    samples, old, before = material
    settings, views = method.settings, int(samples.validation.sum())
    is_judged = _is_judged(settings)
    if is_judged and before.errors < _FEWEST_MENDED:
        return None, (
            f"The network stays as it was: with {before.errors} of {views} validation views "
            "wrong, training has nothing to gain."
        )
    rate = settings.learning_rate
    among_all = _readout_loss(model, material, stages, method)
    if settings.recipe == "tuned":
        # The more a network has been taught, the less one more lesson may change it.
        rate *= math.sqrt(before.statistics.counts.sum() / material.known.counts.sum())
        rate *= _SINGLE_LAYER_RATE if among_all and stages.is_single_layer else 1
    trainable = stages.network.stages[stages.start :], objective.head
    weights = [copy.deepcopy(each.state_dict()) for each in trainable]
    rows = torch.tensor(~samples.validation | (not is_judged)).nonzero()[:, 0]
    train(stages, objective, method, samples, rate, progress, watch, rows, among_all)
    after = measure(samples, old, progress, stages)
    if not is_judged:
        return after, ""
    result = f"{after.errors} of {views} validation views wrong, against {before.errors} before."
    if before.errors - after.errors >= max(_FEWEST_MENDED, _LEAST_GAIN * before.errors):
        return after, f"The network was trained, and gets {result}"
    for module, saved in zip(trainable, weights, strict=True):
        module.load_state_dict(saved)
    return None, f"The network stays as it was: after training, it got {result}"


def _readout_loss(
    model: ModelState, material: _Material, stages: SplitBackbone, method: Method
) -> ReadoutLoss | None:
    """On whole pictures, it harms any label that is neither shown nor rehearsed."""
    samples, known = material.samples, material.known
    columns = stages.trained_columns
    if samples.kind == OBJECT:
        known = known.only(torch.arange(-len(columns), 0).numpy())
        return ReadoutLoss(known, columns, method.anchor_weight)
    absent = set(known.labels.tolist()) - {*samples.labels.tolist(), *model.memory.in_scenes}
    if absent - {BACKGROUND} or len(known.labels) < 2 or method.settings.recipe == "paper":
        return None
    return ReadoutLoss(known.only(columns.cpu().numpy()), columns, method.anchor_weight)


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
        return views.readout_features(torch.tensor(rows), stages)

    # Measured on the network, since a store of format 1 may not record it.
    first = views.features(torch.arange(1))
    early = first.embedding.shape[1] - first.output.shape[1] - model.adapter(PICTURE).units
    growth = AdapterGrowth(PICTURE, model, update, views.cells, features, early)
    return growth.grown(most_units, progress, {})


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
