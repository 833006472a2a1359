"""`label` messages, and which of them covers a frame."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterable
from typing import Any, TypeVar, get_args

from ebll_ros.errors import EbllError
from ebll_ros.images.frame import Annotation, Condition, Level, Region, Role, Source, one_spelling

ROLES: tuple[Role, ...] = get_args(Role)
"""By their numbers in Label.msg."""
SOURCES: tuple[Source, ...] = get_args(Source)
"""By their numbers in Level.msg."""

_Name = TypeVar("_Name")


class Timeline:
    """The latest `capacity` annotations, each holding until the next. Not thread-safe."""

    def __init__(self, capacity: int = 10_000) -> None:
        self._capacity = capacity
        self._stamps: list[int] = []
        self._annotations: list[Annotation] = []

    def add(self, stamp_ns: int, annotation: Annotation) -> None:
        """Voids what was said of later times: the clock jumped back, as when a bag loops."""
        index = bisect_left(self._stamps, stamp_ns)
        self._stamps[index:] = [stamp_ns]
        self._annotations[index:] = [annotation]
        del self._stamps[: -self._capacity], self._annotations[: -self._capacity]

    def at(self, stamp_ns: int) -> Annotation | None:
        index = bisect_right(self._stamps, stamp_ns)
        return self._annotations[index - 1] if index else None


def annotation_of(message: Any) -> Annotation:
    """The content of a `Label`, with names in their one spelling."""
    return Annotation(
        label="" if message.background else one_spelling(message.label),
        task=one_spelling(message.task),
        condition=condition_of(message.condition),
        region=region_of(message.region),
        role=_named(ROLES, message.role, "A label's role"),
        background=bool(message.background),
    )


def condition_of(levels: Iterable[Any]) -> Condition:
    """The content of a list of `Level` messages."""
    condition = tuple(
        Level(
            one_spelling(level.factor),
            one_spelling(level.level),
            _named(SOURCES, level.source, "A level's source"),
        )
        for level in levels
    )
    if not all(level.factor and level.level for level in condition):
        raise EbllError("Each entry of a condition needs a factor and a level, such as clutter, 2.")
    return tuple(dict.fromkeys(condition))


def region_of(roi: Any) -> Region | None:
    """The box of a `RegionOfInterest`; None for the whole frame."""
    if not roi.width or not roi.height:
        return None
    return Region(roi.x_offset, roi.y_offset, roi.width, roi.height)


def stamp_of(header: Any) -> int:
    """A header's stamp in nanoseconds."""
    return int(header.stamp.sec) * 10**9 + int(header.stamp.nanosec)


def _named(names: tuple[_Name, ...], number: int, what: str) -> _Name:
    if not 0 <= number < len(names):
        choices = ", ".join(f"{index} ({name})" for index, name in enumerate(names))
        raise EbllError(f"{what} is {number}; it must be one of {choices}.")
    return names[number]
