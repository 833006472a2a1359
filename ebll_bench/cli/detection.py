"""`ebll bench detection`"""

import json
import tempfile
from pathlib import Path
from typing import Annotated

import typer

from ebll_ros.cli.common import (
    JsonFlag,
    SetOption,
    out,
    overrides,
    print_table,
    progress_bars,
    warn,
)
from ebll_ros.errors import EbllError

_ROWS = {
    "same_right": "Right, where it was taught",
    "elsewhere_right": "Right, in another place",
    "swapped_right": "Right, in another object's place",
    "swapped_named_wrongly": "Named wrongly, in another object's place",
    "empty_named": "Empty scenes given a name",
    "report_new_places": "The store's own report, for new places",
    "quick_right": "Right in another place, with quick versions only",
    "live_right": "The same, with each label as a camera's lesson of its own",
    "scenes_box_f1": "F1 of named boxes in scenes/, at IoU 0.5",
    "scenes_box_precision": "Their precision",
    "scenes_box_recall": "Their recall",
    "scenes_small_box_recall": "Their recall of objects under 15% of the frame's width",
    "test_box_f1": "F1 of named boxes in test/, at IoU 0.5",
    "test_box_precision": "Their precision",
    "test_box_recall": "Their recall",
    "test_small_box_recall": "Their recall of objects under 15% of the frame's width",
    "mask_iou": "Masks of the lessons, mean IoU",
    "test_right": "Right, in test/",
    "strangers_named": "Objects never taught that get a name",
    "elsewhere_calibration_error": "Calibration error, in another place",
    "test_calibration_error": "Calibration error, in test/",
    "alone_right": "With one object taught: right",
    "alone_refused": "With one object taught: others refused",
}


def command(
    data: Annotated[
        list[Path],
        typer.Argument(
            help="Folders with train/LABEL/, and any of same/, elsewhere/, swapped/, test/, "
            "empty/, strangers/, scenes/ and masks/. See docs/benchmarks.md."
        ),
    ],
    lessons: Annotated[int, typer.Option(min=0, help="Teach the labels in so many lessons.")] = 5,
    alone: Annotated[
        int, typer.Option(min=0, help="Also make so many stores with one label, and score test/.")
    ] = 0,
    work: Annotated[
        Path | None,
        typer.Option(
            metavar="FOLDER",
            help="Keep the stores here. The same command then goes on where it was stopped.",
        ),
    ] = None,
    settings: SetOption = None,
    as_json: JsonFlag = False,
) -> None:
    """Teach objects in one place, and see whether they are found in others."""
    from ebll_bench.detection.run import DetectionBenchmark
    from ebll_ros.jobs.local import GROUPS
    from ebll_ros.settings.serving import EngineSettings

    values = overrides(settings, *GROUPS, EngineSettings)
    sets = {folder.resolve().name: folder for folder in data}
    if len(sets) < len(data):
        raise EbllError("Two of the folders have the same name. Run them one at a time.")
    figures: dict[str, dict[str, float]] = {}
    with progress_bars() as progress, tempfile.TemporaryDirectory(prefix="ebll-bench-") as scratch:
        benchmarks = {
            name: DetectionBenchmark(folder, (work or Path(scratch)) / name, values, progress)
            for name, folder in sets.items()
        }
        for name, benchmark in benchmarks.items():
            found = benchmark.figures(lessons) if lessons else {}
            found |= benchmark.alone(alone) if alone else {}
            figures[name] = {key: round(value, 4) for key, value in found.items()}
            warn(benchmark.refused)
    if as_json:
        out.print(json.dumps(figures))
        return
    rows = (
        (text, *(_cell(key, each.get(key)) for each in figures.values()))
        for key, text in _ROWS.items()
        if any(key in each for each in figures.values())
    )
    print_table(("", *figures), rows)


def _cell(key: str, value: float | None) -> str:
    if value is None:
        return ""
    return f"{value:.3f}" if key.endswith(("f1", "iou", "error")) else f"{value:.1%}"
