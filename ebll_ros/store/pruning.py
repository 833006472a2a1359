"""Deleting old versions, and keeping spare copies of the files that matter most.

Nothing is deleted while a manifest that might refer to it is unreadable: all functions raise
`UnreadableError` instead.
"""

import fcntl
from collections import Counter
from collections.abc import Collection
from contextlib import suppress

from ebll_ros.store.files import (
    UNFINISHED,
    DamagedError,
    list_folder,
    reading,
    sync_folder,
    writing,
)
from ebll_ros.store.manifest import Manifest
from ebll_ros.store.writer import Writer


def prune(writer: Writer, keep: int, budget_bytes: int, spared: Collection[int] = ()) -> None:
    """Delete versions until at most `keep` remain and they fit the budget, then unused blobs.

    Damaged versions go first, then the oldest, and last the one that a rollback would return to.
    The live, staged, newest and `spared` versions always stay, as does any that a process has open.
    """
    store = writer.store
    pointer = writer.pointer
    blobs = {number: manifest.blobs() for number, manifest in _read_manifests(writer).items()}
    references = Counter(digest for digests in blobs.values() for digest in digests)
    with reading(store.blobs.folder):
        sizes = {path.name: path.stat().st_size for path in list_folder(store.blobs.folder)}
    numbers = store.numbers()
    remaining = set(numbers)
    protected = {pointer.live, pointer.staged, *numbers[-1:], *spared}
    previous = pointer.earlier[-1:]
    # A power cut must not bring back an older pointer, to a version that is deleted here.
    sync_folder(store.path)

    def deletion_order(number: int) -> tuple[bool, bool, int]:
        is_intact = number in blobs
        return is_intact, number in previous, number

    for number in sorted(remaining - protected, key=deletion_order):
        used_bytes = sum(sizes.get(digest, 0) for digest in references)
        if len(remaining) <= keep and used_bytes <= budget_bytes:
            break
        if number in previous:
            # Give up the fallback only if the live version can do without it.
            store.version(pointer.live).verify()
        if _discard_unless_open(writer, number):
            references -= Counter(blobs.get(number, ()))
            remaining.remove(number)
    # Likewise, it must not bring back a manifest whose blobs are gone.
    sync_folder(store.versions)
    with writing(store.path):
        # A damaged manifest might refer to any blob, so all stay until it has been pruned.
        if remaining <= blobs.keys():
            for name in sizes.keys() - references.keys():
                (store.blobs.folder / name).unlink()
        for leftover in list_folder(store.versions, f"*{UNFINISHED}"):
            leftover.unlink()


def keep_spares(writer: Writer) -> None:
    """Keep a second copy of each blob that the live version shares with the previous one.

    Without it, one damaged file could ruin both the live version and its fallback.
    """
    store = writer.store
    pointer = writer.pointer
    spare = store.blobs.spare
    assert spare
    manifests = _read_manifests(writer)
    were_live = [number for number in (*pointer.earlier, pointer.live) if number in manifests]
    last_two = [manifests[number].essential_blobs() for number in were_live[-2:]]
    shared = set.intersection(*last_two) if last_two else set()
    in_use = {digest for manifest in manifests.values() for digest in manifest.essential_blobs()}
    copied = {path.name for path in list_folder(spare.folder)}
    for name in copied - shared:
        if name in in_use:
            # The spare may be the only good copy.
            with suppress(DamagedError):
                store.blobs.repair(name)
        with writing(spare.folder):
            (spare.folder / name).unlink()
    for digest in shared - copied:
        spare.put(store.blobs.get(digest))


def _read_manifests(writer: Writer) -> dict[int, Manifest]:
    """The manifests by number. Raises `StoreError` if it is not safe to delete anything now."""
    writer.undo_failed_commits()
    manifests = {manifest.number: manifest for manifest in writer.store.manifests()}
    for number in (writer.pointer.live, writer.pointer.staged):
        if number and number not in manifests:
            raise DamagedError(
                f"Nothing is deleted, because version {number} is in use and its manifest "
                f"{writer.store.manifest_file(number)} is damaged or missing. "
                "Restart the manager to fall back to the last good version."
            )
    return manifests


def _discard_unless_open(writer: Writer, number: int) -> bool:
    """Delete a version, unless a `Version` in any process holds the lock on its manifest."""
    path = writer.store.manifest_file(number)
    with reading(path), path.open("rb") as file, suppress(BlockingIOError):
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        writer.discard(number)
        return True
    return False
