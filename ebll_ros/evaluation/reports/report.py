"""Accuracy by task and condition, and how it changed from version to version."""

from collections import Counter
from collections.abc import Mapping, Sequence
from math import sqrt

from pydantic import BaseModel, ConfigDict

from ebll_ros.evaluation.outcomes import Outcome
from ebll_ros.evaluation.reports.boxes import BoxReport
from ebll_ros.images.frame import ELSEWHERE, FACTORS, Source

ALL_TASKS = ""
MAX_HISTORY = 30
MAX_CONFUSIONS = 10
FEW_FRAMES = 30
Z_95 = 1.959964

CellKey = tuple[str, str, str, Source]


class _Record(BaseModel):
    model_config = ConfigDict(frozen=True)


class Cell(_Record):
    """The accuracy of one task at one level of one factor.

    An empty `task` means all tasks, and an empty `factor` means all conditions. `low` and `high`
    bound the 95% Wilson interval. With no frames, `accuracy` is None.
    """

    task: str
    factor: str
    level: str
    source: Source
    correct: int
    count: int
    accuracy: float | None
    low: float
    high: float


class Trend(_Record):
    """One task's accuracy in each of `Report.versions`, or None where it was not measured.

    `change` is the difference from the previous version. `best` is the highest accuracy of any
    earlier version, even one that is no longer listed. `forgetting` is the drop from `best`, and
    never negative: the forgetting measure of Chaudhry et al. (ECCV 2018), clipped at zero.

    In the row for all tasks, `change` and `forgetting` are means over the tasks, weighted by their
    numbers of frames.
    """

    task: str
    accuracies: tuple[float | None, ...]
    best: float | None
    change: float | None
    forgetting: float | None


class Confusion(_Record):
    """Of `frames` frames of `label`, `count` were classified as `guess`.

    An empty `label` is the background.
    """

    label: str
    guess: str
    count: int
    frames: int


class Mistake(_Record):
    """A frame that the classification topic would get wrong. An empty `label` is the background."""

    source: str
    label: str
    guess: str
    known: bool


class Strangers(_Record):
    """Of `frames` frames of objects that were never taught, `named` were given a name."""

    frames: int
    named: int


class Suggestion(_Record):
    """At `strictness`, at most the share `false_names` of strangers and empty scenes is named.

    `named_rightly` is the share of the taught objects' frames that then get their right name.
    """

    false_names: float
    strictness: float
    named_rightly: float | None


class Report(_Record):
    """The accuracy of one model version on one set of frames, which `data` names.

    `cells` holds each task's overall accuracy, and its accuracy at every level that has frames.
    `accepted` is the fraction of correctly classified object frames that were not rejected as
    unknown. `new_places` counts the holdout's objects that are named rightly, and as known, when
    they are pasted over other scenery. The fields after it are filled only for labelled files, and
    `mistakes` may list fewer than `mistake_count`.
    """

    version: int
    data: str
    accuracy: float | None
    count: int
    accepted: float | None
    tasks: tuple[str, ...]
    cells: tuple[Cell, ...]
    versions: tuple[int, ...]
    trends: tuple[Trend, ...]
    confusions: tuple[Confusion, ...]
    notes: tuple[str, ...]
    new_places: Cell | None = None
    strangers: Strangers | None = None
    suggestion: Suggestion | None = None
    mistakes: tuple[Mistake, ...] = ()
    mistake_count: int = 0
    boxes: BoxReport | None = None
    """Of the marked scenes in the data or, for the holdout, of those that the store keeps."""


def wilson(correct: int, count: int) -> tuple[float, float]:
    """Return the 95% Wilson score interval of a proportion (Wilson, 1927).

    Unlike the normal approximation, it stays useful with few frames, and at 0% and 100%.
    """
    z2 = Z_95**2
    spread = correct * (count - correct) / count if count else 0
    centre = correct + z2 / 2
    half = Z_95 * sqrt(spread + z2 / 4)
    low = round((centre - half) / (count + z2), 4)
    high = round((centre + half) / (count + z2), 4)
    # Rounding can give -0.0.
    return abs(low), high


def cell_of(key: CellKey, correct: int = 0, count: int = 0) -> Cell:
    task, factor, level, source = key
    low, high = wilson(correct, count)
    return Cell(
        task=task,
        factor=factor,
        level=level,
        source=source,
        correct=correct,
        count=count,
        accuracy=correct / count if count else None,
        low=low,
        high=high,
    )


def build_report(
    outcomes: Sequence[Outcome],
    tasks: Sequence[str],
    version: int,
    data: str,
    previous: Report | None = None,
) -> Report:
    """Summarise `outcomes` by task and condition.

    The history in `previous` is continued only if that report scored the same `data`.
    """
    unaltered = [outcome for outcome in outcomes if not outcome.simulated]
    rows = list(dict.fromkeys([ALL_TASKS, *tasks, *(outcome.task for outcome in outcomes)]))
    cells = _cells(outcomes, rows)
    totals = [cell for cell in cells if not cell.factor]
    correct_and_known = [outcome.known for outcome in unaltered if outcome.label and outcome.right]
    if previous and previous.data != data:
        previous = None
    versions, trends = _history(totals, version, previous)
    return Report(
        version=version,
        data=data,
        accuracy=totals[0].accuracy,
        count=totals[0].count,
        accepted=sum(correct_and_known) / len(correct_and_known) if correct_and_known else None,
        tasks=tuple(rows[1:]),
        cells=tuple(cells),
        versions=versions,
        trends=trends,
        confusions=_confusions(unaltered),
        notes=_notes(cells, data),
        new_places=next((x for x in cells if (x.factor, x.level, x.source) == ELSEWHERE), None),
    )


def with_trends_renamed(report: Report, names: Mapping[str, str]) -> Report:
    """A copy from which `build_report` continues the history of tasks under their new `names`."""
    trends = (x.model_copy(update={"task": names.get(x.task, x.task)}) for x in report.trends)
    return report.model_copy(update={"trends": tuple(trends)})


def _cells(outcomes: Sequence[Outcome], rows: list[str]) -> list[Cell]:
    counts: Counter[CellKey] = Counter({(task, "", "", "given"): 0 for task in rows})
    correct: Counter[CellKey] = Counter()
    for outcome in outcomes:
        columns: set[tuple[str, str, Source]]
        if outcome.simulated:
            columns = {level for level in outcome.condition if level.source == "simulated"}
        else:
            columns = {("", "", "given"), *(level for level in outcome.condition if level.factor)}
        keys = [(task, *column) for task in {ALL_TASKS, outcome.task} for column in columns]
        counts.update(keys)
        if outcome.right:
            correct.update(keys)
    row_index = {task: index for index, task in enumerate(rows)}
    ordered = sorted(counts, key=lambda key: (row_index[key[0]], key[1:]))
    return [cell_of(key, correct[key], counts[key]) for key in ordered]


def _history(
    totals: list[Cell], version: int, previous: Report | None
) -> tuple[tuple[int, ...], tuple[Trend, ...]]:
    """Append this version to the history, and return the versions and each task's trend."""
    # A version that is scored again replaces its earlier entry.
    kept = [number for number in previous.versions if number != version] if previous else []
    before = {trend.task: trend for trend in previous.trends} if previous else {}
    trends = []
    for cell in totals:
        earlier: list[float | None] = [None] * len(kept)
        best = None
        trend = before.get(cell.task)
        if previous and trend:
            by_version = dict(zip(previous.versions, trend.accuracies, strict=True))
            earlier = [by_version[number] for number in kept]
            best = max((x for x in (*earlier, trend.best) if x is not None), default=None)
        now = None if cell.accuracy is None else round(cell.accuracy, 4)
        drop = _difference(best, now)
        trends.append(
            Trend(
                task=cell.task,
                accuracies=(*earlier, now)[-MAX_HISTORY:],
                best=best,
                change=_difference(now, earlier[-1] if earlier else None),
                forgetting=None if drop is None else max(drop, 0.0),
            )
        )
    # Average the tasks' own trends: a hard new task lowers the overall accuracy even though
    # nothing was forgotten.
    counts = [cell.count for cell in totals[1:]]
    tasks = trends[1:]
    means = {
        "change": _mean([trend.change for trend in tasks], counts),
        "forgetting": _mean([trend.forgetting for trend in tasks], counts),
    }
    overall = trends[0].model_copy(update=means)
    versions = (*kept, version)[-MAX_HISTORY:]
    return versions, (overall, *tasks)


def _mean(values: list[float | None], counts: list[int]) -> float | None:
    measured = [(x, count) for x, count in zip(values, counts, strict=True) if x is not None]
    frames = sum(count for _, count in measured)
    return round(sum(x * count for x, count in measured) / frames, 4) if frames else None


def _difference(first: float | None, second: float | None) -> float | None:
    return None if first is None or second is None else round(first - second, 4)


def _confusions(unaltered: list[Outcome]) -> tuple[Confusion, ...]:
    frames = Counter(outcome.label for outcome in unaltered)
    wrong = Counter((each.label, each.guess) for each in unaltered if each.guess and not each.right)
    return tuple(
        Confusion(label=label, guess=guess, count=count, frames=frames[label])
        for (label, guess), count in wrong.most_common(MAX_CONFUSIONS)
    )


def _notes(cells: list[Cell], data: str) -> tuple[str, ...]:
    everything, *tasks = (cell for cell in cells if not cell.factor)
    if not everything.count:
        return (
            f"There are no labelled frames in {data}, so accuracy by task and condition, "
            "forgetting and confusions cannot be measured. Evaluate on a labelled folder or bag.",
        )
    notes = []
    empty = sum(not cell.count for cell in tasks)
    if empty:
        notes.append(f"No frames for {empty} of {len(tasks)} tasks: those are not measured.")
    if everything.count < FEW_FRAMES:
        notes.append(f"With so few frames ({everything.count}), check the confidence intervals.")
    seen = {cell.factor for cell in cells}
    missing = [factor for factor in FACTORS if factor not in seen]
    if missing:
        notes.append(f"No frame has a level of {', '.join(missing)}: give one when teaching.")
    if data == "holdout":
        notes.append(
            "The holdout was recorded with the training frames, and the gate uses it to choose "
            "versions. Neither it nor its pasted copies show how a robot does in other places."
        )
    return tuple(notes)
