"""Reads a folder's labels from its `label.csv`, in any form that a spreadsheet may save."""

import csv
import io
import re
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path, PurePosixPath

from ebll_ros.errors import EbllError
from ebll_ros.images.errors import Skipped
from ebll_ros.images.frame import normalize_name
from ebll_ros.sources.folders.photos import (
    Listing,
    Photo,
    annotate,
    is_text,
    list_photos,
    natural_key,
    photos_below,
)

TABLE = "label.csv"
_COLUMNS = ("filename", "label")


def list_labelled(folder: Path) -> Listing:
    """List a folder's photos, labelled by its `label.csv`, or else by their `LABEL/` folders."""
    return list_table(folder) if (folder / TABLE).is_file() else list_photos(folder)


def list_table(folder: Path) -> Listing:
    """List the photos that `label.csv` labels, in natural order.

    Rows are matched against the photos found in `folder`, so no row can refer to a file outside it.
    """
    table = folder / TABLE
    skipped: list[Skipped] = []
    paths = photos_below(folder, skipped)
    skipped = [entry for entry in skipped if entry.source != str(table)]
    index = _PhotoIndex(folder, paths)
    labels: dict[Path, str] = {}
    rows = list(_rows(table))
    # pandas writes class 12 as 12.0 if its column has an empty cell. Undo that, so that the labels
    # match those of the data set's other tables.
    if all(re.fullmatch(r"([0-9]+\.0+)?", label) for _, _, label in rows):
        rows = [(line, name, label.partition(".")[0]) for line, name, label in rows]
    for line, name, label in rows:
        where = f"{table}, line {line}"
        matches = index.find(name)
        if len(matches) != 1:
            count = "Several photos are" if matches else "No photo is"
            skipped.append(Skipped(where, f"{count} named {name!r}."))
        elif not is_text(label):
            skipped.append(Skipped(where, f"The label {label!r} holds a control character."))
        elif label and labels.setdefault(matches[0], label) != label:
            raise EbllError(
                f"{where}: {name!r} is labelled both {labels[matches[0]]!r} and {label!r}. "
                "Keep one of the rows."
            )
    skipped += [
        Skipped(str(path), f"It has no label in {TABLE}.") for path in paths if path not in labels
    ]
    return Listing(
        [Photo(path, annotate(labels[path])) for path in paths if path in labels], skipped
    )


class _PhotoIndex:
    """Finds photos by relative path, even if a spreadsheet has shortened 0007.jpg to 7."""

    def __init__(self, folder: Path, paths: list[Path]) -> None:
        self._exact = {normalize_name(path.relative_to(folder).as_posix()): path for path in paths}
        self._loose: dict[tuple[str | int, ...], list[Path]] = defaultdict(list)
        for name, path in self._exact.items():
            for key in {natural_key(name), natural_key(name.removesuffix(path.suffix))}:
                self._loose[key].append(path)

    def find(self, name: str) -> list[Path]:
        name = str(PurePosixPath(name.replace("\\", "/")))
        return (
            [self._exact[name]] if name in self._exact else self._loose.get(natural_key(name), [])
        )


def _rows(table: Path) -> Iterator[tuple[int, str, str]]:
    """Yield the line number, file name and label of each row below the header."""
    try:
        text = table.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        raise EbllError(f"{table} is not UTF-8 text: save it as CSV UTF-8.") from error
    except OSError as error:
        raise EbllError(f"{table} cannot be read: {error.strerror}.") from error
    header_line, delimiter, header = _find_header(table, text)
    lines = io.StringIO(text).readlines()[header_line:]
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
    try:
        for cells in reader:
            line = header_line + reader.line_num
            if any(normalize_name(cell) for cell in cells[len(header) :]):
                raise EbllError(
                    f"{table}, line {line} has more cells than the header. "
                    f"Put double quotes around a label that holds {delimiter!r}."
                )
            row = dict(zip(header, map(normalize_name, cells), strict=False))
            name, label = (row.get(column, "") for column in _COLUMNS)
            if (name or label) and (_column_name(name), _column_name(label)) != _COLUMNS:
                yield line, name, label
    except csv.Error as error:
        raise EbllError(f"{table}, line {header_line + reader.line_num}: {error}.") from error


def _find_header(table: Path, text: str) -> tuple[int, str, list[str]]:
    """Return the header's line number, delimiter and column names. Title rows may precede it."""
    for number, line in enumerate(io.StringIO(text), start=1):
        for delimiter in ",;\t|":
            try:
                cells = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])
            except csv.Error:
                continue
            header = [_column_name(cell) for cell in cells]
            if all(header.count(column) == 1 for column in _COLUMNS):
                return number, delimiter, header
    raise EbllError(f"{table} needs a header with one column 'file name' and one column 'label'.")


def _column_name(cell: str) -> str:
    return re.sub(r"[\W_]", "", cell).casefold()
