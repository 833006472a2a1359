"""What a replay reports."""

from pydantic import BaseModel

from ebll_bench.replay.refusals import GateSummary
from ebll_bench.replay.scores import Comparison, Row, UntaughtScore
from ebll_bench.replay.timing import LessonTiming, ProcessCost, Timing


class ReplayResult(BaseModel):
    """docs/reports.md explains the fields."""

    source: str
    topic: str
    mode: str
    engine: str
    backbone: str
    image_size: int
    timing: dict[str, Timing]
    lessons: list[LessonTiming]
    cost: dict[str, ProcessCost]
    answers: dict[str, int]
    final_accuracy: float | None
    final_best_guess_accuracy: float | None
    untaught: UntaughtScore | None
    gate: GateSummary
    matrix: list[Row]
    conditions: Comparison | None
    warnings: list[str]
