"""Reads scenes: photos in which a `boxes.json` marks every taught object."""

import json
from collections.abc import Iterator
from pathlib import Path, PurePosixPath
from typing import Annotated, Any, NamedTuple, Protocol

from pydantic import (
    AfterValidator,
    BaseModel,
    ConfigDict,
    Field,
    FiniteFloat,
    TypeAdapter,
    ValidationError,
    field_validator,
)

from ebll_ros.errors import EbllError
from ebll_ros.images.errors import ImageError
from ebll_ros.images.frame import Region, Rgb, normalize_name
from ebll_ros.images.preprocess import clip
from ebll_ros.limits import MAX_BOXES_FILE_BYTES
from ebll_ros.settings.pixels import PixelRange
from ebll_ros.sources.folders.photos import decode_photo

BOXES_FILE = "boxes.json"
_PARTS = ("", "scenes", "test")
"""Where a data set's boxes are sought, in this order."""
_FORM = '{"PHOTO": [{"label": "mug", "box": [x, y, width, height]}]}'
_FOUR_NUMBERS = TypeAdapter(tuple[FiniteFloat, FiniteFloat, FiniteFloat, FiniteFloat])


class TrueBox(BaseModel):
    """`label` need not have been taught. `condition` has a level for any factors that are known.

    An object that is `difficult` need not be found, and a box with its name on it is not false.
    """

    model_config = ConfigDict(frozen=True, coerce_numbers_to_str=True)

    label: Annotated[str, AfterValidator(normalize_name), Field(pattern=r"^[^\x00-\x1f]+$")]
    box: Region
    condition: dict[str, str] = {}
    difficult: bool = False

    @field_validator("box", mode="before")
    @classmethod
    def _in_whole_pixels(cls, numbers: Any) -> Region:
        box = Region(*map(round, _FOUR_NUMBERS.validate_python(numbers)))
        if min(box.width, box.height) < 1:
            raise ValueError("a box must be at least 1 pixel wide and high")
        return box


class MarkedScene(NamedTuple):
    name: str
    pixels: Rgb
    boxes: tuple[TrueBox, ...]


class Scenes(Protocol):
    """Marked photos in any format."""

    names: list[str]

    def is_all_of(self, path: Path) -> bool: ...

    def scenes(self, pixel_range: PixelRange = None) -> Iterator[MarkedScene]: ...

    def notes(self) -> list[str]:
        """What the reader of a report must know, once the scenes have been read."""


def boxes_file_in(path: Path) -> Path | None:
    """`path` may be that file, its folder, or a data set with the folder `scenes` or `test`."""
    if path.is_file():
        return path if path.suffix.lower() == ".json" else None
    return next((x for part in _PARTS if (x := path / part / BOXES_FILE).is_file()), None)


class SceneSource:
    """Checks the file at once, and decodes the photos one at a time."""

    def __init__(self, file: Path) -> None:
        self.file = file
        self.boxes = _read_boxes(file)
        self.names = list(self.boxes)
        if not self.boxes:
            raise EbllError(f"{file} lists no photo. It must be of the form {_FORM}.")
        for name in self.boxes:
            if ".." in PurePosixPath(name).parts or name.startswith("/"):
                raise EbllError(f"{file} lists {name!r}, which lies outside its folder.")

    def is_all_of(self, path: Path) -> bool:
        """Whether the data at `path` has no folders of labelled photos, here or in `test`."""
        has_label_folders = any("/" in name for name in self.boxes)
        return path == self.file or not (has_label_folders or (path / "test").is_dir())

    def scenes(self, pixel_range: PixelRange = None) -> Iterator[MarkedScene]:
        """A photo that cannot be used is an error, since leaving it out would change the scores."""
        for name, boxes in self.boxes.items():
            try:
                pixels = self.pixels(name, pixel_range)
                yield MarkedScene(name, pixels, tuple(inside(each, pixels) for each in boxes))
            except ImageError as error:
                raise EbllError(f"{self.file} lists {name!r}. {error}") from error

    def notes(self) -> list[str]:
        return []

    def pixels(self, name: str, pixel_range: PixelRange = None) -> Rgb:
        return decode_photo(self.file.parent / name, pixel_range).owned_rgb()


def inside(true: TrueBox, pixels: Rgb) -> TrueBox:
    """With its box cut to the picture. It raises if nothing is left."""
    return true.model_copy(update={"box": clip(true.box, pixels.shape[1], pixels.shape[0])})


def _read_boxes(file: Path) -> dict[str, list[TrueBox]]:
    try:
        if file.stat().st_size > MAX_BOXES_FILE_BYTES:
            raise EbllError(
                f"{file} is larger than {MAX_BOXES_FILE_BYTES // 2**20} MiB, the limit."
            )
        listed = TypeAdapter(dict[str, list[TrueBox]]).validate_python(
            json.loads(file.read_bytes())
        )
        return {name.replace("\\", "/"): boxes for name, boxes in listed.items()}
    except OSError as error:
        raise EbllError(f"{file} cannot be read: {error.strerror}.") from error
    except ValidationError as error:
        first = error.errors()[0]
        cause = f"At {'/'.join(map(str, first['loc'])) or 'the top'}: {first['msg']}"
    except (ValueError, RecursionError) as error:
        cause = str(error)
    raise EbllError(f"{file} is not of the form {_FORM}. {cause}.")
