"""Erases every picture of a label from a store: in all versions, jobs and kept scenes."""

from collections.abc import Collection
from contextlib import suppress
from pathlib import Path

from ebll_ros.store.files import DamagedError, sync_folder, writing
from ebll_ros.store.label_parts import REHEARSAL, label_part
from ebll_ros.store.manifest import Manifest
from ebll_ros.store.scenes import KeptScenes
from ebll_ros.store.spool import Spool, SpooledFrame, spools
from ebll_ros.store.store import Store


def erase_pictures(store: Store, staged: Manifest, label: int) -> set[str]:
    """For the store's writer, while it commits nothing. Gives the checksums of the erased blobs.

    In other versions, the label may have another name or another ID.
    """
    name = staged.catalog.labels[label]
    manifests = list(store.manifests())
    labels = {label} | {
        key for each in manifests for key, x in each.catalog.labels.items() if x == name
    }
    # A label that has had this name, and lives on under another, is a different object.
    labels -= staged.catalog.labels.keys() - {label}
    erased = {x.image for each in manifests for x in each.holdout if x.label in labels}
    parts = [label_part(each, kind) for each in labels for kind in REHEARSAL]
    erased |= {each.parts[x] for each in manifests for x in parts if x in each.parts}
    # Blobs go first: after a crash, the manifests still say which ones to look for.
    _delete(store.blobs.folder, erased)
    for each in manifests:
        if erased & each.blobs():
            each.without_lost(lambda x: x not in erased).write(store.manifest_file(each.number))
    for spool in spools(store):
        # The job may end at any moment, and then deletes its frames itself.
        with suppress(DamagedError), spool.locked():
            _erase_frames(spool, staged, label)
    KeptScenes(store).paint_over(name, staged.catalog)
    return erased


def _erase_frames(spool: Spool, staged: Manifest, label: int) -> None:
    quick = staged.lessons.get(spool.job)
    own: list[SpooledFrame] = []
    others: list[SpooledFrame] = []
    for batch in spool.batches():
        ids = quick.takes.get(batch, {}) if quick else {}
        for frame in spool.frames([batch]):
            (own if ids.get(frame.label) == label else others).append(frame)
    _delete(spool.images.folder, {x.image for x in own} - {x.image for x in others})
    scenes = {x.scene for x in own} - {x.scene for x in others}
    _delete(spool.scenes.folder, [each for each in scenes if each])


def _delete(folder: Path, names: Collection[str]) -> None:
    if names and folder.exists():
        with writing(folder):
            for name in names:
                (folder / name).unlink(missing_ok=True)
        sync_folder(folder)
