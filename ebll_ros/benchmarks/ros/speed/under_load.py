"""Serving while a lesson trains and goes live: latency, lost frames, throughput and memory."""

import time
from contextlib import suppress
from itertools import cycle, islice
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import psutil
from PIL import Image

from ebll_ros.benchmarks.ros.stopwatch import Stopwatch, TimedFrame, drawn_messages, quantiles_ms
from ebll_ros.images.drawn import draw_object, object_name
from ebll_ros.jobs.job import State, Status
from ebll_ros.nodes.client.client import Ticket
from ebll_ros.progress import Progress
from ebll_ros.simulation.stack import Stack

_LABELS = 2
_SAMPLE_SECONDS = 0.2
_SETTLE_SECONDS = 0.5


class _Job(NamedTuple):
    status: Status
    training_seconds: float
    peak_mb: int


def measure_under_load(
    stack: Stack, watch: Stopwatch, folder: Path, frames: int, idle_frames: int, progress: Progress
) -> dict[str, Any]:
    """Three lessons from folders: one with the camera on, one like it without, and one tenfold."""
    images = drawn_messages(0, 20)
    period = 2 * float(np.median([watch.time(image) for image in images * 3]))
    ticket_for = _Lessons(stack, folder)
    progress("serving alone", 0, 0)
    idle = list(islice(watch.run_camera(cycle(images), period), idle_frames // 2))

    progress("serving while training", 0, 0)
    ticket, sent_frames, spans = ticket_for(frames), [], []
    stack.client.wait(ticket, trained=False)
    camera = watch.run_camera(cycle(images), period)
    for frame in camera:
        status = stack.client.status(ticket)
        assert status
        sent_frames.append(frame)
        spans.append(status.state)
        if status.ended:
            break
    served = stack.client.wait(ticket)
    # From the moment that the candidate is handed over, until the new version has settled.
    swap = [
        frame for frame, state in zip(sent_frames, spans, strict=True) if state == State.CHECKING
    ]
    swap += islice(camera, round(_SETTLE_SECONDS / period))
    idle += islice(camera, idle_frames // 2)
    time.sleep(_SETTLE_SECONDS)
    training = [
        frame for frame, state in zip(sent_frames, spans, strict=True) if state == State.TRAINING
    ]

    progress("training alone", 0, 0)
    small = _run(stack, ticket_for(frames))
    progress("training on ten times the frames", 0, 0)
    large = _run(stack, ticket_for(10 * frames))
    quiet, busy = _summary(idle), _summary(sent_frames)
    return {
        "rate_hz": round(1 / period, 1),
        "idle": quiet,
        "training": busy,
        "p99_ratio": round(busy["p99_ms"] / quiet["p99_ms"], 2),
        "lesson_frames": frames,
        "lesson_frames_per_second": {
            "while_serving": round(frames / (training[-1].sent - training[0].sent + period), 2),
            "alone": round(frames / small.training_seconds, 2),
        },
        "swap": {**_summary(swap), "network_changed": bool(served.trained_version)},
        "peak_memory_mb": {"lesson": small.peak_mb, "tenfold_lesson": large.peak_mb},
    }


def _summary(sent_frames: list[TimedFrame]) -> dict[str, float]:
    seconds = [frame.seconds for frame in sent_frames if frame.seconds]
    return {
        "frames": len(sent_frames),
        "lost": len(sent_frames) - len(seconds),
        **quantiles_ms(seconds),
    }


class _Lessons:
    """Each call starts a task of objects that are new."""

    def __init__(self, stack: Stack, folder: Path) -> None:
        self._client, self._folder = stack.client, folder
        self._next = len(stack.client.model().labels)

    def __call__(self, frames: int) -> Ticket:
        task, random = f"from {self._next}", np.random.default_rng(self._next)
        for index in range(self._next, self._next + _LABELS):
            folder = self._folder / task / object_name(index)
            folder.mkdir(parents=True)
            for view in range(frames // _LABELS):
                Image.fromarray(draw_object(index, random)).save(folder / f"{view:05d}.jpg")
        self._next += _LABELS
        return self._client.teach(task=task, source=str(self._folder / task))


def _run(stack: Stack, ticket: Ticket) -> _Job:
    nodes = [psutil.Process(process.pid) for process in stack.processes.values()]
    peak, seconds, before = 0, 0.0, time.perf_counter()
    while not ((status := stack.client.status(ticket)) and status.ended):
        time.sleep(_SAMPLE_SECONDS)
        stack.check()
        now = time.perf_counter()
        seconds += (now - before) * bool(status and status.state == State.TRAINING)
        peak, before = max(peak, sum(map(_resident, nodes))), now
    return _Job(stack.client.wait(ticket), seconds, round(peak / 1e6))


def _resident(node: psutil.Process) -> int:
    """With its children. Shared libraries count once for each, so this errs high."""
    total = 0
    for process in (node, *node.children(recursive=True)):
        with suppress(psutil.NoSuchProcess):
            total += process.memory_info().rss
    return total
