"""The report as one HTML page that loads nothing and runs no script."""

from collections.abc import Sequence
from itertools import groupby

from jinja2 import Environment, PackageLoader, StrictUndefined
from matplotlib import colormaps
from matplotlib.colors import to_hex

from ebll_ros.evaluation.reports import wording
from ebll_ros.evaluation.reports.grid import grids, totals
from ebll_ros.evaluation.reports.report import Report

COLOURS = colormaps["cividis"]
"""Made to look the same with and without red-green colour blindness."""

WHITE_TEXT_BELOW = 0.47


def to_html(report: Report) -> str:
    templates = Environment(
        loader=PackageLoader("ebll_ros.evaluation.reports"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.globals.update(wording=wording, shade=_shade, strokes=_strokes)
    return templates.get_template("report.html").render(
        report=report,
        tasks=list(zip(totals(report), report.trends, strict=True)),
        grids=grids(report),
    )


def _shade(accuracy: float) -> str:
    ink = "#fff" if accuracy < WHITE_TEXT_BELOW else "#000"
    return f"background:{to_hex(COLOURS(float(accuracy)))};color:{ink}"


def _strokes(accuracies: Sequence[float | None], width: int, height: int) -> str:
    """An SVG path through the accuracies, broken where one was not measured."""
    step = width / max(len(accuracies) - 1, 1)
    spots = [
        None if accuracy is None else f"{index * step:.0f},{(1 - accuracy) * height:.1f}"
        for index, accuracy in enumerate(accuracies)
    ]
    runs = ([spot for spot in run if spot] for _, run in groupby(spots, bool))
    # The empty stroke at the end draws a lone measurement as a dot.
    return "".join(f"M{'L'.join(run)}h0" for run in runs if run)
