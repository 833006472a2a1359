"""Starts the nodes whose latency is compared with that of ours."""

import threading
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from pathlib import Path
from typing import NamedTuple

from ebll_bench.speed.baseline_process import BaselineProcess
from ebll_bench.speed.peers import Peers, prepare_peers
from ebll_bench.speed.stores import (
    add_drawn_objects,
    add_made_up_labels,
    copy_store,
    create_store,
    drawn_pictures,
)
from ebll_bench.speed.teaching import await_engine
from ebll_bench.stopwatch import Stopwatch
from ebll_ros.errors import EbllError
from ebll_ros.images.drawn import object_name
from ebll_ros.images.frame import Rgb
from ebll_ros.images.preprocess import fit
from ebll_ros.progress import Progress
from ebll_ros.simulation.stack import Stack
from ebll_ros.sources.folders.datasets import Dataset
from ebll_ros.sources.folders.photos import read_photo
from ebll_ros.store.store import Store

RESNET18 = {"backbone": "resnet18.a1_in1k", "image_size": 224}
"""The fixed point that `speedup_vs_resnet18` is measured from, whatever the default is."""

_RESNET18_LABELS = 10
_CHECKED_LABELS, _PICTURES_A_LABEL = 16, 8


class Contenders(NamedTuple):
    """A stopwatch and a process ID for each node, by name."""

    watches: dict[str, Stopwatch]
    pids: dict[str, int]
    peers: Peers
    resnet18_engine: str


def start_contenders(
    stack: Stack, photos: Dataset | None, scratch: Path, undo: ExitStack, progress: Progress
) -> Contenders:
    """They run until `undo` closes. int8 peers are calibrated on `photos`, or on drawn objects."""
    store, watches, pids = Store(stack.store), {}, {}

    def start_baseline(name: str, runtime: str, graph: str = "") -> None:
        node = undo.enter_context(closing(BaselineProcess(stack, scratch, name, runtime, graph)))
        watches[name], pids[name] = Stopwatch(stack.client.ros, node.check, name), node.pid

    def start_classifier(
        name: str, served: Store, values: dict[str, object], boxes: bool = False
    ) -> Stack:
        other = undo.enter_context(Stack(served.path, values, ["classifier"], stack.large_buffers))
        watches[name] = Stopwatch(other.client.ros, other.check, boxes=boxes)
        pids[name] = other.processes["classifier"].pid
        return other

    def check_still_wanted() -> None:
        if abandoned.is_set():
            raise EbllError("The benchmark has stopped.")

    # The peers are quantised on one core while ResNet-18 is prepared on another.
    abandoned, pool = threading.Event(), undo.enter_context(ThreadPoolExecutor(1))
    undo.callback(abandoned.set)
    pictures = _pictures(photos, store.open_live()[0].manifest.architecture.image_size)
    quantising = pool.submit(prepare_peers, store, pictures, scratch, check_still_wanted)

    progress("starting our node with ResNet-18", 0, 0)
    values = _resnet18_settings(stack)
    reference = create_store(scratch / "resnet18", values, progress)
    add_drawn_objects(reference, range(_RESNET18_LABELS), values)
    resnet18 = start_classifier("ours_resnet18", reference, values)

    progress("starting the other nodes", 0, 0)
    peers = quantising.result()
    add_made_up_labels(many := copy_store(store, scratch / "crowded"))
    crowded = start_classifier("ours_1000_labels", many, stack.parameters)
    copy = copy_store(store, scratch / "boxes")
    with_boxes = start_classifier("ours_with_boxes", copy, stack.parameters, boxes=True)
    start_baseline("torch", "torch")
    for name, peer in peers.ready.items():
        start_baseline(name, peer.runtime, peer.graph)
    start_baseline("echo", "echo")
    await_engine(crowded)
    await_engine(with_boxes)
    return Contenders(watches, pids, peers, await_engine(resnet18))


def _resnet18_settings(stack: Stack) -> dict[str, object]:
    """The defaults, with our number of threads. A run on random weights downloads nothing."""
    values: dict[str, object] = {**RESNET18}
    if "threads" in stack.parameters:
        values["threads"] = stack.parameters["threads"]
    if stack.parameters.get("weights") == "random":
        values["weights"] = "random"
    return values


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
