"""A whole store as one file: an uncompressed zip of all that cannot be computed again."""

import re
import shutil
import zipfile
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from ebll_ros.errors import EbllError
from ebll_ros.store.files import (
    DamagedError,
    StoreError,
    creating,
    digest_of,
    is_present,
    list_folder,
    read_file,
    sync_folder,
    writing,
)
from ebll_ros.store.manifest import Identity, Pointer
from ebll_ros.store.scenes import KeptScenes
from ebll_ros.store.store import Store
from ebll_ros.store.version import Version

IDENTITY = "store.json"
_MEMBER = re.compile(
    r"(store|live|fleet)\.json|versions/\d{8}\.json|scenes/[0-9a-f]{64}\.json"
    r"|(blobs|scenes/images)/(?P<digest>[0-9a-f]{64})"
)


def write_backup(store: Store, path: Path) -> str:
    """Gives a sentence for the user. Nodes may change the store meanwhile."""
    identity = Identity(store_id=store.id)
    pointer, versions = _open_all(store)
    with creating(path) as file, zipfile.ZipFile(file, "w") as archive:
        for name, data in _files(store, pointer, versions):
            archive.writestr(name, data)
        archive.writestr(IDENTITY, identity.to_bytes())
    return f"It holds {_summary(store, len(versions))}, pictures included."


def _open_all(store: Store) -> tuple[Pointer, list[Version]]:
    """An open version is not pruned. An old one that is damaged is left out."""
    while True:
        pointer, versions = store.pointer(), []
        for number in (each for each in store.numbers() if each <= pointer.newest):
            try:
                version = store.version(number)
                version.verify()
                versions.append(version)
            except DamagedError:
                if number in (pointer.live, pointer.staged) and store.pointer() == pointer:
                    raise
        opened = {each.number for each in versions}
        if {pointer.live, pointer.staged} <= opened:
            return pointer, versions
        if store.pointer() == pointer:
            raise DamagedError(f"The live version of {store.path} is missing.")


def _files(store: Store, pointer: Pointer, versions: list[Version]) -> Iterator[tuple[str, bytes]]:
    yield store.pointer_file.name, pointer.to_bytes()
    essential = {digest for each in versions for digest in each.manifest.essential_blobs()}
    held = set()
    for digest in sorted({digest for each in versions for digest in each.manifest.blobs()}):
        try:
            yield f"blobs/{digest}", store.blobs.get(digest)
            held.add(digest)
        except DamagedError:
            if digest in essential:
                raise
    for version in versions:
        name = f"versions/{store.manifest_file(version.number).name}"
        yield name, version.manifest.without_lost(held.__contains__).to_bytes()
    for file in (
        store.fleet_file,
        *list_folder(store.scenes),
        *list_folder(store.scenes / "images"),
    ):
        name = file.relative_to(store.path).as_posix()
        with suppress(DamagedError):
            if member := _MEMBER.fullmatch(name):
                data = read_file(file)
                if member["digest"] in (None, digest_of(data)):
                    yield name, data


def restore_backup(path: Path, store: Store) -> str:
    """Into a new or empty folder, which stays empty if anything fails."""
    if not path.is_file():
        raise EbllError(f"There is no file {path}.")
    if any(each.name != "lost+found" for each in list_folder(store.path)):
        raise StoreError(f"{store.path} is not empty. Move it aside, or give another folder.")
    try:
        _unpack(path, store)
        for number in store.numbers():
            store.version(number).verify()
        store.version(store.pointer().live)
        return f"Restored {_summary(store, len(store.numbers()))}."
    except BaseException:
        for entry in list_folder(store.path):
            if entry.is_file():
                entry.unlink()
            elif entry.name != "lost+found":
                shutil.rmtree(entry)
        raise


def _unpack(path: Path, store: Store) -> None:
    try:
        with zipfile.ZipFile(path) as archive:
            members = archive.infolist()
            if IDENTITY not in archive.namelist():
                raise EbllError(f"{path} is not a backup. `ebll import` reads an export.")
            if sum(each.file_size for each in members) > path.stat().st_size:
                raise ValueError("it is compressed, which a backup never is")
            # The identity comes last, since it tells readers that the store is ready.
            for member in sorted(members, key=lambda each: each.filename == IDENTITY):
                if not _MEMBER.fullmatch(member.filename):
                    raise ValueError(f"it holds {member.filename[:80]!r}")
                target, data = store.path / member.filename, archive.read(member)
                with writing(target):
                    target.parent.mkdir(parents=True, exist_ok=True)
                with creating(target) as file:
                    file.write(data)
    except (zipfile.BadZipFile, ValueError, EOFError, RuntimeError, OSError) as error:
        raise EbllError(f"{path} is cut off, damaged, or not a backup: {error}.") from error
    for folder in (store.blobs.folder, store.versions, store.scenes, store.path):
        if is_present(folder):
            sync_folder(folder)


def _summary(store: Store, versions: int) -> str:
    scenes = len(KeptScenes(store).read()[0])
    return (
        f"{versions} {'version' if versions == 1 else 'versions'} and "
        f"{scenes} kept {'scene' if scenes == 1 else 'scenes'}"
    )
