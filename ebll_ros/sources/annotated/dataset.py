"""Recognises a data set's format, reads it, and chooses the photos to teach and those to score.

supervision would bring SciPy, and Datumaro would replace a robot's NumPy and OpenCV. Both must be
told the layout, which is most of the work. pycocotools decodes COCO's masks.
"""

from collections import defaultdict
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import NamedTuple

from ebll_ros.errors import EbllError
from ebll_ros.images.errors import Skipped
from ebll_ros.sources.annotated.coco import coco_files, is_coco, read_coco
from ebll_ros.sources.annotated.files import DataFiles, first_split, split_of_folder
from ebll_ros.sources.annotated.objects import AnnotatedPhoto
from ebll_ros.sources.annotated.voc import read_voc, voc_files
from ebll_ros.sources.annotated.yolo import is_yolo, read_yolo
from ebll_ros.sources.folders.photos import SPLITS

_CONFIG_SUFFIXES = (".yaml", ".yml")
_HELD_OUT = ("test", "validation")


class Split(NamedTuple):
    """Photos in natural order. `is_held_out` says that the data set has others to teach from."""

    photos: list[AnnotatedPhoto]
    skipped: list[Skipped]
    is_held_out: bool = False


class AnnotatedSet:
    """A folder whose format is known, and whose annotations are read when they are asked for.

    `read` takes whether classes need names. If it `is_one_file`, other photos are none of its own.
    """

    def __init__(
        self,
        name: str,
        files: DataFiles,
        read: Callable[[bool], list[AnnotatedPhoto]],
        is_one_file: bool = False,
    ) -> None:
        self.format = name
        self.files = files
        self._read = read
        self._is_one_file = is_one_file

    def to_teach(self, needs_names: bool = True) -> Split:
        """All but the validation and test splits. A set that has no other is taught whole."""
        photos, unannotated = self._photos(needs_names)
        taught = [each for each in photos if each.split in ("train", "")]
        if not taught and any(each.split == "train" for each in unannotated):
            raise EbllError(f"{self.files.root} has no annotations for its train split.")
        skipped = _skipped([each for each in unannotated if each.split in ("train", "")])
        return Split(taught or photos, self.files.skipped + skipped)

    def to_score(self) -> Split:
        """The test split, or else the validation split, or else all."""
        photos, unannotated = self._photos(needs_names=True)
        splits = {each.split for each in photos if each.objects}
        split = next((each for each in _HELD_OUT if each in splits), None)
        chosen = [each for each in photos if split in (None, each.split)]
        unannotated = [each for each in unannotated if split in (None, each.split)]
        if self.format == "YOLO":  # There a photo with no objects needs no file.
            chosen, unannotated = chosen + unannotated, []
        is_held_out = bool(split or split_of_folder(self.files.root.resolve().name) in _HELD_OUT)
        return Split(chosen, self.files.skipped + _skipped(unannotated), is_held_out)

    def not_by_label(self) -> EbllError:
        """The error for a command that needs one label for each photo."""
        return EbllError(
            f"{self.files.root} is a {self.format} data set, whose photos have boxes and no label "
            "of their own. `ebll teach`, `report`, `scenes`, `detect` and `classify` read those."
        )

    def _photos(self, needs_names: bool) -> tuple[list[AnnotatedPhoto], list[AnnotatedPhoto]]:
        """Those with an annotation, and those without, each with its split."""
        files = self.files
        try:
            annotated = {each.path: each for each in self._read(needs_names)}
            listed = self._listed_splits()
        except OSError as error:
            raise EbllError(f"{error.filename} cannot be read: {error.strerror}.") from error
        if not any(each.objects for each in annotated.values()):
            example = "".join(
                f" Skipped {source}: {reason}" for source, reason in files.skipped[:1]
            )
            raise EbllError(
                f"{files.root} is a {self.format} data set, but no photo in it has a marked "
                f"object. Export it with its images.{example}"
            )
        with_annotation: list[AnnotatedPhoto] = []
        without: list[AnnotatedPhoto] = []
        for path in files.photos:
            photo = annotated.get(path) or AnnotatedPhoto(path, ())
            split = photo.split or first_split(listed[path]) or files.split_by_folder(path)
            (with_annotation if path in annotated else without).append(photo._replace(split=split))
        return with_annotation, [] if self._is_one_file else without

    def _listed_splits(self) -> dict[Path, list[str]]:
        """From files such as Darknet's train.txt, and VOC's ImageSets/Main/val.txt."""
        splits = defaultdict(list)
        for file in self.files.ending_in(".txt"):
            if split := SPLITS.get(file.stem.casefold()):
                for photo in self.files.photos_listed(file, split):
                    splits[photo].append(split)
        return splits


def find_annotated(path: Path) -> AnnotatedSet | None:
    """`path` may be a data set, one of its splits, its YAML file, or one of its COCO files."""
    try:
        if path.is_dir():
            return _in_folder(DataFiles(path))
        if path.suffix.lower() in _CONFIG_SUFFIXES and path.is_file():
            files = DataFiles(path.parent)
            return AnnotatedSet("YOLO", files, partial(read_yolo, files, path))
        if path.suffix.lower() == ".json" and path.is_file() and is_coco(path):
            path = path.absolute()
            files = DataFiles(_folder_of(path))
            return AnnotatedSet("COCO", files, lambda _: read_coco(files, [path]), is_one_file=True)
    except OSError as error:
        raise EbllError(f"{error.filename} cannot be read: {error.strerror}.") from error
    return None


def name_of(path: Path) -> str:
    """That of the data set which `path` is, or is a split or a file of. Empty for other files."""
    path = path.resolve()
    if path.suffix.lower() in (*_CONFIG_SUFFIXES, ".json") and path.is_file():
        path = _folder_of(path)
    elif path.is_file():
        return ""
    return path.parent.name if split_of_folder(path.name) and path.parent.name else path.name


def _folder_of(file: Path) -> Path:
    return file.parent.parent if file.parent.name.casefold() == "annotations" else file.parent


def _in_folder(files: DataFiles) -> AnnotatedSet | None:
    if found := coco_files(files):
        return AnnotatedSet("COCO", files, lambda _: read_coco(files, found))
    if found := voc_files(files):
        return AnnotatedSet("Pascal VOC", files, lambda _: read_voc(files, found))
    if is_yolo(files):
        return AnnotatedSet("YOLO", files, partial(read_yolo, files, None))
    return None


def _skipped(photos: list[AnnotatedPhoto]) -> list[Skipped]:
    return [Skipped(str(each.path), "It has no annotation.") for each in photos]
