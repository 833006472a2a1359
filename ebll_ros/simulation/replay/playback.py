"""Reads a bag as a sequence of events: labelled frames, and the ends of lessons."""

from bisect import bisect_right
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

from ebll_ros.errors import EbllError
from ebll_ros.images.decode import decode
from ebll_ros.images.errors import ImageError
from ebll_ros.images.frame import Annotation
from ebll_ros.settings.pixels import PixelRange
from ebll_ros.sources.bags.reader import Bag, BagError
from ebll_ros.store.catalog import clean_name

IGNORED = Annotation(role="ignore")
USUAL_GAP = 1 / 30


@dataclass(frozen=True)
class Playback:
    """How a bag is played.

    `lossless` sends each frame once the last is answered. Otherwise frames keep their recorded
    pace, or come at `rate` if that is not 0. `wait` pauses the bag after a lesson until its job has
    ended. Without `teach`, TEACH frames are marked IGNORE. `clock` publishes /clock.
    `pixel_range` is the store's, which decides whether the nodes take 16UC1 for a picture.
    """

    lossless: bool = False
    rate: float = 0.0
    repeat: int = 1
    wait: bool = True
    teach: bool = True
    clock: bool = False
    pixel_range: PixelRange = None

    def __post_init__(self) -> None:
        if self.lossless and self.rate:
            raise EbllError("A lossless replay goes as fast as the nodes answer: give it no rate.")
        if self.rate and not 0.01 <= self.rate <= 10_000:
            raise EbllError(f"The rate is {self.rate:g} Hz; it must be from 0.01 to 10000.")


class BagFrame(NamedTuple):
    """Frame `number` of a bag, due `gap` seconds after the frame before."""

    number: int
    gap: float
    stamp_ns: int
    image: Any
    annotation: Annotation


class LessonEnd(NamedTuple):
    """Follows the last frame of a lesson."""


def events(bag: Bag, playback: Playback) -> Iterator[BagFrame | LessonEnd]:
    """A lesson ends at END_OF_TASK, at a TEST frame, at another task's frame, or with the bag."""
    labels = (each for each in bag.labels if each.annotation.role == "end_of_task")
    ends = sorted((each.stamp_ns or each.time_ns, each.annotation.task) for each in labels)
    moments = [moment for moment, _ in ends]
    roles = ("test", "teach") if playback.teach else ("test",)
    gap = USUAL_GAP
    for _ in range(playback.repeat):
        lesson = ""
        last_time = None
        passed = 0
        for index, (time, stamp, image, annotation) in enumerate(bag.images()):
            if not annotation or annotation.role not in roles:
                annotation = IGNORED
            before = passed
            passed = bisect_right(moments, stamp or time)
            ended = any(task in ("", lesson) for _, task in ends[before:passed])
            task = annotation.lesson if annotation.role == "teach" else ""
            if lesson and (ended or annotation.role == "test" or task not in ("", lesson)):
                lesson = ""
                yield LessonEnd()
            lesson = task or lesson
            if last_time is not None:
                gap = max(time - last_time, 0) / 1e9
            last_time = time
            due_after = 1 / playback.rate if playback.rate else gap
            yield BagFrame(index, due_after, stamp, image, annotation)
        if lesson:
            yield LessonEnd()


def decoding_error(image: Any, playback: Playback) -> str:
    """Why a frame cannot be decoded, or "" if it can."""
    try:
        decode(image, playback.pixel_range)
    except ImageError as error:
        return str(error)
    return ""


def check_bag(bag: Bag, playback: Playback) -> Any:
    """Raise if the nodes could not use the bag. Otherwise return its first usable frame."""
    for annotation in dict.fromkeys(each.annotation for each in bag.labels):
        if annotation.role == "teach" and playback.teach:
            clean_name(annotation.lesson, "task")
    fault = ""
    for record in bag.images():
        fault = decoding_error(record.message, playback)
        if not fault:
            return record.message
    raise BagError(f"No frame on {bag.topic} in {bag.path} can be used. {fault}")
