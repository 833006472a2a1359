"""`ebll bench paper`"""

import json
import tempfile
from pathlib import Path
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

_METHODS = ("finetune", "lwf", "ebll", "ebll-separate")
_SETTINGS = {
    # As in the paper and its released code.
    "recipe": "paper",
    "distillation": 1,
    "alpha": 0.1,
    # These two make the backbone's fully connected layer the shared layers T.
    "keep_imagenet": True,
    "split": "last_stage",
    # Small enough for a CPU.
    "image_size": 64,
    "trained_stages": 5,
    "views": 4,
    "epochs": 8,
    "learning_rate": 0.004,
    "fisher_samples": 200,
    "l2_lambda": 1,
    "ewc_lambda": 100,
}


def command(
    old: Annotated[Path, typer.Argument(help="The first task: {train,test}/LABEL/, or LABEL/.")],
    new: Annotated[Path, typer.Argument(help="The second task.")],
    later: Annotated[list[Path] | None, typer.Argument(help="Any further tasks.")] = None,
    method: Annotated[
        list[str] | None,
        typer.Option(help="Repeat it for each method to run.", show_default=", ".join(_METHODS)),
    ] = None,
    seeds: Annotated[int, typer.Option(min=1, help="Runs of each method.")] = 6,
    validation: ValidationFlag = False,
    resume: Annotated[
        Path | None, typer.Option(metavar="FOLDER", help="Keep finished runs here, and reuse them.")
    ] = None,
    plot: PlotOption = None,
    settings: SetOption = None,
    as_json: JsonFlag = False,
) -> None:
    """Train a network on tasks in turn, as in the EBLL paper, and compare what methods forget."""
    methods = list(dict.fromkeys(method or _METHODS))
    check_names(methods, [each for each in METHODS if each != "ebll-rehearsal"], "method")
    values = _SETTINGS | overrides(settings, ModelSettings, TrainingSettings)
    check_plot(plot)

    import torch

    from ebll_bench.paper.experiment import Experiment, MethodRun
    from ebll_bench.paper.summary import summarise
    from ebll_bench.paper.tasks import photos_of
    from ebll_ros.images.errors import describe_skipped

    # Saturated codes have tiny gradients, on which a CPU is many times slower.
    torch.set_flush_denormal(True)
    network, training = ModelSettings.pick(values), TrainingSettings.pick(values)
    with progress_bars() as progress, tempfile.TemporaryDirectory(prefix="ebll-bench-") as scratch:
        sets = [photos_of(each, validation, progress) for each in (old, new, *(later or ()))]
        warn(describe_skipped([each for dataset in sets for each in dataset.skipped]))
        experiment = Experiment(sets, network, training, resume or Path(scratch), progress)
        runs: dict[str, list[MethodRun]] = {name: [] for name in methods}
        for seed in range(training.seed, training.seed + seeds):
            for name in methods:
                own = TrainingSettings.pick(values | {"method": name, "seed": seed})
                try:
                    runs[name].append(experiment.run(own))
                except EbllError as error:
                    raise EbllError(f"{name}, with seed {seed}: {error}") from error
    after_two, after_all = summarise(runs, 2), summarise(runs, len(sets))
    if as_json:
        parts = {"methods": after_all, "after_two_tasks": after_two}
        dumped = {key: [x.model_dump(mode="json") for x in each] for key, each in parts.items()}
        out.print(json.dumps(dumped))
    else:
        for each in (after_two, after_all) if later else (after_two,):
            _print(each)
    if plot:
        from ebll_bench.paper.plot import save_plot

        save_plot(after_two, plot)


def _print(summaries: list["Summary"]) -> None:
    out.print(f"After {summaries[0].tasks} tasks, with 95% intervals over the seeds:")
    header = ("", "Points lost", "Against lwf", "New task, %", "All tasks, %", "Against lwf")
    rows = (
        (x.method, x.lost, x.lost_against_lwf, x.new, x.accuracy, x.accuracy_against_lwf)
        for x in summaries
    )
    print_table(header, ([str(cell or "") for cell in row] for row in rows))
