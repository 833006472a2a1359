"""One camera's objects, frame after frame: follow the known ones, and search for the others."""

import math
import time
from collections.abc import Callable, Iterator
from itertools import count
from typing import NamedTuple

import numpy as np

from ebll_ros.images.boxes import Box, in_pixels, scaled
from ebll_ros.images.frame import Region
from ebll_ros.images.windows import Pyramid
from ebll_ros.masks.outline import WHOLE
from ebll_ros.perception.changes import Thumbnail
from ebll_ros.perception.decoder import LabelDecoder
from ebll_ros.perception.detection import Detection
from ebll_ros.perception.main_object import ClassifiedRegion
from ebll_ros.perception.object_naming import namer_of
from ebll_ros.perception.rechecks import Recheck, Rechecks
from ebll_ros.perception.search import Namer, Search
from ebll_ros.perception.suppression import Finding, including, one_for_each_object
from ebll_ros.perception.template_matching import Template
from ebll_ros.perception.tracking import Tracker
from ebll_ros.perception.unknown_objects import UNNAMED, AnyObject, apart_from

_MARGIN = 0.08
"""Added on each side, as a share of the box, since a mask often lacks an object's thin parts."""
_MOST_MASK_SIDE = 128
_AMPLE_SECONDS = 1
"""A frame that has so long, as the first one has, is searched to its end."""
_LONGEST_GAP_SECONDS = 0.15
"""After a longer time with no frame, objects are not followed by their templates."""
_BUSY_SHARE, _LEAST_OF_SHARE = 0.7, 0.4
"""The search ends when so much of a frame's time has passed, so that the next need not wait. But
it gets at least so much of its own share, unless that frame has a recheck."""


class _Named(NamedTuple):
    """One frame's objects, each with its template. `searched` says where, and with which model."""

    searched: tuple[LabelDecoder, Region]
    time: float
    objects: list[tuple[Detection, Template]]
    empty_scene: Thumbnail | None
    """The frame, if it is known to have no object."""


class _Followed(NamedTuple):
    """The templates that were found in the frame of `time`, which `arrived` by `perf_counter`."""

    time: float
    arrived: float
    templates: list[Template]
    has_all: bool
    recheck: Recheck


class _LiveSearch:
    """A `Search` that goes on from frame to frame, and the tracks of what it finds."""

    def __init__(self, ids: Iterator[int], namer: Callable[[LabelDecoder], Namer]) -> None:
        self.tracker = Tracker(ids)
        self._namer = namer
        self._search: Search | None = None
        self._searched: tuple[LabelDecoder, Region] | None = None
        self._last_frame = -math.inf
        self._overrun = 0.0

    def findings(
        self,
        classified: ClassifiedRegion,
        now: float,
        share: float | None,
        followed: _Followed | None = None,
    ) -> list[Finding]:
        region, decoder = classified.region, classified.decoder
        frame = classified.pyramid
        if not self._search or self._searched != (decoder, region):
            namer = self._namer(decoder)
            self._search = Search(classified.engine, namer, decoder.image_size, frame)
            self._searched = decoder, region
            self.tracker.forget_appearances()
        search = self._search
        search.show(frame, now)
        if followed:
            for each in followed.templates:
                if each is not followed.recheck.renamed:
                    search.carry(each.finding)
        lost = {}
        for track, expected, is_lost in self.tracker.expected(now):
            box = _without_margin(expected, region)
            if not (box[2:] > box[:2]).all():
                continue
            if is_lost:
                lost[track] = box
            else:
                search.follow(track, box)

        seconds, start = self._budget(now, share, followed), time.perf_counter()
        if seconds > 0:
            search.run(classified.first_pass.outputs, seconds, lost)
        self._overrun = max(time.perf_counter() - start - seconds, 0)
        return search.findings()

    def _budget(self, now: float, share: float | None, followed: _Followed | None) -> float:
        elapsed, self._last_frame = abs(now - self._last_frame), now
        if share is None or share * elapsed > _AMPLE_SECONDS:
            return math.inf
        seconds = share * elapsed
        if followed:
            left = _BUSY_SHARE * elapsed - (time.perf_counter() - followed.arrived)
            least = 0 if followed.recheck.is_due else _LEAST_OF_SHARE * seconds
            seconds = min(seconds, max(left, least))
        return seconds - self._overrun


class ObjectFinder:
    """It searches the `classified` region of a frame, with the model that classified it.

    A search takes that `share` of the time since the last frame, or with None all it needs.
    """

    def __init__(self) -> None:
        ids = count(1)
        self._known = _LiveSearch(ids, namer_of)
        self._unknown = _LiveSearch(ids, AnyObject)
        self._named: _Named | None = None
        self._followed: _Followed | None = None
        self._rechecks = Rechecks()

    def follow(
        self, frame: Pyramid, region: Region, decoder: LabelDecoder, now: float, waited: float
    ) -> list[Detection] | None:
        """The last frame's known objects in `frame`, which is that `region` of a new one.

        None unless each of them is found by its template or, if there were none, the view is
        much the same. The frame has `waited` so long.
        """
        last, arrived = self._named, time.perf_counter() - waited
        self._followed = None
        if not last or last.searched != (decoder, region):
            return None
        if not 0 < now - last.time < _LONGEST_GAP_SECONDS:
            return None
        if not (last.objects or (last.empty_scene and last.empty_scene.resembles(frame))):
            return None
        moved = [(each, template.found_in(frame)) for each, template in last.objects]
        found = [(each, template) for each, template in moved if template]
        templates, has_all = [template for _, template in found], len(found) == len(moved)
        recheck = self._rechecks.next(templates, now) if templates or has_all else Recheck()
        self._followed = _Followed(now, arrived, templates, has_all, recheck)
        if not has_all:
            return None
        return [
            _detection(template.finding, region)._replace(answer=each.answer, track=each.track)
            for each, template in found
        ]

    def needs_main(self, now: float) -> bool:
        """Whether the frame of `now` has to seek its main object, which takes up to two passes."""
        followed = self._followed_in(now)
        return not followed or not followed.has_all or followed.recheck.seeks_main

    def _followed_in(self, now: float) -> _Followed | None:
        return self._followed if self._followed and self._followed.time == now else None

    def find(
        self, classified: ClassifiedRegion, now: float, share: float | None
    ) -> list[Detection]:
        """The known objects. The main one is added if the frame `needs_main`, or one is missing."""
        decoder = classified.decoder
        if not decoder.locator:
            return []
        followed, with_main = self._followed_in(now), self.needs_main(now)
        self._named = self._followed = None
        findings = self._known.findings(classified, now, share, followed)
        findings = one_for_each_object([x for x in findings if not classified.is_part(x)])
        findings = [x for x in findings if decoder.may_name(x.answer.guesses[0].label_id)]
        if followed and sum(each.answer.known for each in findings) < len(followed.templates):
            with_main = True
        if with_main and (main := classified.finding) and main.answer.known:
            findings = including(findings, main)
        known = [(_detection(x, classified.region), x) for x in findings if x.answer.known]
        labels = decoder.model.catalog.labels
        objects = self._known.tracker.update([each for each, _ in known], now, labels)
        # A template that is kept cannot drift, as one would that is cut afresh from each frame.
        kept = {id(each.finding.outline): each for each in (followed.templates if followed else ())}
        templates = {
            each.region: kept.get(id(x.outline)) or Template.of(x, classified.pyramid, now)
            for each, x in known
        }
        pairs = [(each, templates[each.region]) for each in objects]
        # A label that is named from the whole picture may be in view without having a box.
        is_empty = share is not None and not (pairs or decoder.has_crops)
        scene = Thumbnail(classified.pyramid, now) if is_empty else None
        self._named = _Named((decoder, classified.region), now, pairs, scene)
        return objects

    def find_unknown(
        self, classified: ClassifiedRegion, known: list[Detection], now: float, share: float | None
    ) -> list[Detection]:
        """The things that are none of the `known` objects of this frame."""
        region = classified.region
        taken = [_without_margin(each.region, region) for each in known]
        findings = self._unknown.findings(classified, now, share)
        findings = apart_from(findings, taken, classified.pyramid.box)
        detections = [_detection(each, region) for each in findings]
        return self._unknown.tracker.update(detections, now, UNNAMED)

    def identify(
        self, detections: list[Detection], then: float, labels: dict[int, str]
    ) -> list[Detection]:
        """What another finder found in one of this camera's frames, with this one's IDs."""
        known = [each for each in detections if each.answer.known]
        unknown = [each for each in detections if not each.answer.known]
        return [
            *self._known.tracker.identify(known, then, labels),
            *self._unknown.tracker.identify(unknown, then, UNNAMED),
        ]


def own_box(detection: Detection) -> Region:
    """The object's own extent, without the margin of its `region`."""
    x, y, width, height = detection.region
    inside = in_pixels(scaled(WHOLE, 1 / (1 + 2 * _MARGIN)), width, height)
    return inside._replace(x=x + inside.x, y=y + inside.y)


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
