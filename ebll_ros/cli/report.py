"""`ebll report`"""

from pathlib import Path
from typing import Annotated

import typer

from ebll_ros.cli.common import (
    JsonFlag,
    SetOption,
    StoreArgument,
    TopicOption,
    open_version,
    out,
    overrides,
    progress_bars,
    warn,
)
from ebll_ros.errors import EbllError


def command(
    store: StoreArgument,
    data: Annotated[
        Path | None,
        typer.Option(help="A labelled folder or bag to score, in place of the holdout."),
    ] = None,
    topic: TopicOption = "",
    stress: Annotated[
        bool, typer.Option("--stress", help="Dim, hide, shrink and clutter the holdout.")
    ] = False,
    version: Annotated[int, typer.Option(min=0, help="0: the live one.")] = 0,
    html: Annotated[Path | None, typer.Option(help="Also write one self-contained page.")] = None,
    csv: Annotated[Path | None, typer.Option(help="Also write the cells as CSV.")] = None,
    false_names: Annotated[
        float,
        typer.Option(
            min=0,
            max=1,
            help="With --data, suggest a strictness that names at most this share of the "
            "strangers and empty scenes in it.",
        ),
    ] = 0.05,
    settings: SetOption = None,
    as_json: JsonFlag = False,
) -> None:
    """Show accuracy by task and condition."""
    from ebll_ros.evaluation import survey
    from ebll_ros.evaluation.reports.terminal import print_report
    from ebll_ros.images.errors import describe_skipped
    from ebll_ros.progress import counted
    from ebll_ros.settings.pixels import PixelSettings
    from ebll_ros.settings.serving import UnknownSettings
    from ebll_ros.sources.frames import open_test_source
    from ebll_ros.store.store import Store

    if data and stress:
        raise EbllError("--stress works on the holdout, so it cannot be used with --data.")
    values = overrides(settings, UnknownSettings, PixelSettings)
    strictness = UnknownSettings.pick(values).strictness
    folder = Store(store)
    chosen = open_version(folder, version)
    with progress_bars() as progress:
        if data:
            source = open_test_source(data, topic)
            pixel_range = PixelSettings.pick(values).range_or(chosen.manifest.pixel_range)
            frames = counted(source.frames(pixel_range), "scoring", source.total, progress)
            report = survey.evaluate(folder, chosen, frames, str(data), strictness, false_names)
            warn([*source.warnings, *describe_skipped(source.skipped)])
        elif stress:
            report = survey.stress_report(folder, chosen, strictness, progress)
        else:
            report = survey.stored_report(chosen)
    for form, path in (("html", html), ("csv", csv)):
        if path:
            path.write_bytes(survey.FORMS[form](report).encode())
    if as_json:
        out.print(survey.FORMS["json"](report))
    else:
        print_report(report, out)
