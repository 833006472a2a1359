"""Starts the nodes whose latency is compared with that of ours."""

from collections import defaultdict
from contextlib import ExitStack, closing
from pathlib import Path
from typing import NamedTuple

from ebll_bench.speed.baseline_process import BaselineProcess
from ebll_bench.speed.peers import Peers, prepare_peers
from ebll_bench.speed.teaching import await_engine
from ebll_bench.stopwatch import Stopwatch
from ebll_bench.stores import add_made_up_labels, copy_store, drawn_pictures
from ebll_ros.images.drawn import object_name
from ebll_ros.images.frame import Rgb
from ebll_ros.images.preprocess import fit
from ebll_ros.progress import Progress
from ebll_ros.simulation.stack import Stack
from ebll_ros.sources.folders.datasets import Dataset
from ebll_ros.sources.folders.photos import read_photo
from ebll_ros.store.store import Store

_CHECKED_LABELS = 16
_PICTURES_A_LABEL = 8


class Contenders(NamedTuple):
    """A stopwatch and a process ID for each node, by name."""

    watches: dict[str, Stopwatch]
    pids: dict[str, int]
    peers: Peers


def start_contenders(
    stack: Stack, photos: Dataset | None, scratch: Path, undo: ExitStack, progress: Progress
) -> Contenders:
    """They run until `undo` closes. int8 peers are calibrated on `photos`, or on drawn objects."""
    store = Store(stack.store)
    progress("quantising the peers", 0, 0)
    pictures = _pictures(photos, store.open_live()[0].manifest.architecture.image_size)
    peers = prepare_peers(store, pictures, scratch, stack.check)
    watches: dict[str, Stopwatch] = {}
    pids: dict[str, int] = {}

    def start_baseline(name: str, runtime: str, graph: str = "") -> None:
        node = undo.enter_context(closing(BaselineProcess(stack, scratch, name, runtime, graph)))
        watches[name] = Stopwatch(stack.client.ros, node.check, name)
        pids[name] = node.pid

    def start_classifier(name: str, served: Store) -> Stack:
        other = Stack(served.path, stack.parameters, ["classifier"], stack.large_buffers)
        undo.enter_context(other)
        watches[name] = Stopwatch(other.client.ros, other.check)
        pids[name] = other.pids["classifier"]
        return other

    progress("starting the other nodes", 0, 0)
    crowded_store = copy_store(store, scratch / "crowded")
    add_made_up_labels(crowded_store)
    crowded = start_classifier("ours_1000_labels", crowded_store)
    start_baseline("torch", "torch")
    for name, peer in peers.ready.items():
        start_baseline(name, peer.runtime, peer.graph)
    start_baseline("echo", "echo")
    await_engine(crowded)
    return Contenders(watches, pids, peers)


def _pictures(photos: Dataset | None, size: int) -> dict[str, list[Rgb]]:
    if not photos:
        objects = range(_CHECKED_LABELS)
        return {object_name(i): drawn_pictures(i, _PICTURES_A_LABEL, size) for i in objects}
    paths = defaultdict(list)
    for path, annotation in photos.train:
        paths[annotation.label].append(path)
    chosen = {
        label: group[:: max(1, len(group) // _PICTURES_A_LABEL)][:_PICTURES_A_LABEL]
        for label, group in list(paths.items())[:_CHECKED_LABELS]
    }
    return {label: [fit(read_photo(x), size) for x in group] for label, group in chosen.items()}
