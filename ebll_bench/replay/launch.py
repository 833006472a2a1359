"""Starts the three nodes, and replays a bag through them."""

import shutil
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ebll_ros.errors import EbllError
from ebll_ros.progress import Progress
from ebll_ros.simulation.replay.playback import Playback, check_bag
from ebll_ros.simulation.replay.run import Nodes, Run, replay
from ebll_ros.simulation.stack import Stack
from ebll_ros.sources.bags.reader import Bag
from ebll_ros.store.store import Store

# The player ends each lesson itself, so a pause in the bag must not time a lesson out.
_FOLLOWING = {"follow_labels": True, "frame_timeout": 3600.0}
# `auto` chooses by timing, so its engine, and with it a few answers, can differ between runs.
_REPEATABLE = {"engine": "onnxruntime", "precision": "fp32"}
_RESERVED = ("store", "follow_labels", "cameras", "use_detections")


def node_parameters(values: Mapping[str, Any], lossless: bool) -> dict[str, Any]:
    for name in (*_RESERVED, *(["reliability"] if lossless else [])):
        if name in values:
            raise EbllError(f"This benchmark sets {name} itself. Leave it out.")
    repeatable = lossless and not values.keys() & _REPEATABLE.keys()
    return {**_FOLLOWING, **(_REPEATABLE if repeatable else {}), **values}


def copy_store(source: Path, target: Path) -> None:
    """Leaves out the jobs in progress, which the copy's learner would otherwise resume."""
    store = Store(source)
    store.open_live()
    shutil.copytree(store.path, target, ignore=shutil.ignore_patterns("locks", "spool"))


def replay_on_new_nodes(
    bag: Bag, store: Path, playback: Playback, values: Mapping[str, Any], progress: Progress
) -> Run:
    parameters = node_parameters(values, playback.lossless)
    check_bag(bag, playback)
    progress("starting the nodes", 0, 0)
    with Stack(store, parameters, large_buffers=True) as stack:
        pids = {name: process.pid for name, process in stack.processes.items()}
        nodes = Nodes(stack.client.ros, pids, stack.check, stack.await_engine_trials)
        return replay(nodes, bag, playback, progress)
