"""The latency of our node and of each alternative, with nothing else running."""

import time
from collections import defaultdict
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path
from statistics import median
from typing import Any

from ebll_bench.speed.contenders import start_contenders
from ebll_bench.speed.stages import StageTimer
from ebll_bench.stopwatch import Stopwatch, drawn_messages, quantiles_ms
from ebll_bench.usage import usage_of
from ebll_ros.progress import Progress
from ebll_ros.simulation.stack import Stack
from ebll_ros.sources.folders.datasets import Dataset

_FRAMES_A_ROUND = 20
_WARM_UP_FRAMES = 2
# Long enough for a node to finish whatever it does after it has answered.
_GAP_SECONDS = 0.005

Timer = Callable[[Any], float]
"""From an `Image` message to the seconds that it took."""

Rounds = list[list[float]]
"""The seconds of each frame, round by round."""


def measure_latency(
    stack: Stack,
    ours: Stopwatch,
    photos: Dataset | None,
    scratch: Path,
    rounds: int,
    progress: Progress,
) -> dict[str, Any]:
    """Every ratio is a quotient of the medians under `latency`.

    The limit is the least that a node with our engine could take: the bare forward pass, plus the
    round trip of the echo node, which does nothing.
    """
    images = drawn_messages(0, _WARM_UP_FRAMES + _FRAMES_A_ROUND)
    with ExitStack() as undo:
        others = start_contenders(stack, photos, scratch, undo, progress)
        stages = StageTimer(stack)
        watches = {"ours": ours, **others.watches}
        for watch in watches.values():
            watch.connect(images[0])
        timers: dict[str, Timer] = {name: watch.time for name, watch in watches.items()}
        timed = _in_turns(timers | {"bare_forward": stages.time}, images, rounds, progress)
        pids = {"ours": stack.pids["classifier"], **others.pids}
        memory = {name: round(usage_of(pid).memory_mb) for name, pid in pids.items()}

    latency = {name: quantiles_ms([s for one in each for s in one]) for name, each in timed.items()}
    ms = {name: each["median_ms"] for name, each in latency.items()}
    peers = others.peers.ready
    int8 = {name: peer.agreement for name, peer in peers.items() if peer.agreement}
    accurate = [name for name in peers if name not in int8 or int8[name].within_tolerance]
    best = min(peers, key=ms.__getitem__)
    best_accurate = min(accurate, key=ms.__getitem__)
    # Each ratio is its first name's median, divided by the sum of the others'.
    ratios = {
        "speedup_vs_torch_node": ("torch", "ours"),
        "speedup_vs_best_peer": (best, "ours"),
        "speedup_vs_best_accurate_peer": (best_accurate, "ours"),
        "ratio_to_limit": ("ours", "bare_forward", "echo"),
        "ratio_to_bare_forward": ("ours", "bare_forward"),
        "ratio_with_1000_labels": ("ours_1000_labels", "ours"),
    }
    parts = {"dds_and_rclpy": ms["echo"], **stages.medians_ms(), "network": ms["bare_forward"]}
    parts["rest_of_the_node"] = ms["ours"] - sum(parts.values())
    return {
        **{ratio: _quotient(*(ms[name] for name in names)) for ratio, names in ratios.items()},
        "range_over_rounds": {
            ratio: _range([timed[name] for name in names]) for ratio, names in ratios.items()
        },
        "best_peer": best,
        "best_accurate_peer": best_accurate,
        "int8_peers": {name: agreement.model_dump() for name, agreement in int8.items()},
        "peers_left_out": others.peers.left_out,
        "frames_each": rounds * _FRAMES_A_ROUND,
        "latency": latency,
        "stages_ms": {name: round(value, 2) for name, value in parts.items()},
        "memory_mb": memory,
        "memory_vs_torch_node": _quotient(memory["ours"], memory["torch"]),
    }


def _in_turns(
    timers: dict[str, Timer], images: list[Any], rounds: int, progress: Progress
) -> dict[str, Rounds]:
    """Short turns in a rotating order, so that a busy moment on the machine affects all alike."""
    names = list(timers)
    timed = defaultdict(list)
    for index in range(rounds):
        progress("timing", index, rounds)
        first = index % len(names)
        for name in names[first:] + names[:first]:
            seconds = []
            for image in images:
                time.sleep(_GAP_SECONDS)
                seconds.append(timers[name](image))
            timed[name].append(seconds[_WARM_UP_FRAMES:])
    return {name: timed[name] for name in names}


def _quotient(above: float, *below: float) -> float:
    return round(above / sum(below), 2)


def _range(timed: list[Rounds]) -> list[float]:
    """The lowest and the highest value that a ratio had in any one round."""
    ratios = [_quotient(*map(median, one_round)) for one_round in zip(*timed, strict=True)]
    return [min(ratios), max(ratios)]
