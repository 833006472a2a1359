"""The report as tables in a terminal."""

from collections.abc import Iterable, Iterator, Sequence

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from ebll_ros.evaluation.reports import wording
from ebll_ros.evaluation.reports.grid import Grid, grids, totals
from ebll_ros.evaluation.reports.report import Cell, Report

_MISTAKES_SHOWN = 20
LEVELS_PER_TABLE = 3
"""The number of levels that fit side by side in an 80-column terminal."""


def print_report(report: Report, console: Console) -> None:
    console.print(Text(f"Version {report.version} on {report.data}", style="bold"))
    console.print(Text(wording.summary(report)))
    if boxes := report.boxes:
        scores = [("(all boxes)", *wording.box_cells(boxes))]
        scores += [(wording.box_group_name(x), *wording.box_cells(x)) for x in boxes.groups]
        caption = "--html shows the missed and the false boxes." if boxes.mistakes else ""
        console.print(plain_table("Boxes", ("", *wording.BOX_COLUMNS), scores, caption))
    if report.count or (report.tasks and not report.boxes):
        console.print(_task_table(report))
    for grid in grids(report):
        console.print(*_factor_tables(grid))
    if report.confusions:
        rows = (
            (wording.label_name(each.label), each.guess, f"{each.count} of {each.frames}")
            for each in report.confusions
        )
        console.print(plain_table("Most often confused", ("label", "taken for", "frames"), rows))
    if report.mistakes:
        console.print(_mistake_table(report))
    for note in (*wording.false_names(report), *report.notes):
        console.print(Text(note))


def _mistake_table(report: Report) -> Table:
    shown = report.mistakes[:_MISTAKES_SHOWN]
    rows = ((x.source, wording.label_name(x.label), wording.mistaken_for(x)) for x in shown)
    more = report.mistake_count - len(shown)
    caption = f"And {more} more: see --html or --json." if more else ""
    return plain_table("Wrong frames", ("frame", "label", "answer"), rows, caption)


def _task_table(report: Report) -> Table:
    rows = (
        (
            wording.task_name(cell.task),
            _cell_text(cell),
            wording.points(trend.change, signed=True),
            wording.points(trend.forgetting),
        )
        for cell, trend in zip(totals(report), report.trends, strict=True)
    )
    header = ("task", "accuracy (frames; 95% range)", "change", "forgetting")
    return plain_table("By task", header, rows, "Change and forgetting are in percentage points.")


def _factor_tables(grid: Grid) -> Iterator[Table]:
    for factor, levels in grid.levels.items():
        for start in range(0, len(levels), LEVELS_PER_TABLE):
            shown = levels[start : start + LEVELS_PER_TABLE]
            rows = []
            for task, row in grid.rows.items():
                cells = [cell for cell in row if cell.factor == factor and cell.level in shown]
                if any(cell.count for cell in cells):
                    rows.append((wording.task_name(task), *map(_cell_text, cells)))
            left_out = len(grid.rows) - len(rows)
            yield plain_table(
                f"{factor} ({grid.source})",
                ("task", *(wording.level_name(factor, level) for level in shown)),
                rows,
                f"Other tasks ({left_out}): {wording.NOT_MEASURED}." if left_out else "",
            )


def _cell_text(cell: Cell) -> str:
    if not cell.count:
        return wording.NOT_MEASURED
    return f"{wording.percent(cell.accuracy)} ({cell.count}; {wording.interval(cell)})"


def plain_table(
    title: str, header: Sequence[str], rows: Iterable[Sequence[str]], caption: str = ""
) -> Table:
    """Build a table that shows its text literally, without rich's markup or emoji codes."""
    table = Table(
        title=Text(f"\n{title}", style="bold"),
        caption=Text(caption),
        title_justify="left",
        caption_justify="left",
        box=box.SIMPLE_HEAD,
        show_edge=False,
        pad_edge=False,
        collapse_padding=True,
    )
    for name in header:
        table.add_column(Text(name), overflow="fold")
    for row in rows:
        table.add_row(*map(Text, row))
    return table
