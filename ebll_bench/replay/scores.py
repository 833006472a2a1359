"""Accuracy on TEST frames, counted from the classifier's topics.

It shares no code with the manager's own table, so that each is a check on the other.
"""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from itertools import groupby

from pydantic import BaseModel

from ebll_ros.images.frame import Level
from ebll_ros.simulation.replay.records import SentFrame
from ebll_ros.simulation.score import Score

Key = tuple[str, str, str, str]
"""Task, factor, level and source. An empty task or factor stands for all."""

NEVER_TAUGHT = "(never taught)"
"""The label of test frames that show an object which no lesson teaches."""


class UntaughtScore(BaseModel):
    """Frames of never-taught objects, and how many of them wrongly got a name."""

    frames: int
    named: int
    share_named: float


class Row(BaseModel):
    """The TEST frames that followed one lesson, by their own task."""

    after: str
    versions: list[int]
    all: Score
    tasks: dict[str, Score]


class ComparedCell(Score):
    """The score of one task under one condition, with the manager's counts for the same."""

    task: str
    factor: str
    level: str
    source: str
    manager_frames: int
    manager_correct: int


class Comparison(BaseModel):
    """The table of task by condition for the last version that was tested."""

    version: int
    cells: list[ComparedCell]
    equals_best_guesses: bool
    equals_classification: bool


def tested(frames: Iterable[SentFrame]) -> list[SentFrame]:
    """The answered frames that count for accuracy."""
    marked = (frame for frame in frames if frame.annotation.role == "test" and frame.answered)
    labelled = (frame for frame in marked if frame.annotation.label or frame.annotation.background)
    return [frame for frame in labelled if frame.annotation.label != NEVER_TAUGHT]


def untaught(frames: Iterable[SentFrame]) -> UntaughtScore | None:
    answers = [f.label for f in frames if f.annotation.label == NEVER_TAUGHT and f.answered]
    if not answers:
        return None
    named = sum(map(bool, answers))
    return UntaughtScore(frames=len(answers), named=named, share_named=named / len(answers))


def matrix(
    frames: Sequence[SentFrame], lessons: Sequence[str], first_tasks: Mapping[str, str]
) -> list[Row]:
    """A row for each lesson. A frame that names no task counts for its label's first task."""
    rows = []
    for count, group in groupby(frames, lambda frame: frame.lessons):
        members = list(group)
        row = Row(
            after=lessons[count - 1] if count else "",
            versions=sorted({frame.version or 0 for frame in members}),
            all=Score(),
            tasks={},
        )
        for frame in members:
            of_task = row.tasks.setdefault(_task(frame, first_tasks), Score())
            for score in (row.all, of_task):
                score.add(frame.annotation.label, frame.label, frame.guess)
        rows.append(row)
    return rows


def table(frames: Iterable[SentFrame], first_tasks: Mapping[str, str]) -> dict[Key, Score]:
    """Scores by task and condition. Like the manager's, it leaves out untaught labels."""
    cells: defaultdict[Key, Score] = defaultdict(Score)
    for frame in frames:
        if frame.annotation.background or frame.annotation.label in first_tasks:
            # A frame with a simulated condition counts only in that condition's cell.
            altered = [level for level in frame.annotation.condition if level.source == "simulated"]
            levels = altered or [Level("", ""), *frame.annotation.condition]
            for task in {"", _task(frame, first_tasks)}:
                for factor, level, source in levels:
                    score = cells[task, factor, level, source]
                    score.add(frame.annotation.label, frame.label, frame.guess)
    return dict(cells)


def compare(
    version: int, ours: Mapping[Key, Score], managers: Mapping[Key, tuple[int, int]]
) -> Comparison:
    """`managers` holds the manager's count of frames, and of right ones, for each cell."""
    cells = []
    for key in dict.fromkeys([*managers, *ours]):
        frames, correct = managers.get(key, (0, 0))
        place = dict(zip(("task", "factor", "level", "source"), key, strict=True))
        counts = ours.get(key, Score()).model_dump()
        cells.append(
            ComparedCell(**place, **counts, manager_frames=frames, manager_correct=correct)
        )
    alike = all(cell.frames == cell.manager_frames for cell in cells)
    return Comparison(
        version=version,
        cells=cells,
        equals_best_guesses=alike and all(cell.guessed == cell.manager_correct for cell in cells),
        equals_classification=alike and all(cell.named == cell.manager_correct for cell in cells),
    )


def _task(frame: SentFrame, first_tasks: Mapping[str, str]) -> str:
    return frame.annotation.task or first_tasks.get(frame.annotation.label, "")
