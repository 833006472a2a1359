"""A data set's photos as a lesson: one frame for each marked object."""

from collections.abc import Iterator
from functools import partial

from ebll_ros.images.errors import Skipped
from ebll_ros.images.frame import Annotation, MarkedObject, Rgb
from ebll_ros.sources.annotated.dataset import AnnotatedSet
from ebll_ros.sources.annotated.objects import (
    AnnotatedObject,
    AnnotatedPhoto,
    PlacedObject,
    placed_objects,
)
from ebll_ros.sources.folders.photos import annotate, decode_photo
from ebll_ros.sources.frames import FrameSource, UndecodedFrame

_NO_LABELS = ("unknown", "_background")
"""Objects of these classes are strangers."""
_LEAST_EMPTY_PHOTOS = 3
"""With fewer, the lesson would only warn that the background has too few frames."""


def lesson_of(dataset: AnnotatedSet, label: str = "") -> FrameSource:
    """`label` replaces every class name. Photos with no object teach the background."""
    photos, skipped, _ = dataset.to_teach(needs_names=not label)
    if label:
        photos = [
            photo._replace(objects=[each._replace(label=label) for each in photo.objects])
            for photo in photos
        ]
    objects = [each for photo in photos for each in photo.objects]
    for name in sorted({each.label for each in objects if each.label.casefold() in _NO_LABELS}):
        skipped.append(Skipped(f"the class {name!r}", "That name cannot be a label."))
    empty = sum(not photo.objects for photo in photos)
    if empty < _LEAST_EMPTY_PHOTOS:
        photos, empty = [photo for photo in photos if photo.objects], 0
    taught = list(filter(_is_taught, objects))
    labels = {each.label for each in taught}
    return FrameSource(partial(_frames, photos), len(taught) + empty, skipped, labels)


def _is_taught(annotated: AnnotatedObject | PlacedObject) -> bool:
    return not annotated.difficult and annotated.label.casefold() not in _NO_LABELS


def _frames(photos: list[AnnotatedPhoto]) -> Iterator[UndecodedFrame]:
    for photo in photos:
        read, source = partial(decode_photo, photo.path), str(photo.path)
        if not photo.objects:
            yield UndecodedFrame(read, source, Annotation(background=True))
        elif any(map(_is_taught, photo.objects)):
            yield UndecodedFrame(read, source, Annotation(), objects=partial(_marked, photo))


def _marked(photo: AnnotatedPhoto, pixels: Rgb) -> list[tuple[Annotation, MarkedObject]]:
    placed = placed_objects(photo, pixels.shape[1], pixels.shape[0])
    marked = []
    for each in filter(_is_taught, placed):
        others = tuple(other.box for other in placed if other is not each)
        outline = each.outline() if each.outline else None
        marked.append((annotate(each.label), MarkedObject(each.box, outline, others)))
    return marked
