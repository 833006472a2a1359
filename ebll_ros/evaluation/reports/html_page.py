"""The report as one self-contained HTML page, with no scripts or external resources."""

from collections.abc import Sequence
from itertools import groupby

from jinja2 import Environment, PackageLoader, StrictUndefined

from ebll_ros.evaluation.reports import wording
from ebll_ros.evaluation.reports.colours import colours_of
from ebll_ros.evaluation.reports.grid import grids, totals
from ebll_ros.evaluation.reports.report import Report


def to_html(report: Report) -> str:
    templates = Environment(
        loader=PackageLoader("ebll_ros.evaluation.reports"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.globals.update(wording=wording, shade=_cell_style, strokes=_svg_path)
    return templates.get_template("report.html").render(
        report=report,
        tasks=list(zip(totals(report), report.trends, strict=True)),
        grids=grids(report),
    )


def _cell_style(accuracy: float) -> str:
    return ";".join(f"{name}:{value}" for name, value in colours_of(accuracy).items())


def _svg_path(accuracies: Sequence[float | None], width: int, height: int) -> str:
    """Return an SVG path through the accuracies, with a gap where one was not measured."""
    step = width / max(len(accuracies) - 1, 1)
    points = [
        None if accuracy is None else f"{index * step:.0f},{(1 - accuracy) * height:.1f}"
        for index, accuracy in enumerate(accuracies)
    ]
    runs = ([point for point in run if point] for _, run in groupby(points, bool))
    # The zero-length segment "h0" makes an isolated measurement visible as a dot.
    return "".join(f"M{'L'.join(run)}h0" for run in runs if run)
