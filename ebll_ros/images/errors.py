"""Errors in reading images, folders and bags, and the record of what was skipped."""

from collections.abc import Sequence
from typing import NamedTuple

from ebll_ros.errors import EbllError
from ebll_ros.limits import MAX_PIXELS

_MAX_LISTED = 20


class ImageError(EbllError):
    """One image cannot be used. The caller may skip it and go on with the next."""


class SplitsError(EbllError):
    """A whole data set was given where one split (train, validation or test) was expected."""


class Skipped(NamedTuple):
    """A file, folder or frame that was left out, and why."""

    source: str
    reason: str


def describe_skipped(skipped: Sequence[Skipped]) -> list[str]:
    """Return lines for the user: the first skipped items with their reasons, then the total."""
    lines = [f"Skipped {source}: {reason}" for source, reason in skipped[:_MAX_LISTED]]
    return [*lines, f"{len(skipped)} skipped in all."] if len(skipped) > 1 else lines


def check_size(width: int, height: int) -> None:
    """Raise `ImageError` for an empty or oversized image. Call it before allocating pixels."""
    if width <= 0 or height <= 0:
        raise ImageError(f"The picture is empty: it has {width} x {height} pixels.")
    if width * height > MAX_PIXELS:
        raise ImageError(
            f"The picture has {width} x {height} pixels; the limit is {MAX_PIXELS:,}. "
            "Scale it down."
        )
