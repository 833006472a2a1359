"""Accuracy on TEST frames, counted from the answers alone: no code of the manager's is used."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from itertools import groupby

from pydantic import BaseModel

from ebll_ros.benchmarks.ros.replay.records import Shown
from ebll_ros.images.frame import Level

Key = tuple[str, str, str, str]
"""Task, factor, level and source. An empty task or factor stands for all."""


class Score(BaseModel):
    """The classification topic `named` so many rightly. `guessed` adds right but unknown ones."""

    frames: int = 0
    named: int = 0
    guessed: int = 0

    def add(self, frame: Shown) -> None:
        # The right answer to the background is unknown, whatever the guess.
        label = frame.annotation.label
        self.frames += 1
        self.named += frame.label == label
        self.guessed += (frame.guess if label else frame.label) == label


class Row(BaseModel):
    """The TEST frames that followed one lesson, by their own task."""

    after: str
    versions: list[int]
    all: Score
    tasks: dict[str, Score]


class Cell(Score):
    """Beside the manager's `count` and `correct` for the same cell."""

    task: str
    factor: str
    level: str
    source: str
    manager_frames: int
    manager_correct: int


class Comparison(BaseModel):
    """The table of task by condition for the last version that was tested."""

    version: int
    cells: list[Cell]
    equals_best_guesses: bool
    equals_classification: bool


def tested(frames: Iterable[Shown]) -> list[Shown]:
    marked = (frame for frame in frames if frame.annotation.role == "test" and frame.answered)
    return [frame for frame in marked if frame.annotation.label or frame.annotation.background]


def matrix(frames: Sequence[Shown], lessons: Sequence[str], homes: Mapping[str, str]) -> list[Row]:
    """`homes` gives each taught label its first task, for frames that name none."""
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
            row.all.add(frame)
            row.tasks.setdefault(_task(frame, homes), Score()).add(frame)
        rows.append(row)
    return rows


def table(frames: Iterable[Shown], homes: Mapping[str, str]) -> dict[Key, Score]:
    """As the manager does, it leaves out the labels that were never taught."""
    cells: defaultdict[Key, Score] = defaultdict(Score)
    for frame in frames:
        if frame.annotation.background or frame.annotation.label in homes:
            # Nor does a simulated frame count in any figure but its own.
            altered = [level for level in frame.annotation.condition if level.source == "simulated"]
            for task in {"", _task(frame, homes)}:
                for factor, level, source in altered or [
                    Level("", ""),
                    *frame.annotation.condition,
                ]:
                    cells[task, factor, level, source].add(frame)
    return dict(cells)


def compare(
    version: int, ours: Mapping[Key, Score], managers: Mapping[Key, tuple[int, int]]
) -> Comparison:
    """`managers` holds the frames, and how many of them were right."""
    cells = []
    for key in dict.fromkeys([*managers, *ours]):
        frames, correct = managers.get(key, (0, 0))
        place = dict(zip(("task", "factor", "level", "source"), key, strict=True))
        counts = ours.get(key, Score()).model_dump()
        cells.append(Cell(**place, **counts, manager_frames=frames, manager_correct=correct))
    alike = all(cell.frames == cell.manager_frames for cell in cells)
    return Comparison(
        version=version,
        cells=cells,
        equals_best_guesses=alike and all(cell.guessed == cell.manager_correct for cell in cells),
        equals_classification=alike and all(cell.named == cell.manager_correct for cell in cells),
    )


def _task(frame: Shown, homes: Mapping[str, str]) -> str:
    return frame.annotation.task or homes.get(frame.annotation.label, "")
