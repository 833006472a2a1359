"""Atomic writes and checked reads, on which the rest of the store is built.

After a power cut a file is either complete or absent. A read can fail in two ways: the file is
damaged, which is permanent, or it is unreadable, which may pass.
"""

import errno
import hashlib
import json
import os
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any, BinaryIO, ClassVar, TypeVar

from pydantic import BaseModel, ConfigDict

from ebll_ros.errors import EbllError

FORMAT = 4
"""The newest format that this release reads."""
UNFINISHED = ".unfinished"
"""The suffix of a temporary file that has not yet been renamed into place."""

T = TypeVar("T")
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
    """A value that is stored as JSON, together with the format number and a checksum."""

    model_config = ConfigDict(frozen=True)
    format: ClassVar[int] = 1
    """The format in which this kind of record, or what it refers to, last changed."""

    def to_bytes(self) -> bytes:
        """The content of this record's file."""
        content = self.model_dump(mode="json")
        return json.dumps(
            {"format": self.format, "sha256": _content_checksum(content), "content": content}
        ).encode()

    @classmethod
    def from_bytes(cls: type[R], data: bytes, source: object) -> R:
        """Parse and check a file's content. `source` names the file in error messages."""
        try:
            envelope = json.loads(data)
            if envelope["format"] > FORMAT:
                raise StoreError(
                    f"{source} has format {envelope['format']}, and this release reads up to "
                    f"{FORMAT}. It was written by a newer release: upgrade ebll_ros."
                )
            if envelope["sha256"] == _content_checksum(envelope["content"]):
                return cls.model_validate(envelope["content"])
        except (ValueError, KeyError, TypeError, RecursionError):
            pass
        raise DamagedError(f"{source} is damaged: it does not match its checksum.")

    def write(self, path: Path) -> None:
        write_atomically(path, self.to_bytes())

    @classmethod
    def read(cls: type[R], path: Path) -> R:
        return read_checked(path, lambda data: cls.from_bytes(data, path))


def digest_of(data: bytes) -> str:
    """The SHA-256 checksum, in hexadecimal."""
    return hashlib.sha256(data).hexdigest()


def _content_checksum(content: Any) -> str:
    return digest_of(json.dumps(content, sort_keys=True).encode())


@contextmanager
def writing(path: Path) -> Iterator[None]:
    """Turn an `OSError`, such as a full or read-only disk, into a `StoreError` about `path`."""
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


def read_file(path: Path) -> bytes:
    with reading(path):
        return path.read_bytes()


def read_checked(path: Path, parse: Callable[[bytes], T]) -> T:
    """Read a file with `parse`, which raises `DamagedError` if the checksum is wrong.

    A bad cable or bad memory can garble one read of a good file. So a file counts as damaged only
    if a second read, from the disk instead of the kernel's page cache, is wrong too.
    """
    data = read_file(path)
    with suppress(DamagedError):
        return parse(data)
    with reading(path), path.open("rb") as file:
        os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
        data = file.read()
    return parse(data)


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
    """Open a new file for writing. It never replaces another, and is deleted if writing fails."""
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


def write_atomically(path: Path, data: bytes) -> None:
    """Replace a file atomically: write a temporary file, sync it, rename it and sync the folder."""
    temporary = path.with_name(f"{path.name}.{uuid.uuid4().hex}{UNFINISHED}")
    with writing(path):
        try:
            with temporary.open("wb") as file:
                file.write(data)
                file.flush()
                os.fsync(file.fileno())
            temporary.replace(path)
        except BaseException:
            temporary.unlink(missing_ok=True)
            raise
    sync_folder(path.parent)


def write_into_reserve(path: Path, data: bytes, reserve: Path) -> None:
    """As `write_atomically`, on a full disk: `reserve` is overwritten, and then renamed."""
    with writing(path):
        with reserve.open("r+b") as file:
            file.write(data)
            file.truncate()
            os.fsync(file.fileno())
        reserve.replace(path)
    sync_folder(path.parent)


def is_disk_full(error: StoreError) -> bool:
    cause = error.__cause__
    return isinstance(cause, OSError) and cause.errno in (errno.ENOSPC, errno.EDQUOT)


def sync_folder(folder: Path) -> None:
    """Make the renames and deletions in a folder survive a power cut."""
    with writing(folder):
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
