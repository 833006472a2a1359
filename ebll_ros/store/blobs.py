"""Files named by their checksum, which is how versions share what did not change."""

from collections.abc import Iterator, Mapping
from functools import cached_property
from pathlib import Path
from typing import Annotated, Any

import numpy as np
import safetensors.numpy
from numpy.typing import NDArray
from pydantic import StringConstraints

from ebll_ros.store.files import DamagedError, digest_of, read_whole, write_whole, writing
from ebll_ros.store.model_state import Arrays

Digest = Annotated[str, StringConstraints(pattern=r"^[0-9a-f]{64}$")]


class Blobs:
    """A folder of such files. Each is checked whenever it is read.

    `spare` holds second copies of some, which stand in for a first that is damaged.
    """

    def __init__(self, folder: Path, spare: "Blobs | None" = None) -> None:
        self.folder = folder
        self.spare = spare

    def get(self, digest: str) -> bytes:
        try:
            return self._first_copy(digest)
        except DamagedError:
            if self.spare and (self.spare.folder / digest).exists():
                return self.spare.get(digest)
            raise

    def fault(self, digest: str) -> str:
        """What is wrong with the first copy, if anything."""
        try:
            self._first_copy(digest)
        except DamagedError as error:
            return str(error)
        return ""

    def put(self, data: bytes) -> str:
        """Also mends a damaged file of the same name."""
        digest = digest_of(data)
        if self.fault(digest):
            with writing(self.folder):
                self.folder.mkdir(exist_ok=True)
            write_whole(self.folder / digest, data)
        return digest

    def _first_copy(self, digest: str) -> bytes:
        data = read_whole(self.folder / digest)
        if digest_of(data) != digest:
            raise DamagedError(f"{self.folder / digest} is damaged: its checksum differs.")
        return data

    def put_arrays(self, arrays: Arrays) -> str:
        if isinstance(arrays, StoredArrays) and arrays.blobs.folder == self.folder:
            return arrays.digest
        return self.put(_encode(arrays))


class StoredArrays(Mapping[str, NDArray[Any]]):
    """A safetensors blob that is read when it is first looked into."""

    def __init__(self, blobs: Blobs, digest: str) -> None:
        self.blobs = blobs
        self.digest = digest

    @cached_property
    def _arrays(self) -> Arrays:
        return safetensors.numpy.load(self.blobs.get(self.digest))

    def __getitem__(self, name: str) -> NDArray[Any]:
        return self._arrays[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._arrays)

    def __len__(self) -> int:
        return len(self._arrays)


def arrays_digest(arrays: Arrays) -> str:
    """The name that `arrays` have, or will have, as a blob."""
    return arrays.digest if isinstance(arrays, StoredArrays) else digest_of(_encode(arrays))


def _encode(arrays: Arrays) -> bytes:
    # safetensors writes an array's memory as it lies, whatever its strides.
    return safetensors.numpy.save({name: np.asarray(a, order="C") for name, a in arrays.items()})
