"""Lists folders of photos, skipping the hidden, system and other files that end up in them."""

import re
import unicodedata
from pathlib import Path
from typing import NamedTuple

from ebll_ros.errors import EbllError
from ebll_ros.images.errors import ImageError, Skipped, SplitsError
from ebll_ros.images.frame import Annotation, Rgb, normalize_name
from ebll_ros.images.pictures import open_picture, upright
from ebll_ros.images.raw import DecodedImage
from ebll_ros.settings.pixels import PixelRange

BACKGROUND_FOLDER = "_background"
SPLITS = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("validation", "valid", "val"), "validation"),
    **dict.fromkeys(("test", "testing"), "test"),
}
PHOTO_SUFFIXES = {".jpg", ".jpeg", ".png", ".heic", ".heif", ".webp", ".bmp", ".tif", ".tiff"}
_SYSTEM_NAMES = {
    *("thumbs.db", "desktop.ini", "$recycle.bin", "system volume information"),
    *("__macosx", "icon\r", "@eadir", "lost+found"),
}


class Photo(NamedTuple):
    """A file that looks like a photo. It may still prove damaged when `read_photo` decodes it."""

    path: Path
    annotation: Annotation


class Listing(NamedTuple):
    """A folder's photos in natural name order (taken as capture order), and what was skipped."""

    photos: list[Photo]
    skipped: list[Skipped]


def read_photo(path: Path) -> Rgb:
    return decode_photo(path).rgb()


def decode_photo(path: Path, pixel_range: PixelRange = None) -> DecodedImage:
    """Decode a photo in any supported format, whatever its extension, and apply EXIF rotation.

    Raises `ImageError` if it is unusable.
    """
    with open_picture(path) as picture:
        return DecodedImage.of(upright(picture), pixel_range)


def list_photos(folder: Path, label: str = "") -> Listing:
    """List the photos at any depth in each `LABEL/` folder, labelled with that folder's name.

    Photos directly in `folder` get an empty label. If `label` is given, every photo gets that
    label, except those in the background folder.
    """
    if not folder.is_dir():
        raise EbllError(f"There is no folder {folder}.")
    skipped: list[Skipped] = []
    files, folders = entries(folder, skipped)
    if not label:
        _refuse_splits(folder, folders)
    photos = [Photo(path, annotate(label)) for path in files if _is_photo(path, skipped)]
    for child in folders:
        if not label:
            _refuse_image_folder(child)
            _refuse_wrapped_splits(child)
        background = child.name.casefold() == BACKGROUND_FOLDER
        annotation = annotate(child.name if background else label or child.name)
        if not is_text(annotation.label):
            skipped.append(Skipped(str(child), "Its name is not plain UTF-8 text: rename it."))
            continue
        paths = photos_below(child, skipped, frozenset([folder.resolve()]))
        photos += [Photo(path, annotation) for path in paths]
    return Listing(photos, skipped)


def annotate(label: str) -> Annotation:
    """Return the annotation for a folder name or a typed label. `_background` means no object."""
    label = normalize_name(label)
    if label.casefold() == BACKGROUND_FOLDER:
        return Annotation(background=True)
    return Annotation(label=label)


def is_text(name: str) -> bool:
    """Return False if `name` holds control characters, or bytes that could not be decoded."""
    return all(unicodedata.category(character) not in ("Cc", "Cs") for character in name)


def is_hidden(name: str) -> bool:
    return name.startswith(".") or name.casefold() in _SYSTEM_NAMES


def natural_key(name: str) -> tuple[str | int, ...]:
    """Return a key that sorts frame2 before frame10, ignoring case and Unicode form."""
    parts = re.split(r"([0-9]{1,255})", unicodedata.normalize("NFC", name).casefold())
    return tuple(int(part) if index % 2 else part for index, part in enumerate(parts))


def entries(folder: Path, skipped: list[Skipped]) -> tuple[list[Path], list[Path]]:
    """Return the files and the folders in `folder`, in natural order.

    Hidden, system and unreadable entries are added to `skipped` instead.
    """
    files: list[Path] = []
    folders: list[Path] = []
    try:
        for path in sorted(folder.iterdir(), key=lambda path: (natural_key(path.name), path.name)):
            if is_hidden(path.name):
                skipped.append(Skipped(str(path), "It is a hidden or system file."))
            elif path.is_file():
                files.append(path)
            elif path.is_dir():
                folders.append(path)
            else:
                skipped.append(Skipped(str(path), "It is a broken link, or not a plain file."))
    except OSError as error:
        skipped.append(Skipped(str(folder), f"It cannot be read: {error.strerror}."))
    return files, folders


def photos_below(
    folder: Path, skipped: list[Skipped], ancestors: frozenset[Path] = frozenset()
) -> list[Path]:
    """Return every photo at any depth in `folder`.

    `ancestors` holds the folders already entered, to detect symbolic links that form a loop.
    """
    real = folder.resolve()
    if any(parent.is_relative_to(real) for parent in ancestors):
        skipped.append(Skipped(str(folder), "It links to a folder that holds it."))
        return []
    files, folders = entries(folder, skipped)
    paths = [path for path in files if _is_photo(path, skipped)]
    for child in folders:
        paths += photos_below(child, skipped, ancestors | {real})
    if not paths and not folders:
        skipped.append(Skipped(str(folder), "It holds no photos."))
    return paths


def _is_photo(path: Path, skipped: list[Skipped]) -> bool:
    if path.suffix.lower() in PHOTO_SUFFIXES:
        return True
    try:
        with open_picture(path):
            return True
    except ImageError as error:
        skipped.append(Skipped(str(path), str(error)))
        return False


def _refuse_splits(folder: Path, folders: list[Path]) -> None:
    splits = [child for child in folders if child.name.casefold() in SPLITS]
    # A single folder named "train" with only photos in it is a label, such as a toy train.
    if len(splits) > 1 or (splits and splits == folders and entries(splits[0], [])[1]):
        raise splits_error(folder, splits)


def _refuse_image_folder(folder: Path) -> None:
    """Raise if a would-be label folder is where a tool puts the photos of all labels."""
    if re.fullmatch(r"(jpeg)?images|imgs|obj_\w+_data", folder.name.casefold()):
        raise EbllError(
            f"{folder} seems to hold the photos of a data set, and not those of a label called "
            f"{folder.name!r}, but no YOLO, COCO or Pascal VOC annotations lie beside it. Export "
            "the set in one of those formats, or give its photos one label with --label."
        )


def _refuse_wrapped_splits(folder: Path) -> None:
    """Raise if a would-be label folder is a whole data set, as an unpacked archive often is."""
    splits = [child for child in entries(folder, [])[1] if child.name.casefold() in SPLITS]
    if len(splits) > 1 and all(entries(split, [])[1] for split in splits):
        raise splits_error(folder, splits)


def splits_error(folder: Path, splits: list[Path]) -> SplitsError:
    """Build the error for a whole data set that was given where one split was expected."""
    names = " and ".join(sorted({f"{split.name}/" for split in splits}))
    first = min(splits, key=lambda split: SPLITS[split.name.casefold()] != "train")
    return SplitsError(
        f"{folder} is a whole data set, with {names}, where photos or LABEL/ folders were "
        f"expected. Give the path of one split, such as {first}."
    )
