"""Latency, dropped frames and memory while a lesson trains and its version goes live."""

import time
from collections import defaultdict
from itertools import cycle, islice
from pathlib import Path
from statistics import median
from typing import Any, NamedTuple

from ebll_bench.lessons import teach_from_folder
from ebll_bench.stopwatch import (
    CAMERA_PERIOD,
    Stopwatch,
    TimedFrame,
    drawn_messages,
    latency_summary,
)
from ebll_bench.usage import sample_usage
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
        return teach_from_folder(stack.client, folder / f"from {known}", objects, count)

    progress("serving alone", 0, 0)
    idle = list(islice(watch.run_camera(cycle(images), period), idle_frames // 2))

    progress("serving while training", 0, 0)
    ticket = start_lesson(frames)
    sent_frames = []
    by_state: defaultdict[State, list[TimedFrame]] = defaultdict(list)
    stack.client.wait(ticket, trained=False)
    camera = watch.run_camera(cycle(images), period)
    for frame in camera:
        status = stack.client.status(ticket)
        assert status
        sent_frames.append(frame)
        by_state[status.state].append(frame)
        if status.ended:
            break
    served = stack.client.wait(ticket)
    # From the moment that the candidate is handed over, until the new version has settled.
    swap = [*by_state[State.CHECKING], *islice(camera, round(_SETTLE_SECONDS / period))]
    idle += islice(camera, idle_frames // 2)
    time.sleep(_SETTLE_SECONDS)
    training = by_state[State.TRAINING]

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
    """Shared libraries count in each process's memory, so the peak is too high."""
    peak_mb = training_seconds = 0.0
    before = time.monotonic()
    status = stack.client.status(ticket)
    while not (status and status.ended):
        time.sleep(_SAMPLE_SECONDS)
        stack.check()
        sample = sample_usage(stack.pids)
        peak_mb = max(peak_mb, sum(each.memory_mb for each in sample.processes.values()))
        if status and status.state == State.TRAINING:
            training_seconds += sample.time - before
        before = sample.time
        status = stack.client.status(ticket)
    return _FinishedJob(stack.client.wait(ticket), training_seconds, round(peak_mb))
