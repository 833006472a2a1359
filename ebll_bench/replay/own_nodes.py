"""Starts the three nodes, and replays a bag through them."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ebll_bench.replay.run import ReplayRun, RunningNodes, replay
from ebll_ros.progress import Progress
from ebll_ros.simulation.processes import REPEATABLE_ENGINE
from ebll_ros.simulation.replay.playback import Playback, check_bag
from ebll_ros.simulation.stack import Stack
from ebll_ros.sources.bags.reader import Bag

# The player ends each lesson itself, so a pause in the bag must not time a lesson out.
_FOLLOWING = {"follow_labels": True, "frame_timeout": 3600.0}


def _node_parameters(values: Mapping[str, Any], lossless: bool) -> dict[str, Any]:
    if lossless and not values.keys() & REPEATABLE_ENGINE.keys():
        return {**_FOLLOWING, **REPEATABLE_ENGINE, **values}
    return {**_FOLLOWING, **values}


def replay_on_new_nodes(
    bag: Bag, store: Path, playback: Playback, values: Mapping[str, Any], progress: Progress
) -> ReplayRun:
    parameters = _node_parameters(values, playback.lossless)
    check_bag(bag, playback)
    progress("starting the nodes", 0, 0)
    with Stack(store, parameters, large_buffers=True) as stack:
        nodes = RunningNodes(stack.client.ros, stack.pids, stack.check, stack.await_engine_trials)
        return replay(nodes, bag, playback, progress)
