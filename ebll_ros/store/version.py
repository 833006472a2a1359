"""An open version, which cannot be pruned while anyone holds it."""

import fcntl
import os
import weakref
from collections.abc import Collection, Mapping
from functools import cached_property
from pathlib import Path

from ebll_ros.readout.statistics import ClassStatistics
from ebll_ros.store.blobs import Blobs, StoredArrays, arrays_digest
from ebll_ros.store.files import DamagedError, StoreError, digest_of
from ebll_ros.store.manifest import Manifest
from ebll_ros.store.model_state import NETWORK_PREFIX, Arrays, ModelState


class Version:
    """Holds a shared lock on its manifest, which the kernel frees if the process dies."""

    def __init__(self, path: Path, blobs: Blobs) -> None:
        try:
            pin = os.open(path, os.O_RDONLY)
        except FileNotFoundError:
            raise DamagedError(f"There is no version {int(path.stem)} in this store.") from None
        except OSError as error:
            raise StoreError(f"Cannot read {path}: {error.strerror}.") from error
        weakref.finalize(self, os.close, pin)
        fcntl.flock(pin, fcntl.LOCK_SH)
        self.manifest = Manifest.read(path)
        self.number = self.manifest.number
        self.blobs = blobs

    @cached_property
    def model(self) -> ModelState:
        return model_of(self.manifest, self.blobs)

    def verify(self) -> list[str]:
        """Check every file that answering or learning needs, and name any that a spare replaces."""
        faults = []
        for digest in self.manifest.essential_blobs():
            if fault := self.blobs.fault(digest):
                self.blobs.get(digest)
                faults.append(f"STORE DAMAGED: {fault} Its spare copy is used.")
        return faults


def model_of(manifest: Manifest, blobs: Blobs, without: Collection[str] = ()) -> ModelState:
    """The model that a manifest describes, less the quick lessons of the jobs in `without`."""
    statistics = read_statistics(blobs, manifest.statistics)
    for job, lesson in manifest.lessons.items():
        if job not in without:
            statistics += read_statistics(blobs, lesson.statistics)
    parts = {name: StoredArrays(blobs, digest) for name, digest in manifest.parts.items()}
    return ModelState(manifest.architecture, parts, statistics, manifest.catalog)


def read_statistics(blobs: Blobs, digest: str) -> ClassStatistics:
    return ClassStatistics.from_arrays(StoredArrays(blobs, digest))


def network_parts(of: ModelState | Manifest) -> dict[str, str]:
    """The checksum of each part that decides the embedding."""
    parts: Mapping[str, str | Arrays] = of.parts
    return {
        name: part if isinstance(part, str) else arrays_digest(part)
        for name, part in sorted(parts.items())
        if name.startswith(NETWORK_PREFIX)
    }


def network_key(of: ModelState | Manifest) -> str:
    """Equal for two models just when they give the same embedding."""
    return digest_of(f"{of.architecture.model_dump_json()}{network_parts(of)}".encode())[:32]
