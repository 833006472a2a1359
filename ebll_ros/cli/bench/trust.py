"""`ebll bench unknown`, `gate` and `conditions`: how far the nodes' own judgements hold."""

import json
import tempfile
from pathlib import Path
from statistics import median
from typing import Annotated

import typer
from rich.table import Table

from ebll_ros.cli.common import (
    JsonFlag,
    SetOption,
    ValidationFlag,
    out,
    overrides,
    progress_bars,
    warn,
)
from ebll_ros.settings.gate import GateSettings
from ebll_ros.settings.lessons import LessonSettings
from ebll_ros.settings.model import ModelSettings
from ebll_ros.settings.serving import UnknownSettings
from ebll_ros.settings.training import TrainingSettings

Data = Annotated[Path, typer.Argument(help="Photos in {train,test}/LABEL/, or OpenLORIS.")]
_GROUPS = (ModelSettings, TrainingSettings, UnknownSettings)


def unknown(
    data: Data,
    known: Annotated[int, typer.Option(min=1, help="Labels to teach. The rest are strangers.")],
    trials: Annotated[int, typer.Option(min=1, help="Each teaches other labels.")] = 1,
    validation: ValidationFlag = False,
    settings: SetOption = None,
    as_json: JsonFlag = False,
) -> None:
    """Teach some of the labels, and see whether the others read as unknown."""
    values = overrides(settings, *_GROUPS)
    from ebll_ros.benchmarks.accuracy.problem import load
    from ebll_ros.benchmarks.accuracy.unknown import measure_unknown
    from ebll_ros.images.errors import describe_skipped

    with progress_bars() as progress, tempfile.TemporaryDirectory(prefix="ebll-bench-") as scratch:
        dataset = load(data, validation, progress)
        found = measure_unknown(dataset, known, trials, values, Path(scratch), progress)
    warn(describe_skipped(dataset.skipped))
    out.print(
        found.model_dump_json()
        if as_json
        else f"AUROC {found.auroc:.3f}. With 95% of known photos accepted, "
        f"{found.refused_at_95_accepted:.1%} of strangers are refused.\n"
        f"At the set strictness, {found.accepted:.1%} are accepted and {found.refused:.1%} refused."
    )


def gate(
    data: Data,
    tasks: Annotated[
        int | None, typer.Option(help="Tasks to deal the labels into.", show_default="5")
    ] = None,
    validation: ValidationFlag = False,
    settings: SetOption = None,
    as_json: JsonFlag = False,
) -> None:
    """Put good and damaged trainings before the gate, and count what it accepts."""
    values = overrides(settings, *_GROUPS, GateSettings, LessonSettings)
    from ebll_ros.benchmarks.accuracy.gate import KINDS, measure_gate
    from ebll_ros.benchmarks.accuracy.problem import load, problem_of
    from ebll_ros.images.errors import describe_skipped

    with progress_bars() as progress, tempfile.TemporaryDirectory(prefix="ebll-bench-") as scratch:
        dataset = load(data, validation, progress)
        problem = problem_of({data.name: dataset}, tasks, TrainingSettings.pick(values).seed)
        trials = list(measure_gate(problem, values, Path(scratch), progress))
    warn(describe_skipped(dataset.skipped))
    if as_json:
        out.print(json.dumps({"trials": [each.model_dump() for each in trials]}))
        return
    table = Table("Training", "Accepted", "Median points on test", "Worst that was accepted")
    for kind in KINDS:
        mine = [each for each in trials if each.kind == kind]
        points = [each.points for each in mine if each.points is not None]
        passed = [each.points for each in mine if each.accepted and each.points is not None]
        table.add_row(
            kind,
            f"{len(passed)} of {len(mine)}",
            f"{median(points):+.1f}" if points else "",
            f"{min(passed):+.1f}" if passed else "",
        )
    out.print(table)


def conditions(data: Data, as_json: JsonFlag = False) -> None:
    """Count how often a condition that is estimated from a test photo agrees with its given one."""
    from ebll_ros.benchmarks.conditions import measure_agreement
    from ebll_ros.sources.folders.datasets import read_dataset

    dataset = read_dataset(data)
    with progress_bars() as progress:
        found = measure_agreement(dataset.test or dataset.train, progress)
    if as_json:
        out.print(json.dumps({factor: each.model_dump() for factor, each in found.items()}))
        return
    for factor, each in found.items():
        out.print(f"{factor}: {each.agreement:.1%} of {each.frames} photos agree.")
