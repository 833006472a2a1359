"""Finds a font that has every character of a name, whatever its script."""

import logging
import unicodedata
from functools import lru_cache

from PIL import ImageFont

log = logging.getLogger(__name__)


def font_for(name: str, size: int) -> ImageFont.FreeTypeFont | None:
    """None, after one warning, if no font on this machine can show `name`."""
    file = _file_for(name)
    return _font(file, size) if file else None


@lru_cache(maxsize=16)
def _font(file: str, size: int) -> ImageFont.FreeTypeFont:
    return ImageFont.truetype(file, size)


@lru_cache(maxsize=1024)
def _file_for(name: str) -> str | None:
    # Imported here, as few robots ever draw.
    import matplotlib

    wanted = {ord(each) for each in name if unicodedata.category(each) != "Cf"}
    bundled = f"{matplotlib.get_data_path()}/fonts/ttf/DejaVuSans.ttf"
    if _has_all(bundled, wanted):
        return bundled
    from matplotlib.font_manager import findSystemFonts

    plain_first = sorted(findSystemFonts(), key=lambda file: ("Regular" not in file, file))
    if file := next((each for each in plain_first if _has_all(each, wanted)), None):
        return str(file)
    log.warning(
        "No installed font can show the name %r, so pictures give its label's ID. Install one, "
        "such as the packages fonts-noto-core and fonts-noto-cjk.",
        name,
    )
    return None


def _has_all(file: str, characters: set[int]) -> bool:
    from matplotlib.ft2font import FT2Font

    try:
        font = FT2Font(file)
    except (RuntimeError, OSError):
        return False
    return bool(font.scalable) and all(map(font.get_char_index, characters))
