"""Reads frames from any path that a user gives: a photo, a folder of photos, a video or a bag."""

from collections.abc import Callable, Collection, Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

from ebll_ros.errors import EbllError
from ebll_ros.images.decode import unpacked
from ebll_ros.images.errors import ImageError, Skipped, SplitsError
from ebll_ros.images.frame import Annotation, Frame, MarkedObject, Rgb
from ebll_ros.images.preprocess import clip
from ebll_ros.images.raw import DecodedImage
from ebll_ros.settings.pixels import PixelRange
from ebll_ros.sources.annotated.dataset import find_annotated
from ebll_ros.sources.bags.reader import Bag, ImageRecord, is_bag
from ebll_ros.sources.folders.datasets import read_dataset
from ebll_ros.sources.folders.label_table import list_labelled
from ebll_ros.sources.folders.openloris import find_parts, list_part
from ebll_ros.sources.folders.photos import (
    Listing,
    Photo,
    annotate,
    decode_photo,
    list_photos,
    splits_error,
)
from ebll_ros.sources.thinning import thinned, thinned_by_label
from ebll_ros.sources.video import Video, is_video


class UndecodedFrame(NamedTuple):
    """`objects` finds those that are marked in its pixels. Each then makes a frame of its own."""

    read: Callable[[PixelRange], DecodedImage]
    source: str
    annotation: Annotation
    stamp_ns: int = 0
    objects: Callable[[Rgb], list[tuple[Annotation, MarkedObject]]] | None = None


class FrameSource:
    """An iterable that decodes frames one at a time, and lists unusable ones in `skipped`.

    `total` is an upper bound on the number of frames, and `labels` holds the labels that are known
    before any frame is read. If every frame fails to decode, iteration raises an `ImageError` with
    the cause of the first failure. `warnings` holds the first warning of a frame.
    `is_video` is set for a bag too: the frames follow each other in time.
    """

    def __init__(
        self,
        pending: Callable[[], Iterator[UndecodedFrame]],
        total: int,
        skipped_in_listing: list[Skipped],
        labels: Collection[str] = (),
        is_video: bool = False,
    ) -> None:
        self.is_video = is_video
        self.labels = labels
        self._pending = pending
        self._skipped_in_listing = skipped_in_listing
        self.total = total
        self.skipped = list(skipped_in_listing)
        self.warnings: list[str] = []

    def __iter__(self) -> Iterator[Frame]:
        return self.frames(None)

    def frames(self, pixel_range: PixelRange) -> Iterator[Frame]:
        self.skipped[:] = self._skipped_in_listing
        usable = False
        for read, source, annotation, stamp_ns, objects in self._pending():
            try:
                image = read(pixel_range)
                pixels = image.owned_rgb()
                clip(annotation.region, pixels.shape[1], pixels.shape[0])
                shown = objects(pixels) if objects else [(annotation, None)]
            except ImageError as error:
                self.skipped.append(Skipped(source, str(error)))
                continue
            usable = True
            if image.warning and not self.warnings:
                self.warnings.append(f"{source}: {image.warning}")
            for own, marked in shown:
                yield Frame(pixels, source, own, stamp_ns, warning=image.warning, marked=marked)
        failed = self.skipped[len(self._skipped_in_listing) :]
        if failed and not usable:
            count = f"None of {len(failed)} pictures can be used. " if len(failed) > 1 else ""
            raise ImageError(f"{count}{failed[0].source}: {failed[0].reason}")


def open_source(path: Path, topic: str = "", label: str = "", most: int = 0) -> FrameSource:
    """Open the photo, folder, video or bag at `path`.

    `topic` chooses a bag's image topic. If `label` is given, it overrides the labels from folder
    names and `label` messages. A video or bag is thinned out to `most` frames for each label.
    """
    try:
        if not path.exists():
            raise EbllError(f"There is no photo, folder or bag {path}.")
        if is_bag(path):
            bag = Bag(path, topic)
            if most and bag.labels and not label:
                pending = partial(_bag_frames, bag, partial(thinned_by_label, bag, most), label)
                return FrameSource(pending, bag.total, [], is_video=True)
            pending = partial(_bag_frames, bag, partial(thinned, bag, most), label)
            return _recording(path, pending, bag.total, most)
        if is_video(path):
            video = Video(path)
            return _recording(path, partial(_video_frames, video, label, most), video.total, most)
        if path.suffix.lower() == ".zip" and path.is_file():
            raise EbllError(f"{path} is an archive. Unzip it, and give its folder.")
        if annotated := find_annotated(path):
            if not label:
                raise annotated.not_by_label()
            photos = [Photo(each, annotate(label)) for each in annotated.files.photos]
            skipped = annotated.files.skipped
        elif path.is_file():
            photos = [Photo(path, annotate(label))]
            skipped = []
        else:
            photos, skipped = _list_folder(path, label)
    except OSError as error:
        raise EbllError(f"{path} cannot be read: {error.strerror}.") from error
    if not photos:
        example = f" Skipped {skipped[0].source}: {skipped[0].reason}" if skipped else ""
        raise EbllError(
            f"{path} holds no photos. Expected photos, a folder of photos for each label, "
            f"or a bag.{example}"
        )
    return _photo_source(photos, skipped)


def open_test_source(path: Path, topic: str = "") -> FrameSource:
    """Like `open_source`, but given a whole data set, open its test (or else validation) split."""
    try:
        return open_source(path, topic)
    except SplitsError:
        dataset = read_dataset(path)
        if not (dataset.test or dataset.validation):
            raise
        return _photo_source(dataset.test or dataset.validation, dataset.skipped)


def _recording(
    path: Path, pending: Callable[[], Iterator[UndecodedFrame]], total: int, most: int
) -> FrameSource:
    if not 0 < most < total:
        return FrameSource(pending, total, [], is_video=True)
    reason = f"It has {total:,}, and up to {most:,} from all through it are used."
    return FrameSource(pending, most, [Skipped(f"frames of {path}", reason)], is_video=True)


def _photo_source(photos: list[Photo], skipped: list[Skipped]) -> FrameSource:
    labels = {photo.annotation.label for photo in photos} - {""}
    return FrameSource(partial(_photo_frames, photos), len(photos), skipped, labels)


def _list_folder(folder: Path, label: str) -> Listing:
    skipped: list[Skipped] = []
    parts = find_parts(folder, skipped)
    if not parts:
        return list_photos(folder, label) if label else list_labelled(folder)
    splits = sorted({part.split for part in parts if part.split})
    if len({split.name for split in splits}) > 1:
        raise splits_error(folder, splits)
    photos: list[Photo] = []
    for listing in map(list_part, parts):
        skipped += listing.skipped
        photos += [
            Photo(path, _relabelled(annotation, label)) for path, annotation in listing.photos
        ]
    return Listing(photos, skipped)


def _relabelled(annotation: Annotation, label: str) -> Annotation:
    """Replace the label but keep the task and condition. Background stays background."""
    if not label or annotation.background:
        return annotation
    return replace(annotate(label), task=annotation.task, condition=annotation.condition)


def _photo_frames(photos: list[Photo]) -> Iterator[UndecodedFrame]:
    for path, annotation in photos:
        yield UndecodedFrame(partial(decode_photo, path), str(path), annotation)


def _video_frames(video: Video, label: str, most: int) -> Iterator[UndecodedFrame]:
    try:
        for time, pixels in video.frames(most):
            source = f"{video.path}@{time / 10**9:.3f}"
            yield UndecodedFrame(partial(unpacked, pixels), source, annotate(label), time)
    except ImageError as error:
        # The frames before the damage are still used.
        yield UndecodedFrame(partial(_fail, error), "the rest of the video", annotate(label))


def _fail(error: ImageError, pixel_range: PixelRange) -> DecodedImage:
    raise error


def _bag_frames(
    bag: Bag, images: Callable[[], Iterator[ImageRecord]], label: str
) -> Iterator[UndecodedFrame]:
    for time, stamp, message, recorded in images():
        annotation = recorded if recorded and not label else annotate(label)
        if annotation.role in ("teach", "test"):
            seconds, nanoseconds = divmod(stamp or time, 10**9)
            source = f"{bag.path}:{bag.topic}@{seconds}.{nanoseconds:09d}"
            yield UndecodedFrame(partial(unpacked, message), source, annotation, stamp or time)
