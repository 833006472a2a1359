"""Follows an object that has not been taught, from its box in one frame through the next ones.

Optical flow says where it went, and the box network outlines it there. Its appearance says whether
that is still the same thing. If not, it is sought in the whole frame.
"""

from collections import deque
from typing import NamedTuple

import numpy as np

from ebll_ros.images.boxes import Box, area, iou
from ebll_ros.images.windows import Pyramid, from_window, search_windows, window_around
from ebll_ros.masks.appearance import Appearance, Thing
from ebll_ros.masks.flow import Flow, moved_box
from ebll_ros.masks.outline import Outliner
from ebll_ros.readout.statistics import Floats

_SAME = 0.5
"""The least likeness, with what its nearness adds, of a thing that is taken for the object."""
_NEARNESS, _OBJECTNESS, _FIRST_VIEW = 0.15, 0.3, 0.4
_NEW_VIEW, _MOST_VIEWS = 0.85, 24
"""A view that is less like all earlier ones than this is remembered."""
_SURE_FLOW, _NEAR = 0.5, 0.3
"""A flow of this confidence gives the box, unless a better thing has less than this IoU with it."""
_AGREES, _OUTLINE_SHARE = 0.7, 0.15
"""If the outline's box has this IoU with a sure flow's, it has this weight in the new box."""
_LEAST_IN_VIEW = 0.5
_NEARBY_FILL = 0.35
_PROPOSALS, _OUTLINED = 8, 2
_SEARCH_EVERY = 5
"""While the object is lost, the whole of one in so many frames is searched."""


class Outlining(NamedTuple):
    outliner: Outliner
    appearance: Appearance


class ObjectFollower:
    """Boxes are in pixels. With no `outlining`, it has only the flow to go by.

    Unless it `searches`, a lost object is sought only near where it was.
    """

    def __init__(
        self, frame: Pyramid, box: Box, outlining: Outlining | None, searches: bool = True
    ) -> None:
        self._searches = searches
        self._frame, self._box = frame, box
        self._outlining = outlining
        self._lost = 0
        if outlining:
            self._first = self._thing_at(frame, box).appearance
            self._views = deque([self._first], _MOST_VIEWS)

    def follow(self, frame: Pyramid) -> Box | None:
        """The object's box in the next frame, or None if it is not to be seen."""
        is_same_camera = np.array_equal(frame.box, self._frame.box)
        flow = moved_box(self._frame, frame, self._box) if is_same_camera else None
        if flow and area(_inside(flow.box, frame)) < _LEAST_IN_VIEW * area(flow.box):
            flow = None
        box = flow.box if flow else None
        if self._outlining:
            box = self._checked(frame, flow)
        if box is None:
            self._lost += 1
            return None
        self._frame, self._box, self._lost = frame, _inside(box, frame), 0
        return self._box

    def _checked(self, frame: Pyramid, flow: Flow | None) -> Box | None:
        """Flow clings to a textured wall behind a plain object, so other boxes always compete."""
        last = flow.box if flow else self._box
        things = self._proposed(frame, window_around(last, _NEARBY_FILL)[None])
        if flow:
            things.append(self._thing_at(frame, flow.box))
        found = self._best(things, last)
        if not found and self._searches and not self._lost % _SEARCH_EVERY:
            everywhere = search_windows(frame.width, frame.height)
            found = self._best(self._proposed(frame, everywhere), last)
        if not found:
            return None
        box = found.outline.box
        if (
            flow
            and flow.confidence > _SURE_FLOW
            and (found is things[-1] or iou(box, last) > _NEAR)
        ):
            # An outline that may grow a little in each frame soon takes in what lies behind.
            if iou(box, last) < _AGREES:
                return last
            box = (1 - _OUTLINE_SHARE) * last + _OUTLINE_SHARE * box
        if (self._known_views() @ found.appearance).max() < _NEW_VIEW:
            self._views.append(found.appearance)
        return box

    def _best(self, things: list[Thing], last: Box) -> Thing | None:
        def merit(thing: Thing) -> float:
            nearness = 0 if self._lost else float(iou(thing.outline.box, last))
            return self._likeness(thing.appearance) + _NEARNESS * nearness

        def rank(thing: Thing) -> float:
            return merit(thing) + _OBJECTNESS * thing.outline.proposal.objectness

        return max((each for each in things if merit(each) >= _SAME), key=rank, default=None)

    def _proposed(self, frame: Pyramid, windows: Box) -> list[Thing]:
        """The few things in those windows that look most like the object."""
        assert self._outlining
        outliner, appearance = self._outlining
        proposed = []
        for window in windows:
            cells = outliner.look(frame, window).cells[0]
            for each in outliner.source.propose(cells, _PROPOSALS):
                box = _inside(from_window(each.box, window), frame)
                if (box[2:] - box[:2] >= 2).all():
                    proposed.append((self._likeness(appearance.of_cells(cells, each.weights)), box))
        proposed.sort(key=lambda each: -each[0])
        count = _OUTLINED if len(windows) == 1 else 2 * _OUTLINED
        return [self._thing_at(frame, box) for _, box in proposed[:count]]

    def _thing_at(self, frame: Pyramid, box: Box) -> Thing:
        assert self._outlining
        outliner, appearance = self._outlining
        return appearance.thing_at(outliner, frame, box)

    def _known_views(self) -> Box:
        return np.stack([self._first, *self._views])

    def _likeness(self, appearance: Floats) -> float:
        """Only the first view is certain, so it keeps the others from drifting to the scenery."""
        cosines = self._known_views() @ appearance
        return float(_FIRST_VIEW * cosines[0] + (1 - _FIRST_VIEW) * cosines.max())


def _inside(box: Box, frame: Pyramid) -> Box:
    return np.asarray(box.clip(0, np.tile(frame.box[2:], 2)), np.float32)
