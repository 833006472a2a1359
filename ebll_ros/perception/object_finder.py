"""One camera's objects, frame after frame: follow the known ones, and search for the others."""

import math
import time

import numpy as np

from ebll_ros.images.boxes import Box, in_pixels, scaled
from ebll_ros.images.frame import Region
from ebll_ros.perception.decoder import LabelDecoder
from ebll_ros.perception.detection import Detection
from ebll_ros.perception.main_object import ClassifiedRegion
from ebll_ros.perception.object_naming import namer_of
from ebll_ros.perception.search import Search
from ebll_ros.perception.suppression import Finding, including, one_for_each_object
from ebll_ros.perception.tracking import Tracker

_MARGIN = 0.08
"""Added on each side, as a share of the box, since a mask often lacks an object's thin parts."""
_MOST_MASK_SIDE = 128
_AMPLE_SECONDS = 1
"""A frame that has so long, as the first one has, is searched to its end."""


class ObjectFinder:
    def __init__(self) -> None:
        self._tracker = Tracker()
        self._search: Search | None = None
        self._searched: tuple[LabelDecoder, Region] | None = None
        self._last_frame = -math.inf
        self._overrun = 0.0

    def find(
        self, classified: ClassifiedRegion, now: float, share: float | None
    ) -> list[Detection]:
        """The known objects in the `classified` region of a frame, by the model that classified it.

        The search takes that `share` of the time since the last frame, or with None all it needs.
        """
        region, decoder = classified.region, classified.decoder
        if not decoder.locator:
            return []
        frame = classified.pyramid
        if not self._search or self._searched != (decoder, region):
            self._search = Search(classified.engine, namer_of(decoder), decoder.image_size, frame)
            self._searched = decoder, region
            self._tracker.forget_appearances()
        search = self._search
        search.show(frame, now)
        for expected in self._tracker.expected(now):
            box = _without_margin(expected, region)
            if (box[2:] > box[:2]).all():
                search.follow(box)

        seconds, start = self._budget(now, share), time.perf_counter()
        if seconds > 0:
            search.run(classified.first_pass.outputs, seconds)
        self._overrun = max(time.perf_counter() - start - seconds, 0)

        findings = one_for_each_object([x for x in search.findings() if not classified.is_part(x)])
        findings = [x for x in findings if decoder.may_name(x.answer.guesses[0].label_id)]
        if (main := classified.finding) and main.answer.known:
            findings = including(findings, main)
        detections = [_detection(each, region) for each in findings if each.answer.known]
        return self._tracker.update(detections, now, decoder.model.catalog.labels)

    def _budget(self, now: float, share: float | None) -> float:
        elapsed, self._last_frame = abs(now - self._last_frame), now
        if share is None or share * elapsed > _AMPLE_SECONDS:
            return math.inf
        return share * elapsed - self._overrun


def _detection(finding: Finding, searched: Region) -> Detection:
    size = np.tile(searched[2:], 2)
    box = scaled(finding.outline.box, 1 + 2 * _MARGIN)
    x, y, width, height = in_pixels(box / size, searched.width, searched.height)
    shrink = max(1, max(width, height) / _MOST_MASK_SIDE)
    corners = np.array((x, y, x + width, y + height), np.float32)
    mask = finding.outline.mask(corners, math.ceil(width / shrink), math.ceil(height / shrink))
    region = Region(searched.x + x, searched.y + y, width, height)
    return Detection(region, finding.answer, mask, appearance=finding.appearance)


def _without_margin(expected: Region, searched: Region) -> Box:
    """In the pixels of the searched region. It is empty if it lies outside that."""
    x, y = expected.x - searched.x, expected.y - searched.y
    box = np.array((x, y, x + expected.width, y + expected.height), np.float32)
    inside = scaled(box, 1 / (1 + 2 * _MARGIN)).clip(0, np.tile(searched[2:], 2))
    return np.asarray(inside, np.float32)
