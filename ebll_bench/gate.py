"""How often the gate accepts a damaged candidate, and how often it refuses a good one."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from pydantic import BaseModel

from ebll_bench.accuracy.cached_test_set import CachedTestSet
from ebll_bench.accuracy.problem import Pictures, Problem, lesson_of
from ebll_ros.errors import EbllError
from ebll_ros.evaluation.gate import judge, resemblance
from ebll_ros.evaluation.holdout import given, holdout_indices
from ebll_ros.evaluation.outcomes import Outcome
from ebll_ros.model.create import new_model
from ebll_ros.perception.decoder import LabelDecoder
from ebll_ros.progress import Progress
from ebll_ros.readout.readout import PICTURE
from ebll_ros.readout.statistics import Floats
from ebll_ros.settings.gate import GateSettings
from ebll_ros.settings.lessons import LessonSettings
from ebll_ros.settings.model import ModelSettings
from ebll_ros.settings.serving import AnswerSettings
from ebll_ros.settings.training import TrainingSettings
from ebll_ros.sources.folders.photos import Photo
from ebll_ros.store.model_state import ModelState, is_finite
from ebll_ros.training.network.loop import learn

QUICK = "good quick"
GOOD = "good"
SHUFFLED = "shuffled labels"
OBJECT_LOST = "one object lost"

# No later task builds on a damaged candidate, so nothing is fitted to protect it.
_UNPROTECTED = {"network_update": "always", "fit_encoder": False, "fisher_samples": 0}
_QUICK_SETTINGS = {"method": "frozen", "views": 1, **_UNPROTECTED}
_TRAININGS: dict[str, dict[str, Any]] = {
    "diverged": {"method": "finetune", "learning_rate": 0.1, **_UNPROTECTED},
    SHUFFLED: _UNPROTECTED,
    "hard fine-tuning": {"method": "finetune", "learning_rate": 5e-3, **_UNPROTECTED},
    GOOD: {},
}
GOOD_KINDS = (GOOD, QUICK)
DAMAGED_KINDS = (*(kind for kind in _TRAININGS if kind != GOOD), OBJECT_LOST)


class CandidateRecord(BaseModel):
    """What became of one candidate.

    A training that fails never reaches the gate, and `reason` is then its error. `points` is the
    candidate's accuracy on the test photos minus the live version's, in percentage points.
    """

    task: str
    kind: str
    reached_gate: bool
    accepted: bool
    reason: str
    points: float | None


class GateCounts(BaseModel):
    """`judged` is `accepted` plus `refused`. Failed trainings count as neither."""

    judged: int
    accepted: int
    refused: int
    failed_before_gate: int


def count_verdicts(records: Sequence[CandidateRecord], *kinds: str) -> GateCounts:
    chosen = [each for each in records if each.kind in kinds]
    judged = sum(each.reached_gate for each in chosen)
    accepted = sum(each.accepted for each in chosen)
    return GateCounts(
        judged=judged,
        accepted=accepted,
        refused=judged - accepted,
        failed_before_gate=len(chosen) - judged,
    )


class _Scored(NamedTuple):
    """A model's answers and features on the holdout, and its % right on the test photos."""

    model: ModelState
    holdout: list[Outcome]
    features: Floats
    accuracy: float


def measure_gate(
    problem: Problem, values: dict[str, Any], scratch: Path, progress: Progress
) -> Iterator[CandidateRecord]:
    """Teach the tasks in order, and put one candidate of each kind before the gate for each.

    As in the nodes, the quick version is compared with the version before it, and each training
    with the quick version. Teaching goes on from a refused quick version, so that every run
    covers the same tasks.
    """
    settings = TrainingSettings.pick(values)
    model = new_model(ModelSettings.pick(values))
    size = model.architecture.image_size
    gate = GateSettings.pick(values)
    lessons, holdout = _split_off_holdout(problem, LessonSettings.pick(values).holdout_frames)
    photos = [*holdout, *problem.test]
    taught = set()
    pictures = Pictures([each.path for each in photos], size)
    test_set = CachedTestSet(pictures, model, settings, scratch, progress)

    def score(candidate: ModelState) -> _Scored:
        features = test_set.embed(candidate)
        answers = LabelDecoder(candidate, AnswerSettings.pick(values)).name(features)
        outcomes = [
            Outcome(photo.annotation.task, photo.annotation.label, answer.label, answer.known)
            for photo, answer in zip(photos, answers, strict=True)
        ]
        on_holdout, on_test = (
            [each for each in part if each.task in taught]
            for part in (outcomes[: len(holdout)], outcomes[len(holdout) :])
        )
        accuracy = 100 * sum(each.right for each in on_test) / max(len(on_test), 1)
        return _Scored(candidate, on_holdout, features[: len(on_holdout)], accuracy)

    for task, lesson_photos in lessons.items():
        taught.add(task)
        catalog, lesson = lesson_of(task, lesson_photos, model.catalog, size)
        base = replace(model, catalog=catalog)
        before = score(model)
        update = learn(base, lesson, settings.model_copy(update=_QUICK_SETTINGS), progress, scratch)
        quick = best = score(update.apply(base))
        yield _judged(task, QUICK, before, quick, gate)
        shuffled = np.random.default_rng(settings.seed).permutation(lesson.labels)
        for kind, changes in _TRAININGS.items():
            shown = lesson._replace(labels=shuffled) if kind == SHUFFLED else lesson
            try:
                update = learn(base, shown, settings.model_copy(update=changes), progress, scratch)
                candidate = _finite(update.apply(base))
            except EbllError as error:
                yield _failed(task, kind, error)
                continue
            scored = score(candidate)
            record = _judged(task, kind, quick, scored, gate)
            yield record
            if kind == GOOD and record.accepted:
                best = scored
        if label := _old_label_to_lose(quick.holdout, task, len(taught)):
            yield _judged(task, OBJECT_LOST, quick, score(_losing(best.model, label)), gate)
        model = best.model


def _split_off_holdout(problem: Problem, most: int) -> tuple[dict[str, list[Photo]], list[Photo]]:
    """Each task's photos to train on, and the holdout of all tasks in teaching order."""
    lessons = {}
    holdout = []
    for task, photos in problem.tasks.items():
        held = holdout_indices([(each.label, given(each.condition)) for _, each in photos], most)
        lessons[task] = [photo for index, photo in enumerate(photos) if index not in held]
        holdout += [photos[index] for index in sorted(held)]
    return lessons, holdout


def _judged(
    task: str, kind: str, live: _Scored, candidate: _Scored, settings: GateSettings
) -> CandidateRecord:
    verdict = judge(
        live.holdout,
        candidate.holdout,
        [each.task == task for each in live.holdout],
        "quick" if kind == QUICK else "trained",
        settings,
        resemblance(live.features, candidate.features, candidate.model),
    )
    return CandidateRecord(
        task=task,
        kind=kind,
        reached_gate=True,
        accepted=verdict.accepted,
        reason=verdict.reason,
        points=candidate.accuracy - live.accuracy,
    )


def _failed(task: str, kind: str, error: EbllError) -> CandidateRecord:
    return CandidateRecord(
        task=task, kind=kind, reached_gate=False, accepted=False, reason=str(error), points=None
    )


def _finite(model: ModelState) -> ModelState:
    if not is_finite(model):
        raise EbllError("Training diverged: its weights are not finite.")
    return model


def _old_label_to_lose(live: Sequence[Outcome], task: str, turn: int) -> str:
    """One of the earlier tasks' labels with the most right holdout frames, or "" if none has any.

    A label that the live version already gets wrong cannot be lost. `turn` varies the choice.
    """
    right = Counter(each.label for each in live if each.task != task and each.label and each.right)
    best = [label for label, count in right.items() if count == max(right.values())]
    return best[turn % len(best)] if best else ""


def _losing(model: ModelState, label: str) -> ModelState:
    """A copy with this label's mean moved to the opposite side of the other labels' means."""
    statistics = model.statistics
    row = statistics.labels == model.catalog.label_id(label)
    means = statistics.means.copy()
    means[row] = 2 * means[~row].mean(0) - means[row] if (~row).any() else -means[row]
    return model.with_statistics(PICTURE, replace(statistics, means=means))
