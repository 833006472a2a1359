"""`ebll report`"""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from ebll_ros.cli.common import (
    JsonFlag,
    SetOption,
    TopicOption,
    open_version,
    out,
    overrides,
    progress_bars,
    warn,
)
from ebll_ros.cli.target import StoreOrNodes, folder_of, refuse_settings, running
from ebll_ros.errors import EbllError
from ebll_ros.settings.serving import FALSE_NAMES, UnknownSettings

if TYPE_CHECKING:
    from ebll_ros.evaluation.reports.report import Report
    from ebll_ros.store.store import Store


def command(
    store: StoreOrNodes,
    data: Annotated[
        Path | None,
        typer.Option(
            help="A labelled folder or bag, scenes with boxes, or a YOLO, COCO or Pascal VOC "
            "folder, to score in place of the holdout."
        ),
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
    ] = FALSE_NAMES,
    settings: SetOption = None,
    as_json: JsonFlag = False,
) -> None:
    """Show accuracy by task and condition, and how well objects are found in scenes."""
    from ebll_ros.evaluation import version_reports
    from ebll_ros.evaluation.reports.terminal import print_report

    if data and stress:
        raise EbllError("--stress works on the holdout, so it cannot be used with --data.")
    if folder := folder_of(store):
        report = _report_here(folder, data, topic, stress, version, false_names, settings)
    else:
        refuse_settings(settings)
        if false_names != FALSE_NAMES:
            raise EbllError("--false-names needs a store's folder, and not running nodes.")
        with running(store).connect() as client:
            if data:
                report = client.evaluate(data, version=version, image_topic=topic)
            else:
                report = client.report(version, "stress" if stress else "holdout")
    for form, path in (("html", html), ("csv", csv)):
        if path:
            path.write_bytes(version_reports.FORMS[form](report).encode())
    if as_json:
        out.print(report.model_dump_json(exclude={"boxes": {"mistakes": {"__all__": {"picture"}}}}))
    else:
        print_report(report, out)


def _report_here(
    folder: "Store",
    data: Path | None,
    topic: str,
    stress: bool,
    version: int,
    false_names: float,
    settings: list[str] | None,
) -> "Report":
    from ebll_ros.evaluation import version_reports
    from ebll_ros.evaluation.evaluator import Evaluator
    from ebll_ros.evaluation.found_boxes import BoxFinder
    from ebll_ros.images.errors import describe_skipped
    from ebll_ros.progress import counted
    from ebll_ros.settings.pixels import PixelSettings
    from ebll_ros.sources.annotated.scenes import scenes_in
    from ebll_ros.sources.frames import open_test_source

    values = overrides(settings, UnknownSettings, PixelSettings)
    strictness = UnknownSettings.pick(values).strictness
    chosen = open_version(folder, version)
    with progress_bars() as progress:
        if stress:
            return version_reports.stress_report(folder, chosen, strictness, progress)
        if not data:
            finder = BoxFinder(Evaluator(folder))
            return version_reports.holdout_report(folder, chosen, strictness, finder, progress)
        pixel_range = PixelSettings.pick(values).range_or(chosen.manifest.pixel_range)
        marked = scenes_in(data)
        report = None
        if not (marked and marked.is_all_of(data)):
            source = open_test_source(data, topic)
            frames = counted(source.frames(pixel_range), "scoring", source.total, progress)
            report = version_reports.evaluate(
                folder, chosen, frames, str(data), strictness, false_names
            )
            warn([*source.warnings, *describe_skipped(source.skipped)])
        if marked:
            scenes = counted(marked.scenes(pixel_range), "searching", len(marked.names), progress)
            report = version_reports.with_boxes(
                report, folder, chosen, scenes, str(data), strictness, marked.notes
            )
    assert report
    return report
