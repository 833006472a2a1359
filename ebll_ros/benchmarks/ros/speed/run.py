"""The parts of the benchmark in order, and each figure beside its target."""

import gc
import tempfile
from collections.abc import Collection, Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import cv2
from threadpoolctl import threadpool_limits

from ebll_ros.benchmarks.ros.speed.fidelity import measure_fidelity
from ebll_ros.benchmarks.ros.speed.latency import measure_latency
from ebll_ros.benchmarks.ros.speed.loop import measure_loop
from ebll_ros.benchmarks.ros.speed.teaching import await_engine, teach_labels
from ebll_ros.benchmarks.ros.speed.under_load import measure_under_load
from ebll_ros.benchmarks.ros.stopwatch import Stopwatch, drawn_messages
from ebll_ros.child import usable_cores
from ebll_ros.engines.machine import cpu_name, gpu_name
from ebll_ros.engines.plans import plans_for
from ebll_ros.progress import Progress
from ebll_ros.settings.model import ModelSettings
from ebll_ros.settings.serving import EngineSettings
from ebll_ros.simulation.stack import Stack
from ebll_ros.sources.folders.datasets import Dataset


class Setup(NamedTuple):
    labels: int = 10
    rounds: int = 14
    lesson_frames: int = 40
    idle_frames: int = 1000
    large_buffers: bool = True


def run_benchmark(
    parts: Collection[str],
    data: Mapping[str, Dataset],
    values: dict[str, Any],
    setup: Setup,
    progress: Progress,
) -> dict[str, Any]:
    model, settings = ModelSettings.pick(values), EngineSettings.pick(values)
    plans_for(settings)
    result: dict[str, Any] = {
        "machine": {"cpu": cpu_name(), "cores": usable_cores(), "gpu": gpu_name()},
        "backbone": model.backbone,
        "image_size": model.image_size,
        "threads": settings.threads,
    }
    cv2.setNumThreads(1)
    with tempfile.TemporaryDirectory(prefix="ebll-speed-") as name, threadpool_limits(1):
        scratch = Path(name)
        if {"latency", "load"} & set(parts):
            result |= _with_nodes(parts, scratch, values, setup, progress)
        if "loop" in parts:
            result["training_loop"] = measure_loop(values, setup.lesson_frames, scratch, progress)
        for index, (title, dataset) in enumerate(data.items()):
            measured = measure_fidelity(dataset, scratch / f"data{index}", values, progress)
            result.setdefault("accuracy", {})[title] = measured
    return result | {"targets": [target._asdict() for target in targets(result)]}


def _with_nodes(
    parts: Collection[str], scratch: Path, values: dict[str, Any], setup: Setup, progress: Progress
) -> dict[str, Any]:
    progress("starting the nodes", 0, 0)
    # A full collection in this process, which holds torch, would count as the node's latency.
    gc.freeze()
    values = values | {"data_folders": [str(scratch)]}
    with Stack(scratch / "store", values, large_buffers=setup.large_buffers) as stack:
        watch = Stopwatch(stack.client.ros, stack.check)
        watch.connect(drawn_messages(0, 1)[0])
        result: dict[str, Any] = {
            "first_right_answer": teach_labels(stack, watch, setup.labels, progress)
        }
        progress("choosing the engine", 0, 0)
        result["engine"] = await_engine(stack)
        if "latency" in parts:
            result |= measure_latency(stack, watch, scratch, setup.rounds, progress)
        if "load" in parts:
            result["under_load"] = measure_under_load(
                stack, watch, scratch / "lessons", setup.lesson_frames, setup.idle_frames, progress
            )
    return result


class Target(NamedTuple):
    what: str
    figure: float | None
    target: str
    met: bool


def _least(what: str, figure: float, bound: float) -> Target:
    return Target(what, figure, f"at least {bound:g}", figure >= bound)


def _most(what: str, figure: float | None, bound: float) -> Target:
    return Target(what, figure, f"at most {bound:g}", figure is not None and figure <= bound)


def _under(what: str, figure: float, bound: float) -> Target:
    return Target(what, figure, f"under {bound:g}", figure < bound)


def targets(result: Mapping[str, Any]) -> Iterator[Target]:
    """Those that `result` has figures for."""
    if "latency" in result:
        gpu = "GPU" in result["engine"]
        yield _least(
            "Speed against the torch node", result["speedup_vs_torch_node"], 5 if gpu else 4
        )
        yield _least("Speed against the best peer", result["speedup_vs_best_peer"], 1.5)
        yield _most("Latency against the bare forward pass", result["ratio_to_bare_forward"], 1.3)
        yield _most("Latency with 1,000 labels", result["ratio_with_1000_labels"], 1.15)
        if not gpu:
            yield _under("Memory against the torch node", result["memory_vs_torch_node"], 0.5)
    if first := result.get("first_right_answer"):
        what = "Frame times to the first right answer"
        yield _most(f"{what}, in a new store", first["new_store_frame_times"], 30)
        yield _most(f"{what}, worst later", first["worst_frame_times"], 30)
    if load := result.get("under_load"):
        busy, memory = load["training"], load["peak_memory_mb"]
        yield _most("p99 while training, against idle", load["p99_ratio"], 1.5)
        yield _under("Drops while training, %", round(100 * busy["lost"] / busy["frames"], 2), 1)
        yield _most("Frames lost in a swap", load["swap"]["lost"], 0)
        yield _under("Memory of all processes while training, MB", max(memory.values()), 4000)
        growth = round(memory["tenfold_lesson"] / memory["lesson"], 2)
        yield _most("Memory with ten times the frames", growth, 1.1)
    if loop := result.get("training_loop"):
        yield _least("Training throughput against a plain loop", loop["speedup"], 2)
    for name, measured in result.get("accuracy", {}).items():
        points = max(measured[kind]["points"] for kind in ("best_guess", "right_and_known"))
        yield _most(f"Points of accuracy given up on {name}", points, 0.5)
