"""Keeps the latest solved readouts in the store's cache.

Solving the LDA is the slowest step of a quick version. The manager solves it to score the version,
and the classifier reads the result, also at its next start.
"""

import hashlib
import uuid
from contextlib import suppress
from functools import cache
from pathlib import Path

import numpy as np
import safetensors.numpy

from ebll_ros.readout import streaming_lda
from ebll_ros.readout.readout import Readout
from ebll_ros.readout.streaming_lda import StreamingLDA
from ebll_ros.store.model_state import ModelState
from ebll_ros.store.store import Store
from ebll_ros.store.version import network_key

_KEPT = 6
_CHECKSUM_BYTES = 32


def cached_lda(store: Store, model: ModelState, readout: Readout) -> StreamingLDA:
    """Equals `readout.solve()`. A cache that is damaged or cannot be written only costs time."""
    path = store.cache / network_key(model) / "readouts" / _key(readout)
    with suppress(OSError):
        data = path.read_bytes()
        checksum, content = data[:_CHECKSUM_BYTES], data[_CHECKSUM_BYTES:]
        if checksum == hashlib.sha256(content).digest():
            return StreamingLDA.from_arrays(safetensors.numpy.load(content), readout.statistics)
    lda = readout.solve()
    with suppress(OSError):
        _write(path, safetensors.numpy.save(lda.to_arrays()))
    return lda


def _key(readout: Readout) -> str:
    settings = repr((readout.kind, readout.least_spread, readout.unit_columns))
    key = hashlib.sha256(_solver_source() + settings.encode())
    for array in readout.statistics.to_arrays().values():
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
        old.unlink(missing_ok=True)
    temporary = path.with_name(uuid.uuid4().hex)
    temporary.write_bytes(hashlib.sha256(content).digest() + content)
    temporary.replace(path)
