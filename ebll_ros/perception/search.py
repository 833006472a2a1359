"""Finds the taught objects in a camera's picture: propose boxes, shortlist them, and name each.

Boxes are proposed in overlapping windows at several scales. Each on the shortlist is then outlined
and named from its own crop. That takes some fifty passes of the network, so a live search is spread
over several frames, and repeats only the windows in which the picture has changed.
"""

import math
import time
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import islice
from typing import Protocol

import numpy as np

from ebll_ros.engines.plans import Engine
from ebll_ros.images.boxes import Box, area, intersection, iou
from ebll_ros.images.windows import Pyramid, from_window, search_windows, window_around
from ebll_ros.masks.outline import BoxSource, Outline, Outliner
from ebll_ros.perception.changes import Thumbnail
from ebll_ros.perception.suppression import Finding
from ebll_ros.readout.cells import Outputs
from ebll_ros.readout.locator import Proposal
from ebll_ros.readout.statistics import Floats

_PROPOSALS_IN_A_WINDOW = 6
_BATCH = 4
"""Windows in one call. onnxruntime takes a fifth less for each. More would overflow its cache."""
_ENOUGH_FINDINGS = 5
"""Of one object. More of its parts would only crowd fainter objects off the shortlist."""
_INSIDE, _LEAST_PART = 0.7, 0.08
_SAME_BOX = 0.6
_EDGE = 0.03
_CUT_OFF_PENALTY = 2.5
"""On the priority of a box that reaches its window's edge. Another window has the whole object."""
_LEAST_PRIORITY, _URGENT = -4.0, 0.0
"""A live search names an urgent proposal at once, and the others after its last window."""
_URGENT_IN_A_FRAME = 3
_HOPELESS = -3.0
"""Log-odds below which a box is not refined any further."""
_GROWN_TOO_FAR = 1.0
"""A refined box that loses so much in log-odds has taken in something else."""
_REFRESH_SECONDS = 4
"""A window is searched again after so long, in case its change was too faint to notice."""
_LOST = -1.0
"""Log-odds below which a followed object is sought further afield."""
_LOST_FILL = 0.25
"""The share of the window in which it is sought that a lost object spans."""


class Namer(Protocol):
    """Says what is sought. `ObjectNamer` seeks the taught objects."""

    most_named: int
    """The length of the shortlist."""

    @property
    def box_source(self) -> BoxSource: ...

    def priorities(self, cells: Floats, proposals: Sequence[Proposal]) -> Floats: ...

    def name(self, outline: Outline, frame: Box) -> Finding: ...

    def box(self, outline: Outline) -> Box: ...


@dataclass
class _Candidate:
    box: Box
    priority: float
    named_in: Thumbnail | None = None
    finding: Finding | None = None
    """None until it has been named, and again once the picture has changed there."""


@dataclass
class _Window:
    box: Box
    searched_in: Thumbnail | None = None
    candidates: list[_Candidate] = field(default_factory=list)


class Search:
    """For one model, and frames of one size. Boxes are in the frames' pixels."""

    def __init__(self, engine: Engine, namer: Namer, size: int, frame: Pyramid) -> None:
        self._namer = namer
        self._outliner = Outliner(namer.box_source, engine.run, size)
        self._frame = frame
        self._thumbnail: Thumbnail
        self._whole = _Window(frame.box)
        self._windows = [_Window(box) for box in search_windows(frame.width, frame.height)]
        self._newest: list[Finding] = []
        """Those that were made in this frame."""
        self._steps: Iterator[bool] = iter(())
        self._lead = 0.0
        """How much more time the whole frame and the lost tracks have had than the windows."""
        self._sought_in: dict[int, Thumbnail] = {}
        """For each track, the frame in which it was last looked for."""

    def show(self, frame: Pyramid, now: float) -> None:
        """Go on with this frame. What was found where it differs from the last ones is dropped."""
        self._frame, self._thumbnail = frame, Thumbnail(frame, now)
        self._newest = []
        for window in (self._whole, *self._windows):
            for each in window.candidates:
                if not (each.finding and each.named_in):
                    continue
                if self._thumbnail.differs(each.named_in, each.finding.outline.window):
                    each.finding = window.searched_in = None

    def carry(self, finding: Finding) -> None:
        """Take an object as found in this frame, since it has been followed by other means."""
        self._newest.append(finding)

    def follow(self, track: int, expected: Box) -> None:
        """Look for an object that was seen before: at `expected`, and failing that, around it."""
        self._sought_in[track] = self._thumbnail
        if self._is_found(expected):
            return
        if self._name(expected).log_odds < _LOST:
            around = window_around(expected, _LOST_FILL)
            nearby = self._propose(around, self._outliner.look(self._frame, around))
            if nearby:
                self._name(nearby[0].box)

    def run(self, first_pass: Outputs, seconds: float, lost: Mapping[int, Box]) -> None:
        """Search for about so long, which may be infinite. `first_pass` is of the whole frame.

        `lost` says where the tracks that are out of sight should be.
        """
        start = time.perf_counter()
        self._sought_in = {
            track: then
            for track, then in self._sought_in.items()
            if track in lost or then is self._thumbnail
        }
        if self._is_stale(self._whole):
            self._update(self._whole, first_pass)
        if math.isinf(seconds):
            self._steps = iter(())
            for track in self._worth_seeking(lost):
                self.follow(track, lost[track])
            self._update_in_batches([each for each in self._windows if self._is_stale(each)])
            for _ in self._round():
                pass
            return
        # A large object is thus found in its first frame, but a false one cannot stall the rest.
        if self._lead <= 0:
            for track in self._worth_seeking(lost)[:1]:
                self.follow(track, lost[track])
            for _ in range(_URGENT_IN_A_FRAME):
                if not self._name_urgent(self._whole) or time.perf_counter() > start + seconds:
                    break
            self._lead = time.perf_counter() - start
        has_restarted = False
        while (before := time.perf_counter()) < start + seconds:
            if not next(self._steps, False):
                if has_restarted:
                    self._lead = 0
                    break
                self._steps, has_restarted = self._round(), True
            self._lead -= time.perf_counter() - before

    def findings(self) -> list[Finding]:
        """All that has been named in this frame. Not all is known, and an object has several."""
        earlier = (x for x in self._candidates() if x.named_in is not self._thumbnail)
        return [*self._newest, *(each.finding for each in earlier if each.finding)]

    def _round(self) -> Iterator[bool]:
        """Once through the whole picture. It pauses after each step, and the frame may change."""
        for window in self._windows:
            if self._is_stale(window):
                self._update(window, self._outliner.look(self._frame, window.box))
                yield True
                if self._name_urgent(window):
                    yield True
        shortlist = (x for x in _distinct(self._candidates()) if not self._is_well_covered(x))
        for candidate in islice(shortlist, self._namer.most_named):
            if not candidate.named_in:
                self._name_candidate(candidate)
                yield True

    def _worth_seeking(self, lost: Mapping[int, Box]) -> list[int]:
        """Those around which the picture has changed since the last try, the longest ago first."""
        tried = self._sought_in
        changed = [
            track
            for track, box in lost.items()
            if track not in tried
            or self._thumbnail.differs(tried[track], window_around(box, _LOST_FILL))
        ]
        return sorted(changed, key=lambda track: tried[track].time if track in tried else -math.inf)

    def _is_stale(self, window: _Window) -> bool:
        now, then = self._thumbnail, window.searched_in
        if then is None or abs(now.time - then.time) > _REFRESH_SECONDS:
            return True
        return now.differs(then, window.box)

    def _update(self, window: _Window, outputs: Outputs) -> None:
        window.candidates = self._propose(window.box, outputs)
        window.searched_in = self._thumbnail

    def _update_in_batches(self, windows: Sequence[_Window]) -> None:
        for start in range(0, len(windows), _BATCH):
            batch = windows[start : start + _BATCH]
            outputs = self._outliner.look(self._frame, *(each.box for each in batch))
            for index, window in enumerate(batch):
                self._update(window, outputs.of(index))

    def _propose(self, window: Box, outputs: Outputs) -> list[_Candidate]:
        """Those that are worth naming, in order of priority."""
        frame, cells = self._frame.box, outputs.cells[0]
        proposals = self._namer.box_source.propose(cells, _PROPOSALS_IN_A_WINDOW)
        if not proposals:
            return []
        boxes = np.stack([each.box for each in proposals])
        is_inner_edge = np.r_[window[:2] > 1, window[2:] < frame[2:] - 1]
        at_edge = np.hstack([boxes[:, :2] < _EDGE, boxes[:, 2:] > 1 - _EDGE])
        priorities = self._namer.priorities(cells, proposals)
        priorities -= _CUT_OFF_PENALTY * (at_edge & is_inner_edge).any(1)
        boxes = from_window(boxes, window).clip(0, np.tile(frame[2:], 2))
        usable = (priorities > _LEAST_PRIORITY) & (boxes[:, 2:] - boxes[:, :2] >= 2).all(1)
        order = np.argsort(-priorities)
        return [_Candidate(boxes[row], float(priorities[row])) for row in order if usable[row]]

    def _name_urgent(self, window: _Window) -> bool:
        """Name the window's best new proposal, if it is urgent. Says whether it did."""
        for each in window.candidates:
            if each.priority > _URGENT and not (each.named_in or self._is_found(each.box)):
                self._name_candidate(each)
                return True
        return False

    def _name_candidate(self, candidate: _Candidate) -> None:
        candidate.finding, candidate.named_in = self._name(candidate.box), self._thumbnail

    def _name(self, box: Box) -> Finding:
        """Outline and name the object at `box`, and refine that for as long as it gains."""
        namer, frame = self._namer, self._frame
        outlines = self._outliner.refinements(frame, box)
        steps = (namer.name(each, frame.box) for each in outlines)
        best = next(steps)
        while best.log_odds > _HOPELESS:
            refined = next(steps, None)
            if not refined or refined.log_odds < best.log_odds - _GROWN_TOO_FAR:
                break
            best = refined
        if best.log_odds > _HOPELESS:
            best = best._replace(outline=best.outline._replace(box=namer.box(best.outline)))
        self._newest.append(best)
        return best

    def _is_found(self, box: Box) -> bool:
        """Whether most of `box` lies on a known object."""
        known = (each.outline.box for each in self.findings() if each.answer.known)
        return any(intersection(box, each) > _SAME_BOX * area(box) for each in known)

    def _is_well_covered(self, candidate: _Candidate) -> bool:
        """Whether it is yet another part of a known object, and not a small thing before that."""
        known = [each.outline.box for each in self.findings() if each.answer.known]
        boxes, own = np.array(known).reshape(-1, 4), area(candidate.box)
        covers = (intersection(candidate.box, boxes) > _INSIDE * own) & (
            own > _LEAST_PART * area(boxes)
        )
        return not candidate.named_in and bool(covers.sum() >= _ENOUGH_FINDINGS)

    def _candidates(self) -> list[_Candidate]:
        return [each for window in (self._whole, *self._windows) for each in window.candidates]


def _distinct(candidates: Sequence[_Candidate]) -> Iterator[_Candidate]:
    """In order of priority, and only one of those that have nearly the same box."""
    ranked = sorted(candidates, key=lambda each: -each.priority)
    boxes = np.array([each.box for each in ranked]).reshape(-1, 4)
    is_free = np.ones(len(ranked), bool)
    for row, candidate in enumerate(ranked):
        if is_free[row]:
            is_free &= iou(candidate.box, boxes) <= _SAME_BOX
            yield candidate
