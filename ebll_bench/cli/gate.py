"""`ebll bench gate`"""

import json
import tempfile
from pathlib import Path
from statistics import median
from typing import Annotated

import typer

from ebll_bench.cli.common import (
    DataArgument,
    ValidationFlag,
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
from ebll_ros.settings.gate import GateSettings
from ebll_ros.settings.lessons import LessonSettings
from ebll_ros.settings.model import ModelSettings
from ebll_ros.settings.serving import UnknownSettings
from ebll_ros.settings.training import TrainingSettings


def command(
    data: DataArgument,
    tasks: Annotated[
        int | None, typer.Option(help="Split the labels into this many tasks.", show_default="5")
    ] = None,
    validation: ValidationFlag = False,
    settings: SetOption = None,
    as_json: JsonFlag = False,
) -> None:
    """Submit good and damaged candidates to the gate, and count its mistakes."""
    values = overrides(
        settings, ModelSettings, TrainingSettings, UnknownSettings, GateSettings, LessonSettings
    )
    from ebll_bench.accuracy.problem import load, problem_of
    from ebll_bench.gate import DAMAGED_KINDS, GOOD_KINDS, count_verdicts, measure_gate
    from ebll_ros.images.errors import describe_skipped

    with progress_bars() as progress, tempfile.TemporaryDirectory(prefix="ebll-bench-") as scratch:
        dataset = load(data, validation, progress)
        problem = problem_of({data.name: dataset}, tasks, TrainingSettings.pick(values).seed)
        trials = list(measure_gate(problem, values, Path(scratch), progress))
    warn(describe_skipped(dataset.skipped))
    kinds = {kind: count_verdicts(trials, kind) for kind in (*DAMAGED_KINDS, *GOOD_KINDS)}
    damaged = count_verdicts(trials, *DAMAGED_KINDS)
    good = count_verdicts(trials, *GOOD_KINDS)
    if as_json:
        figures = {
            "damaged": damaged.model_dump(),
            "good": good.model_dump(),
            "kinds": {kind: counts.model_dump() for kind, counts in kinds.items()},
            "trials": [each.model_dump() for each in trials],
        }
        out.print(json.dumps(figures))
        return
    rows = []
    for kind, counts in kinds.items():
        mine = [each for each in trials if each.kind == kind]
        points = [each.points for each in mine if each.points is not None]
        passed = [each.points for each in mine if each.accepted and each.points is not None]
        row = (
            kind,
            f"{counts.accepted} of {counts.judged}",
            str(counts.failed_before_gate),
            f"{median(points):+.1f}" if points else "",
            f"{min(passed):+.1f}" if passed else "",
        )
        rows.append(row)
    header = ("Candidate", "Accepted", "Failed before the gate", "Median points", "Worst accepted")
    print_table(header, rows)
    out.print(
        "Points are a candidate's gain in % right on the test photos, over the live version.\n"
        f"The gate accepted {damaged.accepted} of {damaged.judged} damaged candidates, and "
        f"refused {good.refused} of {good.judged} good ones."
    )
