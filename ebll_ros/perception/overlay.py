"""Answers drawn onto their picture."""

from collections.abc import Iterable

import numpy as np
from PIL import Image, ImageDraw

from ebll_ros.images.fonts import font_for
from ebll_ros.images.frame import Region, Rgb
from ebll_ros.images.preprocess import clip
from ebll_ros.perception.decoder import Answer

_KNOWN, _UNKNOWN = (20, 130, 60), (170, 90, 0)


def overlaid(pixels: Rgb, answers: Iterable[tuple[Region | None, Answer]]) -> Rgb:
    picture = Image.fromarray(pixels)
    draw = ImageDraw.Draw(picture)
    size = max(12, picture.height // 24)
    for region, answer in answers:
        x, y, width, height = clip(region, *picture.size)
        colour = _KNOWN if answer.known else _UNKNOWN
        text, font = "unknown", font_for("unknown", size)
        if answer.known:
            best = answer.guesses[0]
            font = font_for(best.label, size)
            text = f"{best.label if font else f'label {best.label_id}'} {best.score:.2f}"
        font = font or font_for("", size)
        draw.rectangle((x, y, x + width - 1, y + height - 1), outline=colour, width=2)
        _, _, text_width, text_height = draw.textbbox((0, 0), text, font)
        # Above the box where there is room, so that the name does not hide a small object.
        left = max(0, min(x, picture.width - text_width - 8))
        top = max(0, y - text_height - 6)
        draw.rectangle((left, top, left + text_width + 8, top + text_height + 6), colour)
        draw.text((left + 4, top + 2), text, "white", font)
    return np.asarray(picture)
