"""A replay through nodes that are started for it."""

import shutil
import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import psutil

from ebll_ros.benchmarks.ros.replay.cues import Playback, check
from ebll_ros.benchmarks.ros.replay.run import Nodes, Run, replay
from ebll_ros.errors import EbllError
from ebll_ros.progress import Progress
from ebll_ros.simulation.stack import Stack
from ebll_ros.sources.bags.reader import Bag
from ebll_ros.store.store import Store

# The player ends each lesson itself, so a silence in the bag must not.
_FOLLOWING = {"follow_labels": True, "frame_timeout": 3600.0}
# `auto` changes engine at a moment that differs from run to run, and with it a few answers.
_REPEATABLE = {"engine": "onnxruntime", "precision": "fp32"}
_OURS = ("store", "follow_labels", "cameras", "use_detections")


def node_parameters(values: Mapping[str, Any], lossless: bool) -> dict[str, Any]:
    for name in (*_OURS, *(["reliability"] if lossless else [])):
        if name in values:
            raise EbllError(f"This benchmark sets {name} itself. Leave it out.")
    repeatable = lossless and not values.keys() & _REPEATABLE.keys()
    return {**_FOLLOWING, **(_REPEATABLE if repeatable else {}), **values}


def copy_store(source: Path, target: Path) -> None:
    """Without the jobs in progress, which the copy's learner would resume."""
    store = Store(source)
    store.open_live()
    shutil.copytree(store.path, target, ignore=shutil.ignore_patterns("locks", "spool"))


def nodes_of(stack: Stack) -> Nodes:
    pids = {name: process.pid for name, process in stack.processes.items()}

    def settle() -> None:
        """A classifier's first seconds on a new machine go to trying engines."""
        classifier, quiet = psutil.Process(pids["classifier"]), 0
        while quiet < 3:
            time.sleep(0.2)
            quiet = 0 if classifier.children() else quiet + 1

    return Nodes(stack.client.ros, pids, stack.check, settle)


def bench(
    bag: Bag, store: Path, playback: Playback, values: Mapping[str, Any], progress: Progress
) -> Run:
    parameters = node_parameters(values, playback.lossless)
    check(bag, playback)
    progress("starting the nodes", 0, 0)
    with Stack(store, parameters, large_buffers=True) as stack:
        return replay(nodes_of(stack), bag, playback, progress)
