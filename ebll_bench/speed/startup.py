"""The time from launching the three nodes to the first answer, on a store that exists."""

import time
from itertools import cycle
from pathlib import Path
from statistics import median
from typing import Any

from ebll_bench.stopwatch import CAMERA_PERIOD, Stopwatch, drawn_messages
from ebll_ros.errors import EbllError
from ebll_ros.msg import Recognition
from ebll_ros.progress import Progress
from ebll_ros.settings.nodes import NODE_SETTINGS
from ebll_ros.simulation.stack import Stack

_TIMEOUT_SECONDS = 600


def measure_startup(
    store: Path, values: dict[str, Any], launches: int, large_buffers: bool, progress: Progress
) -> dict[str, Any]:
    """The fastest launch is the nodes' own time.

    On loopback, Fast DDS misses a running camera in about half of all launches, with any node, and
    finds it at its next announcement, up to 3 s later.
    """
    seconds = []
    for done in range(launches):
        progress("launching the nodes", done, launches)
        seconds.append(_seconds_to_first_answer(store, values, large_buffers))
    return {"seconds": seconds, "median_s": round(median(seconds), 3), "fastest_s": min(seconds)}


def _seconds_to_first_answer(store: Path, values: dict[str, Any], large_buffers: bool) -> float:
    """Launch the nodes before a running camera, and wait for an answer from a loaded model."""
    answered: list[float] = []

    def on_answer(message: Any) -> None:
        # Until its model is loaded, the classifier answers with version 0 and no guess.
        if message.version:
            answered.append(time.perf_counter())

    with Stack(store, values, [], large_buffers) as stack:
        watch = Stopwatch(stack.client.ros, stack.check)
        images = drawn_messages(0, 5)
        stack.client.ros.subscribe(Recognition, "recognition", on_answer, 10)
        start = time.perf_counter()
        stack.spawn(*NODE_SETTINGS)
        for frame in watch.run_camera(cycle(images), CAMERA_PERIOD):
            if answered:
                return round(answered[0] - start, 3)
            if frame.sent - start > _TIMEOUT_SECONDS:
                break
    raise EbllError(f"The classifier gave no answer within {_TIMEOUT_SECONDS} s of its launch.")
