"""`ebll bench fleet`"""

import json
import os
import tempfile
from pathlib import Path
from typing import Annotated, Any

import typer

from ebll_bench.cli.common import (
    node_overrides,
    print_targets,
)
from ebll_ros.cli.common import (
    JsonFlag,
    SetOption,
    needing_own_nodes,
    out,
    print_table,
    progress_bars,
)
from ebll_ros.errors import EbllError
from ebll_ros.settings.base import check_names

_NEEDING_NAMESPACES = ("lossy-link", "slow-link", "discovery-server")
_PARTS = ("faults", *_NEEDING_NAMESPACES, "delivery", "scale", "merge")


def command(
    robots: Annotated[int, typer.Option(min=1, max=16, help="Robots under faults.")] = 4,
    lessons: Annotated[
        int | None,
        typer.Option(min=1, max=100, help="Lessons under faults.", show_default="5 for each robot"),
    ] = None,
    labels: Annotated[
        int,
        typer.Option(min=1, max=120, help="Labels that the store knows for delivery and scale."),
    ] = 100,
    rounds: Annotated[
        int, typer.Option(min=1, max=20, help="Lessons for delivery, and for slow-link.")
    ] = 5,
    replicas: Annotated[
        int, typer.Option(min=2, max=200, help="The most replicas, at about 130 MB of memory each.")
    ] = 50,
    data: Annotated[
        Path | None, typer.Option(help="A data set with train/ and test/, whose halves to merge.")
    ] = None,
    only: Annotated[
        list[str] | None,
        typer.Option(metavar="PART", help=f"One of {', '.join(_PARTS)}. Repeatable."),
    ] = None,
    work: Annotated[
        Path | None, typer.Option(help="Keep the halves' stores here, so that a run can resume.")
    ] = None,
    settings: SetOption = None,
    as_json: JsonFlag = False,
) -> None:
    """Run a workstation and its robots under faults. Time versions, and score a merge."""
    from ebll_bench.fleet.merge import halves_of, measure_merge
    from ebll_ros.child import usable_cores
    from ebll_ros.engines.machine import cpu_name
    from ebll_ros.simulation.network import enter_private_network, is_private

    values = node_overrides(settings)
    check_names(only or (), _PARTS, "part")
    if only and "merge" in only and not data:
        raise EbllError("The part merge needs --data.")
    parts = only or list(_PARTS)
    halves = halves_of(data, values) if data and "merge" in parts else None
    with needing_own_nodes():
        from ebll_bench.fleet.run import FleetSetup, run_with_nodes, targets

    if not is_private():
        _download(values, bool(halves))
        enter_private_network()
    if not is_private():
        if set(only or ()) & set(_NEEDING_NAMESPACES):
            raise EbllError(
                "A link is simulated with network namespaces, which cannot be made here."
            )
        parts = [each for each in parts if each not in _NEEDING_NAMESPACES]
    result: dict[str, Any] = {
        "machine": {"cpu": cpu_name(), "cores": usable_cores()},
        "network": "namespaces" if is_private() else "loopback",
        "robots": robots,
    }
    with progress_bars() as progress, tempfile.TemporaryDirectory(prefix="ebll-fleet-") as folder:
        setup = FleetSetup(robots, lessons or 5 * robots, labels, rounds, replicas)
        result |= run_with_nodes(parts, setup, Path(folder), values, progress)
        if halves:
            result["merge"] = measure_merge(halves, work or Path(folder), values, progress)
    result["targets"] = [each._asdict() for each in targets(result)]
    if as_json:
        out.print(json.dumps(result))
    else:
        _print(result)


def _download(values: dict[str, Any], with_segmenter: bool) -> None:
    """Now, since nothing can be reached from the private network."""
    from ebll_ros.masks.segmenter import Segmenter
    from ebll_ros.model.create import new_model
    from ebll_ros.settings.model import ModelSettings
    from ebll_ros.settings.training import TrainingSettings

    new_model(ModelSettings.pick(values))
    segmenter = TrainingSettings.pick(values).segmenter
    if segmenter and (with_segmenter or "segmenter" in values):
        Segmenter(segmenter)
    os.environ["HF_HUB_OFFLINE"] = "1"


def _print(result: dict[str, Any]) -> None:
    machine = result["machine"]
    out.print(f"On {machine['cores']} cores of {machine['cpu']}, linked by {result['network']}.")
    if "faults" in result:
        faults = ", ".join(f"{name} {count}" for name, count in result["faults"].items())
        out.print(
            f"{result['lessons_reported_live']} of {result['lessons']} lessons went live, after "
            f"{len(result['failed_attempts'])} failed attempts. Faults: {faults}."
        )
    if "model_bytes" in result:
        out.print(
            f"MB: the model {result['model_bytes'] / 1e6:.1f}, "
            f"a quick version {result['quick_version_bytes'] / 1e6:.1f}, "
            f"a trained one {result['trained_version_bytes'] / 1e6:.1f}."
        )
    if lossy := result.get("lossy_link"):
        rates = ", ".join(f"{x} at {loss}" for loss, x in lossy["transfer_kb_per_s"].items())
        out.print(f"kB/s of a transfer, by the loss of packets: {rates}.")
    if slow := result.get("slow_link"):
        steps = ", ".join(f"{n} after {x} s" for n, x in slow["seconds_until_version"].items())
        out.print(f"The robot at 1 Mbit/s had version {steps}.")
    if scale := result.get("scale"):
        header = [name.replace("_", " ") for name in scale["rows"][0]]
        print_table(header, ([*row.values()] for row in scale["rows"]))
    print_targets(result["targets"])
