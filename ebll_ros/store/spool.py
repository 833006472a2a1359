"""A job's frames on disk, from collection until the job ends."""

import shutil
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import overload

from ebll_ros.images.frame import Condition, Rgb
from ebll_ros.images.png import from_png
from ebll_ros.settings.training import TrainingSettings
from ebll_ros.store.blobs import Blobs, Digest
from ebll_ros.store.catalog import Catalog
from ebll_ros.store.files import Record, writing
from ebll_ros.store.manifest import Manifest
from ebll_ros.store.store import Store

_DOOMED = ".deleted"


class JobSpec(Record):
    """What a job was asked to do. `rollbacks` is the store's count when it began."""

    task: str
    rollbacks: int
    settings: TrainingSettings
    restarts: int = 0


class Entry(Record):
    """One frame. An empty label is the background; a held frame goes to the holdout."""

    image: Digest
    label: str
    condition: Condition
    held: bool = False


class CaptureBatch(Record):
    """The frames of one request, in capture order. Written last: without it they do not count."""

    entries: tuple[Entry, ...]


class Spool:
    """The folder of one job. Its images are PNG blobs of the network's input."""

    def __init__(self, store: Store, job: str) -> None:
        self.job = job
        self.folder = store.spool / job
        self.images = Blobs(self.folder / "images")
        self.order_file = self.folder / "order.json"

    def create(self, order: JobSpec) -> None:
        with writing(self.folder):
            self.images.folder.mkdir(parents=True, exist_ok=True)
        order.write(self.order_file)

    def exists(self) -> bool:
        return self.order_file.exists()

    def order(self) -> JobSpec:
        return JobSpec.read(self.order_file)

    def take_file(self, number: int) -> Path:
        return self.folder / f"take-{number:06d}.json"

    def update_file(self, method: str) -> Path:
        return self.folder / f"{method}.safetensors"

    def is_trained(self) -> bool:
        return any(self.folder.glob("*.safetensors"))

    def begun(self) -> float:
        return min((self.take_file(take).stat().st_mtime for take in self.takes()), default=0.0)

    def takes(self) -> list[int]:
        return sorted(int(path.stem[5:]) for path in self.folder.glob("take-*.json"))

    def entries(self, takes: Sequence[int]) -> list[Entry]:
        return [
            entry for number in takes for entry in CaptureBatch.read(self.take_file(number)).entries
        ]

    def delete(self) -> None:
        """Renamed first, so that a reader finds all of the job or none of it."""
        if self.folder.exists():
            with writing(self.folder):
                shutil.rmtree(self.folder.rename(self.folder.with_suffix(_DOOMED)))


def spools(store: Store) -> Iterator[Spool]:
    """Those of the jobs that have not ended."""
    return (
        Spool(store, path.parent.name) for path in store.spool.glob("[!.]" * 12 + "/order.json")
    )


def running_jobs(store: Store, base: Manifest) -> set[str]:
    """Those whose frames are still there. Any other quick lesson stays as it is for good."""
    return {job for job in base.lessons if Spool(store, job).exists()}


def lesson_frames(
    spool: Spool, takes: dict[int, dict[str, int]], catalog: Catalog
) -> tuple[list[Entry], list[int]]:
    """The frames to learn from and their label IDs, less those whose label has been forgotten."""
    frames = [
        (entry, ids[entry.label])
        for take, ids in takes.items()
        for entry in spool.entries([take])
        if not entry.held and (not entry.label or ids[entry.label] in catalog.labels)
    ]
    return [entry for entry, _ in frames], [label for _, label in frames]


def spooled_bytes(store_spool: Path) -> int:
    total = 0
    for folder in store_spool.glob("*/images"):
        # Another job may end meanwhile.
        with suppress(FileNotFoundError):
            total += sum(path.stat().st_size for path in folder.iterdir())
    return total


def sweep(store: Store) -> None:
    """Delete what a kill left of a spool that was being made or deleted."""
    whole = {spool.folder for spool in spools(store)}
    for folder in set(store.spool.glob("*")) - whole:
        shutil.rmtree(folder, ignore_errors=True)


class SpooledImages(Sequence[Rgb]):
    """Read one at a time, so that a long lesson takes no more memory than a short one."""

    def __init__(self, spool: Spool, entries: Sequence[Entry]) -> None:
        self._spool = spool
        self._entries = entries

    def __len__(self) -> int:
        return len(self._entries)

    @overload
    def __getitem__(self, index: int) -> Rgb: ...
    @overload
    def __getitem__(self, index: slice) -> Sequence[Rgb]: ...
    def __getitem__(self, index: int | slice) -> Rgb | Sequence[Rgb]:
        if isinstance(index, slice):
            return SpooledImages(self._spool, self._entries[index])
        return from_png(self._spool.images.get(self._entries[index].image))
