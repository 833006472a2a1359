"""`ebll bench paper`"""

import json
import tempfile
from pathlib import Path
from statistics import mean
from typing import TYPE_CHECKING, Annotated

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
from ebll_ros.settings.training import METHODS, TrainingSettings

if TYPE_CHECKING:
    from ebll_bench.paper.summary import Summary

_METHODS = ("finetune", "l2", "ewc", "lwf", "ebll", "ebll-separate")
_SETTINGS = {
    # As in the paper.
    "recipe": "paper",
    "optimiser": "sgd",
    "trained_stages": 10,
    "embedding": "last_stage",
    "distillation": 1,
    "alpha": 0.01,
    # Small enough for a CPU.
    "backbone": "resnet18.a1_in1k",
    "image_size": 96,
    "views": 4,
    "epochs": 1,
    "fisher_samples": 200,
    # Chosen on validation photos.
    "learning_rate": 0.02,
    "l2_lambda": 1,
    "ewc_lambda": 100,
}


def command(
    old: Annotated[Path, typer.Argument(help="The first task: {train,test}/LABEL/.")],
    new: Annotated[Path, typer.Argument(help="The second task, in the same layout.")],
    method: Annotated[
        list[str] | None,
        typer.Option(help="Repeat it for each method to run.", show_default=", ".join(_METHODS)),
    ] = None,
    seeds: Annotated[int, typer.Option(min=1, help="Runs of each method.")] = 3,
    validation: ValidationFlag = False,
    resume: Annotated[
        Path | None, typer.Option(metavar="FOLDER", help="Keep finished work here, and reuse it.")
    ] = None,
    plot: PlotOption = None,
    settings: SetOption = None,
    as_json: JsonFlag = False,
) -> None:
    """Train the whole network on two tasks in turn, as in the EBLL paper, and compare methods.

    The first task gets at most one epoch, two views and a learning rate of 0.01, whatever is set.
    """
    methods = list(dict.fromkeys(method or _METHODS))
    check_names(methods, METHODS, "method")
    values = _SETTINGS | overrides(settings, ModelSettings, TrainingSettings)
    check_plot(plot)

    from ebll_bench.accuracy.problem import load, problem_of
    from ebll_bench.paper.experiment import Experiment, MethodRun
    from ebll_bench.paper.summary import summarise
    from ebll_ros.images.errors import describe_skipped

    with progress_bars() as progress, tempfile.TemporaryDirectory(prefix="ebll-bench-") as scratch:
        sets = {"old": load(old, validation, progress), "new": load(new, validation, progress)}
        warn(describe_skipped([each for dataset in sets.values() for each in dataset.skipped]))
        experiment = Experiment(problem_of(sets, None, 0), resume or Path(scratch), progress)
        runs: dict[str, list[MethodRun]] = {name: [] for name in methods}
        first = TrainingSettings.pick(values).seed
        for seed in range(first, first + seeds):
            for name in methods:
                try:
                    runs[name].append(experiment.run(values | {"method": name, "seed": seed}))
                except EbllError as error:
                    raise EbllError(f"{name}, with seed {seed}: {error}") from error
    summaries = summarise(runs)
    if as_json:
        out.print(json.dumps({"methods": [each.model_dump(mode="json") for each in summaries]}))
    else:
        _print(summaries)
    if plot:
        from ebll_bench.paper.plot import save_plot

        save_plot(summaries, plot)


def _print(summaries: list["Summary"]) -> None:
    header = ("", "Points lost", "Against lwf", "New task, %", "Moved", "CPU s")
    rows = (
        (
            each.method,
            *(str(x or "") for x in (each.lost, each.lost_against_lwf, each.new)),
            f"{each.moved[:, -1].mean():.0f}%",
            f"{mean(run.cpu_seconds for run in each.runs):.0f}",
        )
        for each in summaries
    )
    print_table(header, rows)
    out.print(
        f"The old task was {summaries[0].old_before}% right before. Intervals are 95%, over seeds. "
        "CPU s is of the new task's training."
    )
    for each in summaries:
        terms = each.runs[0].gradient_shares
        shares = (f"{x} {mean(run.gradient_shares[x] for run in each.runs):.1%}" for x in terms)
        if len(terms) > 1:
            out.print(f"{each.method}: the terms' shares of the gradient are {', '.join(shares)}.")
        codes = [run.code for run in each.runs if run.code]
        if codes:
            out.print(
                f"{each.method}: from its code alone, the old task is "
                f"{mean(x.accuracy for x in codes):.1%} right, and "
                f"{mean(x.variance_explained for x in codes):.0%} of its variance is kept."
            )
