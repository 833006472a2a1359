"""Runs the chosen parts of the speed benchmark, in order."""

import gc
import tempfile
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import cv2
from threadpoolctl import threadpool_limits

from ebll_bench.speed.busy_teaching import measure_busy_teaching
from ebll_bench.speed.fidelity import measure_fidelity
from ebll_bench.speed.latency import measure_latency
from ebll_bench.speed.objects import measure_objects
from ebll_bench.speed.startup import measure_startup
from ebll_bench.speed.targets import targets
from ebll_bench.speed.teaching import await_engine, teach_labels
from ebll_bench.speed.under_load import measure_under_load
from ebll_bench.stopwatch import Stopwatch, drawn_messages
from ebll_ros.child import usable_cores
from ebll_ros.engines.machine import cpu_name, gpu_name
from ebll_ros.engines.plans import plans_for
from ebll_ros.progress import Progress
from ebll_ros.settings.model import ModelSettings
from ebll_ros.settings.serving import EngineSettings
from ebll_ros.simulation.stack import Stack
from ebll_ros.sources.folders.datasets import Dataset
from ebll_ros.store.store import Store

_PARTS_WITH_NODES = {"latency", "objects", "load", "teaching", "launch"}


class SpeedSetup(NamedTuple):
    """How much is measured."""

    labels: int = 3
    rounds: int = 10
    lesson_frames: int = 30
    idle_frames: int = 600
    busy_lessons: int = 5
    launches: int = 7
    large_buffers: bool = True
    detector: Path | None = None


QUICK = SpeedSetup(labels=2, rounds=1, lesson_frames=10, idle_frames=40, busy_lessons=1, launches=1)


def run_benchmark(
    parts: Collection[str],
    data: Mapping[str, Dataset],
    values: dict[str, Any],
    setup: SpeedSetup,
    progress: Progress,
) -> dict[str, Any]:
    model = ModelSettings.pick(values)
    settings = EngineSettings.pick(values)
    plans_for(settings)  # Raises now if this machine cannot run the engine that is asked for.
    result: dict[str, Any] = {
        "machine": {"cpu": cpu_name(), "cores": usable_cores(), "gpu": gpu_name()},
        "backbone": model.backbone,
        "image_size": model.image_size,
        "threads": settings.threads,
    }
    cv2.setNumThreads(1)
    with tempfile.TemporaryDirectory(prefix="ebll-speed-") as name, threadpool_limits(1):
        scratch = Path(name)
        if _PARTS_WITH_NODES & set(parts):
            photos = next(iter(data.values()), None)
            result |= _with_nodes(parts, photos, scratch, values, setup, progress)
        if "loop" in parts:
            # Only this part needs torch here, and importing it takes seconds.
            from ebll_bench.speed.loop import measure_loop

            result["training_loop"] = measure_loop(values, setup.lesson_frames, scratch, progress)
        for index, (title, dataset) in enumerate(data.items()):
            measured = measure_fidelity(dataset, scratch / f"data{index}", values, progress)
            result.setdefault("accuracy", {})[title] = measured
    return result | {"targets": [target._asdict() for target in targets(result)]}


def _with_nodes(
    parts: Collection[str],
    photos: Dataset | None,
    scratch: Path,
    values: dict[str, Any],
    setup: SpeedSetup,
    progress: Progress,
) -> dict[str, Any]:
    progress("starting the nodes", 0, 0)
    # A full garbage collection in this process would count as a node's latency.
    gc.freeze()
    store = Store(scratch / "store")
    buffers = setup.large_buffers
    values = values | {"data_folders": [str(scratch)]}
    with Stack(store.path, values, large_buffers=buffers) as stack:
        watch = Stopwatch(stack.client.ros, stack.check)
        watch.connect(drawn_messages(0, 1)[0])
        result: dict[str, Any] = {
            "first_right_answer": teach_labels(stack, watch, setup.labels, progress),
            "engine": await_engine(stack),
        }
        if "latency" in parts:
            result |= measure_latency(stack, watch, photos, scratch, setup.rounds, progress)
        if "objects" in parts:
            result["objects"] = measure_objects(
                stack, setup.labels, setup.detector, setup.idle_frames, scratch, progress
            )
        if "load" in parts:
            result["under_load"] = measure_under_load(
                stack, watch, scratch / "lessons", setup.lesson_frames, setup.idle_frames, progress
            )
            await_engine(stack)
    if "teaching" in parts:
        result["teaching_while_training"] = measure_busy_teaching(
            store, values, setup.busy_lessons, buffers, scratch, progress
        )
    if "launch" in parts:
        result["launch"] = measure_startup(store.path, values, setup.launches, buffers, progress)
    return result
