"""The frames in which a user points out a wrong name, when they come from files."""

from dataclasses import replace
from itertools import islice
from math import ceil
from pathlib import Path

from ebll_ros.images.frame import Annotation, Frame, Region
from ebll_ros.settings.pixels import PixelRange
from ebll_ros.sources.frames import open_source

_MOST_FRAMES = 8


def rejected_frames(
    path: Path, topic: str, region: Region | None, pixel_range: PixelRange
) -> list[Frame]:
    """A few, from all through the source."""
    source = open_source(path, topic, label="any", most=_MOST_FRAMES)
    frames = islice(source.frames(pixel_range), 0, None, ceil(source.total / _MOST_FRAMES) or 1)
    return [replace(x, annotation=Annotation(region=region)) for x in islice(frames, _MOST_FRAMES)]
