"""Files that are either whole or absent after a power cut, and that show when they are damaged."""

import hashlib
import json
import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any, BinaryIO, TypeVar

from pydantic import BaseModel, ConfigDict

from ebll_ros.errors import EbllError

FORMAT = 1
UNFINISHED = ".unfinished"

R = TypeVar("R", bound="Record")


class StoreError(EbllError):
    """The store cannot be read or written."""


class DamagedError(StoreError):
    """A file is missing, or does not match its checksum."""


class UnreadableError(StoreError):
    """The operating system failed to read a file or a folder, for example with EIO.

    The content may be intact and the next read may succeed. This is deliberately not a
    `DamagedError`: code that catches that one deletes or replaces the file.
    """


class Record(BaseModel):
    """Something that is stored as JSON, beside the format's number and a checksum."""

    model_config = ConfigDict(frozen=True)

    def sealed(self) -> bytes:
        content = self.model_dump(mode="json")
        return json.dumps({"format": FORMAT, "sha256": _seal(content), "content": content}).encode()

    @classmethod
    def unsealed(cls: type[R], data: bytes, name: object) -> R:
        try:
            envelope = json.loads(data)
            if envelope["format"] > FORMAT:
                raise StoreError(
                    f"{name} has format {envelope['format']}, and this release reads up to "
                    f"{FORMAT}. It was written by a newer release: upgrade ebll_ros."
                )
            if envelope["sha256"] == _seal(envelope["content"]):
                return cls.model_validate(envelope["content"])
        except (ValueError, KeyError, TypeError, RecursionError):
            pass
        raise DamagedError(f"{name} is damaged: it does not match its checksum.")

    def write(self, path: Path) -> None:
        write_whole(path, self.sealed())

    @classmethod
    def read(cls: type[R], path: Path) -> R:
        return cls.unsealed(read_whole(path), path)


def digest_of(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()


def _seal(content: Any) -> str:
    return digest_of(json.dumps(content, sort_keys=True).encode())


@contextmanager
def writing(path: Path) -> Iterator[None]:
    """Turn a full or read-only disk into an error that says so."""
    try:
        yield
    except OSError as error:
        raise StoreError(f"Cannot write {path}: {error.strerror or error}.") from error


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Raise `DamagedError` for a missing file, and `UnreadableError` for any other `OSError`."""
    try:
        yield
    except FileNotFoundError:
        raise DamagedError(f"{path} is missing.") from None
    except OSError as error:
        raise UnreadableError(f"Cannot read {path}: {error.strerror or error}.") from error


def read_whole(path: Path) -> bytes:
    with reading(path):
        return path.read_bytes()


def is_present(path: Path) -> bool:
    """Like `Path.exists`, but an error is raised instead of being taken for "no"."""
    with reading(path):
        try:
            path.stat()
        except (FileNotFoundError, NotADirectoryError):
            return False
    return True


def list_folder(folder: Path, pattern: str = "*") -> list[Path]:
    """The entries whose names match `pattern`, sorted. A missing folder has none.

    `Path.glob` is not used, because it makes a folder that cannot be read look empty.
    """
    with reading(folder):
        try:
            return sorted(path for path in folder.iterdir() if fnmatchcase(path.name, pattern))
        except (FileNotFoundError, NotADirectoryError):
            return []


@contextmanager
def creating(path: Path) -> Iterator[BinaryIO]:
    """A new file, which never replaces another, and is deleted if it cannot be finished."""
    with writing(path):
        try:
            file = path.open("xb")
        except FileExistsError:
            raise StoreError(f"{path} exists already. Choose another name.") from None
        try:
            with file:
                yield file
                file.flush()
                os.fsync(file.fileno())
        except BaseException:
            path.unlink()
            raise


def write_whole(path: Path, data: bytes) -> None:
    """Write beside `path`, sync, rename, and sync the folder."""
    draft = path.with_name(f"{path.name}.{uuid.uuid4().hex}{UNFINISHED}")
    with writing(path):
        try:
            with draft.open("wb") as file:
                file.write(data)
                file.flush()
                os.fsync(file.fileno())
            draft.replace(path)
        finally:
            draft.unlink(missing_ok=True)
        folder = os.open(path.parent, os.O_RDONLY)
        try:
            os.fsync(folder)
        finally:
            os.close(folder)
