"""Slows training down when the classifier slows down, since a GPU ignores process priority.

A training process keeps a file in the store's cache. The classifier touches it on a slow frame.
"""

import os
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from math import inf
from pathlib import Path
from statistics import median

from ebll_ros.progress import Progress
from ebll_ros.store.files import writing
from ebll_ros.store.store import Store

_WINDOW = 15
_SLOW = 1.5
# Training keeps an eighth of the time at least, so that a lesson always ends.
_MOST_REST = 7.0
_LONGEST_SECONDS = 2.0


def _signal_file(store: Store) -> Path:
    return store.cache / ".pressure"


class LatencyMonitor:
    """The classifier's side: signals each frame that takes much longer than the best median."""

    def __init__(self, store: Store) -> None:
        self._file = _signal_file(store)
        self._idle = inf
        self._window: list[float] = []

    def record(self, seconds: float) -> None:
        self._window.append(seconds)
        if len(self._window) >= _WINDOW:
            self._idle = min(self._idle, median(self._window))
            self._window = []
        if seconds > _SLOW * self._idle:
            with suppress(OSError):
                now = time.time_ns()
                os.utime(self._file, ns=(now, now))


@contextmanager
def yielding(
    store: Store, progress: Progress, sleep: Callable[[float], None] = time.sleep
) -> Iterator[Progress]:
    """The training's side: wraps `progress` with a rest that doubles while frames are slow."""
    file = _signal_file(store)
    with writing(file):
        store.cache.mkdir(exist_ok=True)
        file.touch()
    seen = _stamp(file)
    rest = 0.0
    resumed = time.monotonic()

    def report(stage: str, done: int, total: int) -> None:
        nonlocal seen, rest, resumed
        worked = time.monotonic() - resumed
        stamp = _stamp(file)
        rest = min(2 * rest + 1, _MOST_REST) if stamp != seen else max(rest - 0.5, 0)
        seen = stamp
        if rest:
            sleep(min(rest * worked, _LONGEST_SECONDS))
        progress(stage, done, total)
        resumed = time.monotonic()

    try:
        yield report
    finally:
        file.unlink(missing_ok=True)


def _stamp(file: Path) -> int:
    with suppress(OSError):
        return file.stat().st_mtime_ns
    return 0
