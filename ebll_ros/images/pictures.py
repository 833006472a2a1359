"""Reads image files with Pillow, and converts any colour mode to RGB."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

import cv2
import numpy as np
from PIL import Image, UnidentifiedImageError

from ebll_ros.images.errors import ImageError, check_size
from ebll_ros.images.pixel_range import Samples
from ebll_ros.limits import MAX_PIXELS

# Pillow reads many more formats, but runs external programs for some, which is unsafe.
FORMATS = ("JPEG", "PNG", "HEIF", "WEBP", "BMP", "TIFF", "GIF", "PPM")
NOT_A_PICTURE = "It is not a JPEG, PNG, HEIC, WebP, BMP, TIFF, GIF or PNM picture."
_ORIENTATION_TAG = 0x0112
# For each EXIF orientation: whether to mirror, then the quarter turns anticlockwise.
_ORIENTATIONS = {2: (1, 0), 3: (0, 2), 4: (1, 2), 5: (1, 1), 6: (0, 3), 7: (1, 3), 8: (0, 1)}
# Bytes 8 to 12 of a HEIC file.
_HEIF_BRANDS = b"heic heix heim heis hevc hevx hevm hevs mif1 msf1".split()


def _is_heif(start: bytes) -> bool:
    return start[4:8] == b"ftyp" and start[8:12] in _HEIF_BRANDS


def _open_heif(file: IO[bytes], name: str | bytes | None) -> Any:
    # Its wheel loads x265, which is under the GPL, so only a HEIC file brings it in.
    from pillow_heif import HeifImageFile

    return HeifImageFile(file, name)  # type: ignore[no-untyped-call]


Image.register_open("HEIF", _open_heif, _is_heif)


@contextmanager
def open_picture(file: Path | IO[bytes]) -> Iterator[Image.Image]:
    """Open an image file, reading only its header.

    Any error in opening it, or in decoding it inside the `with` block, becomes an `ImageError`.
    """
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", module="PIL")
            with Image.open(file, formats=FORMATS) as picture:
                check_size(*picture.size)
                yield picture
    except ImageError:
        raise
    except UnidentifiedImageError as error:
        raise ImageError(NOT_A_PICTURE) from error
    except Image.DecompressionBombError as error:
        raise ImageError(
            f"The picture has too many pixels; the limit is {MAX_PIXELS:,}. Scale it down."
        ) from error
    except Exception as error:  # Pillow's parsers raise all sorts of exceptions on damaged data.
        if isinstance(error, OSError) and error.strerror:
            raise ImageError(f"The picture cannot be read: {error.strerror}.") from error
        raise ImageError(f"The picture is cut off or damaged: {error}.") from error


def is_upright(picture: Image.Image) -> bool:
    """Return whether the image needs no EXIF rotation or mirroring."""
    return picture.getexif().get(_ORIENTATION_TAG, 1) not in _ORIENTATIONS


def orientation(picture: Image.Image) -> tuple[int, int]:
    """Whether EXIF says to mirror the image, and then its quarter turns anticlockwise."""
    return _ORIENTATIONS.get(picture.getexif().get(_ORIENTATION_TAG, 1), (0, 0))


def upright(picture: Image.Image) -> Samples:
    """Return the image as `to_rgb` does, rotated and mirrored as its EXIF orientation says."""
    # Pillow's exif_transpose rewrites all tags, and so fails on some cameras' malformed values.
    pixels = to_rgb(picture)
    if picture.format == "TIFF":  # Pillow rotates TIFFs on loading, but may leave the tag.
        return pixels
    mirror, turns = orientation(picture)
    return np.ascontiguousarray(np.rot90(pixels[:, ::-1] if mirror else pixels, turns))


def to_rgb(picture: Image.Image, drop_alpha: bool = False) -> Samples:
    """Convert the image to RGB, with transparent areas shown as white. 16-bit samples stay so."""
    if picture.mode == "F":
        raise ImageError("The picture holds floating-point values, such as depth, and not colours.")
    is_grey = picture.mode.startswith("I")
    is_deep = picture.format in ("PNG", "TIFF") and ";16" in str(getattr(picture, "tile", ""))
    if is_deep and not is_grey:
        return _16_bit_colour(picture, drop_alpha)
    # NumPy 1.21 would swallow the error of a damaged picture, and give an array of one object.
    picture.load()
    if is_grey:
        # Pillow's own conversion would clip 16-bit grey to white.
        return np.dstack([np.asarray(picture).clip(0, 65535).astype(np.uint16)] * 3)
    if not drop_alpha and ("transparency" in picture.info or picture.mode in ("RGBA", "LA", "PA")):
        white = Image.new("RGBA", picture.size, "white")
        picture = Image.alpha_composite(white, picture.convert("RGBA"))
    return np.array(picture if picture.mode == "RGB" else picture.convert("RGB"))


def _16_bit_colour(picture: Any, drop_alpha: bool) -> Samples:
    """With OpenCV, since Pillow keeps only the high byte of each sample."""
    picture.fp.seek(0)
    samples = cv2.imdecode(np.frombuffer(picture.fp.read(), np.uint8), cv2.IMREAD_UNCHANGED)
    if samples is None:
        raise ImageError("The picture is cut off or damaged.")
    rgb = samples[..., 2::-1]
    if samples.shape[2] == 4 and not drop_alpha:
        rgb = np.rint(65535 - (65535 - rgb) * (samples[..., 3:] / np.float32(65535)))
    return np.ascontiguousarray(rgb, np.uint16)
