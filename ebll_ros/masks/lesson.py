"""A label's frames, and the masks of the object in them."""

from collections.abc import Sequence
from typing import NamedTuple, TypeVar

import numpy as np

from ebll_ros.images.boxes import Box, area, box_of
from ebll_ros.images.frame import Mask, Rgb

T = TypeVar("T")

CROP_AREA = 0.5
"""A picture is a crop if its object's box covers this share of it."""


class Scene(NamedTuple):
    """A whole frame of a lesson.

    `region` is the part that the lesson was cropped to, and `hint` is a part that is known to hold
    the object, from that region or from depth. If the scene `is_marked`, that is the object's own
    box, and any `outline` is the object's mask within it.
    """

    pixels: Rgb
    region: Box | None = None
    hint: Box | None = None
    is_marked: bool = False
    outline: Mask | None = None


class MaskedFrames(NamedTuple):
    """The frames of one label. Those of the background have empty masks."""

    label: int
    scenes: list[Scene]
    masks: list[Mask]
    known_crops: bool = False
    """The frames are taken for crops, whatever their masks cover."""

    def only(self, rows: Sequence[int]) -> "MaskedFrames":
        scenes, masks = [self.scenes[i] for i in rows], [self.masks[i] for i in rows]
        return self._replace(scenes=scenes, masks=masks)

    @property
    def frames(self) -> list[Rgb]:
        return [each.pixels for each in self.scenes]

    @property
    def are_crops(self) -> bool:
        """Whether the whole frames show little but the object."""
        areas = [area(box_of(mask)) for mask in self.masks]
        return self.known_crops or bool(np.median(areas) >= CROP_AREA)

    @property
    def in_scenes(self) -> bool:
        """Whether the frames show mostly scenery, even after they were cropped to their regions."""
        shares = [
            area(box_of(mask)) / (1 if scene.region is None else area(scene.region))
            for scene, mask in zip(self.scenes, self.masks, strict=True)
        ]
        return not self.known_crops and bool(0 < np.median(shares) < CROP_AREA)


def spread_out(items: Sequence[T], most: int) -> list[T]:
    """At most `most`, at even steps from the first to the last."""
    steps = np.linspace(0, len(items) - 1, min(most, len(items)))
    return [items[round(step)] for step in steps.tolist()]
