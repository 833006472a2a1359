"""Lessons that several benchmarks give."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from PIL import Image

from ebll_ros.errors import EbllError
from ebll_ros.images.drawn import draw_object, object_name
from ebll_ros.images.frame import Frame
from ebll_ros.jobs.job import Request
from ebll_ros.jobs.local import teach
from ebll_ros.progress import Progress
from ebll_ros.sources.folders.photos import Photo, read_photo
from ebll_ros.store.store import Store

if TYPE_CHECKING:
    from ebll_ros.nodes.client.client import Client, Ticket


def frames_of(photos: Iterable[Photo]) -> Iterator[Frame]:
    return (Frame(read_photo(path), str(path), annotation) for path, annotation in photos)


def teach_store(path: Path, request: Request, values: dict[str, Any], progress: Progress) -> Store:
    """Teach with no nodes. Raises if the lesson fails, or the gate refuses it."""
    store = Store(path)
    status = teach(store, request, values, progress)
    if status.error_code:
        raise EbllError(f"The benchmark's lesson {request.task!r} failed. {status.message}")
    return store


def teach_from_folder(client: "Client", folder: Path, objects: range, frames: int) -> "Ticket":
    """Write about `frames` photos of drawn objects to a new folder, and start a task from it."""
    random = np.random.default_rng(objects.start)
    for index in objects:
        place = folder / object_name(index)
        place.mkdir(parents=True)
        for view in range(frames // len(objects)):
            Image.fromarray(draw_object(index, random)).save(place / f"{view:05d}.jpg")
    return client.teach(task=folder.name, source=str(folder))
