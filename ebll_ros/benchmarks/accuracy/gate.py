"""How often the gate accepts a damaged training, and refuses a good one."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import BaseModel

from ebll_ros.benchmarks.accuracy.cached_test_set import CachedTestSet
from ebll_ros.benchmarks.accuracy.problem import Pictures, Problem, lesson_of
from ebll_ros.errors import EbllError
from ebll_ros.evaluation.gate import judge, resemblance
from ebll_ros.evaluation.holdout import given, held_out
from ebll_ros.evaluation.outcomes import Outcome
from ebll_ros.model.create import new_model
from ebll_ros.progress import Progress
from ebll_ros.recognition.decoder import LabelDecoder
from ebll_ros.settings.gate import GateSettings
from ebll_ros.settings.lessons import LessonSettings
from ebll_ros.settings.model import ModelSettings
from ebll_ros.settings.serving import AnswerSettings
from ebll_ros.settings.training import TrainingSettings
from ebll_ros.sources.folders.photos import Photo
from ebll_ros.store.model_state import ModelState, is_finite
from ebll_ros.training.loop import learn

_BARE = {"fit_encoder": False, "fisher_samples": 0}
_QUICK = {"method": "frozen", "views": 1, **_BARE}
KINDS: dict[str, dict[str, Any]] = {
    "diverged": {"method": "finetune", "learning_rate": 0.1, **_BARE},
    "shuffled labels": _BARE,
    "hard fine-tuning": {"method": "finetune", "learning_rate": 5e-3, **_BARE},
    "good": {},
}


class Trial(BaseModel):
    """`points` are won on the test photos against the live version; None if training failed."""

    task: str
    kind: str
    accepted: bool
    points: float | None


def measure_gate(
    problem: Problem, values: dict[str, Any], scratch: Path, progress: Progress
) -> Iterator[Trial]:
    """For each task, a candidate of each kind meets the quick version on the nodes' holdout."""
    settings, model = TrainingSettings.pick(values), new_model(ModelSettings.pick(values))
    size, most = model.architecture.image_size, LessonSettings.pick(values).holdout_frames
    lessons, holdout = {}, []
    for task, photos in problem.tasks.items():
        held = held_out(
            [(annotation.label, given(annotation.condition)) for _, annotation in photos], most
        )
        lessons[task] = [photo for index, photo in enumerate(photos) if index not in held]
        holdout += [photos[index] for index in sorted(held)]
    scored, seen = [*holdout, *problem.test], set()
    test_set = CachedTestSet(
        Pictures([each.path for each in scored], size), model, settings, scratch, progress
    )

    def outcomes(candidate: ModelState) -> tuple[list[Outcome], float]:
        answers = LabelDecoder(candidate, AnswerSettings.pick(values)).name(
            test_set.embed(candidate)
        )
        found = [_outcome(p, a.label, a.known) for p, a in zip(scored, answers, strict=True)]
        on_holdout, on_test = (
            [each for each in part if each.task in seen]
            for part in (found[: len(holdout)], found[len(holdout) :])
        )
        return on_holdout, 100 * sum(each.right for each in on_test) / max(len(on_test), 1)

    for task, photos in lessons.items():
        seen.add(task)
        catalog, lesson = lesson_of(task, photos, model.catalog, size)
        base = replace(model, catalog=catalog)
        model = learn(base, lesson, settings.model_copy(update=_QUICK), progress, scratch).apply(
            base
        )
        live, accuracy = outcomes(model)
        before = test_set.embed(model)[: len(live)]
        shuffled = np.random.default_rng(settings.seed).permutation(lesson.labels)
        for kind, changes in KINDS.items():
            shown = lesson._replace(labels=shuffled) if kind == "shuffled labels" else lesson
            try:
                update = learn(base, shown, settings.model_copy(update=changes), progress, scratch)
                candidate = update.apply(base)
            except EbllError:
                candidate = None
            if not (candidate and is_finite(candidate)):
                yield Trial(task=task, kind=kind, accepted=False, points=None)
                continue
            after, new_accuracy = outcomes(candidate)
            fresh = [each.task == task for each in live]
            alike = resemblance(before, test_set.embed(candidate)[: len(live)], candidate)
            gate = GateSettings.pick(values)
            accepted = judge(live, after, fresh, "trained", gate, alike).accepted
            yield Trial(task=task, kind=kind, accepted=accepted, points=new_accuracy - accuracy)
            if accepted and kind == "good":
                model = candidate


def _outcome(photo: Photo, guess: str, known: bool) -> Outcome:
    return Outcome(photo.annotation.task, photo.annotation.label, guess, known)
