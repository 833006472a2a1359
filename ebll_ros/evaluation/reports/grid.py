"""A report's cells as tables of task by level, with the empty cells filled in."""

from collections import Counter
from typing import NamedTuple, get_args

from ebll_ros.evaluation.conditions import level_number
from ebll_ros.evaluation.reports.report import ALL_TASKS, Cell, CellKey, Report, cell_of
from ebll_ros.images.frame import FACTORS, Source

BUILT_IN_LEVELS = ("1", "2", "3")


class Grid(NamedTuple):
    """A table of tasks by levels, for one source of levels (given, estimated or simulated).

    `levels` maps each factor to its levels. `rows` maps each task to one cell for each of those.
    """

    source: Source
    levels: dict[str, list[str]]
    rows: dict[str, list[Cell]]


def totals(report: Report) -> list[Cell]:
    """Return the overall cell of all tasks together, then the overall cell of each task."""
    return [cell for cell in report.cells if not cell.factor]


def grids(report: Report) -> list[Grid]:
    """For people to read: as `_grids_by_source`, but each level of a factor is one column.

    Where a factor's levels were given for some tasks, the other tasks' estimates stand beside them.
    """
    given = {(x.task, x.factor) for x in report.cells if x.factor and x.source == "given"}
    given_factors = {factor for _, factor in given}
    correct: Counter[CellKey] = Counter()
    counts: Counter[CellKey] = Counter()
    for cell in report.cells:
        is_mixed = cell.factor in given_factors and cell.source != "simulated"
        is_replaced = cell.source == "estimated" and (cell.task, cell.factor) in given
        if is_replaced or not cell.factor:
            continue
        rows = {cell.task, ALL_TASKS} if is_mixed and cell.source == "estimated" else {cell.task}
        level = level_number(cell.factor, cell.level)
        for task in rows:
            key = task, cell.factor, level, "given" if is_mixed else cell.source
            correct[key] += cell.correct
            counts[key] += cell.count
    cells = tuple(cell_of(key, correct[key], count) for key, count in counts.items())
    return _grids_by_source(report.model_copy(update={"cells": cells}))


def _grids_by_source(report: Report) -> list[Grid]:
    """Return one grid for each source of levels that has any frames."""
    measured = {(cell.task, cell.factor, cell.level, cell.source): cell for cell in report.cells}
    found = []
    for source in get_args(Source):
        if levels := _levels(report, source):
            columns = [(factor, level, source) for factor in levels for level in levels[factor]]
            rows = {
                task: [measured.get((task, *each)) or cell_of((task, *each)) for each in columns]
                for task in (ALL_TASKS, *report.tasks)
            }
            found.append(Grid(source, levels, rows))
    return found


def full_cells(report: Report) -> list[Cell]:
    """Return every cell of the report, including those with no frames."""
    by_level = (
        cell for grid in _grids_by_source(report) for row in grid.rows.values() for cell in row
    )
    return [*totals(report), *by_level]


def _levels(report: Report, source: Source) -> dict[str, list[str]]:
    seen: dict[str, set[str]] = {}
    for cell in report.cells:
        if cell.factor and cell.source == source:
            seen.setdefault(cell.factor, set()).add(cell.level)
    built_in = [factor for factor in FACTORS if factor in seen]
    # Show missing built-in levels as empty cells, except in the stress test, which by design
    # leaves out one level of each factor.
    if source != "simulated":
        for factor in built_in:
            seen[factor].update(BUILT_IN_LEVELS)
    return {
        factor: sorted(seen[factor], key=_numbers_first)
        for factor in (*built_in, *sorted(seen.keys() - FACTORS))
    }


def _numbers_first(level: str) -> tuple[bool, int, str]:
    return (False, len(level), level) if level.isdecimal() else (True, 0, level)
