"""Fetches blobs in chunks. What has arrived is kept on disk, so a transfer that is cut resumes."""

import os
from collections.abc import Callable, Collection
from pathlib import Path
from typing import NamedTuple

from ebll_ros.errors import EbllError
from ebll_ros.store.blobs import Blobs
from ebll_ros.store.files import DamagedError, list_folder, sync_folder, writing


class Chunk(NamedTuple):
    """`size` is that of the whole blob."""

    size: int
    data: bytes


Fetch = Callable[[str, int], Chunk]
"""Gives the chunk of a blob that starts at an offset. It raises to stop the transfer."""

_ATTEMPTS = 3


class TooLargeError(EbllError):
    """A blob is larger than the limit that it was fetched with."""


class Downloads:
    """A blob stays in `folder`, whole or in part, until it is moved to where it is used."""

    def __init__(self, folder: Path, fetch: Fetch) -> None:
        self.blobs = Blobs(folder)
        self._fetch = fetch
        with writing(folder):
            folder.mkdir(exist_ok=True)

    def complete(self, digest: str, most_bytes: int) -> int:
        """Fetch what is missing of a blob, and check it. Returns its size."""
        path = self.blobs.folder / digest
        with writing(path):
            if not self.blobs.main_copy_error(digest):
                return path.stat().st_size
            for _ in range(_ATTEMPTS):
                self._append(path, most_bytes)
                if not self.blobs.main_copy_error(digest):
                    return path.stat().st_size
                path.unlink()
        raise DamagedError(f"Blob {digest} arrived damaged {_ATTEMPTS} times.")

    def _append(self, path: Path, most_bytes: int) -> None:
        with path.open("ab", buffering=0) as file:
            while True:
                size, data = self._fetch(path.name, file.tell())
                if size > most_bytes:
                    raise TooLargeError(
                        f"Blob {path.name} is refused: it has {size:,} bytes, and the limit is "
                        f"{most_bytes:,}."
                    )
                file.write(data)
                if not data or file.tell() >= size:
                    return

    def move(self, digests: Collection[str], to: Blobs) -> None:
        """Durably, so that a manifest may then name them."""
        with writing(to.folder):
            to.folder.mkdir(parents=True, exist_ok=True)
            for path in (self.blobs.folder / digest for digest in digests):
                with path.open("rb") as file:
                    os.fsync(file.fileno())
                path.replace(to.folder / path.name)
        sync_folder(to.folder)

    def keep_only(self, digests: Collection[str]) -> None:
        with writing(self.blobs.folder):
            for path in list_folder(self.blobs.folder):
                if path.name not in digests:
                    path.unlink()
