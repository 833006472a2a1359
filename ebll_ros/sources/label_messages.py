"""Converts `Label` messages to annotations, and matches them to frames by timestamp."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterable
from typing import Any, TypeVar, get_args

from ebll_ros.errors import EbllError
from ebll_ros.images.frame import Annotation, Condition, Level, Region, Role, Source, normalize_name

ROLES: tuple[Role, ...] = get_args(Role)
"""The role names, indexed by the constants in Label.msg."""
SOURCES: tuple[Source, ...] = get_args(Source)
"""The source names, indexed by the constants in Level.msg."""

_Name = TypeVar("_Name")


class Timeline:
    """Annotations ordered by stamp. Each applies from its own stamp until the next one's.

    Only the latest `capacity` annotations are kept. Not thread-safe.
    """

    def __init__(self, capacity: int = 10_000) -> None:
        self._capacity = capacity
        self._stamps: list[int] = []
        self._annotations: list[Annotation] = []

    def add(self, stamp_ns: int, annotation: Annotation) -> None:
        """Add an annotation, and discard any whose stamp is the same or later.

        A later stamp means that the clock has jumped back, as it does when a bag loops.
        """
        index = bisect_left(self._stamps, stamp_ns)
        self._stamps[index:] = [stamp_ns]
        self._annotations[index:] = [annotation]
        del self._stamps[: -self._capacity], self._annotations[: -self._capacity]

    def at(self, stamp_ns: int) -> Annotation | None:
        """Return the annotation that applies at `stamp_ns`, or None if there is none yet."""
        index = bisect_right(self._stamps, stamp_ns)
        return self._annotations[index - 1] if index else None


def annotation_of(message: Any) -> Annotation:
    """Convert a `Label` message to an `Annotation`, normalising the names in it."""
    return Annotation(
        label="" if message.background else normalize_name(message.label),
        task=normalize_name(message.task),
        condition=condition_of(message.condition),
        region=region_of(message.region),
        role=_constant_name(ROLES, message.role, "A label's role"),
        background=bool(message.background),
    )


def condition_of(levels: Iterable[Any]) -> Condition:
    """Convert a list of `Level` messages to a `Condition`, dropping duplicates."""
    condition = tuple(
        Level(
            normalize_name(level.factor),
            normalize_name(level.level),
            _constant_name(SOURCES, level.source, "A level's source"),
        )
        for level in levels
    )
    if not all(level.factor and level.level for level in condition):
        raise EbllError("Each entry of a condition needs a factor and a level, such as clutter, 2.")
    return tuple(dict.fromkeys(condition))


def region_of(roi: Any) -> Region | None:
    """Convert a `RegionOfInterest` to a `Region`, or to None if it means the whole frame."""
    if not roi.width or not roi.height:
        return None
    return Region(roi.x_offset, roi.y_offset, roi.width, roi.height)


def stamp_of(header: Any) -> int:
    """Return a header's stamp in nanoseconds."""
    return int(header.stamp.sec) * 10**9 + int(header.stamp.nanosec)


def _constant_name(names: tuple[_Name, ...], number: int, what: str) -> _Name:
    if not 0 <= number < len(names):
        choices = ", ".join(f"{index} ({name})" for index, name in enumerate(names))
        raise EbllError(f"{what} is {number}; it must be one of {choices}.")
    return names[number]
