"""A photo's objects as an annotation gives them, and where they are in its upright pixels."""

from collections.abc import Callable, Sequence
from functools import partial
from itertools import product
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from ebll_ros.images.errors import ImageError
from ebll_ros.images.frame import Mask, Region, normalize_name
from ebll_ros.images.pictures import open_picture, orientation
from ebll_ros.sources.folders.photos import is_text

Points = NDArray[np.float64]
"""A row of x and y for each."""
Canvas = tuple[float, float] | None
"""The width and height that an annotation takes its photo to have. None: those that it has."""
SHARES: Canvas = (1, 1)

_OUTLINE_SIDE = 448
_SUBPIXEL_BITS = 4
_SAME_SHAPE = 0.02


class Shape(NamedTuple):
    """`corners` are left, top, right and bottom. `outline` draws a mask that spans them."""

    corners: tuple[float, float, float, float]
    canvas: Canvas
    outline: Callable[[], Mask] | None = None


class AnnotatedObject(NamedTuple):
    """One that is `difficult`, such as a crowd, is not taught, and need not be found."""

    label: str
    shape: Shape
    difficult: bool = False


class AnnotatedPhoto(NamedTuple):
    """`split` is empty if nothing says which it is in."""

    path: Path
    objects: Sequence[AnnotatedObject]
    split: str = ""


class PlacedObject(NamedTuple):
    """`box` lies inside the upright picture, and `outline` draws a mask that spans it."""

    label: str
    box: Region
    outline: Callable[[], Mask] | None
    difficult: bool


def label_of(name: str) -> str:
    label = normalize_name(name)
    if not (label and is_text(label)):
        raise ValueError(f"the class name {name!r} is empty, or holds a control character")
    return label


def box_shape(corners: Sequence[float], canvas: Canvas, degrees: float = 0) -> Shape:
    """An oriented box is turned clockwise about its centre."""
    left, top, right, bottom = corners
    points = _finite(np.array([(left, top), (right, top), (right, bottom), (left, bottom)], float))
    if not degrees:
        return Shape(_bounds(points), canvas)
    cos, sin = np.cos(np.radians(degrees)), np.sin(np.radians(degrees))
    centre = points.mean(0)
    return polygon_shape([(points - centre) @ ((cos, sin), (-sin, cos)) + centre], canvas)


def polygon_shape(polygons: Sequence[Points], canvas: Canvas) -> Shape:
    points = _finite(np.concatenate(polygons))
    corners = _bounds(points)
    # Exports of outlines write a plain box as a polygon too.
    left, top, right, bottom = corners
    is_box = set(map(tuple, points.tolist())) == set(product((left, right), (top, bottom)))
    return Shape(corners, canvas, None if is_box else partial(_filled, polygons, corners))


def placed_objects(photo: AnnotatedPhoto, width: int, height: int) -> list[PlacedObject]:
    """In the upright photo, which has this size. Any with no pixel inside it are left out."""
    placed = []
    for label, shape, difficult in photo.objects:
        if _is_sideways(shape.canvas, width, height):
            shape = _upright(shape, photo.path)
        scale = np.divide((width, height), shape.canvas or (width, height))
        corners = np.reshape(shape.corners, (2, 2)) * scale
        inside = corners.clip(0, (width, height)).round()
        (x, y), size = inside[0].astype(int).tolist(), (inside[1] - inside[0]).astype(int).tolist()
        if min(size) > 0:
            shares = (inside - corners[0]) / (corners[1] - corners[0])
            outline = shape.outline and partial(_part, shape.outline, shares)
            placed.append(PlacedObject(label, Region(x, y, *size), outline, difficult))
    if photo.objects and not placed:
        raise ImageError(f"Its boxes are empty, or lie outside its {width} x {height} pixels.")
    return placed


def _finite(points: Points) -> Points:
    if not np.isfinite(points).all():
        raise ValueError("a coordinate is not a finite number")
    return points


def _bounds(points: Points) -> tuple[float, float, float, float]:
    (left, top), (right, bottom) = points.min(0).tolist(), points.max(0).tolist()
    return left, top, right, bottom


def _filled(polygons: Sequence[Points], corners: Sequence[float]) -> Mask:
    mask = np.zeros((_OUTLINE_SIDE, _OUTLINE_SIDE), np.uint8)
    for points in polygons:
        shares = (points - corners[:2]) / np.subtract(corners[2:], corners[:2])
        fixed = (shares * (_OUTLINE_SIDE - 1) * 2**_SUBPIXEL_BITS).round().astype(np.int32)
        # One at a time, or OpenCV would leave a hole where two overlap.
        cv2.fillPoly(mask, [fixed], (1,), shift=_SUBPIXEL_BITS)
    return mask > 0


def _part(outline: Callable[[], Mask], shares: Points) -> Mask:
    mask = outline()
    start, end = shares.clip(0, 1) * mask.shape[::-1]
    (left, top), (right, bottom) = np.floor(start).astype(int), np.ceil(end).astype(int)
    return mask[top:bottom, left:right]


def _is_sideways(canvas: Canvas, width: int, height: int) -> bool:
    if not canvas or canvas[0] == canvas[1] or width == height:
        return False
    as_given, swapped = (
        abs(canvas[0] / canvas[1] / x - 1) for x in (width / height, height / width)
    )
    return swapped < min(as_given, _SAME_SHAPE)


def _upright(shape: Shape, photo: Path) -> Shape:
    """For a tool that showed the photo as it is stored, without its EXIF rotation."""
    assert shape.canvas
    width, height = shape.canvas
    with open_picture(photo) as picture:
        mirror, turns = orientation(picture)
    if turns % 2 == 0:
        raise ImageError(
            f"It was annotated at {width:g} x {height:g} pixels, and has been turned since."
        )
    x, y = (np.reshape(shape.corners, (2, 2)) / shape.canvas).T
    x = 1 - x if mirror else x
    corners = np.column_stack((y, 1 - x) if turns == 1 else (1 - y, x))
    stored = shape.outline

    def outline() -> Mask:
        assert stored
        return np.rot90(stored()[:, :: -1 if mirror else 1], turns)

    return Shape(_bounds(corners), SHARES, stored and outline)
