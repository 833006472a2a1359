"""Reads COCO: a JSON file for each split, with boxes, polygons and run-length encoded masks."""

import json
import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import numpy as np

from ebll_ros.errors import EbllError
from ebll_ros.images.errors import ImageError, Skipped, check_size
from ebll_ros.images.frame import Mask
from ebll_ros.sources.annotated.files import (
    DataFiles,
    first_split,
    parts_of,
    read_bytes,
    starts_like,
)
from ebll_ros.sources.annotated.objects import (
    SHARES,
    AnnotatedObject,
    AnnotatedPhoto,
    Canvas,
    Shape,
    box_shape,
    label_of,
    polygon_shape,
)
from ebll_ros.sources.folders.photos import SPLITS

_FAULTS = (AttributeError, IndexError, KeyError, OverflowError, TypeError, ValueError)
"""What a value of the wrong kind or a missing one raises."""


def is_coco(file: Path) -> bool:
    return starts_like(file, rb'"(images|annotations)"\s*:\s*\[') and starts_like(
        file, rb'"(file_name|image_id)"\s*:'
    )


def coco_files(files: DataFiles) -> list[Path]:
    """Keypoints and captions of the same photos may lie beside the `instances`."""
    found = list(filter(is_coco, files.ending_in(".json")))
    return [each for each in found if each.name.casefold().startswith("instances")] or found


def read_coco(files: DataFiles, chosen: Sequence[Path]) -> list[AnnotatedPhoto]:
    photos: dict[Path, AnnotatedPhoto] = {}
    for file in chosen:
        for photo in _read_file(files, file):
            first = photos.setdefault(photo.path, photo)
            photos[photo.path] = first._replace(
                objects=first.objects or photo.objects,
                split=first_split([first.split, photo.split]),
            )
    return list(photos.values())


def _read_file(files: DataFiles, file: Path) -> Iterator[AnnotatedPhoto]:
    words = re.findall("[a-z]+", file.stem.casefold())
    split = files.split_by_folder(file) or first_split(SPLITS.get(word, "") for word in words)
    try:
        content = json.loads(read_bytes(file))
    except (ValueError, RecursionError) as error:
        raise EbllError(f"{file} is not valid JSON: {error}.") from error
    where = "the top"
    try:
        if "annotations" not in content:  # As for a test split whose answers are not published.
            return
        # Only the categories in use become labels, so Roboflow's first, a heading, does not.
        names = {str(each["id"]): str(each["name"]) for each in content["categories"]}
        annotations = defaultdict(list)
        for number, annotation in enumerate(content["annotations"]):
            where = f"annotations/{number}"
            annotations[str(annotation["image_id"])].append((where, annotation))
        where = "images"
        counts = Counter(parts_of(each["file_name"])[-1] for each in content["images"])
        is_label_studio = "Label Studio" in str(content.get("info"))
        for number, image in enumerate(content["images"]):
            where = f"images/{number}"
            name, canvas = image["file_name"], _canvas(image)
            photo = files.photo_named(name, split, file) or files.photo_named(unquote(name), split)
            if not photo or _is_namesake(files, photo, name, counts):
                files.skipped.append(Skipped(f"{file}, {name}", "The photo is missing."))
                continue
            objects = []
            for where, annotation in annotations[str(image["id"])]:  # noqa: B007
                shape = _shape(annotation, canvas, is_label_studio)
                objects.append(
                    AnnotatedObject(_label(annotation, names), shape, _is_crowd(annotation))
                )
            yield AnnotatedPhoto(photo, objects, split)
    except (*_FAULTS, ImageError) as error:
        cause = f"{error} is missing" if isinstance(error, KeyError) else str(error).rstrip(".")
        raise EbllError(f"{file} is not in COCO's form. At {where}: {cause}.") from error


def _is_namesake(files: DataFiles, photo: Path, path: str, counts: Counter[str]) -> bool:
    """Whether `photo` is b/1.jpg, which was found since a/1.jpg is missing."""
    wanted, found = parts_of(path), files.parts(photo)
    return counts[wanted[-1]] > 1 and len(wanted) > 1 and wanted[-2:] != found[-2:]


def _canvas(image: dict[str, Any]) -> Canvas:
    width, height = (float(image.get(side) or 0) for side in ("width", "height"))
    return (width, height) if width > 0 and height > 0 else None


def _label(annotation: dict[str, Any], names: dict[str, str]) -> str:
    category = str(annotation["category_id"])
    if category not in names:
        raise ValueError(f"no category has the id {category}")
    return label_of(names[category])


def _is_crowd(annotation: dict[str, Any]) -> bool:
    # CVAT, which adds `attributes`, sets iscrowd on every object that was painted as a mask.
    is_painted = "attributes" in annotation and isinstance(annotation.get("segmentation"), dict)
    flags = (annotation.get("ignore"), not is_painted and annotation.get("iscrowd"))
    return any(int(flag or 0) for flag in flags)


def _shape(annotation: dict[str, Any], canvas: Canvas, is_label_studio: bool) -> Shape:
    """Label Studio gives a photo's size before its EXIF rotation, and scales polygons to that.

    But it shows the photo upright, and its boxes are in those pixels.
    """
    outline = annotation.get("segmentation") or []
    if isinstance(outline, dict):
        return _mask_shape(outline)
    parts = outline if outline and isinstance(outline[0], list) else [outline]
    polygons = [np.array(each, float).reshape(-1, 2) for each in parts if len(each) >= 6]
    if polygons and canvas and is_label_studio:
        return polygon_shape([each / canvas for each in polygons], SHARES)
    if polygons:
        return polygon_shape(polygons, canvas)
    x, y, width, height = map(float, annotation["bbox"])
    degrees = float(dict(annotation.get("attributes") or {}).get("rotation", 0))
    return box_shape((x, y, x + width, y + height), None if is_label_studio else canvas, degrees)


def _mask_shape(encoded: dict[str, Any]) -> Shape:
    from pycocotools import mask as rle

    height, width = map(int, encoded["size"])
    check_size(width, height)
    runs: Any = {"size": [height, width], "counts": encoded["counts"]}
    if not isinstance(runs["counts"], str):
        if sum(runs["counts"]) != width * height:
            raise ValueError(f"the mask's runs do not add up to its {width} x {height} pixels")
        runs = rle.frPyObjects(runs, height, width)
    x, y, own_width, own_height = map(int, rle.toBbox(runs))
    corners = x, y, x + own_width, y + own_height
    return Shape(corners, (width, height), partial(_decoded, runs, corners))


def _decoded(runs: Any, corners: tuple[int, int, int, int]) -> Mask:
    from pycocotools import mask as rle

    left, top, right, bottom = corners
    try:
        mask: Mask = rle.decode(runs)[top:bottom, left:right] > 0
    except ValueError as error:
        raise ImageError("A mask in its annotation is damaged.") from error
    return mask
