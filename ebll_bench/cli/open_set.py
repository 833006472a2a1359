"""`ebll bench unknown`"""

import tempfile
from pathlib import Path
from typing import Annotated

import typer

from ebll_bench.cli.common import DataArgument, ValidationFlag
from ebll_ros.cli.common import JsonFlag, SetOption, out, overrides, progress_bars, warn
from ebll_ros.settings.model import ModelSettings
from ebll_ros.settings.serving import UnknownSettings
from ebll_ros.settings.training import TrainingSettings


def command(
    data: DataArgument,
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
    values = overrides(settings, ModelSettings, TrainingSettings, UnknownSettings)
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
