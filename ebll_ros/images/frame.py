"""A picture, and what is known about it."""

import re
import unicodedata
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

_ODD_SPACES = re.compile("[\u00a0\u2000-\u200a\u202f\u205f]")


def one_spelling(name: str) -> str:
    """Composed letters, ordinary spaces, and no space at either end."""
    return _ODD_SPACES.sub(" ", unicodedata.normalize("NFC", name)).strip()


Rgb = NDArray[np.uint8]
"""Height x width x 3, in RGB order. A batch has one more axis in front."""

Source = Literal["given", "estimated", "simulated"]
Role = Literal["teach", "test", "ignore", "end_of_task"]
FACTORS = ("illumination", "occlusion", "pixel", "clutter")


class Level(NamedTuple):
    """How strong one factor is in a frame. The built-in factors have levels "1" to "3"."""

    factor: str
    level: str
    source: Source = "given"


Condition = tuple[Level, ...]


class Region(NamedTuple):
    """A box in pixels, from its top left corner."""

    x: int
    y: int
    width: int
    height: int


@dataclass(frozen=True)
class Annotation:
    """What a frame shows and what it is for: the content of a `label` message."""

    label: str = ""
    task: str = ""
    condition: Condition = ()
    region: Region | None = None
    role: Role = "teach"
    background: bool = False

    @property
    def lesson(self) -> str:
        """The task that a frame teaches when no request names one."""
        return self.task or self.label or "background"

    def also(self, condition: Condition) -> "Annotation":
        """With further levels. Those that it has for the same factor and source stay."""
        have = {(level.factor, level.source) for level in self.condition}
        new = (level for level in condition if (level.factor, level.source) not in have)
        return replace(self, condition=(*self.condition, *new))

    def within(self, request: "Annotation") -> "Annotation":
        """With a request's region and condition, where it has none of its own."""
        return replace(self, region=self.region or request.region).also(request.condition)


@dataclass(frozen=True)
class Frame:
    """A whole decoded picture. `source` names its file, or its bag, topic and stamp."""

    pixels: Rgb
    source: str
    annotation: Annotation = Annotation()
    stamp_ns: int = 0
