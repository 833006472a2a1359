"""`ebll doctor`: checks the installation and the camera."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated

import typer
from rich.text import Text

from ebll_ros.cli.common import JsonFlag, SetOption, out, overrides
from ebll_ros.findings import Finding

_COLOURS = {"ok": "green", "warning": "yellow", "problem": "bold red"}


def command(
    topic: Annotated[
        str, typer.Option(help="The camera's topic. Default: what a running classifier reads.")
    ] = "",
    store: Annotated[
        Path | None, typer.Option(help="The model store's folder. Default: that of the nodes.")
    ] = None,
    wait: Annotated[
        float,
        typer.Option(
            min=0.1, max=600, help="Seconds to wait for discovery, and again for an image."
        ),
    ] = 2.0,
    settings: SetOption = None,
    as_json: JsonFlag = False,
) -> None:
    """Check libraries, GPU, weights, disk, ROS and the camera, and say how to fix each."""
    findings = []
    for finding in _run_checks(topic, store, wait, settings):
        findings.append(finding)
        if not as_json:
            status = (f"{finding.status:8}", _COLOURS[finding.status])
            out.print(Text.assemble(status, f"{finding.check:13}{finding.message}"))
            if finding.fix:
                out.print(f"{'':21}Fix: {finding.fix}")
    healthy = all(finding.status != "problem" for finding in findings)
    if as_json:
        out.print(json.dumps({"ok": healthy, "findings": [each._asdict() for each in findings]}))
    raise typer.Exit(0 if healthy else 1)


def _run_checks(
    topic: str, folder: Path | None, wait: float, settings: list[str] | None
) -> Iterator[Finding]:
    from ebll_ros.cli import diagnostics
    from ebll_ros.settings.model import ModelSettings
    from ebll_ros.settings.nodes import StoreSettings
    from ebll_ros.settings.training import TrainingSettings
    from ebll_ros.store.store import Store

    values = overrides(settings, ModelSettings, TrainingSettings)
    model = ModelSettings.pick(values)
    store = Store(folder or StoreSettings().store)
    libraries = {name: diagnostics.check_library(name) for name in diagnostics.LIBRARIES}
    yield from libraries.values()
    usable = {name for name, finding in libraries.items() if finding.status == "ok"}
    if "torch" in usable:
        yield diagnostics.check_gpu()
    if store.exists():
        yield diagnostics.check_store(store)
    elif "timm" in usable:
        yield diagnostics.check_first_weights(model)
    if "timm" in usable:
        yield diagnostics.check_segmenter(TrainingSettings.pick(values))
    yield diagnostics.check_disk(store)
    if "cv2" in usable:
        yield from _run_ros_checks(topic, wait, store.pixel_range())


def _run_ros_checks(
    topic: str, wait: float, pixel_range: tuple[int, int] | None
) -> Iterator[Finding]:
    try:
        from ebll_ros.nodes.client.probe import check_ros
    except ImportError as error:
        yield Finding(
            "ros",
            "problem" if topic else "warning",
            f"ROS 2 cannot be imported ({error}). Photo and bag commands work without it.",
            "For the nodes: source /opt/ros/DISTRO/setup.bash, with the Python of that ROS. "
            "With no ROS installed: scripts/env ebll doctor, in the checkout.",
        )
    else:
        yield from check_ros(topic, wait, pixel_range)
