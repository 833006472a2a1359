"""The project's targets for speed and memory, each beside the figure that was measured."""

from collections.abc import Iterator, Mapping
from typing import Any

from ebll_bench.stopwatch import CAMERA_PERIOD
from ebll_bench.targets import Target, target


def targets(result: Mapping[str, Any]) -> Iterator[Target]:
    """Those that `result` has figures for."""
    if "latency" in result:
        yield from _latency_targets(result)
    if first := result.get("first_right_answer"):
        what = "Camera frames to the first right answer"
        yield target(f"{what}, in a new store", first["new_store_frame_times"], "at most", 30)
        yield target(f"{what}, for later labels", first["worst_frame_times"], "at most", 30)
    if busy := result.get("teaching_while_training"):
        what = "Camera frames to the first right answer, with 100 labels and a lesson training"
        frames = busy["worst_s"] and round(busy["worst_s"] / CAMERA_PERIOD, 1)
        yield target(what, frames, "at most", 10)
    if objects := result.get("objects"):
        yield from _object_targets(objects)
    if load := result.get("under_load"):
        yield from _load_targets(load)
    if loop := result.get("training_loop"):
        yield target("Training throughput against a plain loop", loop["speedup"], "at least", 2)
    for name, measured in result.get("accuracy", {}).items():
        points = max(measured[kind]["points"] for kind in ("best_guess", "right_and_known"))
        yield target(f"Points of accuracy lost to the engine on {name}", points, "at most", 0.5)


def _latency_targets(result: Mapping[str, Any]) -> Iterator[Target]:
    gpu = "GPU" in result["engine"]
    for what, key, comparison, bound in (
        ("Speed against the torch node", "speedup_vs_torch_node", "at least", 5 if gpu else 3),
        ("Speed against the best stock runtime", "speedup_vs_best_peer", "at least", 1.1),
        ("Latency against the forward pass plus DDS", "ratio_to_limit", "at most", 1.15),
        ("Latency with 1,000 labels, against a few", "ratio_with_1000_labels", "at most", 1.15),
    ):
        yield target(what, result[key], comparison, bound)
    if not gpu:
        yield target("Memory against the torch node", result["memory_vs_torch_node"], "under", 0.5)


def _object_targets(result: Mapping[str, Any]) -> Iterator[Target]:
    idle, search = result["idle"], result["search_ms"]
    if rival := result.get("detector"):
        speedup = round(rival["median_ms"] / idle["median_ms"], 2)
        yield target("Speed of objects against the detector's node", speedup, "at least", 4)
        ratio = round(search["ours"] / search["detector"], 2)
        yield target("Time of a whole search against the detector's", ratio, "at most", 2)
    yield target(
        "p99 latency of objects, ms", idle["p99_ms"], "at most", round(1000 * CAMERA_PERIOD)
    )
    ratio = round(result["training"]["p99_ms"] / idle["p99_ms"], 2)
    yield target("p99 latency of objects while training, against idle", ratio, "at most", 1.2)
    for encoding, times in result["large_frames"].items():
        small, large = times.values()
        what = f"Time of a {encoding} frame of 1920 x 1080, against 640 x 480"
        yield target(what, round(large / small, 2), "at most", 1.5)


def _load_targets(load: Mapping[str, Any]) -> Iterator[Target]:
    busy = load["training"]
    memory = load["peak_memory_mb"]
    dropped = round(100 * busy["lost"] / busy["frames"], 2)
    growth = round(memory["tenfold_lesson"] / memory["lesson"], 2)
    yield target("p99 latency while training, against idle", load["p99_ratio"], "at most", 1.2)
    yield target("Frames dropped while training, %", dropped, "under", 1)
    yield target("Frames dropped as a new version goes live", load["swap"]["lost"], "at most", 0)
    yield target("Memory of all processes while training, MB", max(memory.values()), "under", 4000)
    yield target("Memory with ten times the frames, against once", growth, "at most", 1.1)
