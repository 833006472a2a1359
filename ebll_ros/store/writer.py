"""Changing a store. Only one process at a time may, and it does so through a `Writer`.

A commit has three steps: write the blobs, write the manifest, and replace the pointer. Nothing
counts until the last step, which is atomic, so a crash leaves the old version or the new one.
"""

import logging
import os
import uuid
from contextlib import suppress

from ebll_ros.store.files import (
    UNFINISHED,
    DamagedError,
    StoreError,
    UnreadableError,
    is_disk_full,
    list_folder,
    sync_folder,
    write_into_reserve,
    writing,
)
from ebll_ros.store.fleet_record import read_fleet_record
from ebll_ros.store.locks import claim
from ebll_ros.store.manifest import Identity, Manifest, Pointer
from ebll_ros.store.spool import spools
from ebll_ros.store.store import Store
from ebll_ros.store.version import Version

log = logging.getLogger(__name__)

ROLE = "manager"
_RESERVE_BYTES = 16_384


class Writer:
    """Holds the store's write lock, and owns its manifests and its pointer.

    `unreadable` describes the files that the last `recover` could not read. While it is not empty,
    `pointer` may name a version that cannot be opened, and it is worth calling `recover` again.
    """

    role = ROLE

    def __init__(self, store: Store, namespace: str = "", domain_id: int = 0) -> None:
        self.store = store
        self.pointer = Pointer()
        self.unreadable: list[str] = []
        self._damage: list[str] = []
        # Unlike `pointer`, this does not count the numbers given to commits still in progress.
        self.committed = Pointer()
        self._pointer_in_doubt = False
        self._lock = claim(store, self.role, namespace, domain_id)
        try:
            store.uncommitted.clear()
            with writing(store.path):
                for folder in (store.blobs.folder, store.versions):
                    folder.mkdir(exist_ok=True)
                for leftover in list_folder(store.path, f"*{UNFINISHED}"):
                    leftover.unlink()
            if store.exists() or store.has_lessons():
                self.recover()
        except BaseException:
            self.close()
            raise

    @property
    def faults(self) -> list[str]:
        """Warnings for the owner: damage that was found, and files that are unreadable."""
        return self._damage + self.unreadable

    def close(self) -> None:
        self._lock.release()

    def recover(self) -> None:
        """Repair what a crash or a damaged file has left behind.

        A damaged live version is replaced by the last good one, a damaged pointer is rebuilt, and
        versions that were never committed are deleted. None of this is done because of a file
        that is only unreadable. The writer then still opens, so that the owner can roll back,
        unless it cannot tell which versions exist or which one is live.
        """
        store = self.store
        self.undo_failed_commits()
        found = store.find_live()
        if found.pointer and (found.version or found.unreadable):
            self.committed = self._with_canaries(found.pointer)
        elif not found.version:
            raise store.no_usable_version(found)
        elif found.unreadable:
            raise UnreadableError(" ".join(found.damage + found.unreadable))
        else:
            self.committed = self._with_canaries(self._rebuilt_pointer(found.version.number))
        numbers = store.numbers()
        store.uncommitted.update(number for number in numbers if number > self.committed.newest)
        newest = max(self.committed.newest, self.pointer.newest, *numbers)
        self.pointer = self.committed.model_copy(update={"newest": newest})
        self._damage = found.damage or self._damage
        self.unreadable = found.unreadable
        try:
            if found.version and not found.unreadable:
                self._repair(found.version, repair_blobs=bool(found.damage))
            # An unreadable old manifest stops pruning, so the owner should hear of it.
            list(store.manifests())
        except UnreadableError as error:
            self.unreadable.append(f"STORE UNREADABLE: {error}")
        for fault in self.faults:
            log.warning("%s", fault)

    def _with_canaries(self, pointer: Pointer) -> Pointer:
        """A pointer of an earlier release does not name the canaries, nor one without a spare."""
        if "canaries" in pointer.model_fields_set:
            return pointer
        return pointer.with_canaries(read_fleet_record(self.store).canaries)

    def _rebuilt_pointer(self, live: int) -> Pointer:
        """A replacement for a damaged pointer, from its spare copy and the manifests."""
        newest = max(self.store.numbers())
        # Any count but their own would cancel the jobs in progress.
        rollbacks = 0
        for spool in spools(self.store):
            with suppress(DamagedError):
                rollbacks = max(rollbacks, spool.spec().rollbacks)
        catalogs = [manifest.catalog for manifest in self.store.manifests()]
        spare = self.store.spare_pointer()
        rebuilt = spare if spare and spare.live == live else Pointer(live=live, staged=live)
        counters = {
            "newest": newest,
            "swaps": max(newest, rebuilt.swaps) + 1,
            "rollbacks": max(rollbacks, rebuilt.rollbacks),
            "next_label": max(catalog.next_label for catalog in catalogs),
            "next_task": max(catalog.next_task for catalog in catalogs),
        }
        return rebuilt.model_copy(update=counters)

    def _repair(self, live: Version, repair_blobs: bool) -> None:
        """Make `live` the live version, and restore the files that have a good copy."""
        repaired = self.pointer
        if repaired.live != live.number or not self._check_staged():
            repaired = repaired.rolled_back_to(live.number, live.manifest.lessons)
        if repaired != self._pointer_on_disk() or self.store.uncommitted:
            self.commit(repaired)
        self._keep_reserve()
        self.ensure_id()
        if repair_blobs:
            for digest in live.manifest.essential_blobs():
                self.store.blobs.repair(digest)

    def _check_staged(self) -> bool:
        """Whether the staged version is intact. Raises `UnreadableError` if that is not known."""
        number = self.pointer.staged
        if number == self.pointer.live:
            return True
        try:
            self.store.version(number).verify()
        except DamagedError as error:
            self._damage.append(f"STORE DAMAGED: the staged version {number} is dropped. {error}")
            return False
        return True

    def ensure_id(self) -> None:
        """Give the store a UUID if it has none. That file also tells readers the store is ready."""
        try:
            Identity.read(self.store.identity_file)
        except DamagedError:
            Identity(store_id=str(uuid.uuid4())).write(self.store.identity_file)

    def next_number(self) -> int:
        """Reserve the next version number.

        The number of a failed commit is not reused, because a classifier may have loaded it.
        """
        self.pointer = self.pointer.model_copy(update={"newest": self.pointer.newest + 1})
        return self.pointer.newest

    def add(self, manifest: Manifest) -> None:
        """Write a new version's manifest. Follow this with `commit`, or `abandon` on an error."""
        manifest.write(self.store.manifest_file(manifest.number))

    def discard(self, number: int) -> None:
        """Delete a version's manifest. Its blobs are left for pruning."""
        with writing(self.store.versions):
            self.store.manifest_file(number).unlink(missing_ok=True)

    def commit(self, pointer: Pointer) -> None:
        """Replace the pointer, which commits every version up to `pointer.newest`."""
        self.undo_failed_commits()
        self._pointer_in_doubt = True
        try:
            self._write_pointer(pointer)
        except StoreError as error:
            # If only the final sync failed, readers already see the new pointer, so it stands.
            if self._pointer_on_disk() != pointer:
                raise
            log.warning("%s", error)
        self._record_commit(pointer)
        self._keep_reserve()
        self._keep_spare(pointer)

    def _keep_spare(self, pointer: Pointer) -> None:
        try:
            pointer.write(self.store.spare_pointer_file)
        except StoreError:
            with suppress(OSError):
                self.store.spare_pointer_file.unlink()

    def _write_pointer(self, pointer: Pointer) -> None:
        """A rollback must work on a full disk, which is when it is most needed."""
        store = self.store
        try:
            pointer.write(store.pointer_file)
        except StoreError as error:
            if self._pointer_on_disk() == pointer or not is_disk_full(error):
                raise
            with suppress(StoreError):
                return write_into_reserve(
                    store.pointer_file, pointer.to_bytes(), store.reserve_file
                )
            raise

    def _keep_reserve(self) -> None:
        """Replacing the pointer frees the old one's space, so this often works on a full disk."""
        reserve = self.store.reserve_file
        with suppress(OSError):
            if not reserve.exists() or reserve.stat().st_size < _RESERVE_BYTES:
                with reserve.open("ab", buffering=0) as file:
                    # Random, or a file system that compresses would set nothing aside.
                    file.write(os.urandom(_RESERVE_BYTES))

    def abandon(self, number: int) -> None:
        """Clean up after an exception in the commit of version `number`.

        If the pointer had been replaced by then, the commit stands. Otherwise the version is
        deleted, now or, if the disk refuses, before the next commit.
        """
        written = self._pointer_on_disk() or self.committed
        if written.newest == number:
            self._record_commit(written)
            return
        self.store.uncommitted.add(number)
        with suppress(StoreError):
            self.undo_failed_commits()

    def undo_failed_commits(self) -> None:
        """Remove from the disk whatever failed commits have left, or raise `StoreError`.

        This must succeed before the next commit, whose pointer would make their manifests count
        as committed, and before pruning, which relies on `pointer` matching the file.
        """
        if self._pointer_in_doubt:
            if self._pointer_on_disk() != self.committed:
                self.committed.write(self.store.pointer_file)
            self._pointer_in_doubt = False
        if self.store.uncommitted:
            for number in self.store.uncommitted:
                self.discard(number)
            sync_folder(self.store.versions)
            self.store.uncommitted.clear()

    def _record_commit(self, pointer: Pointer) -> None:
        self.pointer = pointer
        self.committed = pointer
        self._pointer_in_doubt = False

    def _pointer_on_disk(self) -> Pointer | None:
        with suppress(StoreError):
            return self.store.pointer()
        return None
