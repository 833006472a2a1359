"""The backbone as an ONNX graph, kept in the store's cache and exported again if it is lost."""

import json
import shutil
import time
from collections.abc import Collection
from pathlib import Path

from ebll_ros.child import run_child
from ebll_ros.readout.cells import Outputs
from ebll_ros.readout.readout import PICTURE
from ebll_ros.settings.model import Architecture
from ebll_ros.store.blobs import Blobs, StoredArrays
from ebll_ros.store.files import DamagedError, UnreadableError, list_folder, reading, writing
from ebll_ros.store.manifest import Manifest
from ebll_ros.store.model_state import ModelState
from ebll_ros.store.store import Store
from ebll_ros.store.version import backbone_parts, graph_key, network_key

INPUT = "images"
OUTPUTS = Outputs._fields
_GRACE_SECONDS = 600
_BLOB_NAME = "?" * 64


def cache_of(store: Store, model: ModelState | Manifest) -> Path:
    """The cache folder for this model's backbone: its graph and the engines compiled from it."""
    folder = store.cache / graph_key(model)
    with writing(folder):
        folder.mkdir(parents=True, exist_ok=True)
    return folder


def network_text(model: ModelState) -> str:
    """Identify a stored backbone in one string, to pass to a child process as an argument."""
    return json.dumps([model.architecture.model_dump(mode="json"), backbone_parts(model)])


def network_from(blobs: Blobs, text: str) -> ModelState:
    """Load the backbone that `network_text` identified. The model has no labels."""
    architecture, digests = json.loads(text)
    parts = {name: StoredArrays(blobs, digest) for name, digest in digests.items()}
    return ModelState(Architecture.model_validate(architecture), parts)


def graph_blobs(store: Store, of: ModelState | Manifest) -> Blobs:
    return Blobs(cache_of(store, of) / "graph")


def save_graph(store: Store, model: ModelState, graph: bytes) -> None:
    graph_blobs(store, model).put(graph)


def load_graph(store: Store, model: ModelState) -> bytes:
    """The graph of a stored model, which is exported first if the cache has no usable copy.

    A child process does the export, so that this process need not import torch.
    """
    blobs = graph_blobs(store, model)
    try:
        return _cached_graph(blobs)
    except (DamagedError, UnreadableError):
        # A robot may have no torch. Its replica node fetches the graph again.
        if store.replica_file.exists():
            if network_key(model) == graph_key(model):
                raise
            save_graph(store, model, _from_format_3(store, model))
        else:
            run_child("ebll_ros.engines.export", [str(store.path), network_text(model)])
    return _cached_graph(blobs)


def _from_format_3(store: Store, model: ModelState) -> bytes:
    """A replica of format 3 holds its graph under another key, and with the adapter in it."""
    graph = _cached_graph(Blobs(store.cache / network_key(model) / "graph"))
    if not model.adapter(PICTURE).units:
        return graph
    import onnx

    network = onnx.load_from_string(graph)
    (joined,) = (node for node in network.graph.node if OUTPUTS[0] in node.output)
    del joined.input[-2]
    network.graph.output[0].type.tensor_type.shape.dim[1].dim_param = "features"
    return bytes(network.SerializeToString())


def _cached_graph(blobs: Blobs) -> bytes:
    """The first good graph in the folder. A damaged one is deleted, an unreadable one is left."""
    failure: Exception = DamagedError(f"{blobs.folder} holds no intact graph of the network.")
    for path in list_folder(blobs.folder, _BLOB_NAME):
        try:
            return blobs.get(path.name)
        except DamagedError:
            with writing(path):
                path.unlink(missing_ok=True)
        except UnreadableError as error:
            failure = error
    raise failure


def prune_cache(store: Store, keys: Collection[str]) -> None:
    """Delete the cache of each network whose `graph_key` or `network_key` is not in `keys`.

    A folder that changed recently stays, because it may belong to a candidate that is not yet
    committed. Take `keys` from `Store.manifests`, which raises if a manifest is unreadable.
    """
    with reading(store.cache):
        unused = [
            folder
            for folder in list_folder(store.cache, "[!.]*")
            if folder.name not in keys and time.time() - folder.stat().st_mtime > _GRACE_SECONDS
        ]
    for folder in unused:
        shutil.rmtree(folder, ignore_errors=True)
