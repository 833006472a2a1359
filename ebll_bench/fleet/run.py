"""Runs the parts of the fleet benchmark, and sets their figures beside the targets."""

from collections.abc import Collection, Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from ebll_bench.fleet.delivery import crowded_store, measure_delivery
from ebll_bench.fleet.discovery import measure_discovery_server
from ebll_bench.fleet.faults import measure_faults
from ebll_bench.fleet.link import measure_lossy_link, measure_slow_link
from ebll_bench.fleet.scale import measure_scale
from ebll_bench.targets import Target, target
from ebll_ros.progress import Progress


class FleetSetup(NamedTuple):
    robots: int
    lessons: int
    labels: int
    rounds: int
    replicas: int


def run_with_nodes(
    parts: Collection[str],
    setup: FleetSetup,
    folder: Path,
    values: dict[str, Any],
    progress: Progress,
) -> dict[str, Any]:
    # The segmenter would take most of the time, and changes nothing about how versions travel.
    values = {"segmenter": ""} | values
    result: dict[str, Any] = {}
    if "faults" in parts:
        result |= measure_faults(folder / "faults", values, setup.robots, setup.lessons, progress)
    if "lossy-link" in parts:
        result["lossy_link"] = measure_lossy_link(folder / "lossy", values, progress)
    if "slow-link" in parts:
        result["slow_link"] = measure_slow_link(folder / "slow", values, setup.rounds, progress)
    if "discovery-server" in parts:
        result["discovery_server"] = measure_discovery_server(folder / "server", values, progress)
    if {"delivery", "scale"} & {*parts}:
        store = crowded_store(folder / "crowded", values, setup.labels, progress)
    if "delivery" in parts:
        result |= measure_delivery(folder / "delivery", store, values, setup.rounds, progress)
    if "scale" in parts:
        result["scale"] = measure_scale(folder / "scale", store, values, setup.replicas, progress)
    return result


def targets(result: Mapping[str, Any]) -> Iterator[Target]:
    """Those that `result` has figures for."""
    if "robots_in_agreement" in result:
        what = "Robots on the live version, with the same answers"
        yield target(what, result["robots_in_agreement"], "at least", result["robots"])
        yield target("Lessons lost that were reported live", result["lessons_lost"], "at most", 0)
    if "model_bytes" in result:
        share = round(result["quick_version_bytes"] / result["model_bytes"], 3)
        yield target("Bytes of a quick version, against the model's", share, "at most", 0.1)
        what = "Time to the first right answer on another robot, against one machine"
        yield target(what, result["first_answer_ratio"], "at most", 1.5)
        what = "p99 latency while downloading, against idle"
        yield target(what, result["p99_ratio"], "at most", 1.2)
        lost = result["latency"]["downloading"]["lost"]
        yield target("Frames lost while downloading and swapping", lost, "at most", 0)
    if lossy := result.get("lossy_link"):
        (_, clean), *others = lossy["transfer_kb_per_s"].items()
        for loss, rate in others:
            what = f"Rate of a transfer at {loss} loss, against the clean link's"
            yield target(what, round(rate / clean, 2), "at least", 0.33)
        what = "Lessons completed at 3% loss"
        yield target(what, int(lossy["lesson_at_3_percent_s"] is not None), "at least", 1)
        what = "Robots heard after booting with no network"
        yield target(what, int(lossy["heard_after_joining_s"] is not None), "at least", 1)
    if slow := result.get("slow_link"):
        what = "Versions that a robot at 1 Mbit/s is behind in the end"
        yield target(what, slow["versions_behind"], "at most", 0)
    if server := result.get("discovery_server"):
        what = "Objects taught and found by a compressed camera, with a discovery server"
        yield target(what, int(server["found"]), "at least", 1)
    if merge := result.get("merge"):
        yield target("Points lost by merging two halves", merge["points_lost"], "at most", 2)
    if scale := result.get("scale"):
        what = "The manager's time and memory, against the number of replicas"
        yield target(what, max(scale["growth"].values()), "at most", 1)
