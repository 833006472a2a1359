"""What it takes to get a version to a robot: bytes, time, and the robot's latency meanwhile."""

import os
import shutil
import time
from collections.abc import Callable
from contextlib import ExitStack, closing, suppress
from functools import partial
from pathlib import Path
from statistics import median
from typing import Any, NamedTuple

import numpy as np
import psutil

from ebll_bench.fleet.camera import CameraProcess
from ebll_bench.fleet.idle import await_idle
from ebll_bench.lessons import teach_store
from ebll_bench.stopwatch import TimedFrame, latency_summary, seconds_until_named
from ebll_bench.stores import copy_store
from ebll_ros.engines.graph import graph_blobs
from ebll_ros.errors import EbllError
from ebll_ros.images.drawn import object_name
from ebll_ros.images.drawn_rooms import Room
from ebll_ros.images.frame import Annotation, Frame
from ebll_ros.jobs.job import Request
from ebll_ros.nodes.client.client import Client
from ebll_ros.progress import Progress
from ebll_ros.simulation.fleet import Fleet, SimulatedRobot
from ebll_ros.simulation.processes import NodeProcesses
from ebll_ros.simulation.stack import Stack
from ebll_ros.store.store import Store

_FRAMES_OF_LABEL = 10
_ANSWER_SECONDS = 15
_IDLE_SECONDS = 3
_SETTLE_SECONDS = 2


class _Received(NamedTuple):
    """The bytes that a robot has got so far: of blobs, and on its link with every header."""

    blobs: int
    on_link: int


def crowded_store(path: Path, values: dict[str, Any], labels: int, progress: Progress) -> Store:
    """The quick version of so many drawn objects. It is smaller than a trained one."""
    room = Room(0)
    rng = np.random.default_rng(0)
    frames = (
        Frame(room.holding(index, rng).pixels, "drawn", Annotation(object_name(index)))
        for index in range(labels)
        for _ in range(_FRAMES_OF_LABEL)
    )
    request = Request("drawn objects", frames, quick_only=True)
    return teach_store(path, request, values | {"gate_tolerance": 1}, progress)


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
        machines = [fleet.workstation, *robots]
        robot = robots[1]
        waits = []
        sizes = []
        on_link = []
        joined = _received(fleet, robot)
        for done, index in enumerate(objects):
            progress("teaching a fleet", done, rounds)
            before = _received(fleet, robot)
            waits.append(_first_answer(fleet.client, machines, taught, other, index, "taught"))
            after = _received(fleet, robot)
            sizes.append(after.blobs - before.blobs)
            on_link.append(after.on_link - before.on_link)
        result = {
            "labels": first,
            "model_bytes": model_bytes(store),
            "joining_bytes": joined.blobs,
            "quick_version_bytes": max(sizes),
            "quick_version_bytes_on_the_link": max(on_link) if robot.host else None,
            "first_answer": {"one_machine_s": alone, "other_robot_s": waits},
            "first_answer_ratio": _ratio(waits, alone),
        }
        progress("downloading a trained version", 0, 0)
        return result | _while_downloading(fleet, robot, taught, other, objects.stop, 2 * rounds)


def _received(fleet: Fleet, robot: SimulatedRobot) -> _Received:
    """Waits until all robots have the live version."""
    fleet.until(lambda: len(fleet.agreeing()) == len(fleet.robots), "the robots to follow")
    on_link = robot.host.sent_bytes() if robot.host else 0
    return _Received(fleet.entries()[robot.name].bytes_received, on_link)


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
    await_idle(*machines)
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
            seconds = seconds_until_named(watching.frames(), name, last)
            if seconds is not None:
                return seconds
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
    if not pairs:
        return None
    ratio = median(wait for wait, _ in pairs) / median(own for _, own in pairs)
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
    client = fleet.client
    replica = Store(robot.store)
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
        await_idle(fleet.workstation, robot)
        idle.append(_span(lambda: time.sleep(_IDLE_SECONDS)))
        wanted = versions[turn % 2]
        before = _received(fleet, robot).blobs
        _delete_version(replica, wanted)
        client.promote(wanted)
        busy.append(_span(partial(_await_version, fleet, robot, wanted)))
        time.sleep(_SETTLE_SECONDS)
        sizes.append(_received(fleet, robot).blobs - before)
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
    for pid in machine.pids.values():
        for thread in psutil.Process(pid).threads():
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
        graphs = graph_blobs(replica, other).folder
        if graphs != graph_blobs(replica, live).folder:
            shutil.rmtree(graphs)


def _span(work: Callable[[], None]) -> tuple[float, float]:
    start = time.perf_counter()
    work()
    return start, time.perf_counter()


def _summary(frames: list[TimedFrame], spans: list[tuple[float, float]]) -> dict[str, float]:
    return latency_summary([x for x in frames if any(a <= x.sent <= b for a, b in spans)])
