"""The workstation's side: which blobs robots may fetch, and their chunks."""

import logging
import time
from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

from ebll_ros.engines.autotune.ranges import measure_ranges
from ebll_ros.engines.autotune.samples import StoredRanges, ranges_file
from ebll_ros.engines.graph import cache_of, graph_blobs, load_graph
from ebll_ros.errors import EbllError
from ebll_ros.store.downloads import Chunk
from ebll_ros.store.files import StoreError, digest_of, reading
from ebll_ros.store.store import Store
from ebll_ros.store.version import Version, graph_key

log = logging.getLogger(__name__)

CHUNK_BYTES = 120_000
"""The most in one response. More would overflow a socket's default buffer, and be sent again."""
_FETCHING_SECONDS = 120
"""A version that a robot has asked for stays on offer this long, even if a newer one is out."""


class ReleasedVersion(NamedTuple):
    """The checksums of a version's manifest, of its ONNX graph, and of that graph's ranges."""

    version: int
    manifest: str
    graph: str
    calibration: str = ""


@dataclass
class _Offer:
    released: ReleasedVersion
    version: Version
    """Held open, so that it is not pruned while robots fetch it."""
    small_files: dict[str, bytes]
    blobs: set[str]
    asked_at: float = float("-inf")


class Releases:
    """Only what a robot needs is offered: no other version, no picture and no cut-out.

    One thread calls `offer` and `calibrate`, and any may call `chunk`.
    """

    def __init__(self, store: Store) -> None:
        self._store = store
        self._offers: dict[int, _Offer] = {}
        self._uncalibrated: set[str] = set()

    def offer(
        self, numbers: Collection[int], superseded: Collection[int] = ()
    ) -> dict[int, ReleasedVersion]:
        """Offer these versions, and those of the `superseded` ones that a robot is fetching."""
        since = time.monotonic() - _FETCHING_SECONDS
        kept = {n: x for n, x in self._offers.items() if n in superseded and x.asked_at > since}
        for each in kept.values():
            # The cache of a network that no longer serves is deleted once it looks unused.
            cache_of(self._store, each.version.manifest).touch()
        self._offers = kept | {n: self._offers.get(n) or self._new_offer(n) for n in numbers}
        return {number: self._offers[number].released for number in numbers}

    def calibrate(self) -> None:
        """Add ranges to the offers whose network had no frames at first. It takes seconds."""
        for number, offer in self._offers.items():
            if not offer.released.calibration:
                self._offers[number] = self._calibrated(offer)

    def chunk(self, version: int, digest: str, offset: int, length: int) -> Chunk:
        """A blob is checked, and repaired if it can be, whenever its first chunk is asked for."""
        length = min(length, CHUNK_BYTES)
        if offer := self._offers.get(version):
            offer.asked_at = time.monotonic()
            if data := offer.small_files.get(digest):
                return Chunk(len(data), data[offset : offset + length])
            if digest == offer.released.graph:
                if not offset and digest_of(load_graph(self._store, offer.version.model)) != digest:
                    self._offers = {}
                    raise EbllError(f"The graph of version {version} has been replaced.")
                folder = graph_blobs(self._store, offer.version.manifest).folder
                return _read(folder / digest, offset, length)
            if any(digest == each.blob for each in offer.version.manifest.patches.values()):
                # A robot takes a lost patch for a damaged one, and does without it.
                with suppress(StoreError):
                    return _read(self._store.blobs.folder / digest, offset, length)
                return Chunk(0, b"")
            if digest in offer.blobs:
                if not offset:
                    self._store.blobs.repair(digest)
                return _read(self._store.blobs.folder / digest, offset, length)
        raise EbllError(f"Blob {digest[:64]!r} is in no version that is released.")

    def _new_offer(self, number: int) -> _Offer:
        """A quick version must not wait for ranges. A new network must, to keep its engine."""
        version = self._store.version(number)
        manifest = version.manifest
        graphs = {graph_key(x.version.manifest): x.released.graph for x in self._offers.values()}
        known = graphs.get(graph_key(manifest))
        graph = known or digest_of(load_graph(self._store, version.model))
        data = manifest.to_bytes()
        released = ReleasedVersion(number, digest_of(data), graph)
        offer = _Offer(released, version, {released.manifest: data}, manifest.essential_blobs())
        return self._calibrated(offer, measure=not known)

    def _calibrated(self, offer: _Offer, measure: bool = True) -> _Offer:
        manifest = offer.version.manifest
        try:
            if measure and graph_key(manifest) not in self._uncalibrated:
                measure_ranges(self._store, offer.version.model)
        except EbllError as error:
            self._uncalibrated.add(graph_key(manifest))
            log.warning("Robots cannot use int8 with version %d. %s", manifest.number, error)
        with suppress(StoreError):
            data = StoredRanges.read(ranges_file(self._store, manifest)).to_bytes()
            released = offer.released._replace(calibration=digest_of(data))
            small_files = {**offer.small_files, released.calibration: data}
            return replace(offer, released=released, small_files=small_files)
        return offer


def _read(path: Path, offset: int, length: int) -> Chunk:
    with reading(path), path.open("rb") as file:
        size = path.stat().st_size
        file.seek(min(offset, size))
        return Chunk(size, file.read(length))
