"""Idle latency of every contender, in turns, and where ours goes."""

import os
import subprocess
import sys
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from statistics import median
from typing import Any

import psutil

from ebll_ros.benchmarks.ros.speed.plain_model import export_plain
from ebll_ros.benchmarks.ros.speed.stores import crowded_copy
from ebll_ros.benchmarks.ros.speed.teaching import await_engine
from ebll_ros.benchmarks.ros.stopwatch import Stopwatch, drawn_messages, quantiles_ms
from ebll_ros.errors import EbllError
from ebll_ros.images.decode import network_inputs
from ebll_ros.progress import Progress
from ebll_ros.recognition.recognizer import Recognizer
from ebll_ros.settings.serving import AnswerSettings, EngineSettings
from ebll_ros.simulation.stack import Stack
from ebll_ros.store.store import Store

_TURN_FRAMES = 20
_WARM_FRAMES = 2
# Long enough for a node to finish whatever it does after it has answered.
_GAP_SECONDS = 0.005

Timer = Callable[[Any], float]


def measure_latency(
    stack: Stack, ours: Stopwatch, scratch: Path, rounds: int, progress: Progress
) -> dict[str, Any]:
    store, settings = Store(stack.store), EngineSettings.pick(stack.parameters)
    version, images = store.open_live()[0], drawn_messages(0, _WARM_FRAMES + _TURN_FRAMES)
    peers = [name for name in ("onnxruntime", "openvino") if find_spec(name)]
    progress("starting the baselines", 0, 0)
    export_plain(version.model, scratch / "plain.onnx")
    crowded_copy(store, scratch / "crowded")
    stages = _Stages(Recognizer(store, version, settings), AnswerSettings.pick(stack.parameters))
    with ExitStack() as undo:
        crowded = undo.enter_context(Stack(scratch / "crowded", stack.parameters, ["classifier"]))
        watches = {"ours": ours, "ours_1000_labels": Stopwatch(crowded.client.ros, crowded.check)}
        pids = {"ours": stack.processes["classifier"].pid}
        for name in ("torch", *peers, "echo"):
            pids[name], check = undo.enter_context(
                _baseline(name, stack, scratch, settings.threads)
            )
            watches[name] = Stopwatch(stack.client.ros, check, name)
        await_engine(crowded)
        for watch in watches.values():
            watch.connect(images[0])
        timers: dict[str, Timer] = {name: watch.time for name, watch in watches.items()}
        turns = _in_turns(timers | {"bare_forward": stages.time}, images, rounds, progress)
        memory = {
            name: round(psutil.Process(pid).memory_info().rss / 1e6) for name, pid in pids.items()
        }

    latency = {
        name: quantiles_ms([t for turn in each for t in turn]) for name, each in turns.items()
    }
    ms = {name: each["median_ms"] for name, each in latency.items()}
    peer = min(peers, key=lambda name: ms[name])
    pairs = {
        "speedup_vs_torch_node": ("torch", "ours"),
        "speedup_vs_best_peer": (peer, "ours"),
        "ratio_to_bare_forward": ("ours", "bare_forward"),
        "ratio_with_1000_labels": ("ours_1000_labels", "ours"),
    }
    parts = {"dds_and_rclpy": ms["echo"], **stages.medians_ms(), "network": ms["bare_forward"]}
    parts["rest_of_the_node"] = ms["ours"] - sum(parts.values())
    return {
        **{name: round(ms[a] / ms[b], 2) for name, (a, b) in pairs.items()},
        "range_over_rounds": {name: _range(turns[a], turns[b]) for name, (a, b) in pairs.items()},
        "best_peer": peer,
        "frames_each": rounds * _TURN_FRAMES,
        "latency": latency,
        "stages_ms": {name: round(value, 2) for name, value in parts.items()},
        "memory_mb": memory,
        "memory_vs_torch_node": round(memory["ours"] / memory["torch"], 2),
    }


def _in_turns(
    timers: dict[str, Timer], images: list[Any], rounds: int, progress: Progress
) -> dict[str, list[list[float]]]:
    """Short turns, in an order that rotates, so that a noisy moment falls on all alike."""
    names, turns = list(timers), defaultdict(list)
    for index in range(rounds):
        progress("timing", index, rounds)
        first = index % len(names)
        for name in names[first:] + names[:first]:
            seconds = []
            for image in images:
                time.sleep(_GAP_SECONDS)
                seconds.append(timers[name](image))
            turns[name].append(seconds[_WARM_FRAMES:])
    return turns


def _range(above: list[list[float]], below: list[list[float]]) -> list[float]:
    ratios = [median(a) / median(b) for a, b in zip(above, below, strict=True)]
    return [round(min(ratios), 2), round(max(ratios), 2)]


class _Stages:
    """The classifier's steps, in this process. `time` gives that of the network alone."""

    def __init__(self, recognizer: Recognizer, answers: AnswerSettings) -> None:
        self._recognizer, self._decoder = recognizer, recognizer.decoder(answers)
        self._seconds: dict[str, list[float]] = {"resize": [], "readout": []}

    def time(self, image: Any) -> float:
        start = time.perf_counter()
        pixels = network_inputs(image, self._recognizer.size)
        resized = time.perf_counter()
        features = self._recognizer.engine.embed(pixels)
        embedded = time.perf_counter()
        self._decoder.name(features)
        self._seconds["readout"].append(time.perf_counter() - embedded)
        self._seconds["resize"].append(resized - start)
        return embedded - resized

    def medians_ms(self) -> dict[str, float]:
        return {name: 1000 * median(each) for name, each in self._seconds.items()}


@contextmanager
def _baseline(
    name: str, stack: Stack, scratch: Path, threads: int
) -> Iterator[tuple[int, Callable[[], None]]]:
    """A baseline node's process ID, and a check that it still runs."""
    module, log = f"{__package__}.baseline_node", scratch / f"{name}.txt"
    arguments = [name, stack.namespace, str(stack.store), str(scratch / "plain.onnx"), str(threads)]
    environment = {"ROS_DOMAIN_ID": str(stack.domain_id), "ROS_LOG_DIR": str(scratch)}
    with log.open("wb") as file:
        process = subprocess.Popen(
            [sys.executable, "-m", module, *arguments],
            stdout=file,
            stderr=file,
            cwd=scratch,
            env=os.environ | environment,
        )
    try:
        yield process.pid, partial(_check, name, process, log)
    finally:
        # Killed outright, it would leave its shared memory behind.
        process.terminate()
        try:
            process.wait(10)
        except subprocess.TimeoutExpired:
            process.kill()


def _check(name: str, process: "subprocess.Popen[bytes]", log: Path) -> None:
    if process.poll() is not None:
        last = log.read_text(errors="replace").splitlines()[-1:]
        raise EbllError(
            f"The {name} baseline ended with status {process.returncode}. {''.join(last)}"
        )
