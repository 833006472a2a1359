"""A fleet that has a Fast DDS discovery server, and a robot whose camera is only compressed.

Run as a module, it is that camera.
"""

import os
import shutil
import subprocess
import sys
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import numpy as np
from sensor_msgs.msg import CompressedImage
from std_msgs.msg import Header

from ebll_ros.errors import EbllError
from ebll_ros.images.drawn import object_name
from ebll_ros.images.drawn_rooms import Room
from ebll_ros.nodes.client.connection import Connection
from ebll_ros.nodes.common.lesson_frames import jpeg_message
from ebll_ros.nodes.common.messages import time_message
from ebll_ros.progress import Progress
from ebll_ros.simulation.fleet import Fleet
from ebll_ros.simulation.network import BRIDGE_ADDRESS

_PORT = "11811"
_PATIENCE_SECONDS = 90
_CAMERA_PERIOD = 0.1


def measure_discovery_server(
    folder: Path, values: dict[str, Any], progress: Progress
) -> dict[str, Any]:
    """Says whether an object that is taught on the robot is then found there."""
    progress("teaching through a discovery server", 0, 0)
    name, found = object_name(0), False
    with _server(), Fleet(folder, values) as fleet:
        client = fleet.client
        client.pause()
        robot = fleet.add_robot("robot1")
        camera = [*robot.prefix, sys.executable, "-m", __name__, robot.namespace]
        with _running(camera, {"ROS_DOMAIN_ID": str(robot.domain_id)}), suppress(EbllError):
            fleet.until(fleet.agreeing, "the robot", _PATIENCE_SECONDS)
            ticket = client.teach(name, robot=robot.name)
            client.wait(ticket, trained=False, timeout=_PATIENCE_SECONDS)
            fleet.until(fleet.agreeing, "the lesson's version", _PATIENCE_SECONDS)
            found = bool(client.objects(robot=robot.name, timeout=_PATIENCE_SECONDS))
    return {"found": found}


@contextmanager
def _server() -> Iterator[None]:
    """Processes that start meanwhile are its clients, and use no multicast."""
    program = shutil.which("fast-discovery-server")
    if not program:
        raise EbllError("The part discovery-server needs Fast DDS's fast-discovery-server.")
    libraries = [str(Path(program).parents[1] / "lib"), os.environ.get("LD_LIBRARY_PATH", "")]
    command = [program, "-i", "0", "-l", BRIDGE_ADDRESS, "-p", _PORT]
    with _running(command, {"LD_LIBRARY_PATH": os.pathsep.join(filter(None, libraries))}):
        os.environ["ROS_DISCOVERY_SERVER"] = f"{BRIDGE_ADDRESS}:{_PORT}"
        try:
            yield
        finally:
            del os.environ["ROS_DISCOVERY_SERVER"]


@contextmanager
def _running(command: Sequence[str], environment: Mapping[str, str]) -> Iterator[None]:
    with subprocess.Popen(
        command, env={**os.environ, **environment}, stdout=subprocess.DEVNULL
    ) as process:
        try:
            yield
        finally:
            process.kill()


def _film(namespace: str) -> None:
    publisher = Connection(namespace).publisher(CompressedImage, "image/compressed", 5)
    room, rng = Room(0), np.random.default_rng(0)
    while True:
        header = Header(stamp=time_message(time.time_ns()), frame_id="camera")
        publisher.publish(jpeg_message(room.holding(0, rng).pixels, header))
        time.sleep(_CAMERA_PERIOD)


if __name__ == "__main__":
    _film(sys.argv[1])
