"""Remembers the features of stored frames, so that each goes through each network only once."""

from collections.abc import Collection
from contextlib import suppress

import numpy as np

from ebll_ros.readout.statistics import Floats
from ebll_ros.store.blobs import Blobs, StoredArrays
from ebll_ros.store.files import StoreError, writing
from ebll_ros.store.store import Store

_MOST_FILES = 32


class EmbeddingCache:
    """The features of one network, by each frame's checksum.

    Those of the holdout are also kept in the store's disposable cache, so that a restart or a
    rollback does not make the next lesson wait while the whole holdout is embedded again.
    """

    def __init__(self, store: Store, network: str) -> None:
        self._files = Blobs(store.cache / network / "holdout")
        self.features: dict[str, Floats] = {}
        for path in self._files.folder.glob("?" * 64):
            with suppress(StoreError):
                self.features |= StoredArrays(self._files, path.name)
        self._saved = set(self.features)
        self.approximate: set[str] = set()
        """Frames whose features came from an engine in less than fp32. They are never saved."""

    def save(self, holdout: Collection[str]) -> None:
        """Add a file with the features of `holdout` that are new, or merge many files into one."""
        known = (self.features.keys() & holdout) - self.approximate
        if not (new := known - self._saved):
            return
        folder = self._files.folder
        with writing(folder):
            folder.mkdir(parents=True, exist_ok=True)
            old = list(folder.iterdir())
            merges = len(old) >= _MOST_FILES
            name = self._files.put_arrays({x: self.features[x] for x in (known if merges else new)})
            self._saved = known if merges else self._saved | new
            for path in old if merges else ():
                if path.name != name:
                    path.unlink()

    def retain(self, frames: Collection[str]) -> None:
        """Free the memory of all other frames."""
        for digest in self.features.keys() - frames:
            del self.features[digest]
        self.approximate &= self.features.keys()

    def stack(self, frames: Collection[str], dimension: int) -> Floats:
        """A row for each of `frames`, all of which must have been embedded."""
        return np.array([self.features[x] for x in frames], np.float32).reshape(-1, dimension)
