"""CPU, memory, threads and open files of the nodes, and of the processes that they start."""

import threading
import time
from collections.abc import Mapping
from contextlib import suppress
from typing import NamedTuple

import psutil

_SECONDS = 1.0


class Reading(NamedTuple):
    """One process: the CPU seconds that it has used so far, and its resident memory."""

    cpu: float = 0.0
    memory_mb: float = 0.0
    threads: int = 0
    files: int = 0


class Sample(NamedTuple):
    """A reading for each node, and one named `children` for training and engine trials."""

    time: float
    readings: dict[str, Reading]


def read(pids: Mapping[str, int]) -> Sample:
    readings, cpu, memory = {}, 0.0, 0.0
    for name, pid in pids.items():
        with suppress(psutil.Error):
            node = psutil.Process(pid)
            times = node.cpu_times()
            readings[name] = Reading(
                times.user + times.system, _megabytes(node), node.num_threads(), node.num_fds()
            )
            cpu += times.children_user + times.children_system
            for child in node.children(recursive=True):
                with suppress(psutil.Error):
                    cpu += sum(child.cpu_times()[:4])
                    memory += _megabytes(child)
    return Sample(time.monotonic(), readings | {"children": Reading(cpu, memory)} if pids else {})


def _megabytes(process: psutil.Process) -> float:
    return float(process.memory_info().rss) / 1e6


class UsageMeter:
    """Takes a sample each second, for the length of a `with` block."""

    def __init__(self, pids: Mapping[str, int]) -> None:
        self._pids = pids
        self._done = threading.Event()
        self._thread = threading.Thread(target=self._run, name="meter", daemon=True)
        self.samples: list[Sample] = []

    def __enter__(self) -> "UsageMeter":
        self.samples.append(read(self._pids))
        self._thread.start()
        return self

    def __exit__(self, *error: object) -> None:
        self._done.set()
        self._thread.join()
        self.samples.append(read(self._pids))

    def _run(self) -> None:
        while not self._done.wait(_SECONDS):
            self.samples.append(read(self._pids))
