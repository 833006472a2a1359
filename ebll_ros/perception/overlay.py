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
    plain = font_for("", size)
    for region, answer in answers:
        x, y, width, height = clip(region, *picture.size)
        colour = _KNOWN if answer.known else _UNKNOWN
        name, score, font = "unknown", "", plain
        if answer.known:
            best = answer.guesses[0]
            # A script's own font may have no digits, so the score is drawn apart.
            own = font_for(best.label, size)
            name, font = (best.label, own) if own else (f"label {best.label_id}", plain)
            score = f" {best.score:.2f}"
        draw.rectangle((x, y, x + width - 1, y + height - 1), outline=colour, width=2)
        name_width = draw.textlength(name, font)
        text_width, text_height = name_width + draw.textlength(score, plain), 1.3 * size
        # Above the box where there is room, so that the name does not hide a small object.
        left = max(0, min(x, picture.width - text_width - 8))
        top = max(0, y - text_height - 4)
        draw.rectangle((left, top, left + text_width + 8, top + text_height + 4), colour)
        baseline = top + size + 2
        draw.text((left + 4, baseline), name, "white", font, "ls")
        draw.text((left + 4 + name_width, baseline), score, "white", plain, "ls")
    return np.asarray(picture)
