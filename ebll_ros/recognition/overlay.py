"""Answers drawn onto their picture."""

from collections.abc import Iterable
from functools import lru_cache

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from ebll_ros.images.frame import Region, Rgb
from ebll_ros.images.preprocess import clip
from ebll_ros.recognition.decoder import Answer

_KNOWN, _UNKNOWN = (20, 130, 60), (170, 90, 0)


def overlaid(pixels: Rgb, answers: Iterable[tuple[Region | None, Answer]]) -> Rgb:
    picture = Image.fromarray(pixels)
    draw, font = ImageDraw.Draw(picture), _font(max(12, picture.height // 24))
    for region, answer in answers:
        x, y, width, height = clip(region, *picture.size)
        colour = _KNOWN if answer.known else _UNKNOWN
        text = f"{answer.label} {answer.guesses[0].score:.2f}" if answer.known else "unknown"
        draw.rectangle((x, y, x + width - 1, y + height - 1), outline=colour, width=2)
        _, _, right, bottom = draw.textbbox((x + 4, y + 2), text, font)
        draw.rectangle((x, y, right + 4, bottom + 4), colour)
        draw.text((x + 4, y + 2), text, "white", font)
    return np.asarray(picture)


@lru_cache(maxsize=4)
def _font(size: int) -> ImageFont.FreeTypeFont:
    """OpenCV's fonts have only ASCII. Imported here, as few robots ever draw."""
    import matplotlib

    return ImageFont.truetype(f"{matplotlib.get_data_path()}/fonts/ttf/DejaVuSans.ttf", size)
