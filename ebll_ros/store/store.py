"""Reading a store. Any number of processes may read it, even while one writes."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from ebll_ros.settings.pixels import PixelRange
from ebll_ros.store.blobs import Blobs
from ebll_ros.store.files import DamagedError, StoreError, UnreadableError, is_present, list_folder
from ebll_ros.store.manifest import Identity, Manifest, Pointer
from ebll_ros.store.version import Version, no_such_version


@dataclass
class LiveSearch:
    """The result of looking for a version to serve.

    `version` is the live version, or else the last good one. `pointer` is None if its file is
    damaged or unreadable. The lists hold warnings: `damage` is permanent, `unreadable` may pass.
    """

    version: Version | None = None
    pointer: Pointer | None = None
    damage: list[str] = field(default_factory=list)
    unreadable: list[str] = field(default_factory=list)


class Store:
    """A folder of model versions, with a pointer to the live one."""

    def __init__(self, path: str | Path) -> None:
        self.path = Path(path).expanduser().absolute()
        self.blobs = Blobs(self.path / "blobs", spare=Blobs(self.path / "spare"))
        self.versions = self.path / "versions"
        self.cache = self.path / "cache"
        self.spool = self.path / "spool"
        self.scenes = self.path / "scenes"
        self.incoming = self.path / "incoming"
        self.replica_file = self.path / "replica.json"
        self.fleet_file = self.path / "fleet.json"
        self.reserve_file = self.path / "locks" / "reserve"
        self.pause_file = self.path / "locks" / "paused"
        self.initial_manifest_file = self.cache / "first.json"
        self.identity_file = self.path / "store.json"
        self.pointer_file = self.path / "live.json"
        self.spare_pointer_file = self.path / "live.spare.json"
        # Versions whose commit failed. The writer hides them here until it has deleted them.
        self.uncommitted: set[int] = set()
        self._last_id = ""
        self._last_range: tuple[Pointer | None, PixelRange] = None, None

    def exists(self) -> bool:
        """False only if there is certainly no store, so that none is created over another."""
        try:
            return is_present(self.identity_file)
        except UnreadableError:
            return True

    def has_lessons(self) -> bool:
        """Whether there is any version after the initial one, even if the identity file is lost."""
        return max(self.numbers(), default=0) > 1

    @property
    def id(self) -> str:
        """The store's UUID: "" if its file is damaged, and the last one read if it is unreadable.

        Raises `StoreError` if there is no store, or if a newer release wrote it.
        """
        with suppress(UnreadableError):
            return self._read_id()
        return self._last_id

    def _read_id(self) -> str:
        try:
            self._last_id = Identity.read(self.identity_file).store_id
        except DamagedError:
            if self.exists() or self.has_lessons():
                return ""
            raise StoreError(
                f"There is no store at {self.path}. `ebll teach` creates one."
            ) from None
        return self._last_id

    def pointer(self) -> Pointer:
        return Pointer.read(self.pointer_file)

    def spare_pointer(self) -> Pointer | None:
        """It may be one commit behind. Without it, a lost pointer releases a staged version."""
        with suppress(StoreError):
            return Pointer.read(self.spare_pointer_file)
        return None

    def pixel_range(self) -> PixelRange:
        """That of the version which the next lesson builds on, or else the last one read."""
        with suppress(StoreError):
            pointer = self.pointer()
            if pointer != self._last_range[0]:
                self._last_range = pointer, self.version(pointer.staged).manifest.pixel_range
        return self._last_range[1]

    def manifest_file(self, number: int) -> Path:
        return self.versions / f"{number:08d}.json"

    def numbers(self) -> list[int]:
        """The numbers of the stored versions, oldest first."""
        numbers = (int(path.stem) for path in list_folder(self.versions, "[0-9]" * 8 + ".json"))
        return [number for number in numbers if number not in self.uncommitted]

    def version(self, number: int) -> Version:
        if number in self.uncommitted:
            raise no_such_version(number)
        return Version(self.manifest_file(number), self.blobs)

    def manifests(self) -> Iterator[Manifest]:
        """Every manifest that is not damaged, oldest first.

        Raises `UnreadableError` instead of skipping a manifest that may be intact, so the result
        is safe for deciding what to delete or what has been done already.
        """
        for number in self.numbers():
            try:
                yield Manifest.read(self.manifest_file(number))
            except DamagedError:
                continue
            except UnreadableError as error:
                raise UnreadableError(
                    f"{error} Until it can be read, lessons may be refused and no old version is "
                    "deleted, so the disk may fill up. If the error persists, check the disk, "
                    f"and delete that file to give up version {number}."
                ) from error

    def readable_manifests(self) -> Iterator[Manifest]:
        """Like `manifests`, but skips the unreadable ones too. Use it to display versions."""
        for number in self.numbers():
            with suppress(DamagedError, UnreadableError):
                yield Manifest.read(self.manifest_file(number))

    def open_live(self, pointer: Pointer | None = None) -> tuple[Version, list[str]]:
        """Open and verify the live version, or else the last good one. Also returns any warnings.

        A caller that has just read the pointer may pass it.
        """
        found = self.find_live(pointer)
        if not found.version:
            raise self.no_usable_version(found)
        return found.version, found.damage + found.unreadable

    def open_staged(self) -> Version:
        """The version that the next one builds on, or else the one that `open_live` gives."""
        with suppress(DamagedError):
            return self.version(self.pointer().staged)
        return self.open_live()[0]

    def find_live(self, pointer: Pointer | None = None) -> LiveSearch:
        """Try the live version, then those that were live before it, and note what goes wrong."""
        found = LiveSearch(pointer=pointer)
        try:
            if not self._read_id():
                found.damage.append(f"STORE DAMAGED: {self.identity_file} has lost its UUID.")
        except UnreadableError as error:
            found.unreadable.append(f"STORE UNREADABLE: {error}")
        failures: list[StoreError] = []
        try:
            found.pointer = pointer or self.pointer()
            choices = [found.pointer.live, *reversed(found.pointer.earlier)]
        except (DamagedError, UnreadableError) as error:
            failures.append(error)
            manifests = self.readable_manifests()
            choices = [each.number for each in manifests if each.origin.accepted][::-1]
            if spare := self.spare_pointer():
                choices = list(dict.fromkeys([spare.live, *reversed(spare.earlier), *choices]))
        for number in choices:
            try:
                version = self.version(number)
                found.damage += version.verify()
            except (DamagedError, UnreadableError) as error:
                failures.append(type(error)(f"Version {number} cannot be used. {error}"))
            else:
                found.version = version
                break
        found.damage += [str(each) for each in failures if isinstance(each, DamagedError)]
        unreadable = [str(each) for each in failures if isinstance(each, UnreadableError)]
        found.unreadable += unreadable
        if found.version and unreadable:
            way_out = (
                "go back to an earlier version with `ebll rollback`"
                if found.pointer
                else f"delete {self.pointer_file}, which is then rebuilt"
            )
            found.unreadable.append(
                f"STORE UNREADABLE: using version {found.version.number} for now. "
                f"If the error persists, check the disk, and {way_out}."
            )
        elif found.version and failures:
            found.damage.append(
                f"STORE DAMAGED: using version {found.version.number}, the last good one."
            )
        return found

    def no_usable_version(self, found: LiveSearch) -> StoreError:
        """The error for a search that found no version."""
        if found.unreadable:
            return UnreadableError(
                f"No version in {self.path} can be read. {found.unreadable[0]} "
                "Check the disk and the folder's permissions."
            )
        return DamagedError(
            f"No version in {self.path} is intact. {' '.join(found.damage[:2])} "
            "Restore the store from a copy, or import an export into a new one."
        )
