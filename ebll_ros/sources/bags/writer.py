"""Writes photos as a bag whose `label` messages drive teaching and testing."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

from rosbags import rosbag1, rosbag2

from ebll_ros.errors import EbllError
from ebll_ros.images.errors import ImageError, Skipped
from ebll_ros.progress import Progress, silent
from ebll_ros.sources.bags.options import BagFormat, Recording
from ebll_ros.sources.bags.reader import BagError
from ebll_ros.sources.bags.recorder import START_NS, Recorder
from ebll_ros.sources.folders.curriculum import TaskPhotos
from ebll_ros.sources.folders.photos import Photo


class Written(NamedTuple):
    """The number of frames in a new bag, its duration, and the photos that were left out."""

    frames: int
    seconds: float
    skipped: list[Skipped]


def write_bag(
    stages: Sequence[TaskPhotos], out: Path, recording: Recording, progress: Progress = silent
) -> Written:
    """Write a new bag: for each task its TEACH frames, an END_OF_TASK, then its TEST frames.

    The bag is written under a temporary name, so `out` exists only once it is complete.
    """
    total = sum(len(task_photos.teach) + len(task_photos.test) for task_photos in stages)
    done = 0
    failed = dict[Path, str]()
    with _new_bag(out, recording.format) as writer:
        recorder = Recorder(writer, recording)

        def write_photos(photos: Sequence[Photo]) -> None:
            nonlocal done
            for photo in photos:
                try:
                    recorder.photo(photo)
                except ImageError as error:
                    failed[photo.path] = str(error)
                done += 1
                progress("Writing frames", done, total)

        for task_photos in stages:
            before = recorder.frames
            write_photos(task_photos.teach)
            if recorder.frames == before:
                first = [f" {path}: {failed[path]}" for path, _ in task_photos.teach[:1]]
                raise BagError(f"The task {task_photos.task} has no usable photos.{''.join(first)}")
            recorder.end(task_photos.task)
            write_photos(task_photos.test)
    skipped = [Skipped(str(path), reason) for path, reason in failed.items()]
    return Written(recorder.frames, (recorder.now - START_NS) / 1e9, skipped)


@contextmanager
def _new_bag(out: Path, bag_format: BagFormat) -> Iterator[Any]:
    if bag_format is BagFormat.ROS1 and out.suffix != ".bag":
        raise BagError(f"A ROS 1 bag's name ends in .bag: write to {out}.bag.")
    # rosbags gives SQLite the path as a URI, so the messages would go to another file.
    if bag_format is BagFormat.SQLITE3 and set(str(out)) & set("#?%"):
        raise BagError(f"A sqlite3 bag's path cannot hold #, ? or %: rename {out}, or write MCAP.")
    try:
        _refuse_existing(out)
        out.parent.mkdir(parents=True, exist_ok=True)
        with TemporaryDirectory(prefix=".writing-", dir=out.parent) as scratch:
            draft = Path(scratch, out.name)
            with _writer(draft, bag_format) as writer:
                yield writer
            _refuse_existing(out)
            draft.rename(out)
    except EbllError:
        raise
    except Exception as error:  # SQLite reports a full disk with its own exception type.
        cause = getattr(error, "strerror", None) or error
        raise BagError(f"The bag {out} cannot be written: {cause}.") from error


def _writer(path: Path, bag_format: BagFormat) -> rosbag1.Writer | rosbag2.Writer:
    if bag_format is BagFormat.ROS1:
        return rosbag1.Writer(path)
    # Humble cannot read the QoS profiles in version 9 of the bag metadata.
    return rosbag2.Writer(path, version=8, storage_plugin=rosbag2.StoragePlugin[bag_format.name])


def _refuse_existing(out: Path) -> None:
    if os.path.lexists(out):
        raise BagError(f"{out} exists, and is never overwritten. Remove it or choose another name.")
