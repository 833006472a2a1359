"""The report as CSV: a row for each cell, with blanks for what is not measured."""

import csv
import io

from ebll_ros.evaluation.reports.grid import full_cells
from ebll_ros.evaluation.reports.report import Cell, Report

FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")


def to_csv(report: Report) -> str:
    trends = {trend.task: trend for trend in report.trends}
    text = io.StringIO()
    writer = csv.DictWriter(text, ["version", *Cell.model_fields, "change", "forgetting"])
    writer.writeheader()
    for cell in full_cells(report):
        row = cell.model_dump(exclude=None if cell.count else {"low", "high"})
        if not cell.factor:
            row |= trends[cell.task].model_dump(include={"change", "forgetting"})
        writer.writerow(
            {"version": report.version} | {key: _escape_formula(row[key]) for key in row}
        )
    return text.getvalue()


def _escape_formula(value: object) -> object:
    """Put an apostrophe before text that a spreadsheet would otherwise run as a formula."""
    return f"'{value}" if isinstance(value, str) and value.startswith(FORMULA_STARTS) else value
