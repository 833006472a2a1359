"""A decoded image (`Frame`) and its label, task, condition and region (`Annotation`)."""

import re
import unicodedata
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

_UNICODE_SPACES = re.compile("[\u00a0\u2000-\u200a\u202f\u205f]")


def normalize_name(name: str) -> str:
    """Normalise a name: Unicode NFC, ordinary spaces only, and no space at either end."""
    return _UNICODE_SPACES.sub(" ", unicodedata.normalize("NFC", name)).strip()


Rgb = NDArray[np.uint8]
"""Height x width x 3, in RGB order. A batch has one more axis in front."""

Mask = NDArray[np.bool_]
"""True where an object is. It spans its whole picture, but may have fewer pixels."""

Depth = NDArray[np.float32]
"""Metres along the optical axis, and NaN in holes. It may have fewer pixels than its picture."""

Source = Literal["given", "estimated", "simulated"]
Role = Literal["teach", "test", "ignore", "end_of_task"]
FACTORS = ("illumination", "occlusion", "pixel", "clutter")


class Level(NamedTuple):
    """The level of one environmental factor in a frame, such as occlusion "2".

    The built-in factors are those of OpenLORIS-Object (She et al., ICRA 2020), and have levels "1"
    to "3". "pixel" is the object's size in pixels.
    """

    factor: str
    level: str
    source: Source = "given"


Condition = tuple[Level, ...]
ELSEWHERE = Level("place", "new", "simulated")
"""The level of a holdout object that has been cut out, and pasted over other scenery."""


class Region(NamedTuple):
    """A box in pixels. `x` and `y` are its top left corner."""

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
        """The name of the task that this frame is taught in, unless the request names one."""
        return self.task or self.label or "background"

    def with_levels(self, condition: Condition) -> "Annotation":
        """Return a copy with the levels of `condition` added.

        An existing level for the same factor and source is kept, and the new one is ignored.
        """
        present = {(level.factor, level.source) for level in self.condition}
        new = (level for level in condition if (level.factor, level.source) not in present)
        return replace(self, condition=(*self.condition, *new))

    def with_defaults(self, request: "Annotation") -> "Annotation":
        """Return a copy that uses the request's region and levels wherever it has none itself."""
        return replace(self, region=self.region or request.region).with_levels(request.condition)


class MarkedObject(NamedTuple):
    """Where in a frame its label's object is, as a data set or a user says, in pixels."""

    box: Region
    outline: Mask | None = None
    """The object's own pixels. It spans `box`, but may have fewer pixels."""
    others: tuple[Region, ...] = ()
    """The boxes of the frame's other marked objects, which are therefore not scenery."""


class Aim(NamedTuple):
    """The object that a user means: a pixel on it, a box around it, or its track's ID."""

    point: tuple[int, int] | None = None
    box: Region | None = None
    track: int = 0


@dataclass(frozen=True)
class Frame:
    """A decoded, uncropped image. `source` names its file, or its bag, topic and stamp.

    `depth` is an aligned depth image, if the camera has one. `warning` says why the pixels or the
    region may be wrong, and which setting mends that. A frame with a `marked` object is learned
    as a close-up of that object.
    """

    pixels: Rgb
    source: str
    annotation: Annotation = Annotation()
    stamp_ns: int = 0
    depth: Depth | None = None
    warning: str = ""
    marked: MarkedObject | None = None
