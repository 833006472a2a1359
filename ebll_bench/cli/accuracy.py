"""`ebll bench accuracy`"""

import json
import tempfile
from pathlib import Path
from statistics import mean
from typing import TYPE_CHECKING, Annotated, Any

import typer

from ebll_bench.cli.common import (
    PlotOption,
    ValidationFlag,
    check_plot,
)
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
from ebll_ros.settings.base import check_names
from ebll_ros.settings.model import ModelSettings
from ebll_ros.settings.serving import UnknownSettings
from ebll_ros.settings.training import METHODS, TrainingSettings

if TYPE_CHECKING:
    from ebll_bench.accuracy.result import AccuracyResult, Matrix
    from ebll_bench.accuracy.sweep import Variant

_ALL_METHODS = (*METHODS, "joint", "joint-lda", "duplicate")


def command(
    data: Annotated[
        list[Path],
        typer.Argument(
            help="{train,test}/LABEL/, or OpenLORIS. With several folders, each is one task."
        ),
    ],
    method: Annotated[str, typer.Option(help=", ".join(_ALL_METHODS))] = "ebll",
    tasks: Annotated[
        int | None, typer.Option(help="Split the labels into this many tasks.", show_default="5")
    ] = None,
    image_size: Annotated[
        int | None, typer.Option(show_default="160, or 224 with another backbone")
    ] = None,
    seed: Annotated[
        int | None, typer.Option(help="Seeds the order of the labels, and training.")
    ] = None,
    imagenet: Annotated[
        Path | None, typer.Option(help="Photos named NNN_NAME.jpg: ImageNet is the first task.")
    ] = None,
    validation: ValidationFlag = False,
    sweep: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME=A,B,...", help="Run with each value of a setting, and compare."),
    ] = None,
    resume: Annotated[
        Path | None, typer.Option(metavar="FOLDER", help="Keep finished work here, and reuse it.")
    ] = None,
    plot: PlotOption = None,
    settings: SetOption = None,
    as_json: JsonFlag = False,
    shuffle: Annotated[
        bool, typer.Option("--shuffle", help="Teach the tasks in an order that the seed picks.")
    ] = False,
) -> None:
    """Teach a data set task by task, and test after each."""
    flags = {"image_size": image_size, "seed": seed}
    pairs = [f"method={method}", *(settings or ())]
    pairs += [f"{name}={value}" for name, value in flags.items() if value is not None]
    swept = {}
    for name, _, values in (each.partition("=") for each in sweep or ()):
        swept[name] = list(dict.fromkeys(values.split(",")))
    check_plot(plot)

    from ebll_bench.accuracy.imagenet import imagenet_photos
    from ebll_bench.accuracy.problem import load
    from ebll_bench.accuracy.sweep import Sweep, combinations, compare
    from ebll_ros.images.errors import describe_skipped

    plans = [(chosen, _values(pairs, chosen)) for chosen in combinations(swept)]
    names = [folder.resolve().name for folder in data]
    if len(set(names)) < len(names):
        raise EbllError("Each folder names its task, so their names must differ.")
    with progress_bars() as progress, tempfile.TemporaryDirectory(prefix="ebll-bench-") as scratch:
        first = imagenet_photos(imagenet) if imagenet else []
        sets = {n: load(path, validation, progress) for n, path in zip(names, data, strict=True)}
        warn(describe_skipped([each for dataset in sets.values() for each in dataset.skipped]))
        split = "validation" if validation else "test"
        bench = Sweep(sets, first, tasks, split, resume or Path(scratch), shuffle)
        variants = compare([(chosen, bench.result(values, progress)) for chosen, values in plans])
    if as_json and sweep:
        out.print(json.dumps({"variants": [each.model_dump(mode="json") for each in variants]}))
    elif as_json:
        out.print(variants[0].runs[0].model_dump_json())
    else:
        if not sweep:
            _print_run(variants[0].runs[0])
        _print_summary(variants)
    if plot:
        from ebll_bench.accuracy.plots import save_plots

        save_plots(variants, plot)


def _values(pairs: list[str], chosen: dict[str, str]) -> dict[str, Any]:
    pairs = [*pairs, *(f"{name}={value}" for name, value in chosen.items())]
    method = [each for each in pairs if each.startswith("method=")][-1].removeprefix("method=")
    check_names([method], _ALL_METHODS, "method")
    others = [each for each in pairs if not each.startswith("method=")]
    return overrides(others, ModelSettings, TrainingSettings, UnknownSettings) | {"method": method}


def _percent(share: float | None) -> str:
    return "" if share is None else f"{100 * share:.1f}"


def _print_run(result: "AccuracyResult") -> None:
    _print_matrix("% right when all labels compete", result, result.matrix)
    _print_matrix(
        "% right among the labels of the photo's own task", result, result.task_known_matrix
    )
    metrics = (f"{k.replace('_', ' ')} {_percent(v)}" for k, v in result.openloris.items() if v)
    out.print(f"OpenLORIS metrics, all plain accuracies: {', '.join(metrics)}.")
    if result.points_lost:
        lost = ", ".join(f"{task} {points:.1f}" for task, points in result.points_lost.items())
        out.print(f"Points that each task lost, among its own labels: {lost}.")
    if picked := result.final_accuracy_picked_by_autoencoders:
        out.print(f"With the head picked by the autoencoders: {_percent(picked)}%.")


def _print_matrix(title: str, result: "AccuracyResult", matrix: "Matrix") -> None:
    out.print(f"{title}, after each training (rows) and for each task (columns):")
    for cost, row in zip(result.costs, matrix, strict=True):
        width = max(len(each.task) for each in result.costs)
        out.print(f"  {cost.task:<{width}}", *(f"{_percent(share):>5}" for share in row))


def _print_summary(variants: list["Variant"]) -> None:
    rows = []
    for variant in variants:
        runs = variant.runs
        interval = variant.difference_interval
        costs = [cost for run in runs for cost in run.costs]
        lost = [points for run in runs for points in run.points_lost.values()]
        within = f" ({100 * interval[0]:+.1f} to {100 * interval[1]:+.1f})" if interval else ""
        row = (
            variant.name,
            _percent(variant.final_accuracy),
            "" if variant is variants[0] else f"{100 * variant.difference:+.1f}{within}",
            f"{mean(lost):.1f}" if lost else "",
            f"{sum(cost.training_seconds for cost in costs) / len(runs):.0f}",
            str(max(cost.peak_memory_mb for cost in costs)),
            f"{mean(cost.stored_bytes for cost in costs) / 1000:.0f}",
        )
        rows.append(row)
    header = ("", "% right", "Against the first", "Lost", "Seconds", "Peak MB", "kB a task")
    print_table(header, rows)
    first = variants[0].runs[0]
    out.print(
        f"% right is of {first.test_photos} {first.split} photos, when all labels compete. Lost "
        "is how many points an old task lost on average, among its own labels."
    )
