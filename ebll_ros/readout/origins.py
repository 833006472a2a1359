"""Each kept cell and negative example records its lesson, so that an undo can remove it."""

import hashlib

import numpy as np

from ebll_ros.readout.heads import Arrays
from ebll_ros.readout.statistics import Ids

ORIGIN = "origin"
UNRECORDED = 0
"""The origin of a row that an earlier release stored."""


def origin_of(lesson: str) -> int:
    """A number that stands for the lesson with this ID, in every store."""
    return 1 + int.from_bytes(hashlib.sha256(lesson.encode()).digest()[:7], "big")


def origins_in(arrays: Arrays, count: int, name: str = ORIGIN) -> Ids:
    """For each of the `count` rows of `arrays`."""
    origins: Ids = arrays[name] if name in arrays else np.full(count, UNRECORDED, np.int64)
    return origins
