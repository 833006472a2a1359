"""`ebll bag`: converts a photo folder to a bag that drives teaching and testing."""

import json
from pathlib import Path
from typing import Annotated

import typer

from ebll_ros.cli.common import JsonFlag, err, out, progress_bars
from ebll_ros.sources.bags.options import BagFormat, Recording

_SKIPS_SHOWN = 10
_FORMATS = {".bag": BagFormat.ROS1, ".mcap": BagFormat.MCAP}


def command(
    folder: Annotated[
        Path, typer.Argument(help="LABEL/ folders, train/ and test/, or an OpenLORIS layout.")
    ],
    target: Annotated[Path, typer.Argument(metavar="OUT", help="The bag to create.")],
    tasks: Annotated[
        int | None,
        typer.Option(
            help="Divide the labels into this many tasks. If the folder layout already defines "
            "tasks, keep only this many of them.",
            show_default="the layout's tasks, else 1",
        ),
    ] = None,
    seed: Annotated[
        int | None,
        typer.Option(
            min=0,
            help="Shuffle the labels with this seed before dividing them.",
            show_default="name order",
        ),
    ] = None,
    matrix: Annotated[
        bool, typer.Option(help="Show all test photos after every task, not only after the last.")
    ] = True,
    bag_format: Annotated[
        BagFormat | None,
        typer.Option(
            "--format",
            help="The bag's storage format.",
            show_default="ros1 for *.bag, mcap for *.mcap, else sqlite3",
        ),
    ] = None,
    raw: Annotated[
        bool, typer.Option("--raw", help="Write rgb8 on /image, in place of /image/compressed.")
    ] = False,
    rate: Annotated[float, typer.Option(metavar="HZ", help="Frames per second.")] = Recording.rate,
    pause: Annotated[
        float,
        typer.Option(metavar="SECONDS", help="A gap after each task, to leave time to train."),
    ] = Recording.pause,
    as_json: JsonFlag = False,
) -> None:
    """Write a photo folder as a bag, with label messages that drive teaching and testing."""
    from ebll_ros.sources.bags.writer import write_bag
    from ebll_ros.sources.folders.curriculum import plan_curriculum, with_tasks
    from ebll_ros.sources.folders.datasets import read_dataset

    bag_format = bag_format or _FORMATS.get(target.suffix, Recording.format)
    recording = Recording(bag_format, raw, rate, pause)
    dataset = with_tasks(read_dataset(folder), tasks, seed)
    with progress_bars() as progress:
        written = write_bag(plan_curriculum(dataset, matrix), target, recording, progress)
    skipped = dataset.skipped + written.skipped
    if as_json:
        summary = {
            "bag": str(target),
            "format": bag_format.value,
            "topic": recording.topic,
            "tasks": dataset.tasks,
            "frames": written.frames,
            "seconds": written.seconds,
            "skipped": [entry._asdict() for entry in skipped],
        }
        print(json.dumps(summary))
        return
    for source, reason in skipped[:_SKIPS_SHOWN]:
        err.print(f"Skipped {source}: {reason}")
    if len(skipped) > _SKIPS_SHOWN:
        err.print(f"Skipped {len(skipped)} in all; --json lists them.")
    out.print(
        f"Wrote {target}: {written.frames} frames on {recording.topic}, {written.seconds:.1f} s. "
        f"Tasks: {', '.join(dataset.tasks)}."
    )
