"""Opening one version of the model, and loading its arrays."""

import fcntl
import os
import weakref
from collections.abc import Collection, Mapping
from functools import cached_property
from pathlib import Path

from ebll_ros.pretrained.shipped import Pretrained, pretrained_for
from ebll_ros.readout.cells import Outputs
from ebll_ros.readout.memory import LabelMemory
from ebll_ros.readout.readout import READOUT_KINDS
from ebll_ros.store.blobs import Blobs, StoredArrays, arrays_digest
from ebll_ros.store.files import DamagedError, digest_of, reading
from ebll_ros.store.label_parts import MAPS, kind_of
from ebll_ros.store.manifest import Manifest
from ebll_ros.store.model_state import NETWORK_PREFIX, Arrays, ModelState
from ebll_ros.store.stored_memory import put_contributions, put_memory, read_memory

_PRETRAINED: dict[str, Pretrained | None] = {}


class Version:
    """An open version. It cannot be pruned while this object exists.

    It holds a shared lock on the manifest file, which the kernel releases if the process dies.
    """

    def __init__(self, path: Path, blobs: Blobs) -> None:
        with reading(path):
            try:
                descriptor = os.open(path, os.O_RDONLY)
            except FileNotFoundError:
                raise no_such_version(int(path.stem)) from None
            weakref.finalize(self, os.close, descriptor)
            fcntl.flock(descriptor, fcntl.LOCK_SH)
        self.manifest = Manifest.read(path)
        self.number = self.manifest.number
        self.blobs = blobs

    @cached_property
    def model(self) -> ModelState:
        return model_of(self.manifest, self.blobs)

    def verify(self) -> list[str]:
        """Check every blob that is needed to classify or to learn.

        Returns a warning for each blob whose spare copy had to be used. Raises `DamagedError` or
        `UnreadableError` if a blob has no usable copy.
        """
        warnings = []
        for digest in sorted(self.manifest.essential_blobs()):
            if error := self.blobs.main_copy_error(digest):
                self.blobs.get(digest)
                warnings.append(f"STORE DAMAGED: {error} Its spare copy is used.")
        return warnings


def no_such_version(number: int) -> DamagedError:
    return DamagedError(f"There is no version {number} in this store.")


def model_of(manifest: Manifest, blobs: Blobs, without: Collection[str] = ()) -> ModelState:
    """Load the model of a manifest, leaving out the quick lessons of the job IDs in `without`."""
    lessons = [lesson for job, lesson in manifest.lessons.items() if job not in without]
    return model_with(read_memory(blobs, [manifest, *lessons]), manifest, blobs)


def model_with(memory: LabelMemory, manifest: Manifest, blobs: Blobs) -> ModelState:
    digests = manifest.without_rehearsal(spared=blobs.holds).parts
    parts = {
        name: StoredArrays(blobs, digest)
        for name, digest in digests.items()
        if kind_of(name) != MAPS
    }
    locator = StoredArrays(blobs, manifest.locator) if memory.cells and manifest.locator else None
    return ModelState(
        manifest.architecture, parts, memory, manifest.catalog, locator, manifest.calibrated
    )


def holding(manifest: Manifest, model: ModelState, blobs: Blobs) -> Manifest:
    """A copy of `manifest` that holds `model` and no quick lesson. Writes the blobs."""
    changes = {
        "catalog": model.catalog,
        "parts": {name: blobs.put_arrays(arrays) for name, arrays in model.parts.items()},
        "locator": blobs.put_arrays(model.locator) if model.locator else None,
        "lessons": {},
        "patches": {},
        "contributions": put_contributions(blobs, model.memory),
    }
    return manifest.model_copy(update=changes | put_memory(blobs, model.memory))


def network_parts(of: ModelState | Manifest) -> dict[str, str]:
    """The checksum of each part of the backbone and of each adapter, by the name of the part."""
    parts: Mapping[str, str | Arrays] = of.parts
    return {
        name: part if isinstance(part, str) else arrays_digest(part)
        for name, part in sorted(parts.items())
        if name.startswith(NETWORK_PREFIX)
    }


def backbone_parts(of: ModelState | Manifest) -> dict[str, str]:
    """`network_parts` without the adapters."""
    adapters = {kind.adapter_part for kind in READOUT_KINDS}
    return {name: digest for name, digest in network_parts(of).items() if name not in adapters}


def pretrained_of(model: ModelState) -> Pretrained | None:
    """`pretrained_for` the model. Its weights are read only once for each network."""
    key = graph_key(model)
    if key not in _PRETRAINED:
        _PRETRAINED[key] = pretrained_for(model.architecture, model.parts)
    return _PRETRAINED[key]


def network_key(of: ModelState | Manifest) -> str:
    """A cache key that two models share if they give the same features, adapters and all."""
    return _key(of, network_parts(of))


def graph_key(of: ModelState | Manifest) -> str:
    """A cache key that two models share if they have the same backbone, and so the same engines."""
    return _key(of, backbone_parts(of))


def _key(of: ModelState | Manifest, parts: dict[str, str]) -> str:
    # With the outputs' names in the key, graphs that an older release cached are not used.
    identity = f"{of.architecture.model_dump_json()}{parts}{Outputs._fields}"
    return digest_of(identity.encode())[:32]
