"""The paper's Figure 5, beside what each method gives up on the old task and on the new."""

from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from ebll_bench.paper.summary import Summary


def save_plot(summaries: list[Summary], path: Path) -> None:
    figure = Figure(figsize=(11, 4.2), layout="constrained")
    moved, trade = figure.subplots(1, 2)
    for each in summaries:
        curves = np.pad(each.moved, ((0, 0), (1, 0)))
        done = np.linspace(0, 100, curves.shape[1])
        colour = moved.plot(done, curves.mean(0), label=each.method)[0].get_color()
        moved.fill_between(done, curves.min(0), curves.max(0), color=colour, alpha=0.2, lw=0)
        widths = each.lost.half_width, each.new.half_width
        trade.errorbar(each.new.mean, each.lost.mean, *widths, fmt="o", color=colour, capsize=3)
    moved.set(
        title="How far the old task's features move (mean and range)",
        xlabel="% of the new task's training",
        ylabel="% of their length",
        ylim=(0, None),
    )
    trade.set(
        title="With 95% intervals",
        xlabel="% right on the new task",
        ylabel="points lost on the old task",
    )
    moved.legend(frameon=False, ncol=3, loc="lower right")
    figure.savefig(path, dpi=80)
