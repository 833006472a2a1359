"""A replay's result as tables in a terminal."""

from collections.abc import Iterable, Mapping

from rich.console import Console
from rich.table import Table
from rich.text import Text

from ebll_bench.replay.result import ReplayResult
from ebll_bench.replay.scores import Comparison, Row
from ebll_bench.replay.timing import Timing
from ebll_ros.evaluation.reports.terminal import plain_table
from ebll_ros.evaluation.reports.wording import percent, task_name
from ebll_ros.simulation.score import Score

_TASKS_PER_TABLE = 4
_ANSWERS_SHOWN = 10


def print_result(result: ReplayResult, console: Console) -> None:
    console.print(
        Text(f"{result.source}, {result.topic}, {result.mode}", style="bold"),
        Text(f"\n{result.backbone} at {result.image_size} px on {result.engine}"),
        sep="",
    )
    console.print(_timing_table(result.timing))
    if result.lessons:
        header = ("task", "frames", "last frame", "right answer", "job ended", "state")
        rows = (
            (
                each.task,
                each.frames_seen,
                each.last_frame_s,
                each.first_right_answer_s,
                each.ended_s,
                each.state.lower(),
            )
            for each in result.lessons
        )
        console.print(_table("Lessons, in seconds from their first frame", header, rows))
    if result.cost:
        costs = ((name, *cost.model_dump().values()) for name, cost in result.cost.items())
        console.print(_table("Cost", ("process", "CPU s", "% of a core", "peak MB"), costs))
    if result.lessons:
        gate = result.gate
        console.print(
            f"The gate refused {gate.quick_refused} of {gate.quick_judged} quick versions and "
            f"{gate.trained_refused} of {gate.trained_judged} trained ones."
        )
    if untaught := result.untaught:
        console.print(
            f"{untaught.named} of {untaught.frames} frames of never-taught objects got a name: "
            f"{percent(untaught.share_named)}."
        )
    if not result.matrix:
        answers = [(label or "(unknown)", count) for label, count in result.answers.items()]
        console.print(_table("Commonest answers", ("label", "frames"), answers[:_ANSWERS_SHOWN]))
        return
    console.print(*_matrix(result.matrix))
    console.print(
        Text(
            f"\nAt the end, the classification topic named {percent(result.final_accuracy)} of "
            f"{result.matrix[-1].all.frames} test frames rightly.\nCounting the best guess for "
            f"frames that read as unknown: {percent(result.final_best_guess_accuracy)}."
        )
    )
    if result.conditions:
        console.print(Text(_comparison_text(result.conditions)))


def _timing_table(timings: Mapping[str, Timing]) -> Table:
    header = ("phase", "frames", "dropped", "answers/s", "p50 ms", "p95 ms", "p99 ms", "max ms")
    rows = (
        (name, t.frames, t.dropped, t.rate_hz, t.p50_ms, t.p95_ms, t.p99_ms, t.max_ms)
        for name, t in timings.items()
    )
    return _table("Frames", header, rows)


def _table(title: str, header: Iterable[str], rows: Iterable[Iterable[object]]) -> Table:
    return plain_table(title, list(header), ([_figure(value) for value in row] for row in rows))


def _figure(value: object) -> str:
    if value is None:
        return "-"
    return f"{value:.1f}" if isinstance(value, float) else str(value)


def _matrix(rows: list[Row]) -> Iterable[Table]:
    def share(score: Score | None) -> str | None:
        return percent(score.named / score.frames) if score else None

    tasks = list(dict.fromkeys(task for row in rows for task in row.tasks))
    for start in range(0, len(tasks), _TASKS_PER_TABLE):
        shown = tasks[start : start + _TASKS_PER_TABLE]
        yield _table(
            "Test frames named rightly",
            ("after", task_name(""), *(task or "(no task)" for task in shown)),
            (
                (row.after or "(start)", share(row.all), *(share(row.tasks.get(t)) for t in shown))
                for row in rows
            ),
        )


def _comparison_text(found: Comparison) -> str:
    table = f"The manager's table of task by condition, {len(found.cells)} cells,"
    if found.equals_classification:
        return f"{table} equals the one counted from the classification topic."
    if found.equals_best_guesses:
        return f"{table} equals the one counted from the best guesses."
    return f"{table} differs from the one counted here. --json shows both."
