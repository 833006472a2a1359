"""A report as the one table that the page draws."""

from typing import Any

from ebll_ros.evaluation.reports import wording
from ebll_ros.evaluation.reports.grid import grids, totals
from ebll_ros.evaluation.reports.report import Cell, Report


def heatmap(report: Report) -> dict[str, Any]:
    """Each task's row holds its overall accuracy, then its accuracy at each level of a factor."""
    shown = [
        grid for grid in grids(report) if report.data != "stress" or grid.source == "simulated"
    ]
    rows = totals(report) if report.count else []
    return {
        "summary": wording.summary(report),
        "notes": report.notes if report.tasks else [],
        "factors": [
            {
                "name": factor,
                "source": grid.source,
                "levels": [wording.LEVEL_NAMES.get(factor, {}).get(x, x) for x in levels],
            }
            for grid in shown
            for factor, levels in grid.levels.items()
        ],
        "rows": [
            {
                "task": wording.task_name(total.task),
                "cells": [
                    _cell(total),
                    *(_cell(cell) for grid in shown for cell in grid.rows.get(total.task, ())),
                ],
            }
            for total in rows
        ],
    }


def _cell(cell: Cell) -> dict[str, Any]:
    return cell.model_dump(include={"accuracy", "correct", "count"}) | {
        "interval": wording.interval(cell)
    }
