"""Checks how a user has aimed at an object, whichever way the request came."""

from collections.abc import Sequence

from ebll_ros.errors import EbllError
from ebll_ros.images.frame import Aim, Annotation, Region
from ebll_ros.images.preprocess import check_region


def checked_aim(point: Sequence[int], box: Region | None, track: int) -> Aim | None:
    """None if none of the three is given."""
    if sum(map(bool, (len(point), box, track))) > 1:
        raise EbllError("Aim by one of a point, a box and a track, and not by several.")
    if len(point) not in (0, 2):
        raise EbllError(f"A point has two numbers, x and y, and not {len(point)}.")
    if min((*point, *(box or ()), track)) < 0:
        raise EbllError("A point, a box and a track take no negative numbers.")
    if box and not min(box[2:]):
        raise EbllError("The box needs a width and a height.")
    check_region(box, "box")
    if len(point):
        return Aim(point=(int(point[0]), int(point[1])))
    return Aim(box=box, track=track) if box or track else None


def check_aimed_lesson(annotation: Annotation, has_source: bool, aim: Aim) -> None:
    if annotation.background:
        raise EbllError(
            "The background has no object to aim at. To say that a box is wrong, reject it."
        )
    if not annotation.label:
        raise EbllError("Give a label for the object that is aimed at.")
    if annotation.region:
        raise EbllError("A region stays put, and an object that is aimed at is followed. Give one.")
    if aim.track and has_source:
        raise EbllError("A track belongs to a live camera. For a source, give a point or a box.")
