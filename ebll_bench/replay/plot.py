"""A run as a picture: latency, drops, phases, CPU and memory over time."""

from collections.abc import Sequence
from itertools import groupby, pairwise
from pathlib import Path

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, NullFormatter, ScalarFormatter

from ebll_bench.usage import UsageSample
from ebll_ros.simulation.replay.records import Phase, SentFrame

_SHADES = {Phase.COLLECTING: "#d5ecd0", Phase.TRAINING: "#d9e6f7", Phase.SWAP: "#fbd9a5"}
_MOST_SWAPS_NAMED = 30


def save_timeline(frames: Sequence[SentFrame], samples: Sequence[UsageSample], path: Path) -> None:
    figure = Figure(figsize=(11, 7), layout="constrained")
    grid = {"height_ratios": (2, 1, 1)}
    latency, cpu, memory = axes = figure.subplots(3, sharex=True, gridspec_kw=grid)
    start = frames[0].sent
    for each in axes:
        _shade(each, frames, start, named=each is latency)
    _latencies(latency, frames, start)
    times = [sample.time - start for sample in samples]
    for name in samples[-1].processes:
        rates = [
            100 * max(b.processes[name].cpu - a.processes[name].cpu, 0) / (b.time - a.time)
            for a, b in pairwise(samples)
        ]
        cpu.stairs(rates, times, baseline=None, label=name, linewidth=1.2)
        memory.plot(times, [sample.processes[name].memory_mb for sample in samples], linewidth=1.2)
    cpu.set(ylabel="CPU, % of a core", ylim=(0, None))
    memory.set(ylabel="resident MB", ylim=(0, None), xlabel="seconds")
    memory.set_xlim(0, max(times[-1], 0.1))
    for each in (latency, cpu):
        each.legend(loc="upper left", bbox_to_anchor=(1, 1), frameon=False)
    figure.savefig(path, dpi=100)


def _latencies(axes: Axes, frames: Sequence[SentFrame], start: float) -> None:
    answered = [frame for frame in frames if frame.answered]
    times = [frame.sent - start for frame in answered]
    latencies = [1000 * (frame.latency or 0) for frame in answered]
    axes.plot(times, latencies, "k.", markersize=2.5, label="answer", rasterized=True)
    edge = axes.get_xaxis_transform()
    lost = [frame.sent - start for frame in frames if frame.dropped]
    axes.plot(lost, [0.03] * len(lost), "r|", transform=edge, label=f"dropped ({len(lost)})")
    swaps = [later for frame, later in pairwise(answered) if later.version != frame.version]
    if len(swaps) <= _MOST_SWAPS_NAMED:
        for frame in swaps:
            axes.axvline(frame.sent - start, color="grey", linewidth=0.6)
            axes.text(frame.sent - start, 1.01, f"v{frame.version}", transform=edge, ha="center")
    axes.set(ylabel="latency, ms", yscale="log")
    axes.yaxis.set(
        major_locator=LogLocator(subs=(1, 2, 5)),
        major_formatter=ScalarFormatter(),
        minor_formatter=NullFormatter(),
    )


def _shade(axes: Axes, frames: Sequence[SentFrame], start: float, named: bool) -> None:
    spans: dict[Phase, list[tuple[float, float]]] = {phase: [] for phase in Phase}
    for phase, group in groupby(pairwise(frames), lambda pair: pair[0].phase):
        pairs = list(group)
        spans[phase].append((pairs[0][0].sent - start, pairs[-1][1].sent - pairs[0][0].sent))
    for phase, colour in _SHADES.items():
        label = phase.name.lower() if named else None
        edge = axes.get_xaxis_transform()
        axes.broken_barh(spans[phase], (0, 1), transform=edge, facecolor=colour, label=label)
