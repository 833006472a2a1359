"""The network as an ONNX graph, in the store's disposable cache."""

import json
import shutil
import time
from collections.abc import Collection
from pathlib import Path

from ebll_ros.child import run_child
from ebll_ros.readout.statistics import ClassStatistics
from ebll_ros.settings.model import Architecture
from ebll_ros.store.blobs import Blobs, StoredArrays
from ebll_ros.store.files import DamagedError, writing
from ebll_ros.store.model_state import ModelState
from ebll_ros.store.store import Store
from ebll_ros.store.version import network_key, network_parts

INPUT = "images"
OUTPUT = "embedding"
_GRACE_SECONDS = 600


def cache_of(store: Store, model: ModelState) -> Path:
    """The folder for all that is compiled from this model's network."""
    folder = store.cache / network_key(model)
    with writing(folder):
        folder.mkdir(parents=True, exist_ok=True)
    return folder


def network_text(model: ModelState) -> str:
    """Names a stored network to a child process."""
    return json.dumps([model.architecture.model_dump(mode="json"), network_parts(model)])


def network_from(store: Store, text: str) -> ModelState:
    architecture, digests = json.loads(text)
    parts = {name: StoredArrays(store.blobs, digest) for name, digest in digests.items()}
    return ModelState(Architecture.model_validate(architecture), parts, ClassStatistics.empty(0))


def save_graph(store: Store, model: ModelState, graph: bytes) -> None:
    folder = cache_of(store, model) / "graph"
    with writing(folder):
        folder.mkdir(exist_ok=True)
    Blobs(folder).put(graph)


def load_graph(store: Store, model: ModelState) -> bytes:
    """The graph of a stored model. A child exports it if need be, so torch stays out of here."""
    blobs = Blobs(cache_of(store, model) / "graph")
    for path in blobs.folder.glob("?" * 64):
        try:
            return blobs.get(path.name)
        except DamagedError:
            path.unlink(missing_ok=True)
    run_child("ebll_ros.engines.export", [str(store.path), network_text(model)])
    return blobs.get(next(blobs.folder.glob("?" * 64)).name)


def prune_cache(store: Store, keys: Collection[str]) -> None:
    """Keep the networks in `keys`, and any so new that it may be a candidate's."""
    for folder in store.cache.glob("[!.]*"):
        if folder.name not in keys and time.time() - folder.stat().st_mtime > _GRACE_SECONDS:
            shutil.rmtree(folder, ignore_errors=True)
