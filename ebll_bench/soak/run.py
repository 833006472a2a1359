"""Runs the three nodes through many lessons under a free-running camera.

It counts dropped frames, and watches the growth of each node's memory and of the store on disk.
"""

import time
from collections import deque
from collections.abc import Iterator, Sequence
from itertools import count, pairwise
from statistics import median, median_low
from typing import Any

from ebll_bench.soak.disk_usage import bytes_added, bytes_by_folder, list_files
from ebll_bench.stopwatch import Stopwatch, TimedFrame, drawn_messages, quantiles_ms
from ebll_bench.usage import usage_of
from ebll_ros.images.drawn import OBJECT_COUNT, object_name
from ebll_ros.jobs.job import Code
from ebll_ros.msg import Recognition
from ebll_ros.nodes.client.connection import ServiceError
from ebll_ros.progress import Progress
from ebll_ros.simulation.stack import Stack
from ebll_ros.store.store import Store

_VIEWS_OF_AN_OBJECT = 60
_LABELS_KEPT = 4
# Long enough for the classifier to switch versions, and for the manager to prune the store.
_SETTLE_SECONDS = 1
_WARM_UP_SHARE = 1 / 3
_WINDOW_SHARE = 1 / 6


def soak(
    stack: Stack, seconds: float, lessons: int, rate: float, progress: Progress
) -> dict[str, Any]:
    """Spread `lessons` evenly over `seconds`, or take longer if they need it."""
    watch = Stopwatch(stack.client.ros, stack.check)
    user = _SimulatedUser(stack)
    watch.connect(next(user.camera_view()))
    swaps = _SwapCounter(stack)
    camera = watch.run_camera(user.camera_view(), 1 / rate)
    start = time.monotonic()
    frames = []
    readings = []
    for index in range(lessons):
        progress("teaching lessons", index, lessons)
        work = stack.client.submit(user.teach_and_forget, index)
        for frame in camera:
            frames.append(frame)
            if work.done():
                work.result()
                if time.monotonic() - start >= seconds * (index + 1) / lessons:
                    break
        readings.append({name: _resources(pid) for name, pid in stack.pids.items()})
    watch.await_last_answer(frames[-1])
    return {
        "minutes": round((time.monotonic() - start) / 60, 1),
        "rate_hz": rate,
        "frames": _frame_figures(frames),
        "lessons": lessons,
        "lessons_refused": lessons - len(user.added_bytes),
        "swaps": swaps.count,
        "nodes": {name: _growth([each[name] for each in readings]) for name in stack.pids},
        "store": {
            "median_bytes_per_lesson": {
                part: median_low(each[part] for each in user.added_bytes)
                for part in next(iter(user.added_bytes), ())
            },
            "bytes_of_each_lesson": user.added_bytes,
            "final_bytes": bytes_by_folder(list_files(Store(stack.store))),
        },
    }


class _SimulatedUser:
    """Holds objects before the camera, and calls the services. The camera has its own thread."""

    def __init__(self, stack: Stack) -> None:
        self._client = stack.client
        self._store = Store(stack.store)
        self._images = drawn_messages(0, 1)
        self._labels: deque[str] = deque()
        self.added_bytes: list[dict[str, int]] = []

    def camera_view(self) -> Iterator[Any]:
        """Endless frames of whichever object is being held."""
        for number in count():
            images = self._images
            yield images[number % len(images)]

    def teach_and_forget(self, lesson: int) -> None:
        """Teach one object and forget the oldest. Every other time, roll back and undo that."""
        self._teach(lesson % OBJECT_COUNT)
        if len(self._labels) > _LABELS_KEPT:
            newest = self._client.forget(self._labels.popleft()).version
            time.sleep(_SETTLE_SECONDS)
            if lesson % 2:
                self._client.rollback()
                time.sleep(_SETTLE_SECONDS)
                self._client.promote(newest)
                time.sleep(_SETTLE_SECONDS)

    def _teach(self, index: int) -> None:
        self._images = drawn_messages(index, _VIEWS_OF_AN_OBJECT)
        before = list_files(self._store)
        try:
            status = self._client.wait(self._client.teach(object_name(index)))
        except ServiceError as error:
            if error.code != Code.REFUSED:
                raise
            return
        time.sleep(_SETTLE_SECONDS)
        self._labels.append(object_name(index))
        self.added_bytes.append(bytes_added(self._store, before, status.quick_version))


class _SwapCounter:
    """Counts how often the version that answers the frames changes."""

    def __init__(self, stack: Stack) -> None:
        self.count = self._version = 0
        stack.client.ros.subscribe(Recognition, "recognition", self._on_answer, 1000)

    def _on_answer(self, message: Any) -> None:
        if self._version not in (0, message.version):
            self.count += 1
        self._version = message.version


def _frame_figures(frames: Sequence[TimedFrame]) -> dict[str, Any]:
    """The gap between sent frames shows how much of a gap between answers is the camera's own."""
    sent = [frame.sent for frame in frames]
    latencies = [frame.latency for frame in frames if frame.latency]
    answers = [frame.sent + frame.latency for frame in frames if frame.latency]
    return {
        "sent": len(frames),
        "answered": len(answers),
        "dropped": len(frames) - len(answers),
        "sent_hz": round((len(sent) - 1) / (sent[-1] - sent[0]), 2),
        # With both ends of the run, so that a classifier that falls silent for good shows too.
        "longest_gap_between_answers_s": _longest_gap([sent[0], *answers, sent[-1]]),
        "longest_gap_between_frames_s": _longest_gap(sent),
        "latency": quantiles_ms(latencies) if latencies else None,
    }


def _longest_gap(times: Sequence[float]) -> float:
    return round(max(later - earlier for earlier, later in pairwise(times)), 3)


def _resources(pid: int) -> dict[str, float]:
    usage = usage_of(pid)
    return {
        "memory_mb": round(usage.memory_mb),
        "threads": usage.threads,
        "open_files": usage.files,
    }


def _growth(readings: Sequence[dict[str, float]]) -> dict[str, dict[str, float]]:
    """Compare the last sixth of the run with the sixth that follows a warm-up of one third."""
    width = max(1, round(_WINDOW_SHARE * len(readings)))
    start = int(_WARM_UP_SHARE * len(readings))
    growth = {}
    for what in readings[0]:
        values = [each[what] for each in readings]
        early, late = median(values[start : start + width]), median(values[-width:])
        growth[what] = {"early": early, "late": late, "percent": round(100 * (late / early - 1), 1)}
    return growth
