"""Keeps the latest solved readouts in the store's cache.

Solving the LDA is the slowest step of a quick version. The manager solves it to score the version,
and the classifier reads the result, also at its next start.
"""

import hashlib
import uuid
from collections.abc import Callable
from contextlib import suppress
from functools import cache, partial
from pathlib import Path

import numpy as np
import safetensors.numpy

from ebll_ros.readout import streaming_lda
from ebll_ros.readout.adapter import OBJECT_ADAPTER, Adapter
from ebll_ros.readout.scores import lda_of, prior_of
from ebll_ros.readout.statistics import ClassStatistics
from ebll_ros.readout.streaming_lda import StreamingLDA
from ebll_ros.store.model_state import ModelState
from ebll_ros.store.store import Store
from ebll_ros.store.version import network_key

_KEPT = 6
_CHECKSUM_BYTES = 32


def cached_lda(store: Store, model: ModelState) -> StreamingLDA:
    """Equals `lda_of`. A cache that is damaged or cannot be written only costs time."""
    solve = partial(lda_of, model.statistics, model.parts)
    return _cached(store, model, model.statistics, repr(prior_of(model.parts)), solve)


def cached_object_lda(store: Store | None, model: ModelState) -> StreamingLDA:
    """The same for the LDA that names located objects."""
    assert model.objects
    assert model.locator
    statistics = model.objects.statistics
    early = len(model.locator["mean"]) + Adapter.among(model.parts, OBJECT_ADAPTER).units
    solve = partial(StreamingLDA.of_objects, statistics, early)
    return _cached(store, model, statistics, "objects", solve) if store else solve()


def _cached(
    store: Store,
    model: ModelState,
    statistics: ClassStatistics,
    variant: str,
    solve: Callable[[], StreamingLDA],
) -> StreamingLDA:
    path = store.cache / network_key(model) / "readouts" / _key(statistics, variant)
    with suppress(OSError):
        data = path.read_bytes()
        checksum, content = data[:_CHECKSUM_BYTES], data[_CHECKSUM_BYTES:]
        if checksum == hashlib.sha256(content).digest():
            return StreamingLDA.from_arrays(safetensors.numpy.load(content), statistics)
    lda = solve()
    with suppress(OSError):
        _write(path, safetensors.numpy.save(lda.to_arrays()))
    return lda


def _key(statistics: ClassStatistics, variant: str) -> str:
    key = hashlib.sha256(_solver_source() + variant.encode())
    for array in statistics.to_arrays().values():
        key.update(np.ravel(array).data)
    return key.hexdigest()


@cache
def _solver_source() -> bytes:
    """Part of the key, so that no release uses a readout that another has solved differently."""
    return Path(streaming_lda.__file__).read_bytes()


def _write(path: Path, content: bytes) -> None:
    """Not synced, because a lesson waits for this, and the checksum finds a torn file."""
    path.parent.mkdir(parents=True, exist_ok=True)
    newest_first = sorted(path.parent.iterdir(), key=lambda each: -each.stat().st_mtime)
    for old in newest_first[_KEPT - 1 :]:
        old.unlink()
    temporary = path.with_name(uuid.uuid4().hex)
    temporary.write_bytes(hashlib.sha256(content).digest() + content)
    temporary.replace(path)
