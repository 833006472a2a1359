"""A free-running camera in a process of its own, so that it can be on a robot's side of a link.

Each line to the process is a JSON list, of a method of `_Camera` and its arguments. Each line back
is the result.
"""

import json
import os
import subprocess
import sys
import threading
from itertools import cycle, takewhile
from typing import Any

import numpy as np
from std_msgs.msg import Header

from ebll_bench.stopwatch import CAMERA_PERIOD, Stopwatch, TimedFrame
from ebll_ros.errors import EbllError
from ebll_ros.images.drawn import draw_object
from ebll_ros.images.drawn_rooms import Room
from ebll_ros.nodes.client.connection import Connection
from ebll_ros.nodes.common.messages import image_message
from ebll_ros.simulation.processes import NodeProcesses
from ebll_ros.simulation.stack import large_images

_VIEWS = 40


class CameraProcess:
    """Publishes 640 x 480 frames of a drawn `room` to the nodes of `machine`.

    With no room, the frames are small, and each has another background.
    """

    def __init__(self, machine: NodeProcesses, room: int | None) -> None:
        command = [sys.executable, "-m", __name__, machine.namespace, json.dumps(room)]
        with large_images():
            environment = os.environ | {"ROS_DOMAIN_ID": str(machine.domain_id)}
        self._process = subprocess.Popen(
            [*machine.prefix, *command],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
            env=environment,
        )

    def close(self) -> None:
        self._process.terminate()
        self._process.communicate()

    def show(self, index: int, period: float = CAMERA_PERIOD, subscribers: int = 0) -> None:
        """Hold this object up from now on. The first frame waits for that many `subscribers`."""
        self._ask("show", index, period, subscribers)

    def stop(self) -> None:
        self._ask("stop")

    def frames(self) -> list[TimedFrame]:
        """Those since the last `show`. On Linux, all processes have the same `perf_counter`."""
        return [TimedFrame(*each) for each in self._ask("frames")]

    def answers(self, indices: list[int], room: int | None) -> list[str]:
        """The classification of one view of each object. Every camera shows the same views."""
        return list(self._ask("answers", indices, room))

    def _ask(self, *request: object) -> Any:
        assert self._process.stdin and self._process.stdout
        print(json.dumps(request), file=self._process.stdin, flush=True)
        line = self._process.stdout.readline()
        if not line:
            raise EbllError("A simulated camera has ended.")
        return json.loads(line)


class _Camera:
    def __init__(self, namespace: str, room: int | None) -> None:
        self._watch = Stopwatch(Connection(namespace), lambda: None)
        self._room = room
        self._sent: list[TimedFrame] = []
        self._thread: threading.Thread | None = None
        self._runs = False

    def show(self, index: int, period: float, subscribers: int) -> None:
        images = _views([index] * _VIEWS, self._room)
        self.stop()

        def run() -> None:
            if subscribers:
                self._watch.await_subscribers(subscribers)
            wanted = takewhile(lambda _: self._runs, cycle(images))
            for frame in self._watch.run_camera(wanted, period):
                self._sent.append(frame)

        self._runs = True
        self._sent = []
        self._thread = threading.Thread(target=run, daemon=True)
        self._thread.start()

    def stop(self) -> None:
        self._runs = False
        if self._thread:
            self._thread.join()

    def frames(self) -> list[tuple[float, float | None, str]]:
        return [(each.sent, each.latency, each.label) for each in list(self._sent)]

    def answers(self, indices: list[int], room: int | None) -> list[str]:
        self.stop()
        images = _views(indices, room)
        self._watch.connect(images[0])
        return [self._watch.answer(image).label for image in images]


def _views(indices: list[int], room: int | None) -> list[Any]:
    if room is None:
        rng = np.random.default_rng(indices)
        return [image_message(draw_object(x, rng, (160, 120)), Header()) for x in indices]
    place = Room(room)
    rng = np.random.default_rng([room, *indices])
    return [image_message(place.holding(index, rng).pixels, Header()) for index in indices]


if __name__ == "__main__":
    camera = _Camera(sys.argv[1], json.loads(sys.argv[2]))
    for name, *arguments in map(json.loads, sys.stdin):
        print(json.dumps(getattr(camera, name)(*arguments)), flush=True)
    os._exit(0)
