"""Requests to learn from a folder, data set, video or bag."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from ebll_ros.errors import EbllError
from ebll_ros.images.frame import Annotation, Frame
from ebll_ros.jobs.job import Request
from ebll_ros.limits import MAX_FRAMES_PER_TASK
from ebll_ros.sources.annotated.dataset import find_annotated
from ebll_ros.sources.annotated.lessons import lesson_of
from ebll_ros.sources.bags.reader import is_bag
from ebll_ros.sources.frames import open_source
from ebll_ros.sources.video import is_video
from ebll_ros.store.catalog import Catalog
from ebll_ros.store.store import Store

_MOST_VIDEO_FRAMES = 600
"""For each label. More of one recording would only make its training longer."""


def from_source(
    path: Path,
    topic: str = "",
    *,
    task: str,
    label: str = "",
    method: str = "",
    wanted: int = 0,
    annotation: Annotation | None = None,
    store: Store | None = None,
) -> Request:
    """Lists the source at once, so that a bad one is refused before a job begins.

    `annotation` gives a region and a condition to frames that have none, or makes them background.
    16-bit frames are read with the pixel range of `store`. A long video or bag is thinned out,
    unless only its first frames are `wanted`.
    """
    annotation = annotation or Annotation()
    video = is_bag(path) or is_video(path)
    dataset = None if video or annotation.background else find_annotated(path)
    if dataset and annotation.region:
        raise EbllError(f"{path} is a data set that has its own boxes, so it takes no region.")
    if dataset:
        source = lesson_of(dataset, label)
    else:
        name = "_background" if annotation.background else label
        source = open_source(path, topic, name, 0 if wanted else _MOST_VIDEO_FRAMES)
    if not video and source.total > MAX_FRAMES_PER_TASK:
        raise EbllError(
            f"{path} holds {source.total:,} {'objects' if dataset else 'photos'}; a task takes at "
            f"most {MAX_FRAMES_PER_TASK:,} at a time."
        )
    # Refuses a name that is too long, or too many of them, before any frame is read.
    Catalog().taught(task, sorted(source.labels))

    def frames() -> Iterator[Frame]:
        # Asked only now, since the store may not exist when the request is made.
        for frame in source.frames(store.pixel_range() if store else None):
            yield replace(frame, annotation=frame.annotation.with_defaults(annotation))

    return Request(
        task,
        frames(),
        label,
        method,
        wanted,
        video=video,
        skipped=source.skipped,
        total=source.total,
    )
