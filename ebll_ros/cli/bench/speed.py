"""`ebll bench speed`"""

import json
from pathlib import Path
from typing import Annotated, Any

import typer
from rich.table import Table

from ebll_ros.cli.common import JsonFlag, SetOption, needing_ros, out, overrides, progress_bars
from ebll_ros.settings.base import check_names

_PARTS = ("latency", "load", "loop")


def command(
    only: Annotated[
        list[str] | None,
        typer.Option(help=f"Run just this part: {', '.join(_PARTS)}, or accuracy with --data."),
    ] = None,
    data: Annotated[
        list[Path] | None,
        typer.Option(help="Photos in {train,test}/LABEL/, to measure the accuracy given up."),
    ] = None,
    quick: Annotated[
        bool, typer.Option("--quick", help="Few frames: it shows that all works, not how fast.")
    ] = False,
    large_buffers: Annotated[
        bool, typer.Option(help="The camera uses config/large_images.xml, for every contender.")
    ] = True,
    settings: SetOption = None,
    as_json: JsonFlag = False,
) -> None:
    """Time the classifier beside plain torch, onnxruntime and OpenVINO nodes, and as it learns."""
    from ebll_ros.settings.nodes import NODE_SETTINGS
    from ebll_ros.sources.folders.datasets import read_dataset

    check_names(only or (), (*_PARTS, "accuracy"), "part")
    if "accuracy" in (only or ()) and not data:
        raise typer.BadParameter("The accuracy part needs --data.")
    values = overrides(settings, *(group for groups in NODE_SETTINGS.values() for group in groups))
    if fixed := sorted(values.keys() & {"store", "cameras", "use_detections", "promotion"}):
        raise typer.BadParameter(f"The benchmark sets {fixed[0]} itself.")
    datasets = {folder.resolve().name: read_dataset(folder) for folder in data or ()}
    with needing_ros():
        from ebll_ros.benchmarks.ros.speed.run import Setup, run_benchmark

    setup = Setup(large_buffers=large_buffers)
    if quick:
        setup = setup._replace(labels=2, rounds=1, lesson_frames=10, idle_frames=40)
    with progress_bars() as progress:
        result = run_benchmark(only or _PARTS, datasets, values, setup, progress)
    if as_json:
        out.print(json.dumps(result))
    else:
        _show(result)


def _show(result: dict[str, Any]) -> None:
    machine = result["machine"]
    out.print(
        f"{result['backbone']} at {result['image_size']} px, {result['threads']} of "
        f"{machine['cores']} cores of {machine['cpu']}, {machine['gpu'] or 'no GPU'}."
    )
    if "latency" in result:
        out.print(f"Our engine: {result['engine']}.")
        table = Table("Milliseconds", "p25", "Median", "p75", "p99")
        for name, times in result["latency"].items():
            table.add_row(name.replace("_", " "), *(f"{each:.2f}" for each in times.values()))
        out.print(table)
        stages = (f"{name.replace('_', ' ')} {ms:.2f}" for name, ms in result["stages_ms"].items())
        out.print(f"Ours, by stage: {', '.join(stages)}.")
    if load := result.get("under_load"):
        rates = load["lesson_frames_per_second"]
        out.print(
            f"Training takes {rates['while_serving']} lesson frames a second while serving at "
            f"{load['rate_hz']} Hz, and {rates['alone']} alone."
        )
    table = Table("What", "Figure", "Target", "")
    for what, figure, target, met in (each.values() for each in result["targets"]):
        table.add_row(
            what, "never" if figure is None else str(figure), target, "met" if met else "MISSED"
        )
    out.print(table)
