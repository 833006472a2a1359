"""Latency, dropped frames and memory while a lesson trains and its version goes live."""

import time
from contextlib import suppress
from itertools import cycle, islice
from pathlib import Path
from statistics import median
from typing import Any, NamedTuple

import psutil

from ebll_bench.speed.teaching import teach_from_folder
from ebll_bench.stopwatch import (
    CAMERA_PERIOD,
    Stopwatch,
    drawn_messages,
    latency_summary,
)
from ebll_ros.jobs.job import State, Status
from ebll_ros.nodes.client.client import Ticket
from ebll_ros.progress import Progress
from ebll_ros.simulation.stack import Stack

_LABELS = 2
_SAMPLE_SECONDS = 0.2
_SETTLE_SECONDS = 0.5


class _FinishedJob(NamedTuple):
    status: Status
    training_seconds: float
    peak_mb: int


def measure_under_load(
    stack: Stack, watch: Stopwatch, folder: Path, frames: int, idle_frames: int, progress: Progress
) -> dict[str, Any]:
    """Three lessons: one with the camera on, one without, and one with ten times the frames.

    The camera runs free at 30 Hz, or slower if the classifier would be busy over half of the time.
    """
    images = drawn_messages(0, 20)
    period = max(CAMERA_PERIOD, 2 * median(map(watch.time, images)))

    def start_lesson(count: int) -> Ticket:
        known = len(stack.client.labels())
        objects = range(known, known + _LABELS)
        return teach_from_folder(stack, folder / f"from {known}", objects, count)

    progress("serving alone", 0, 0)
    idle = list(islice(watch.run_camera(cycle(images), period), idle_frames // 2))

    progress("serving while training", 0, 0)
    ticket, sent_frames, states = start_lesson(frames), [], []
    stack.client.wait(ticket, trained=False)
    camera = watch.run_camera(cycle(images), period)
    for frame in camera:
        status = stack.client.status(ticket)
        assert status
        sent_frames.append(frame)
        states.append(status.state)
        if status.ended:
            break
    served = stack.client.wait(ticket)
    # From the moment that the candidate is handed over, until the new version has settled.
    swap = [
        frame for frame, state in zip(sent_frames, states, strict=True) if state == State.CHECKING
    ]
    swap += islice(camera, round(_SETTLE_SECONDS / period))
    idle += islice(camera, idle_frames // 2)
    time.sleep(_SETTLE_SECONDS)
    training = [
        frame for frame, state in zip(sent_frames, states, strict=True) if state == State.TRAINING
    ]

    progress("training alone", 0, 0)
    small = _watch_job(stack, start_lesson(frames))
    progress("training on ten times the frames", 0, 0)
    large = _watch_job(stack, start_lesson(10 * frames))
    quiet, busy = latency_summary(idle), latency_summary(sent_frames)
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
        "swap": {**latency_summary(swap), "network_changed": bool(served.trained_version)},
        "peak_memory_mb": {"lesson": small.peak_mb, "tenfold_lesson": large.peak_mb},
    }


def _watch_job(stack: Stack, ticket: Ticket) -> _FinishedJob:
    nodes = [psutil.Process(process.pid) for process in stack.processes.values()]
    peak, seconds, before = 0, 0.0, time.perf_counter()
    while not ((status := stack.client.status(ticket)) and status.ended):
        time.sleep(_SAMPLE_SECONDS)
        stack.check()
        now = time.perf_counter()
        seconds += (now - before) * bool(status and status.state == State.TRAINING)
        peak, before = max(peak, sum(map(_resident_bytes, nodes))), now
    return _FinishedJob(stack.client.wait(ticket), seconds, round(peak / 1e6))


def _resident_bytes(node: psutil.Process) -> int:
    """Of a node and its children. Shared libraries count in each, so the sum is too high."""
    total = 0
    for process in (node, *node.children(recursive=True)):
        with suppress(psutil.NoSuchProcess):
            total += process.memory_info().rss
    return total
