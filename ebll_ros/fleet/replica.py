"""A robot's side: a store whose versions are copies of a workstation's, under the same numbers."""

import re
from collections.abc import Callable
from contextlib import suppress
from itertools import product

from ebll_ros.engines.autotune.samples import StoredRanges, ranges_file
from ebll_ros.engines.autotune.tuning import carry_over
from ebll_ros.engines.graph import graph_blobs
from ebll_ros.errors import EbllError
from ebll_ros.fleet.releases import ReleasedVersion
from ebll_ros.limits import MAX_ARCHIVE_BYTES, MAX_BLOB_BYTES, MAX_MANIFEST_BYTES
from ebll_ros.perception.decoder import LabelDecoder
from ebll_ros.registry.housekeeping import prune_store
from ebll_ros.settings.lessons import RegistrySettings
from ebll_ros.settings.serving import AnswerSettings
from ebll_ros.store.blobs import Blobs
from ebll_ros.store.downloads import Downloads, Fetch, TooLargeError
from ebll_ros.store.files import DamagedError, StoreError, digest_of, is_present, writing
from ebll_ros.store.locks import REPLICA
from ebll_ros.store.manifest import Identity, Manifest, Patch
from ebll_ros.store.patches import patched
from ebll_ros.store.store import Store
from ebll_ros.store.version import graph_key
from ebll_ros.store.writer import Writer

_KEPT = RegistrySettings(keep_versions=3)
_COMPILING_SHARE = 0.25


class SupersededError(Exception):
    """What a `Fetch` raises when its version has been withdrawn."""


class Replica(Writer):
    """`follows` is the UUID of the store that it copies: the one it was told, or first joined."""

    role = REPLICA

    def __init__(self, store: Store, fetch: Fetch, store_id: str = "") -> None:
        if (store.exists() or store.has_lessons()) and not is_present(store.replica_file):
            raise StoreError(
                f"{store.path} is a store of its own, which a replica would overwrite. Give the "
                "robot a new folder. `ebll merge` adds that store's labels to the workstation's."
            )
        self.follows = _followed(store)
        if store_id and self.follows not in ("", store_id):
            raise StoreError(
                f"{store.path} is a replica of the store {self.follows}, and store_id asks for "
                f"{store_id}. Give the robot a new folder."
            )
        self.follows = self.follows or store_id
        super().__init__(store)
        if not is_present(store.replica_file):
            Identity(store_id=self.follows).write(store.replica_file)
        self._downloads = Downloads(store.incoming, fetch)
        self._delete_pictures()

    def recover(self) -> None:
        """Even with no intact version it opens, since `update` fetches what is damaged."""
        with suppress(DamagedError):
            super().recover()

    def ensure_id(self) -> None:
        if not (self.store.exists() and self.store.id):
            Identity(store_id=self.follows).write(self.store.identity_file)

    def join(self, store_id: str) -> None:
        """Follow this store from now on, or raise if it follows another."""
        if not (store_id and self.follows in ("", store_id)):
            raise EbllError(
                f"A manager offers the store {store_id}, but this robot follows {self.follows}. "
                "To change over, give the robot a new folder."
            )
        if not self.follows:
            Identity(store_id=store_id).write(self.store.replica_file)
            self.follows = store_id

    def update(
        self, released: ReleasedVersion, prepare: Callable[[int], None], verify: bool = False
    ) -> None:
        """Fetch what is missing of a version, and then make it live.

        `prepare` loads it in the classifier first, and raises if it cannot. With `verify`, the
        blobs that the replica holds are checked too, and fetched again if they are damaged.
        """
        checksums = released.manifest, released.graph, released.calibration or released.graph
        if not all(re.fullmatch("[0-9a-f]{64}", each) for each in checksums):
            raise EbllError(f"The release of version {released.version} has no valid checksums.")
        held = self._held_manifest(released)
        manifest = held or self._fetch_manifest(released)
        self._fetch_blobs(manifest, released, verify)
        if released.calibration:
            self._fetch_ranges(manifest, released.calibration)
        is_live = self.pointer.live == manifest.number and self._pointer_on_disk() == self.pointer
        if not (held and is_live):
            self._make_live(manifest, prepare)
        self.ensure_id()
        self._downloads.keep_only(())
        prune_store(self, _KEPT)

    def _held_manifest(self, released: ReleasedVersion) -> Manifest | None:
        """A workstation that was restored from a backup may give a number to another version."""
        with suppress(DamagedError):
            manifest = self.store.version(released.version).manifest
            if digest_of(manifest.to_bytes()) == released.manifest:
                return manifest
        return None

    def _fetch_manifest(self, released: ReleasedVersion) -> Manifest:
        self._downloads.complete(released.manifest, MAX_MANIFEST_BYTES)
        name = f"The manifest of version {released.version}"
        manifest = Manifest.from_bytes(self._downloads.blobs.get(released.manifest), name)
        if not 0 < manifest.number == released.version < 10**8:
            raise EbllError(f"{name} has the number {manifest.number}.")
        manifest.architecture.check()
        return manifest

    def _fetch_blobs(self, manifest: Manifest, released: ReleasedVersion, verify: bool) -> None:
        blobs = self.store.blobs
        graphs = graph_blobs(self.store, manifest)
        needed = manifest.essential_blobs()
        patches = (each.blob for each in manifest.patches.values())
        self._downloads.keep_only({*needed, *patches, released.manifest, released.graph})
        lacking = [x for x in sorted(needed) if not _holds(blobs, x, verify)]
        for digest in manifest.patches.keys() & lacking:
            self._try_patch(digest, manifest.patches[digest])
        lacking_graph = [] if _holds(graphs, released.graph, verify) else [released.graph]
        total = 0
        for digest in [*lacking_graph, *lacking]:
            total += self._downloads.complete(digest, MAX_BLOB_BYTES)
            if total > MAX_ARCHIVE_BYTES:
                self._downloads.keep_only(())
                raise TooLargeError(
                    f"Version {manifest.number} is refused: it is larger than the limit of "
                    f"{MAX_ARCHIVE_BYTES // 2**30} GiB."
                )
        if lacking_graph:
            self._downloads.move(lacking_graph, graphs)
        if lacking:
            self._downloads.move(lacking, blobs)

    def _try_patch(self, digest: str, patch: Patch) -> None:
        """Make a blob from the one that this replica holds. Failing that, it is fetched whole."""
        incoming = self._downloads.blobs
        if incoming.holds(digest):
            return
        with suppress(DamagedError):
            base = self.store.blobs.get(patch.base) if patch.base else b""
            self._downloads.complete(patch.blob, MAX_BLOB_BYTES)
            incoming.put(patched(base, incoming.get(patch.blob)))

    def _fetch_ranges(self, manifest: Manifest, digest: str) -> None:
        path = ranges_file(self.store, manifest)
        with suppress(DamagedError):
            StoredRanges.read(path)
            return
        self._downloads.complete(digest, MAX_MANIFEST_BYTES)
        StoredRanges.from_bytes(self._downloads.blobs.get(digest), "A calibration").write(path)

    def _delete_pictures(self) -> None:
        """An earlier release sent robots some of the holdout."""
        pictures = {x.image for each in self.store.readable_manifests() for x in each.holdout}
        with writing(self.store.blobs.folder):
            for folder, digest in product((self.store.blobs.folder, self.store.incoming), pictures):
                (folder / digest).unlink(missing_ok=True)

    def _make_live(self, manifest: Manifest, prepare: Callable[[int], None]) -> None:
        number = manifest.number
        before = self.pointer
        self.undo_failed_commits()
        self.add(manifest)
        if self.store.exists():
            self._compile(number)
            prepare(number)
        # It is a swap even if the number stays, since the version behind that may be another.
        changes = {"newest": max(before.newest, number), "swaps": before.swaps + 1}
        self.commit(before.with_only(number).model_copy(update=changes))

    def _compile(self, number: int) -> None:
        """So that a new network is served as fast as the old one, from its first frame on.

        Its readouts are solved here too, which would slow the classifier's answers meanwhile.
        """
        with suppress(DamagedError):
            old = self.store.version(self.pointer.live)
            new = self.store.version(number)
            if graph_key(old.manifest) != graph_key(new.manifest):
                carry_over(self.store, old.model, new.model, cpu_share=_COMPILING_SHARE)
            if old.manifest.statistics != new.manifest.statistics:
                LabelDecoder(new.model, AnswerSettings(), self.store)


def _followed(store: Store) -> str:
    for path in (store.replica_file, store.identity_file):
        with suppress(DamagedError):
            return Identity.read(path).store_id
    return ""


def _holds(blobs: Blobs, digest: str, verify: bool) -> bool:
    if not verify:
        return blobs.holds(digest)
    with suppress(DamagedError):
        blobs.repair(digest)
        return True
    return False
