"""One robot on a link that loses packets, is slow, or is not there when the robot boots."""

import shutil
import time
from contextlib import closing, suppress
from pathlib import Path
from typing import Any

from ebll_bench.fleet.camera import CameraProcess
from ebll_bench.fleet.idle import await_idle
from ebll_ros.errors import EbllError
from ebll_ros.images.drawn import object_name
from ebll_ros.msg import Recognition
from ebll_ros.progress import Progress
from ebll_ros.simulation.fleet import Fleet, SimulatedRobot
from ebll_ros.simulation.network import Host
from ebll_ros.simulation.radio import LinkQuality
from ebll_ros.store.files import list_folder
from ebll_ros.store.store import Store

_LOSSES = (0.0, 0.01, 0.03)
_SLOW = LinkQuality(delay_seconds=0.05, bits_per_second=1e6)
_MEASURED_SECONDS = 10
_LESSON_PERIOD_SECONDS = 60
_PATIENCE_SECONDS = 120
_SLOW_PATIENCE_SECONDS = 1800
_CAMERA_PERIOD = 1 / 15


def measure_lossy_link(folder: Path, values: dict[str, Any], progress: Progress) -> dict[str, Any]:
    with Fleet(folder, values) as fleet:
        fleet.client.pause()
        progress("transferring a version", 0, 0)
        host = Host(radio=True)
        robot = fleet.add_robot("robot1", [], host)
        rates = {f"{loss:.0%}": _transfer_rate(fleet, robot, loss) for loss in _LOSSES}
        progress("teaching at 3% loss", 0, 0)
        robot.spawn("classifier", "replica")
        fleet.until(fleet.agreeing, "the robot's first version")
        seconds = None
        with closing(CameraProcess(robot, 0)) as camera, suppress(EbllError):
            camera.show(0, _CAMERA_PERIOD)
            start = time.monotonic()
            ticket = fleet.client.teach(object_name(0), robot=robot.name)
            fleet.client.wait(ticket, trained=False, timeout=_PATIENCE_SECONDS)
            seconds = round(time.monotonic() - start, 1)
        progress("booting with no network", 0, 0)
        return {
            "transfer_kb_per_s": rates,
            "lesson_at_3_percent_s": seconds,
            "heard_after_joining_s": _late_network(fleet, robot),
        }


def _transfer_rate(fleet: Fleet, robot: SimulatedRobot, loss: float) -> int:
    """In kB/s, into an empty replica, from its first byte on."""

    def held() -> int:
        while True:
            with suppress(FileNotFoundError):
                return sum(each.stat().st_size for each in list_folder(Store(robot.store).incoming))

    assert robot.host
    await_idle(fleet.workstation)
    robot.host.set_quality(LinkQuality(loss))
    robot.spawn("replica")
    before, start = fleet.until(held, "the transfer to begin"), time.monotonic()
    size, end = before, start
    # The folder is emptied when the version is complete.
    while time.monotonic() < start + _MEASURED_SECONDS and (now := held()) >= size:
        size, end = now, time.monotonic()
        time.sleep(0.1)
    robot.stop("replica")
    shutil.rmtree(robot.store)
    return int((size - before) / (end - start) / 1000)


def _late_network(fleet: Fleet, model: SimulatedRobot) -> float | None:
    """Seconds from a robot's first address until the workstation gets an answer from it."""
    host = Host(joined=False)
    robot = fleet.add_robot("robot2", [], host)
    model.stop()
    shutil.copytree(model.store, robot.store)
    robot.spawn("classifier", "replica")
    heard: list[Any] = []
    fleet.client.ros.subscribe(Recognition, f"/{robot.name}/recognition", heard.append, 1)
    with closing(CameraProcess(robot, 0)) as camera, suppress(EbllError):
        camera.answers([0], 0)
        camera.show(0, _CAMERA_PERIOD)
        host.join()
        start = time.monotonic()
        fleet.until(lambda: heard and robot.name in fleet.entries(), "it", _PATIENCE_SECONDS)
        return round(time.monotonic() - start, 1)
    return None


def measure_slow_link(
    folder: Path, values: dict[str, Any], lessons: int, progress: Progress
) -> dict[str, Any]:
    """One robot is taught each minute. Another follows at 1 Mbit/s, with a 100 ms round trip."""
    with Fleet(folder, values) as fleet:
        host = Host(radio=True)
        taught, slow = fleet.add_robot("taught"), fleet.add_robot("slow", ["replica"], host)
        replica, store = Store(slow.store), Store(fleet.workstation.store)
        fleet.until(lambda: replica.exists() and fleet.agreeing(), "the robots to join")
        host.set_quality(_SLOW)
        start = time.monotonic()
        steps = {replica.pointer().live: 0}

        def has_newest() -> bool:
            steps.setdefault(replica.pointer().live, round(time.monotonic() - start))
            return store.pointer().live in steps and all(x.ended for x in fleet.client.jobs())

        with closing(CameraProcess(taught, 0)) as camera:
            for index in range(lessons):
                progress("teaching over a slow link", index, lessons)
                camera.show(index, _CAMERA_PERIOD)
                ticket = fleet.client.teach(object_name(index), robot=taught.name)
                fleet.client.wait(ticket, trained=False)
                camera.stop()
                while time.monotonic() < start + (index + 1) * _LESSON_PERIOD_SECONDS:
                    has_newest()
                    time.sleep(1)
        progress("waiting for the slow robot", 0, 0)
        with suppress(EbllError):
            fleet.until(has_newest, "the slow robot", _SLOW_PATIENCE_SECONDS)
        return {
            "seconds_until_version": steps,
            "versions_behind": store.pointer().live - max(steps),
        }
