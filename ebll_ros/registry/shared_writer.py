"""The store's writer, as the registry's threads share it."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from ebll_ros.store.files import StoreError
from ebll_ros.store.manifest import Manifest, Pointer
from ebll_ros.store.version import Version
from ebll_ros.store.writer import Writer


class SharedWriter:
    """Hold `lock` to change the pointer or to delete files.

    `prepare` loads a version in the classifier before it goes live, and raises if it cannot.
    """

    def __init__(self, writer: Writer, prepare: Callable[[int], None]) -> None:
        self.writer = writer
        self.store = writer.store
        self.prepare = prepare
        self.lock = threading.RLock()
        self._workers = 0
        self._staged: Version | None = None
        # A lock of its own, so that a reader does not wait for a commit.
        self._staged_lock = threading.Lock()

    @property
    def pointer(self) -> Pointer:
        return self.writer.pointer

    def staged(self) -> Version:
        """The version that the next one builds on. It is kept open, and so loaded only once."""
        with self._staged_lock:
            number = self.pointer.staged
            if not self._staged or self._staged.number != number:
                self._staged = self.store.version(number)
            return self._staged

    def version(self, number: int) -> Version:
        """As `Store.version`, but the staged version is not loaded a second time."""
        if number == self.pointer.staged:
            staged = self.staged()
            if staged.number == number:
                return staged
        return self.store.version(number)

    def newest(self) -> Manifest:
        """The latest version that can be read, even if the gate refused it."""
        newest = self.writer.committed.newest
        committed = [number for number in self.store.numbers() if number <= newest]
        for number in reversed(committed):
            with suppress(StoreError):
                return Manifest.read(self.store.manifest_file(number))
        return self.staged().manifest

    def move_pointer(self, pointer: Pointer) -> None:
        self.writer.commit(pointer)
        # A version that is held open cannot be pruned.
        self.close_staged()

    def recover(self) -> None:
        """Fall back to the last good version, if the live one has been damaged since the start."""
        with self.lock:
            self.close_staged()
            self.writer.recover()

    def close_staged(self) -> None:
        with self._staged_lock:
            self._staged = None

    @contextmanager
    def working(self) -> Iterator[None]:
        """Around work that makes blobs or features which no manifest names yet."""
        with self.lock:
            self._workers += 1
        try:
            yield
        finally:
            with self.lock:
                self._workers -= 1

    @property
    def is_working(self) -> bool:
        return self._workers > 0
