"""What it takes to get a version to a robot: bytes, time, and the robot's latency meanwhile."""

import os
import shutil
import time
from collections.abc import Callable
from contextlib import ExitStack, closing, suppress
from functools import partial
from pathlib import Path
from statistics import median
from typing import Any

import numpy as np
import psutil

from ebll_bench.fleet.camera import CameraProcess
from ebll_bench.speed.stores import copy_store
from ebll_bench.stopwatch import TimedFrame, latency_summary
from ebll_ros.engines.graph import graph_blobs
from ebll_ros.errors import EbllError
from ebll_ros.images.drawn import object_name
from ebll_ros.images.drawn_rooms import Room
from ebll_ros.images.frame import Annotation, Frame
from ebll_ros.jobs.job import Request
from ebll_ros.jobs.local import teach
from ebll_ros.nodes.client.client import Client
from ebll_ros.progress import Progress
from ebll_ros.simulation.fleet import Fleet, SimulatedRobot
from ebll_ros.simulation.processes import NodeProcesses
from ebll_ros.simulation.stack import Stack
from ebll_ros.store.store import Store

_FRAMES_OF_LABEL = 10
_ANSWER_SECONDS = 15
_IDLE_SECONDS, _SETTLE_SECONDS = 3, 2
_QUIET_SHARE = 0.1


def crowded_store(path: Path, values: dict[str, Any], labels: int, progress: Progress) -> Store:
    """The quick version of so many drawn objects. It is smaller than a trained one."""
    room, rng = Room(0), np.random.default_rng(0)
    frames = (
        Frame(room.holding(index, rng).pixels, "drawn", Annotation(object_name(index)))
        for index in range(labels)
        for _ in range(_FRAMES_OF_LABEL)
    )
    request = Request("drawn objects", frames, quick_only=True)
    status = teach(store := Store(path), request, values | {"gate_tolerance": 1}, progress)
    if status.error_code:
        raise EbllError(status.message)
    return store


def model_bytes(store: Store) -> int:
    """Of the live version's blobs, without its ONNX graph and its holdout."""
    digests = store.open_live()[0].manifest.essential_blobs()
    return sum((store.blobs.folder / digest).stat().st_size for digest in digests)


def measure_delivery(
    folder: Path, store: Store, values: dict[str, Any], rounds: int, progress: Progress
) -> dict[str, Any]:
    """One robot is taught, and another in the same room watches the same object."""
    first = len(store.open_live()[0].manifest.catalog.labels)
    objects = range(first, first + rounds)
    progress("teaching one machine", 0, 0)
    copy = copy_store(store, folder / "alone")
    with Stack(copy.path, values) as stack, closing(CameraProcess(stack, 0)) as camera:
        alone = [_first_answer(stack.client, [stack], camera, camera, x) for x in objects]

    with ExitStack() as undo:
        fleet = undo.enter_context(Fleet(folder, values, copy_store(store, folder / "fleet").path))
        robots = [fleet.add_robot(name) for name in ("taught", "other")]
        taught, other = (undo.enter_context(closing(CameraProcess(each, 0))) for each in robots)
        machines, robot = [fleet.workstation, *robots], robots[1]
        waits, sizes, on_link = [], [], []
        joined = _received(fleet, robot)
        for done, index in enumerate(objects):
            progress("teaching a fleet", done, rounds)
            before = _received(fleet, robot)
            waits.append(_first_answer(fleet.client, machines, taught, other, index, "taught"))
            after = _received(fleet, robot)
            sizes.append(after[0] - before[0])
            on_link.append(after[1] - before[1])
        result = {
            "labels": first,
            "model_bytes": model_bytes(store),
            "joining_bytes": joined[0],
            "quick_version_bytes": max(sizes),
            "quick_version_bytes_on_the_link": max(on_link) if robot.host else None,
            "first_answer": {"one_machine_s": alone, "other_robot_s": waits},
            "first_answer_ratio": _ratio(waits, alone),
        }
        progress("downloading a trained version", 0, 0)
        return result | _while_downloading(fleet, robot, taught, other, objects.stop, 2 * rounds)


def _received(fleet: Fleet, robot: SimulatedRobot) -> tuple[int, int]:
    """Once all robots have the live version: the bytes of blobs, and all bytes on the link."""
    fleet.until(lambda: len(fleet.agreeing()) == len(fleet.robots), "the robots to follow")
    return fleet.entries()[robot.name].bytes_received, robot.host.sent_bytes() if robot.host else 0


def _await_quiet(machines: list[NodeProcesses]) -> None:
    """Until no engine is being tuned, and no manager scores its holdout."""
    for machine in machines:
        for name, node in machine.processes.items():
            process = psutil.Process(node.pid)
            while process.children() or (
                name == "manager" and process.cpu_percent(0.5) > 100 * _QUIET_SHARE
            ):
                time.sleep(0.5)


def _first_answer(
    client: Client,
    machines: list[NodeProcesses],
    taught: CameraProcess,
    watching: CameraProcess,
    index: int,
    robot: str = "",
) -> float | None:
    """Seconds from the last teaching frame to the first right answer. The lesson does not train."""
    name = object_name(index)
    watching.answers([index], 0)
    time.sleep(_SETTLE_SECONDS)
    _await_quiet(machines)
    if watching is not taught:
        watching.show(index)
    taught.show(index, subscribers=2)
    client.pause()
    ticket = client.teach(name, robot=robot)
    try:
        seen = client.wait(ticket, trained=False).frames_seen
        # If the learner missed frames, its last was later than this, and the figure is too high.
        last = taught.frames()[seen - 1].sent
        while time.perf_counter() < last + _ANSWER_SECONDS:
            time.sleep(1)
            for frame in watching.frames():
                if frame.sent > last and frame.seconds and frame.label == name:
                    return round(frame.sent + frame.seconds - last, 3)
    except EbllError:
        return None
    finally:
        taught.stop()
        watching.stop()
        client.cancel()
    return None


def _ratio(waits: list[float | None], alone: list[float | None]) -> float | None:
    """Of the medians, over the objects that one machine learned to name."""
    pairs = [(wait or np.inf, own) for wait, own in zip(waits, alone, strict=True) if own]
    ratio = median(x for x, _ in pairs) / median(x for _, x in pairs) if pairs else np.inf
    return round(ratio, 2) if np.isfinite(ratio) else None


def _while_downloading(
    fleet: Fleet,
    robot: SimulatedRobot,
    taught: CameraProcess,
    camera: CameraProcess,
    index: int,
    rounds: int,
) -> dict[str, Any]:
    """The robot goes to and fro between a trained version and the one before it.

    Each time, what it holds of the other version is deleted first. Its compiled engine is kept.
    """
    client, replica = fleet.client, Store(robot.store)
    client.resume()
    taught.show(index)
    status = client.wait(client.teach(object_name(index), robot="taught"))
    taught.stop()
    versions = [status.quick_version, client.model().version]
    _received(fleet, robot)
    fleet.robots.pop("taught").stop()
    _yield_cores(fleet.workstation)
    camera.show(index)
    idle: list[tuple[float, float]] = []
    busy: list[tuple[float, float]] = []
    sizes = []
    for turn in range(rounds):
        _await_quiet([fleet.workstation, robot])
        idle.append(_span(lambda: time.sleep(_IDLE_SECONDS)))
        wanted, before = versions[turn % 2], _received(fleet, robot)[0]
        _delete_version(replica, wanted)
        client.promote(wanted)
        busy.append(_span(partial(_await_version, fleet, robot, wanted)))
        time.sleep(_SETTLE_SECONDS)
        sizes.append(_received(fleet, robot)[0] - before)
    camera.stop()
    time.sleep(0.5)
    frames = camera.frames()
    quiet, loaded = _summary(frames, idle), _summary(frames, busy)
    return {
        "trained_version_bytes": max(sizes),
        "download_s": round(median(end - start for start, end in busy), 2),
        "latency": {
            "idle": quiet,
            "downloading": loaded,
            "engine": fleet.entries()[robot.name].engine,
        },
        "p99_ratio": round(loaded["p99_ms"] / quiet["p99_ms"], 2),
    }


def _yield_cores(machine: NodeProcesses) -> None:
    """A real workstation has cores of its own, so this one gets only what the robot leaves."""
    for node in machine.processes.values():
        for thread in psutil.Process(node.pid).threads():
            with suppress(OSError):
                os.sched_setscheduler(thread.id, os.SCHED_IDLE, os.sched_param(0))


def _await_version(fleet: Fleet, robot: SimulatedRobot, version: int) -> None:
    fleet.until(lambda: fleet.entries()[robot.name].version == version, "the robot to follow")


def _delete_version(replica: Store, number: int) -> None:
    live = replica.open_live()[0].manifest
    with suppress(EbllError):
        other = replica.version(number).manifest
        for digest in other.essential_blobs() - live.essential_blobs():
            (replica.blobs.folder / digest).unlink()
        if (graphs := graph_blobs(replica, other).folder) != graph_blobs(replica, live).folder:
            shutil.rmtree(graphs)


def _span(work: Callable[[], None]) -> tuple[float, float]:
    start = time.perf_counter()
    work()
    return start, time.perf_counter()


def _summary(frames: list[TimedFrame], spans: list[tuple[float, float]]) -> dict[str, float]:
    return latency_summary([x for x in frames if any(a <= x.sent <= b for a, b in spans)])
