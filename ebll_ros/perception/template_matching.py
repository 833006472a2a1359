"""Follows a named object into the next frames by its pixels alone, with no pass of the network."""

from typing import NamedTuple

import cv2
import numpy as np

from ebll_ros.images.boxes import area
from ebll_ros.images.frame import Rgb
from ebll_ros.images.windows import Pyramid
from ebll_ros.perception.suppression import Finding
from ebll_ros.readout.statistics import Floats

_SIDE, _REACH = 24, 8
"""In a template's pixels: its side, and how far it may move from one frame to the next."""
_LEAST_CORRELATION = 0.85
_LEAST_CONTRAST = 4
"""The deviation of a template's levels. A flat one would match anywhere."""
_MOST_COLOUR_CHANGE = 12
"""Of a channel's mean. Correlation alone would take a look-alike of another colour."""
_LEAST_IN_FRAME = 0.9


class Template(NamedTuple):
    """How the object of `finding` looked when it was named, which was at `time`."""

    finding: Finding
    pixels: Rgb
    time: float

    @classmethod
    def of(cls, finding: Finding, frame: Pyramid, time: float) -> "Template":
        return cls(finding, frame.sampled(finding.outline.box, _SIDE), time)

    def found_in(self, frame: Pyramid) -> "Template | None":
        """With the finding moved to where it is now. None if it has gone, turned or changed."""
        outline = self.finding.outline
        steps = np.asarray(np.tile(outline.box[2:] - outline.box[:2], 2) / _SIDE, np.float32)
        around = outline.box + steps * np.array((-_REACH, -_REACH, _REACH, _REACH), np.float32)
        window = frame.sampled(around, _SIDE + 2 * _REACH)
        scores = np.asarray(
            cv2.matchTemplate(window, self.pixels, cv2.TM_CCOEFF_NORMED), np.float32
        )
        _, best, _, (x, y) = cv2.minMaxLoc(scores)
        if best < _LEAST_CORRELATION or not (0 < x < 2 * _REACH and 0 < y < 2 * _REACH):
            return None
        colour, contrast = cv2.meanStdDev(self.pixels)
        change = np.ravel(colour) - cv2.mean(window[y : y + _SIDE, x : x + _SIDE])[:3]
        if np.max(contrast) < _LEAST_CONTRAST or np.abs(change).max() > _MOST_COLOUR_CHANGE:
            return None
        place = x + _peak(scores[y, x - 1 : x + 2]), y + _peak(scores[y - 1 : y + 2, x])
        shift = np.asarray((np.array(place * 2) - _REACH) * steps, np.float32)
        box = outline.box + shift
        if area(box.clip(0, np.tile(frame.box[2:], 2))) < _LEAST_IN_FRAME * area(box):
            return None
        moved = outline._replace(box=box, window=outline.window + shift)
        return self._replace(finding=self.finding._replace(outline=moved))


def _peak(scores: Floats) -> float:
    """Where the parabola through three scores is highest, relative to the middle one."""
    before, middle, after = scores.tolist()
    return float((after - before) / (2 * (2 * middle - before - after) + 1e-6))
