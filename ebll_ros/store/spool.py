"""The spool: a job's frames on disk, from their collection until the job ends."""

import fcntl
import os
import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import overload

from pydantic import Field

from ebll_ros.images.frame import Condition, Rgb
from ebll_ros.images.png import from_png
from ebll_ros.settings.training import TrainingSettings
from ebll_ros.store.blobs import Blobs, Digest
from ebll_ros.store.catalog import Catalog
from ebll_ros.store.files import DamagedError, Record, is_present, list_folder, writing
from ebll_ros.store.manifest import Manifest
from ebll_ros.store.store import Store

_DELETED = ".deleted"
_SPEC_FILE = "order.json"

Corners = tuple[float, float, float, float]
"""A `Box`."""


class JobSpec(Record):
    """What a job was asked to do, which is all that is needed to resume it.

    `rollbacks` and `newest_version` are the store's when the job began. `restarts` counts the
    crashes that it has been resumed from. `draw` is a folder for the cut-outs, or empty.
    `lost_trainings` has the Unix time of each training whose process did not reach its end.
    """

    task: str
    rollbacks: int
    settings: TrainingSettings
    restarts: int = 0
    newest_version: int = 0
    draw: str = ""
    lost_trainings: tuple[float, ...] = ()


class SpooledFrame(Record):
    """One frame. An empty label is the background. A `held` frame goes to the holdout.

    `image` is the network's input. `scene` is the whole frame at a higher resolution, from which
    the object is cut out. `region` is the part of it that `image` shows, and `hint` is a part that
    is known to hold the object. `source` is the photo's name, or the video's and a time.
    If it `is_marked`, `hint` is the object's own box. `outline` is then its mask, if one came.
    """

    image: Digest
    label: str
    condition: Condition
    held: bool = False
    scene: Digest | None = None
    region: Corners | None = None
    hint: Corners | None = None
    source: str = ""
    is_marked: bool = False
    outline: Digest | None = None


class CaptureBatch(Record):
    """The frames of one request, in capture order. Until this is written they do not count.

    `known` has the IDs of those of its labels that existed when the capture began.
    """

    entries: tuple[SpooledFrame, ...]
    known: dict[str, int] = Field(default_factory=dict)

    def knowing(self, catalog: Catalog) -> "CaptureBatch":
        names = {each.label for each in self.entries}
        known = {name: key for key, name in catalog.labels.items() if name in names}
        return self.model_copy(update={"known": known})

    def names_now(self, catalog: Catalog) -> dict[str, str]:
        """For each of its labels, the name that it has now, which a rename may have changed."""
        names = (each.label for each in self.entries if each.label)
        return {name: catalog.labels.get(self.known.get(name, 0), name) for name in names}


class Spool:
    """The folder of one job. Its images are PNG files, and its scenes JPEG files."""

    def __init__(self, store: Store, job: str) -> None:
        self._store = store
        self.job = job
        self.folder = store.spool / job
        self.images = Blobs(self.folder / "images")
        self.scenes = Blobs(self.folder / "scenes")
        self.preview_file = self.folder / "preview.json"
        """A `CaptureBatch` with some frames of the label that is being collected."""
        self.early_file = self.folder / "early.json"
        """The same, written once in a live lesson: the frames for its quick version's object."""
        self.spec_file = self.folder / _SPEC_FILE

    def create(self, spec: JobSpec) -> None:
        with writing(self.folder):
            self.images.folder.mkdir(parents=True, exist_ok=True)
        spec.write(self.spec_file)

    def exists(self) -> bool:
        """A read error is raised, since a job that only seemed to have ended would be lost."""
        return is_present(self.spec_file)

    def spec(self) -> JobSpec:
        return JobSpec.read(self.spec_file)

    def batch_file(self, number: int) -> Path:
        """A batch is called a take in the stored format, here and in `QuickLesson.takes`."""
        return self.folder / f"take-{number:06d}.json"

    def update_file(self, method: str) -> Path:
        """Where the training process leaves its result."""
        return self.folder / f"update-{method}.safetensors"

    def is_trained(self) -> bool:
        return any(self.folder.glob("update-*.safetensors"))

    def collected_at(self) -> float:
        """When the first batch was complete, in Unix time."""
        return min((self.batch_file(each).stat().st_mtime for each in self.batches()), default=0.0)

    def batches(self) -> list[int]:
        """The numbers of the complete batches, in order."""
        return sorted(int(path.stem[5:]) for path in list_folder(self.folder, "take-*.json"))

    def frames(self, batches: Sequence[int]) -> list[SpooledFrame]:
        files = map(self.batch_file, batches)
        return [frame for file in files for frame in CaptureBatch.read(file).entries]

    def newest_batch(self) -> CaptureBatch:
        return CaptureBatch.read(self.batch_file(max(self.batches(), default=0)))

    def image_digests(self) -> list[str]:
        """The checksums of all images so far, also those of a batch that is being collected."""
        return [path.name for path in list_folder(self.images.folder, "?" * 64)]

    def newest_images(self, count: int) -> list[str]:
        folder = self.images.folder
        return sorted(self.image_digests(), key=lambda x: (folder / x).stat().st_mtime_ns)[-count:]

    def early_frames(self) -> tuple[SpooledFrame, ...]:
        """Those of `early_file`. The background has none, since it is quick to learn."""
        with suppress(DamagedError):  # It is missing unless the lesson is live.
            return tuple(x for x in CaptureBatch.read(self.early_file).entries if x.label)
        return ()

    def versions(self) -> list[Manifest]:
        """The committed versions that were made from this job, oldest first."""
        store = self._store
        found = []
        first = self.spec().newest_version + 1
        newest = store.pointer().newest
        for number in store.numbers():
            if first <= number <= newest:
                with suppress(DamagedError):
                    manifest = Manifest.read(store.manifest_file(number))
                    if manifest.origin.submission.startswith(f"{self.job}:"):
                        found.append(manifest)
        return found

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Held by the manager to commit a job's version, and by the learner to end the job.

        So a version is either committed before the job ends, which then reports it, or never.
        """
        try:
            folder = os.open(self.folder, os.O_RDONLY)
        except FileNotFoundError:
            yield
            return
        try:
            fcntl.flock(folder, fcntl.LOCK_EX)
            yield
        finally:
            os.close(folder)

    def delete_scratch(self) -> None:
        """What a training that was killed has left."""
        for folder in list_folder(self.folder, "tmp*"):
            shutil.rmtree(folder, ignore_errors=True)

    def delete(self) -> None:
        """The folder is renamed first, so that a reader finds all of the job or none of it."""
        if self.folder.exists():
            with writing(self.folder):
                shutil.rmtree(self.folder.rename(self.folder.with_suffix(_DELETED)))


def spools(store: Store) -> Iterator[Spool]:
    """The spools of the jobs that have not ended."""
    return (spool for spool in _folders(store) if spool.job.isalnum() and spool.exists())


def delete_leftovers(store: Store) -> None:
    """Delete what a crash left of a spool that was being created or deleted."""
    for spool in _folders(store):
        if not (spool.job.isalnum() and spool.exists()):
            shutil.rmtree(spool.folder, ignore_errors=True)


def _folders(store: Store) -> list[Spool]:
    return [Spool(store, path.name) for path in list_folder(store.spool)]


def running_jobs(store: Store, manifest: Manifest) -> set[str]:
    """The jobs with a quick lesson in `manifest` that still have their frames, and so may train."""
    return {job for job in manifest.lessons if Spool(store, job).exists()}


def lesson_frames(
    spool: Spool, label_ids: dict[int, dict[str, int]], catalog: Catalog, held: bool = False
) -> tuple[list[SpooledFrame], list[int]]:
    """The frames to learn from, and their label IDs.

    `label_ids` gives each batch's IDs by name. The frames of a label that it lacks, or that has
    been forgotten since, are left out. With `held`, it gives the holdout frames instead.
    """
    frames, labels = [], []
    for batch, ids in label_ids.items():
        for frame in spool.frames([batch]):
            is_left_out = frame.label and ids.get(frame.label) not in catalog.labels
            if frame.held == held and not is_left_out:
                frames.append(frame)
                labels.append(ids[frame.label])
    return frames, labels


def spooled_bytes(store_spool: Path) -> int:
    total = 0
    for folder in (*store_spool.glob("*/images"), *store_spool.glob("*/scenes")):
        # Another job may end meanwhile.
        with suppress(FileNotFoundError):
            total += sum(path.stat().st_size for path in folder.iterdir())
    return total


class SpooledImages(Sequence[Rgb]):
    """Reads images one at a time, so that a long lesson takes no more memory than a short one."""

    def __init__(self, spool: Spool, frames: Sequence[SpooledFrame]) -> None:
        self._spool = spool
        self._frames = frames

    def __len__(self) -> int:
        return len(self._frames)

    @overload
    def __getitem__(self, index: int) -> Rgb: ...
    @overload
    def __getitem__(self, index: slice) -> Sequence[Rgb]: ...
    def __getitem__(self, index: int | slice) -> Rgb | Sequence[Rgb]:
        if isinstance(index, slice):
            return SpooledImages(self._spool, self._frames[index])
        return from_png(self._spool.images.get(self._frames[index].image))
