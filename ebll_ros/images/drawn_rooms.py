"""Drawn rooms with drawn objects in them, as a depth camera of known geometry sees them."""

from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np

from ebll_ros.images.drawn import paint_object
from ebll_ros.images.frame import Depth, Region, Rgb

# In pixels. The principal point is the picture's middle.
WIDTH = 640
HEIGHT = 480
FOCAL_LENGTH = 525.0
# In metres.
OBJECT_RADIUS = 0.1
WALL_DISTANCE = 3.0

_SHAKE = 12
_FURNITURE = 14


class Placement(NamedTuple):
    """A drawn object by its number, and its centre in metres: x right, y down, z forward."""

    number: int
    centre: tuple[float, float, float]


class RoomView(NamedTuple):
    """`boxes` has one for each placement."""

    pixels: Rgb
    depth: Depth
    boxes: list[Region]


class Room:
    """Each number gives other walls and furniture."""

    def __init__(self, number: int) -> None:
        rng = np.random.default_rng([1, number])
        size = np.array((WIDTH + _SHAKE, HEIGHT + _SHAKE))
        wall = rng.uniform(110, 190) + rng.uniform(-30, 30, 3) + rng.uniform(-20, 20, (3, 4, 1))
        self._pixels = cv2.resize(wall.astype(np.uint8), size.tolist())
        for _ in range(_FURNITURE):
            x, y = rng.integers(-60, size)
            width, height = rng.integers(50, 220, 2)
            colour = rng.uniform(50, 190) + rng.uniform(-35, 35, 3)
            cv2.rectangle(self._pixels, (x, y, width, height), colour.tolist(), -1)
            for shelf in range(y, y + height, int(rng.integers(12, 70))):
                cv2.line(self._pixels, (x, shelf), (x + width, shelf), (0.6 * colour).tolist(), 3)

    def view(self, placements: Sequence[Placement], rng: np.random.Generator) -> RoomView:
        """The camera shakes a little, and each object is turned at random."""
        x, y = rng.integers(_SHAKE, size=2)
        pixels = np.array(self._pixels[y : y + HEIGHT, x : x + WIDTH], np.uint8)
        depth = np.full((HEIGHT, WIDTH), WALL_DISTANCE, np.float32)
        boxes = []
        for index, (across, down, distance) in placements:
            scale = FOCAL_LENGTH / distance
            centre = np.array((across, down)) * scale + ((WIDTH - 1) / 2, (HEIGHT - 1) / 2)
            turn = rng.uniform(-0.5, 0.5)
            width = rng.uniform(0.85, 1)
            mask = paint_object(pixels, index, centre, OBJECT_RADIUS * scale, turn, width)
            depth[mask] = distance
            boxes.append(Region(*cv2.boundingRect(mask.astype(np.uint8))))
        lit = cv2.convertScaleAbs(pixels, alpha=rng.uniform(0.85, 1.15))
        return RoomView(np.asarray(lit, np.uint8), depth, boxes)

    def holding(self, index: int, rng: np.random.Generator) -> RoomView:
        """One object, held up near the middle as for a lesson."""
        across, down = rng.uniform(-0.03, 0.03, 2).tolist()
        return self.view([Placement(index, (across, down, rng.uniform(0.33, 0.45)))], rng)

    def far_away(self, indices: Sequence[int], rng: np.random.Generator) -> RoomView:
        """Up to twelve objects, scattered across the room. Each spans 6 to 11% of the width."""
        placements = []
        for index, place in zip(indices, rng.permutation(12).tolist(), strict=False):
            row, column = divmod(place, 4)
            direction = 0.27 * np.array((column - 1.5, row - 1)) + rng.uniform(-0.05, 0.05, 2)
            distance = rng.uniform(1.5, 2.7)
            across, down = (distance * direction).tolist()
            placements.append(Placement(index, (across, down, distance)))
        return self.view(placements, rng)

    def side_by_side(self, indices: Sequence[int], rng: np.random.Generator) -> RoomView:
        """Up to three objects, further away."""
        placements = [
            Placement(index, (0.3 * (column - 1), rng.uniform(-0.15, 0.15), rng.uniform(0.7, 0.85)))
            for index, column in zip(indices, rng.permutation(3).tolist(), strict=False)
        ]
        return self.view(placements, rng)
