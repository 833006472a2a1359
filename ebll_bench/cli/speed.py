"""`ebll bench speed`"""

import json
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
    warn,
)
from ebll_ros.settings.base import check_names

_PARTS = ("latency", "objects", "load", "teaching", "launch", "loop")


def command(
    only: Annotated[
        list[str] | None,
        typer.Option(
            help="Run only this part; may be repeated. latency: against other nodes. "
            "objects: following and searching, also in large frames. "
            "load: serving while a lesson trains. teaching: a new object's first right answer, "
            "with 100 labels. launch: the first answer after a start. loop: training throughput. "
            "accuracy: the engine against fp32, with --data."
        ),
    ] = None,
    data: Annotated[
        list[Path] | None,
        typer.Option(
            help="Photos in {train,test}/LABEL/, on which int8 and the like are compared with fp32."
        ),
    ] = None,
    detector: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE",
            exists=True,
            dir_okay=False,
            help="A YOLO11 network as ONNX, with which the part objects is compared.",
        ),
    ] = None,
    quick: Annotated[
        bool, typer.Option("--quick", help="Few frames: shows that everything works, not how fast.")
    ] = False,
    large_buffers: Annotated[
        bool, typer.Option(help="The camera uses config/large_images.xml, for every node.")
    ] = True,
    settings: SetOption = None,
    as_json: JsonFlag = False,
) -> None:
    """Time the classifier against plain torch, onnxruntime and OpenVINO nodes, and as it learns.

    OpenVINO's own int8 is included if the optional package nncf is installed.
    """
    from ebll_ros.sources.folders.datasets import read_dataset

    check_names(only or (), (*_PARTS, "accuracy"), "part")
    if "accuracy" in (only or ()) and not data:
        raise typer.BadParameter("The accuracy part needs --data.")
    values = node_overrides(settings, reserved=("cameras", "use_detections", "promotion"))
    datasets = {folder.resolve().name: read_dataset(folder) for folder in data or ()}
    with needing_own_nodes():
        from ebll_bench.speed.run import QUICK, SpeedSetup, run_benchmark

    setup = (QUICK if quick else SpeedSetup())._replace(
        large_buffers=large_buffers, detector=detector and detector.resolve()
    )
    with progress_bars() as progress:
        result = run_benchmark(only or _PARTS, datasets, values, setup, progress)
    warn(f"{name} is left out. {why}" for name, why in result.get("peers_left_out", {}).items())
    if as_json:
        out.print(json.dumps(result))
    else:
        _print(result)


def _print(result: dict[str, Any]) -> None:
    machine = result["machine"]
    out.print(
        f"{result['backbone']} at {result['image_size']} px, {result['threads']} of "
        f"{machine['cores']} cores of {machine['cpu']}, {machine['gpu'] or 'no GPU'}."
    )
    if "latency" in result:
        out.print(f"Our engine: {result['engine']}.")
        rows = (
            (name.replace("_", " "), *(f"{each:.2f}" for each in times.values()))
            for name, times in result["latency"].items()
        )
        print_table(("Milliseconds", "p25", "Median", "p75", "p99"), rows)
        stages = (f"{name.replace('_', ' ')} {ms:.2f}" for name, ms in result["stages_ms"].items())
        out.print(f"Ours, by stage: {', '.join(stages)}.")
        for name, agreement in result["int8_peers"].items():
            out.print(
                f"{name.replace('_', ' ')}: features are {agreement['feature_error']:.1%} from "
                f"fp32, and {agreement['same_best_guess']:.1%} of best guesses are the same."
            )
    if objects := result.get("objects"):
        rival = (
            f" The detector's node takes {x['median_ms']:.1f}."
            if (x := objects.get("detector"))
            else ""
        )
        out.print(
            f"objects has {objects['objects_found']} of {objects['objects_shown']} moving objects, "
            f"after {objects['idle']['median_ms']:.1f} ms.{rival} A whole search takes "
            f"{objects['search_ms']['ours']:.0f} ms."
        )
    if launch := result.get("launch"):
        out.print(f"The first answer comes {launch['median_s']:.2f} s after the nodes' launch.")
    if load := result.get("under_load"):
        rates = load["lesson_frames_per_second"]
        out.print(
            f"Training takes {rates['while_serving']} lesson frames a second while serving at "
            f"{load['rate_hz']} Hz, and {rates['alone']} alone."
        )
    print_targets(result["targets"])
