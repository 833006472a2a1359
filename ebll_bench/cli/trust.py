"""`ebll bench unknown`, `gate` and `conditions`: how reliable the nodes' own judgements are."""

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
    known: Annotated[
        int,
        typer.Option(min=1, help="How many labels to teach. The others should read as unknown."),
    ],
    trials: Annotated[
        int, typer.Option(min=1, help="Repeat this often, with other labels taught.")
    ] = 1,
    validation: ValidationFlag = False,
    settings: SetOption = None,
    as_json: JsonFlag = False,
) -> None:
    """Teach some of the labels, and see whether the others read as unknown."""
    values = overrides(settings, *_GROUPS)
    from ebll_bench.accuracy.problem import load
    from ebll_bench.open_set import measure_unknown
    from ebll_ros.images.errors import describe_skipped

    with progress_bars() as progress, tempfile.TemporaryDirectory(prefix="ebll-bench-") as scratch:
        dataset = load(data, validation, progress)
        found = measure_unknown(dataset, known, trials, values, Path(scratch), progress)
    warn(describe_skipped(dataset.skipped))
    out.print(
        found.model_dump_json()
        if as_json
        else f"AUROC {found.auroc:.3f}. With 95% of known photos accepted, "
        f"{found.refused_at_95_accepted:.1%} of never-taught photos read as unknown.\n"
        f"At the current strictness, {found.accepted:.1%} of known photos are accepted, and "
        f"{found.refused:.1%} of never-taught photos read as unknown."
    )


def gate(
    data: Data,
    tasks: Annotated[
        int | None, typer.Option(help="Split the labels into this many tasks.", show_default="5")
    ] = None,
    validation: ValidationFlag = False,
    settings: SetOption = None,
    as_json: JsonFlag = False,
) -> None:
    """Submit good and damaged candidates to the gate, and count its mistakes."""
    values = overrides(settings, *_GROUPS, GateSettings, LessonSettings)
    from ebll_bench.accuracy.problem import load, problem_of
    from ebll_bench.gate import (
        DAMAGED_KINDS,
        GOOD_KINDS,
        count_verdicts,
        measure_gate,
    )
    from ebll_ros.images.errors import describe_skipped

    with progress_bars() as progress, tempfile.TemporaryDirectory(prefix="ebll-bench-") as scratch:
        dataset = load(data, validation, progress)
        problem = problem_of({data.name: dataset}, tasks, TrainingSettings.pick(values).seed)
        trials = list(measure_gate(problem, values, Path(scratch), progress))
    warn(describe_skipped(dataset.skipped))
    kinds = {kind: count_verdicts(trials, kind) for kind in (*DAMAGED_KINDS, *GOOD_KINDS)}
    damaged, good = count_verdicts(trials, *DAMAGED_KINDS), count_verdicts(trials, *GOOD_KINDS)
    if as_json:
        figures = {
            "damaged": damaged.model_dump(),
            "good": good.model_dump(),
            "kinds": {kind: counts.model_dump() for kind, counts in kinds.items()},
            "trials": [each.model_dump() for each in trials],
        }
        out.print(json.dumps(figures))
        return
    table = Table(
        "Candidate", "Accepted", "Failed before the gate", "Median points", "Worst accepted"
    )
    for kind, counts in kinds.items():
        mine = [each for each in trials if each.kind == kind]
        points = [each.points for each in mine if each.points is not None]
        passed = [each.points for each in mine if each.accepted and each.points is not None]
        table.add_row(
            kind,
            f"{counts.accepted} of {counts.judged}",
            str(counts.failed_before_gate),
            f"{median(points):+.1f}" if points else "",
            f"{min(passed):+.1f}" if passed else "",
        )
    out.print(table)
    out.print(
        "Points are a candidate's gain in % right on the test photos, over the live version.\n"
        f"The gate accepted {damaged.accepted} of {damaged.judged} damaged candidates, and "
        f"refused {good.refused} of {good.judged} good ones."
    )


def conditions(data: Data, as_json: JsonFlag = False) -> None:
    """Count how often the conditions estimated from test photos match the data set's own."""
    from ebll_bench.conditions import measure_agreement
    from ebll_ros.sources.folders.datasets import read_dataset

    dataset = read_dataset(data)
    with progress_bars() as progress:
        found = measure_agreement(dataset.test or dataset.train, progress)
    if as_json:
        out.print(json.dumps({factor: each.model_dump() for factor, each in found.items()}))
        return
    for factor, each in found.items():
        out.print(f"{factor}: {each.agreement:.1%} of {each.frames} photos agree.")
