"""File locks that let only one process at a time act as a store's manager, or its learner."""

import os
from contextlib import suppress

from filelock import BaseFileLock, FileLock, Timeout

from ebll_ros.store.files import UNFINISHED, Record, StoreError, is_present, list_folder, writing
from ebll_ros.store.store import Store

REPLICA = "replica"
"""The role of the only process that may change a robot's replica."""
_STORE_ENTRIES = {
    "blobs",
    "versions",
    "spare",
    "cache",
    "spool",
    "locks",
    "incoming",
    "replica.json",
    "fleet.json",
    "live.json",
    "lost+found",
}


class StoreBusyError(StoreError):
    """Another process already has this role in the store."""


class Owner(Record):
    """The process that holds a lock. For a ROS node, also the namespace and domain to reach it."""

    pid: int
    namespace: str = ""
    domain_id: int = 0


def claim(store: Store, role: str, namespace: str = "", domain_id: int = 0) -> BaseFileLock:
    """Lock the store for `role`, until the returned lock is released or the process dies."""
    folder = store.path / "locks"
    if role != REPLICA and is_present(store.replica_file):
        raise StoreError(
            f"{store.path} is a robot's replica, which only follows its workstation. Make changes "
            "there: name its namespace in place of the folder, as in ros:/."
        )
    with writing(store.path):
        if is_present(store.identity_file):
            _ = store.id  # Raises if a newer release wrote the store.
        else:
            _refuse_other_files(store)
        folder.mkdir(parents=True, exist_ok=True)
        lock = FileLock(folder / f"{role}.lock", thread_local=False)
        try:
            lock.acquire(timeout=0)
        except Timeout:
            raise StoreBusyError(
                f"The store {store.path} is in use: another process is its {role}. "
                "Stop that one, or use another store."
            ) from None
    # The owner file is optional: a full disk must not lock out the process that can free space.
    with suppress(StoreError), writing(folder):
        for stale in list_folder(folder, f"{role}.json*"):
            stale.unlink()
        Owner(pid=os.getpid(), namespace=namespace, domain_id=domain_id).write(
            folder / f"{role}.json"
        )
    return lock


def owner_of(store: Store, role: str) -> Owner:
    """The process that last claimed `role`. It may have exited since: see `holder_of`."""
    return Owner.read(store.path / "locks" / f"{role}.json")


def holder_of(store: Store, role: str) -> Owner | None:
    """The process that holds `role` now, or None. This never creates a store."""
    path = store.path / "locks" / f"{role}.lock"
    try:
        if is_present(path):
            with FileLock(path, timeout=0):
                pass
    except Timeout:
        return owner_of(store, role)
    return None


def _refuse_other_files(store: Store) -> None:
    """Pruning deletes files, so a store is never created in a folder with the user's own."""
    for entry in list_folder(store.path):
        ours = entry.name in _STORE_ENTRIES or entry in (
            store.identity_file,
            store.spare_pointer_file,
        )
        if not (ours or entry.name.startswith(".") or entry.suffix == UNFINISHED):
            raise StoreError(
                f"{store.path} is not a store, and holds other files, such as {entry.name}. "
                "Give an empty or new folder."
            )
