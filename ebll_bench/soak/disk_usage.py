"""How many bytes a store holds, and how many a lesson adds to it."""

import os
from contextlib import suppress
from pathlib import Path

from ebll_ros.store.store import Store

Files = dict[Path, int]
"""The size of each file in a store, by its path within the store."""

# A lesson's lasting cost is in the first two. The product rebuilds the others when they are lost.
_FOLDERS = {"blobs": "blobs", "manifests": "versions", "cache": "cache", "spare": "spare"}


def list_files(store: Store) -> Files:
    """The nodes may be running, so a file that disappears meanwhile is left out."""
    files = {}
    for folder, _, names in os.walk(store.path):
        for path in (Path(folder, name) for name in names):
            with suppress(FileNotFoundError):
                files[path.relative_to(store.path)] = path.stat().st_size
    return files


def bytes_by_folder(files: Files) -> dict[str, int]:
    return {
        name: sum(size for path, size in files.items() if path.parts[0] == folder)
        for name, folder in _FOLDERS.items()
    }


def bytes_added(store: Store, before: Files, quick_version: int) -> dict[str, int]:
    """The files that are new since `before`, by folder. What was pruned is not subtracted.

    `blobs` is also given in its three parts: the holdout frames, the rest of the quick version,
    and what training added.
    """
    new = {path: size for path, size in list_files(store).items() if path not in before}
    blobs = {path.name: size for path, size in new.items() if path.parts[0] == _FOLDERS["blobs"]}
    manifests = list(store.manifests())
    holdout = {sample.image for manifest in manifests for sample in manifest.holdout}
    quick = {name for each in manifests if each.number == quick_version for name in each.blobs()}
    parts = {
        "holdout": holdout,
        "quick_version": quick - holdout,
        "trained_version": blobs.keys() - quick - holdout,
    }
    sizes = {part: sum(blobs.get(name, 0) for name in names) for part, names in parts.items()}
    return sizes | bytes_by_folder(new)
