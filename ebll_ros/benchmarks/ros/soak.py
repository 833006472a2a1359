"""The three nodes through many lessons and swaps: is any frame lost, does anything grow?"""

import time
from collections.abc import Iterator
from concurrent.futures import Future
from itertools import islice
from statistics import median
from typing import Any

import numpy as np
import psutil

from ebll_ros.images.drawn import draw_object, object_name
from ebll_ros.nodes.client.client import Client
from ebll_ros.progress import Progress
from ebll_ros.simulation.camera import SimulatedCamera
from ebll_ros.simulation.stack import Stack

_FRAME_SECONDS = 0.1
_LABELS = 4
_WARM_UP = 1 / 3
_WINDOW = 1 / 6


def soak(stack: Stack, seconds: float, lessons: int, progress: Progress) -> dict[str, Any]:
    """Each frame is answered before the next is sent, and one that is not ends the run.

    Growth compares two medians: over the sixth that follows a third of warm-up, and the last sixth.
    """
    camera, rng = SimulatedCamera(stack.client.ros), np.random.default_rng(0)
    camera.connect()
    nodes = {name: psutil.Process(process.pid) for name, process in stack.processes.items()}
    start, frames, swaps, version, readings = time.monotonic(), 0, 0, 0, []
    for index in range(lessons):
        progress("soaking", index, lessons)
        work: Future[None] = stack.client.submit(_chores, stack.client, index)
        for _ in _ticks():
            stack.check()
            seen = camera.show(draw_object(index, rng)).recognition.version
            frames, swaps, version = frames + 1, swaps + (0 < version != seen), seen
            if work.done():
                work.result()
                if time.monotonic() - start >= seconds * (index + 1) / lessons:
                    break
        readings.append({name: _reading(node) for name, node in nodes.items()})
    count = max(1, round(_WINDOW * lessons))
    early, late = list(islice(readings, int(_WARM_UP * lessons), None))[:count], readings[-count:]
    return {
        "minutes": round((time.monotonic() - start) / 60, 1),
        "frames_sent_and_answered": frames,
        "lessons": lessons,
        "swaps": swaps,
        "nodes": {
            name: {
                what: _growth(*([each[name][what] for each in part] for part in (early, late)))
                for what in readings[0][name]
            }
            for name in nodes
        },
    }


def _chores(client: Client, index: int) -> None:
    """Teach one object and forget an old one. Now and then, roll back and come forward again."""
    client.wait(client.teach(object_name(index)))
    if index >= _LABELS:
        newest = client.forget(object_name(index - _LABELS)).version
        if index % 2:
            time.sleep(1)
            client.rollback()
            time.sleep(1)
            client.promote(newest)


def _ticks() -> Iterator[None]:
    while True:
        due = time.monotonic() + _FRAME_SECONDS
        yield
        time.sleep(max(0, due - time.monotonic()))


def _reading(node: psutil.Process) -> dict[str, float]:
    return {
        "memory_mb": round(node.memory_info().rss / 1e6),
        "threads": node.num_threads(),
        "open_files": node.num_fds(),
    }


def _growth(early: list[float], late: list[float]) -> dict[str, float]:
    before, after = median(early), median(late)
    return {"early": before, "late": after, "percent": round(100 * (after / before - 1), 1)}
