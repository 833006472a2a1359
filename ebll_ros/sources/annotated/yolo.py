"""Reads YOLO: a text file for each photo, with a class number and shares of the picture per row."""

import json
from collections import defaultdict
from collections.abc import Iterator
from functools import cache, partial
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import yaml

from ebll_ros.errors import EbllError
from ebll_ros.images.errors import Skipped
from ebll_ros.sources.annotated.files import (
    DataFiles,
    first_split,
    parts_of,
    read_bytes,
    read_lines,
    split_of_folder,
    starts_like,
)
from ebll_ros.sources.annotated.objects import (
    SHARES,
    AnnotatedObject,
    AnnotatedPhoto,
    box_shape,
    label_of,
    polygon_shape,
)
from ebll_ros.sources.folders.photos import SPLITS

_ROW = rb"(?m)^\W*\d[\d.]*(?:[ \t]+-?[\d.,]+(?:[eE]-?\d+)?){4}"
_NAME_FILES = ("*.names", "classes.txt", "_darknet.labels", "labels.txt")
_MOST_SAMPLED = 200
_FARTHEST = 2
"""A box may reach beyond the picture. A greater number is in pixels."""


class _Classes(NamedTuple):
    """`config` is what a data.yaml holds."""

    file: Path
    names: dict[int, str]
    config: dict[str, Any]


def is_yolo(files: DataFiles) -> bool:
    texts = [each for each in files.ending_in(".txt") if each.stat().st_size]
    paired = islice(filter(files.photo_beside, texts), _MOST_SAMPLED)
    return any(starts_like(each, _ROW) for each in paired)


def read_yolo(files: DataFiles, config: Path | None, needs_names: bool) -> list[AnnotatedPhoto]:
    """`config` is the YAML file to use, if the user has chosen one."""
    classes_in = cache(partial(_classes_in, config=config))
    photos: dict[Path, list[AnnotatedObject]] = {}
    used: dict[Path, _Classes] = {}
    for text in files.ending_in(".txt"):
        photo = files.photo_beside(text)
        if not photo:
            if starts_like(text, _ROW):
                files.skipped.append(Skipped(str(text), "Its photo is missing."))
            continue
        classes = next(filter(None, map(classes_in, _folders_above(text, files.root))), None)
        if classes:
            used[classes.file] = classes
        elif needs_names:
            raise EbllError(
                f"{files.root} has YOLO labels, but no names for their classes. Add its data.yaml, "
                "or a classes.txt with one name on each line."
            )
        photos.setdefault(photo, list(_objects(text, classes)))
    splits = defaultdict(list)
    for classes in used.values():
        for photo, split in _configured_splits(files, classes):
            splits[photo].append(split)
    return [AnnotatedPhoto(x, objects, first_split(splits[x])) for x, objects in photos.items()]


def _folders_above(text: Path, root: Path) -> list[Path]:
    """The nearest first. One split of a set has its names in the folder that holds it."""
    folders = [each for each in text.parents if each.is_relative_to(root)]
    real = root.resolve()
    return [*folders, real.parent] if split_of_folder(real.name) else folders


def _classes_in(folder: Path, config: Path | None) -> _Classes | None:
    configs = sorted(folder.glob("[!.]*.y*ml"), key=lambda each: (each.stem != "data", each))
    for file in [config] if config else configs:
        if config or starts_like(file, rb"names\W*:"):
            return _read_config(file)
    for file in (x for pattern in _NAME_FILES for x in sorted(folder.glob(pattern))):
        if not file.name.startswith("."):
            names = list(filter(None, read_lines(file)))
            return _Classes(file, dict(zip(_numbers(folder, len(names)), names, strict=True)), {})
    return None


def _read_config(file: Path) -> _Classes:
    try:
        # Any other loader would turn a class called "no" or "007" into something else.
        config = yaml.load(read_bytes(file), yaml.BaseLoader)
        names = config["names"]
        if isinstance(names, str):
            raise TypeError
        pairs = names.items() if isinstance(names, dict) else enumerate(names)
        return _Classes(file, {int(number): name.strip() for number, name in pairs}, config)
    except (yaml.YAMLError, RecursionError) as error:
        raise EbllError(f"{file} is not valid YAML: {' '.join(str(error).split())}") from error
    except (AttributeError, KeyError, TypeError, ValueError) as error:
        raise EbllError(
            f"{file} needs `names`: a list of classes, or one for each number."
        ) from error


def _numbers(folder: Path, count: int) -> list[int]:
    """Label Studio's class numbers may have gaps, which only its notes.json shows."""
    try:
        numbers = [
            int(x["id"]) for x in json.loads(read_bytes(folder / "notes.json"))["categories"]
        ]
    except (OSError, KeyError, TypeError, ValueError):
        numbers = []
    return numbers if len(numbers) == count else list(range(count))


def _objects(text: Path, classes: _Classes | None) -> Iterator[AnnotatedObject]:
    for number, line in enumerate(read_lines(text), 1):
        if row := line.partition("#")[0].split():
            try:
                yield _object(row, classes)
            except ValueError as error:
                raise EbllError(f"{text}, line {number}: {error}.") from error


def _object(row: list[str], classes: _Classes | None) -> AnnotatedObject:
    index, *values = map(float, row)
    if classes and index not in classes.names:
        raise ValueError(f"{classes.file} has no name for class {row[0]}")
    label = label_of(classes.names[int(index)] if classes else row[0])
    # Keypoints may follow a box, and a confidence or a track's number may end any row.
    has_keypoints = classes and "kpt_shape" in classes.config
    points = np.reshape(values[: 4 if has_keypoints else len(values) // 2 * 2], (-1, 2))
    if len(points) < 2:
        raise ValueError("expected a class, and then x, y, width and height, or a polygon's points")
    if np.abs(points).max() > _FARTHEST:
        raise ValueError("coordinates must be shares of the picture, from 0 to 1, and not pixels")
    if len(points) > 2:
        return AnnotatedObject(label, polygon_shape([points], SHARES))
    centre, size = points
    return AnnotatedObject(label, box_shape([*(centre - size / 2), *(centre + size / 2)], SHARES))


def _configured_splits(files: DataFiles, classes: _Classes) -> Iterator[tuple[Path, str]]:
    """Each entry, a folder or a list of photos, is matched by as much of its end as exists."""
    if not classes.file.is_relative_to(files.root):
        return
    lists = {files.parts(each): each for each in files.ending_in(".txt")}
    below = defaultdict(list)
    for photo in files.photos:
        parts = files.parts(photo)
        for length in range(1, len(parts)):
            below[parts[:length]].append(photo)
    home = files.parts(classes.file)[:-1]
    for key in classes.config.keys() & SPLITS.keys():
        entries = classes.config[key]
        for entry in entries if isinstance(entries, list) else [entries]:
            parts = parts_of(entry) if isinstance(entry, str) else ()
            ends = (home + parts[start:] for start in range(len(parts)))
            end = next((each for each in ends if each in lists or each in below), ())
            photos = files.photos_listed(lists[end], "") if end in lists else below.get(end, [])
            yield from ((photo, SPLITS[key]) for photo in photos)
