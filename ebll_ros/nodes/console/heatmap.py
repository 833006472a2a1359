"""A report as the one table that the page draws."""

from typing import Any

from ebll_ros.evaluation.conditions import LEVEL_NAMES
from ebll_ros.evaluation.reports import wording
from ebll_ros.evaluation.reports.colours import colours_of
from ebll_ros.evaluation.reports.grid import grids, totals
from ebll_ros.evaluation.reports.report import Cell, Report


def heatmap(report: Report) -> dict[str, Any]:
    """Each task's row holds its overall accuracy, then its accuracy at each level of a factor."""
    shown = grids(report)
    if report.data == "stress":
        shown = [grid for grid in shown if grid.source == "simulated"]
    factors = []
    for grid in shown:
        for factor, levels in grid.levels.items():
            names = LEVEL_NAMES.get(factor, {})
            titles = [names.get(level, level) for level in levels]
            factors.append({"name": factor, "source": grid.source, "levels": titles})
    task_totals = totals(report) if report.count else []
    rows = []
    for total in task_totals:
        cells = [total]
        for grid in shown:
            cells += grid.rows.get(total.task, ())
        rows.append({"task": wording.task_name(total.task), "cells": list(map(_cell, cells))})
    return {
        "summary": wording.summary(report),
        "notes": report.notes if report.tasks else [],
        "overall": "unaltered" if report.data == "stress" else "overall",
        "mistakes": [
            {"picture": each.picture, "caption": wording.box_mistake(each), "scene": each.scene}
            for each in (report.boxes.mistakes if report.boxes else ())
            if each.picture
        ],
        "factors": factors,
        "rows": rows,
    }


def _cell(cell: Cell) -> dict[str, Any]:
    return cell.model_dump(include={"accuracy", "correct", "count"}) | {
        "interval": wording.interval(cell),
        "colours": colours_of(cell.accuracy or 0),
    }
