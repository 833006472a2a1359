"""A run or a sweep as one picture."""

from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from ebll_bench.accuracy.result import AccuracyResult
from ebll_bench.accuracy.sweep import Variant


def save_plots(variants: list[Variant], path: Path) -> None:
    """Curves for the first seed of each variant, and the matrix of the very first run."""
    figure = Figure(figsize=(14, 4.2), layout="constrained")
    accuracy, moved, matrix = figure.subplots(1, 3)
    for variant in variants:
        result = variant.runs[0]
        after = range(len(result.tasks) - len(result.matrix) + 1, len(result.tasks) + 1)
        cells = 100 * np.array(result.matrix, float)
        means = [np.nanmean(row[:count]) for row, count in zip(cells, after, strict=True)]
        (line,) = accuracy.plot(after, means, "o-", markersize=4, label=_plain(variant.name))
        points = [
            (index + step / len(cost.moved), 100 * share)
            for index, cost in enumerate(result.costs)
            for step, share in enumerate(cost.moved, 1)
        ]
        if points:
            moved.plot(*zip((int(points[0][0]), 0), *points, strict=True), color=line.get_color())
    accuracy.set(
        title="Tasks so far, all labels competing", xlabel="tasks learned", ylabel="% right"
    )
    accuracy.legend(frameon=False)
    moved.set(
        title="How far the first task's features move",
        xlabel="tasks learned",
        ylabel="% of their length",
        ylim=(0, None),
    )
    for axes in (accuracy, moved, matrix):
        axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    _matrix(matrix, variants[0].runs[0], _plain(variants[0].name))
    figure.savefig(path, dpi=80)


def _matrix(axes: Axes, result: AccuracyResult, name: str) -> None:
    count = len(result.tasks)
    edges = (0.5, count + 0.5, count + 0.5, count - len(result.matrix) + 0.5)
    image = axes.imshow(100 * np.array(result.matrix, float), extent=edges, vmax=100, aspect="auto")
    axes.set(title=f"{name}, all labels competing", xlabel="task tested", ylabel="after task")
    axes.yaxis.set_major_locator(MaxNLocator(integer=True))
    axes.figure.colorbar(image, label="% right")


def _plain(text: str) -> str:
    """Between dollars, matplotlib would read mathematics."""
    return text.replace("$", r"\$")
