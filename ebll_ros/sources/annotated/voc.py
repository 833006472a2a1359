"""Reads Pascal VOC: an XML file for each photo, and any masks in SegmentationObject/."""

import math
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

import cv2
import numpy as np
from numpy.typing import NDArray

from ebll_ros.errors import EbllError
from ebll_ros.images.boxes import iou
from ebll_ros.images.errors import ImageError, Skipped
from ebll_ros.images.frame import Mask
from ebll_ros.images.pictures import open_picture
from ebll_ros.sources.annotated.files import DataFiles, read_bytes, read_lines, starts_like
from ebll_ros.sources.annotated.objects import (
    AnnotatedObject,
    AnnotatedPhoto,
    Canvas,
    Shape,
    box_shape,
    label_of,
    polygon_shape,
)

_OBJECT_MASKS, _CLASS_MASKS = "SegmentationObject", "SegmentationClass"
_NO_OBJECT = (0x000000, 0xE0E0C0)
"""The colours of the background, and of the border that VOC draws around each object."""
_SAME_OBJECT = 0.5
_MOST_OBJECTS = 256


def voc_files(files: DataFiles) -> list[Path]:
    """The XML files, and then the masks."""
    texts = [each for each in files.ending_in(".xml") if starts_like(each, rb"<annotation[\s>]")]
    if not (texts or any(each.name == "labelmap.txt" for each in files.ending_in(".txt"))):
        return []
    return texts + [each for each in files.ending_in(".png") if _OBJECT_MASKS in each.parts]


def read_voc(files: DataFiles, found: list[Path]) -> list[AnnotatedPhoto]:
    photos: dict[Path, list[AnnotatedObject]] = {}
    for file in found:
        try:
            root = ElementTree.fromstring(read_bytes(file).strip()) if _is_xml(file) else None
            # The file's own name comes first, since the name inside it outlives any renaming.
            photo = files.photo_beside(file)
            if not photo and root is not None:
                photo = files.photo_named(
                    root.findtext("filename", ""), files.split_by_folder(file)
                )
            if not photo:
                files.skipped.append(Skipped(str(file), "Its photo is missing."))
            elif root is None:
                photos[photo] = _with_masks(photos.get(photo, []), file)
            elif photo not in photos or file.stem == photo.stem:
                photos[photo] = [_object(each, _canvas(root)) for each in root.findall("object")]
        except (ElementTree.ParseError, ImageError, LookupError, ValueError) as error:
            cause = str(error).rstrip(".")
            raise EbllError(f"{file} is not in Pascal VOC's form: {cause}.") from error
    return [AnnotatedPhoto(*each) for each in photos.items()]


def _is_xml(file: Path) -> bool:
    return file.suffix.lower() == ".xml"


def _canvas(root: Element) -> Canvas:
    width, height = (
        float(root.findtext(f"size/{x}", "").strip() or 0) for x in ("width", "height")
    )
    return (width, height) if width > 0 and height > 0 else None


def _object(element: Element, canvas: Canvas) -> AnnotatedObject:
    difficult = element.findtext("difficult", "").strip().casefold() in ("1", "true")
    return AnnotatedObject(
        label_of(element.findtext("name", "")), _shape(element, canvas), difficult
    )


def _shape(element: Element, canvas: Canvas) -> Shape:
    """Roboflow adds `polygon`, roLabelImg `robndbox`, and CVAT the attribute `rotation`."""

    def numbers(*paths: str) -> list[float]:
        if missing := [path for path in paths if element.find(path) is None]:
            raise ValueError(f"an object has no {missing[0]}")
        return [float(element.findtext(path, "")) for path in paths]

    if element.find("polygon/x3") is not None:
        count = len(element.findall("polygon/*")) // 2
        points = [numbers(f"polygon/x{n}", f"polygon/y{n}") for n in range(1, count + 1)]
        return polygon_shape([np.array(points)], canvas)
    if element.find("robndbox") is not None:
        x, y, w, h, angle = numbers(*(f"robndbox/{x}" for x in ("cx", "cy", "w", "h", "angle")))
        return box_shape((x - w / 2, y - h / 2, x + w / 2, y + h / 2), canvas, math.degrees(angle))
    corners = numbers(*(f"bndbox/{side}" for side in ("xmin", "ymin", "xmax", "ymax")))
    degrees = element.findtext("attributes/attribute[name='rotation']/value")
    return box_shape(corners, canvas, float(degrees or 0))


def _with_masks(objects: list[AnnotatedObject], file: Path) -> list[AnnotatedObject]:
    """A mask outlines the box that it fits. CVAT exports a polygon as a mask that has no box."""
    objects = list(objects)
    boxes = [np.array(each.shape.corners, np.float32) for each in objects]
    for label, shape in _masks(file):
        fits = [float(iou(np.array(shape.corners, np.float32), box)) for box in boxes]
        if max(fits, default=0) >= _SAME_OBJECT:
            best = int(np.argmax(fits))
            objects[best] = objects[best]._replace(shape=shape)
        elif label:
            objects.append(AnnotatedObject(label_of(label), shape))
    return objects


def _masks(file: Path) -> Iterator[tuple[str, Shape]]:
    """Each object in the picture, and its class, if a labelmap.txt names that."""
    masks = next(each for each in file.parents if each.name == _OBJECT_MASKS)
    labelmap = masks.with_name("labelmap.txt")
    class_file = masks.with_name(_CLASS_MASKS) / file.relative_to(masks)
    names = dict(_class_colours(labelmap)) if labelmap.is_file() and class_file.is_file() else {}
    colours = _colours(file)
    classes = _colours(class_file) if names else colours
    found = np.setdiff1d(colours[colours > 0], _NO_OBJECT).tolist()
    if len(found) > _MOST_OBJECTS:
        raise ValueError(f"a mask has a colour for each object, but this has {len(found)}")
    for colour in found:
        own = colours == colour
        x, y, width, height = cv2.boundingRect(own.astype(np.uint8))
        corners = x, y, x + width, y + height
        shape = Shape(corners, own.shape[::-1], partial(_outline, file, colour, corners))
        label = names.get(int(classes[own][0]), "")
        if label != "background":
            yield label, shape


def _class_colours(labelmap: Path) -> Iterator[tuple[int, str]]:
    for line in read_lines(labelmap):
        if line and not line.startswith("#"):
            name, colour, *_ = line.rsplit(":", 3)
            if colour:
                yield int.from_bytes(bytes(map(int, colour.split(","))), "big"), name


def _colours(file: Path) -> NDArray[np.int32]:
    with open_picture(file) as picture:
        red, green, blue = np.moveaxis(np.asarray(picture.convert("RGB"), np.int32), 2, 0)
    return np.asarray(red << 16 | green << 8 | blue)


def _outline(file: Path, colour: int, corners: tuple[int, int, int, int]) -> Mask:
    left, top, right, bottom = corners
    return np.asarray(_colours(file)[top:bottom, left:right] == colour)
