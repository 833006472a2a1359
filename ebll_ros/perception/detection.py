"""One object in one frame, as the search, the tracker and the positions fill it in."""

from typing import NamedTuple

from ebll_ros.images.frame import Mask, Region
from ebll_ros.perception.decoder import Answer
from ebll_ros.readout.statistics import Floats


class Position(NamedTuple):
    """In metres, in the camera's optical frame: x right, y down, z forward.

    `centre` is that of the object's visible surface, and `size` covers only what can be seen.
    """

    centre: tuple[float, float, float]
    size: tuple[float, float, float]


class Detection(NamedTuple):
    region: Region
    """In the frame's pixels."""
    answer: Answer
    mask: Mask | None = None
    """The object's own pixels. It spans `region`, but may have fewer pixels."""
    track: int = 0
    """0 until a tracker has given it an ID."""
    position: Position | None = None
    """None without a depth image, or if the object lies in its holes."""
    appearance: Floats | None = None
    """A unit vector, by which a tracker tells it from another thing in its place."""
