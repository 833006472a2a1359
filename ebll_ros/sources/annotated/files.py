"""The files of a data set, and the photo and the split that an annotation means by a path.

Exports are full of paths from other machines. Each is only compared with the files that were found
in the data set's folder, so none can lead outside it.
"""

import os
import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import cached_property
from pathlib import Path

from ebll_ros.errors import EbllError
from ebll_ros.images.errors import Skipped
from ebll_ros.limits import MAX_ANNOTATION_FILE_BYTES
from ebll_ros.sources.folders.photos import PHOTO_SUFFIXES, SPLITS, is_hidden, natural_key

Parts = tuple[str, ...]

_MASK_FOLDERS = {"segmentationobject", "segmentationclass"}
_KIND_FOLDERS = {"images", "jpegimages", "labels", "annotations", *_MASK_FOLDERS}
"""A photo and its annotation lie at the same path, but for folders of these names."""
_SPLIT_FOLDER = re.compile(r"(?:obj_)?([a-z]+)(?:_data|_?\d{4})?")
_HEAD_BYTES = 2**16


def parts_of(path: str) -> Parts:
    """The names in a path of any operating system, in the form in which they are compared."""
    names = re.split(r"[/\\]", unicodedata.normalize("NFC", path.strip()).casefold())
    return tuple(name for name in names if name not in ("", ".", ".."))


def split_of_folder(name: str) -> str:
    """For names such as `valid`, `train2017` and `obj_train_data`. Empty for any other."""
    match = _SPLIT_FOLDER.fullmatch(name.casefold())
    return SPLITS.get(match[1], "") if match else ""


def read_bytes(file: Path) -> bytes:
    if file.stat().st_size > MAX_ANNOTATION_FILE_BYTES:
        limit = MAX_ANNOTATION_FILE_BYTES // 2**20
        raise EbllError(f"{file} is larger than {limit} MiB, the limit. Export a part of the set.")
    return file.read_bytes()


def read_lines(file: Path) -> list[str]:
    """Each without the space at its ends."""
    try:
        return [line.strip() for line in read_bytes(file).decode("utf-8-sig").splitlines()]
    except UnicodeDecodeError as error:
        raise EbllError(f"{file} is not UTF-8 text: save it as UTF-8.") from error


def starts_like(file: Path, pattern: bytes) -> bool:
    """Whether the start of `file` has `pattern`, by which even a damaged one shows its format."""
    with file.open("rb") as opened:
        return bool(re.search(pattern, opened.read(_HEAD_BYTES).replace(b"\0", b"")))


class DataFiles:
    """Every file below `root`, but for hidden ones. `skipped` collects what cannot be used."""

    def __init__(self, root: Path) -> None:
        self.root = root
        self.skipped: list[Skipped] = []
        self._by_suffix: defaultdict[str, list[str]] = defaultdict(list)
        self._walk(root, frozenset())

    def _walk(self, folder: Path, ancestors: frozenset[Path]) -> None:
        real = folder.resolve()
        if any(each.is_relative_to(real) for each in ancestors):
            return
        try:
            with os.scandir(folder) as found:
                entries = [each for each in found if not is_hidden(each.name)]
            for entry in entries:
                if entry.is_dir():
                    self._walk(Path(entry.path), ancestors | {real})
                elif entry.is_file():
                    self._by_suffix[entry.name.rpartition(".")[2].lower()].append(entry.path)
        except OSError as error:
            self.skipped.append(Skipped(str(folder), f"It cannot be read: {error.strerror}."))

    def ending_in(self, *suffixes: str) -> list[Path]:
        """In natural order."""
        names = [name for suffix in suffixes for name in self._by_suffix[suffix.lstrip(".")]]
        return [Path(name) for name in sorted(names, key=lambda name: (natural_key(name), name))]

    @cached_property
    def photos(self) -> list[Path]:
        found = self.ending_in(*PHOTO_SUFFIXES)
        return [each for each in found if _MASK_FOLDERS.isdisjoint(self.parts(each))]

    def parts(self, file: Path) -> Parts:
        return parts_of(str(file.relative_to(self.root)))

    def split_by_folder(self, file: Path) -> str:
        return next(filter(None, map(split_of_folder, self.parts(file)[:-1])), "")

    def photo_beside(self, annotation: Path) -> Path | None:
        """The photo of a file that holds the annotation of one, and has its name."""
        photos = self._by_place.get(self._place(annotation))
        if photos:
            return photos[0]
        return self.photo_named(annotation.stem, self.split_by_folder(annotation))

    def photo_named(self, path: str, split: str = "", near: Path | None = None) -> Path | None:
        """The one photo that `path` means, in a file `near` it that is about `split`.

        `path` may lack its suffix, and its folders need not exist here.
        """
        wanted = parts_of(path)
        photos = self._by_name.get(wanted[-1], []) if wanted else []
        if split in self._splits_with_folders:
            # Splits often number their photos alike.
            photos = [each for each in photos if self.split_by_folder(each) in (split, "")]

        def likeness(photo: Path) -> tuple[int, int, int]:
            folders = self.parts(photo)[:-1]
            nearness = _in_common(folders, self.parts(near)) if near else 0
            return _in_common(folders[::-1], wanted[-2::-1]), nearness, -len(folders)

        ranked = sorted(photos, key=likeness, reverse=True) if len(photos) > 1 else photos
        if not ranked or (len(ranked) > 1 and likeness(ranked[0]) == likeness(ranked[1])):
            return None
        return ranked[0]

    def photos_listed(self, file: Path, split: str) -> list[Path]:
        """Those in a text file that has the path of one photo on each line."""
        return list(filter(None, (self.photo_named(line, split) for line in read_lines(file))))

    def _place(self, file: Path) -> Parts:
        *folders, _ = self.parts(file)
        return (*(x for x in folders if x not in _KIND_FOLDERS), *parts_of(file.stem))

    @cached_property
    def _by_place(self) -> dict[Parts, list[Path]]:
        photos = defaultdict(list)
        for photo in self.photos:
            photos[self._place(photo)].append(photo)
        return photos

    @cached_property
    def _by_name(self) -> dict[str, list[Path]]:
        photos = defaultdict(list)
        for photo in self.photos:
            for name in (*parts_of(photo.name)[-1:], *parts_of(photo.stem)[-1:]):
                photos[name].append(photo)
        return photos

    @cached_property
    def _splits_with_folders(self) -> set[str]:
        return set(map(self.split_by_folder, self.photos)) - {""}


def first_split(splits: Iterable[str]) -> str:
    """Of those that one photo is in. A photo that is taught from is not held out."""
    return min(filter(None, splits), key=("train", "validation", "test").index, default="")


def _in_common(first: Sequence[str], second: Sequence[str]) -> int:
    """How many names the two begin with alike."""
    differing = (i for i, (a, b) in enumerate(zip(first, second, strict=False)) if a != b)
    return next(differing, min(len(first), len(second)))
