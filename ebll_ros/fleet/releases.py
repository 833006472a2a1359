"""The workstation's side: which blobs robots may fetch, and their chunks."""

import os
from collections.abc import Collection
from pathlib import Path
from typing import NamedTuple

from ebll_ros.engines.autotune.samples import holdout_samples
from ebll_ros.engines.graph import graph_blobs, load_graph
from ebll_ros.errors import EbllError
from ebll_ros.store.downloads import Chunk
from ebll_ros.store.files import digest_of, reading
from ebll_ros.store.store import Store
from ebll_ros.store.version import Version, network_key

CHUNK_BYTES = 120_000
"""Two UDP datagrams. More would overflow a socket's default buffer, and be sent again."""


class ReleasedVersion(NamedTuple):
    """The checksums of a version's manifest, and of its network as an ONNX graph."""

    version: int
    manifest: str
    graph: str


class _Offer(NamedTuple):
    released: ReleasedVersion
    version: Version
    """Held open, so that it is not pruned while robots fetch it."""
    manifest: bytes
    blobs: set[str]


class Releases:
    """Only what a robot needs is offered: no other version, no rehearsal maps, and few pictures.

    One thread calls `offer`, and any may call `chunk`.
    """

    def __init__(self, store: Store) -> None:
        self._store = store
        self._offers: dict[int, _Offer] = {}

    def offer(self, numbers: Collection[int]) -> dict[int, ReleasedVersion]:
        """Offer these versions, in place of all others."""
        self._offers = {
            number: self._offers.get(number) or self._new_offer(number) for number in numbers
        }
        return {number: each.released for number, each in self._offers.items()}

    def chunk(self, digest: str, offset: int) -> Chunk:
        """A blob is checked, and repaired if it can be, whenever its first chunk is asked for."""
        for released, version, manifest, blobs in self._offers.values():
            if digest == released.manifest:
                return Chunk(len(manifest), manifest[offset : offset + CHUNK_BYTES])
            if digest == released.graph:
                if not offset and digest_of(load_graph(self._store, version.model)) != digest:
                    self._offers = {}
                    raise EbllError(f"The graph of version {version.number} has been replaced.")
                return _read(graph_blobs(self._store, version.manifest).folder / digest, offset)
            if digest in blobs:
                if not offset:
                    self._store.blobs.repair(digest)
                return _read(self._store.blobs.folder / digest, offset)
        raise EbllError(f"Blob {digest[:64]!r} is in no version that is released.")

    def _new_offer(self, number: int) -> _Offer:
        version = self._store.version(number)
        manifest = version.manifest
        key = network_key(version.manifest)
        graphs = {network_key(x.version.manifest): x.released.graph for x in self._offers.values()}
        graph = graphs.get(key) or digest_of(load_graph(self._store, version.model))
        data = manifest.to_bytes()
        blobs = {*manifest.essential_blobs(), *holdout_samples(manifest)}
        return _Offer(ReleasedVersion(number, digest_of(data), graph), version, data, blobs)


def _read(path: Path, offset: int) -> Chunk:
    with reading(path), path.open("rb") as file:
        size = file.seek(0, os.SEEK_END)
        file.seek(min(offset, size))
        return Chunk(size, file.read(CHUNK_BYTES))
