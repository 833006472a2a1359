"""Remembers the features of stored frames, so that each goes through each network only once."""

from collections.abc import Collection
from contextlib import suppress

import numpy as np

from ebll_ros.evaluation.proposal_cache import ProposalCache
from ebll_ros.readout.statistics import Floats
from ebll_ros.store.blobs import Blobs, StoredArrays
from ebll_ros.store.files import UNFINISHED, StoreError, writing
from ebll_ros.store.store import Store

_MOST_FILES = 32


class EmbeddingCache:
    """The features of one network, by each frame's checksum.

    Those of the holdout, and its proposals, are also kept in the store's disposable cache, so that
    a restart or a rollback does not make the next lesson wait while the holdout is run again.
    """

    def __init__(self, store: Store, network: str) -> None:
        self._files = Blobs(store.cache / network / "holdout")
        self.features: dict[str, Floats] = {}
        self.approximate: set[str] = set()
        """Frames whose features came from an engine in less than fp32. They are never saved."""
        self.main_proposals = ProposalCache()
        saved: dict[str, Floats] = {}
        for path in self._files.folder.glob("?" * 64):
            with suppress(StoreError):
                saved |= StoredArrays(self._files, path.name)
        for name, array in saved.items():
            if "." in name:
                self.main_proposals.restore(name, array)
            else:
                self.features[name] = array
        self._saved = set(saved)

    def save(self, holdout: Collection[str]) -> None:
        """Add a file with what is newly known of `holdout`.

        All files are rewritten as one when there are many, or when frames have left the holdout.
        """
        frames = (self.features.keys() & holdout) - self.approximate
        known = {each: self.features[each] for each in frames}
        known |= self.main_proposals.to_arrays(frames)
        folder = self._files.folder
        with writing(folder):
            for leftover in folder.glob(f"*{UNFINISHED}"):
                leftover.unlink()
            if known.keys() == self._saved:
                return
            folder.mkdir(parents=True, exist_ok=True)
            old = list(folder.iterdir())
            rewrites = len(old) >= _MOST_FILES or not self._saved <= known.keys()
            names = known.keys() if rewrites else known.keys() - self._saved
            written = self._files.put_arrays({name: known[name] for name in names})
            self._saved = set(known)
            for path in old if rewrites else ():
                if path.name != written:
                    path.unlink()

    def retain(self, frames: Collection[str]) -> None:
        """Free the memory of all other frames."""
        for digest in self.features.keys() - frames:
            del self.features[digest]
        self.approximate &= self.features.keys()
        self.main_proposals.retain(frames)

    def stack(self, frames: Collection[str], dimension: int) -> Floats:
        """A row for each of `frames`, all of which must have been embedded."""
        return np.array([self.features[x] for x in frames], np.float32).reshape(-1, dimension)
