"""Makes chosen file operations fail inside this process, as a worn-out flash card would."""

import errno
import fcntl
import os
import threading
from contextlib import contextmanager
from pathlib import Path

import pytest

READS = ("open", "read", "stat", "list", "lock")
_PATH_METHODS = {
    "stat": "stat",
    "iterdir": "list",
    "replace": "rename",
    "unlink": "delete",
    "mkdir": "mkdir",
}


class _File:
    """An open file whose reads and writes can fail."""

    def __init__(self, file, path, check):
        self._file, self._path, self._check = file, path, check

    def __getattr__(self, name):
        return getattr(self._file, name)

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self._file.close()

    def read(self):
        garbled = self._check("read", self._path)
        data = self._file.read()
        return bytes(len(data)) if garbled else data

    def write(self, data):
        self._check("write", self._path)
        return self._file.write(data)


@contextmanager
def failing_disk(folder, fails, garble=False):
    """Raise EIO from each operation under `folder` for which `fails(operation, path)` is true.

    With `garble`, only reads fail, and they return wrong bytes instead of raising.
    Operations of other threads never fail.
    """
    thread = threading.get_ident()

    def check(operation, target):
        if threading.get_ident() != thread or (garble and operation != "read"):
            return False
        if hasattr(target, "fileno"):
            target = target.fileno()
        is_descriptor = isinstance(target, int)
        path = Path(f"/proc/self/fd/{target}").readlink() if is_descriptor else Path(target)
        failed = path.is_relative_to(folder) and fails(operation, path)
        if failed and not garble:
            raise OSError(errno.EIO, os.strerror(errno.EIO), str(path))
        return failed

    def checked(operation, function):
        def call(target, *arguments, **options):
            check(operation, target)
            return function(target, *arguments, **options)

        return call

    def open_file(path, mode="r", *arguments, plain=Path.open, **options):
        check("open" if "r" in mode else "create", path)
        file = plain(path, mode, *arguments, **options)
        return _File(file, path, check) if path.is_relative_to(folder) else file

    def flock(file, command, plain=fcntl.flock):
        # Unlocking does not touch the disk, so it cannot fail.
        if command != fcntl.LOCK_UN:
            check("lock", file)
        plain(file, command)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Path, "open", open_file)
        for name, operation in _PATH_METHODS.items():
            patch.setattr(Path, name, checked(operation, getattr(Path, name)))
        for name, operation in {"open": "open", "scandir": "list", "fsync": "sync"}.items():
            patch.setattr(os, name, checked(operation, getattr(os, name)))
        patch.setattr(fcntl, "flock", flock)
        yield


def unreadable(*paths):
    """Every read of these files or folders fails, until the block ends."""
    return failing_disk(
        os.path.commonpath(paths),
        lambda operation, path: operation in ("open", "read", "list") and path in paths,
    )
