"""CPU, memory, threads and open files of the nodes, and of the processes that they start."""

import threading
import time
from collections.abc import Mapping
from contextlib import suppress
from typing import NamedTuple

import psutil

_SECONDS = 1.0


class Usage(NamedTuple):
    """The CPU seconds that a process has used so far, and what it holds now."""

    cpu: float = 0.0
    memory_mb: float = 0.0
    threads: int = 0
    files: int = 0


class UsageSample(NamedTuple):
    """The usage of each node, and one named `children` for training and engine trials."""

    time: float
    processes: dict[str, Usage]


def usage_of(pid: int) -> Usage:
    """Without that of its children."""
    process = psutil.Process(pid)
    times = process.cpu_times()
    cpu = times.user + times.system
    return Usage(cpu, _megabytes(process), process.num_threads(), process.num_fds())


def sample_usage(pids: Mapping[str, int]) -> UsageSample:
    """A process that has ended is left out."""
    processes = {}
    children_cpu = children_memory = 0.0
    for name, pid in pids.items():
        with suppress(psutil.Error):
            processes[name] = usage_of(pid)
            node = psutil.Process(pid)
            times = node.cpu_times()
            children_cpu += times.children_user + times.children_system
            for child in node.children(recursive=True):
                with suppress(psutil.Error):
                    children_cpu += sum(child.cpu_times()[:4])
                    children_memory += _megabytes(child)
    if pids:
        processes["children"] = Usage(children_cpu, children_memory)
    return UsageSample(time.monotonic(), processes)


def _megabytes(process: psutil.Process) -> float:
    return float(process.memory_info().rss) / 1e6


class UsageMeter:
    """Takes a sample each second, for the length of a `with` block."""

    def __init__(self, pids: Mapping[str, int]) -> None:
        self._pids = pids
        self._done = threading.Event()
        self._thread = threading.Thread(target=self._run, name="meter", daemon=True)
        self.samples: list[UsageSample] = []

    def __enter__(self) -> "UsageMeter":
        self.samples.append(sample_usage(self._pids))
        self._thread.start()
        return self

    def __exit__(self, *error: object) -> None:
        self._done.set()
        self._thread.join()
        self.samples.append(sample_usage(self._pids))

    def _run(self) -> None:
        while not self._done.wait(_SECONDS):
            self.samples.append(sample_usage(self._pids))
