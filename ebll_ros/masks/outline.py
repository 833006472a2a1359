"""Outlines one object of a frame, from a pass of the network over its own surroundings."""

from collections.abc import Callable, Iterator
from typing import NamedTuple, Protocol

import cv2
import numpy as np

from ebll_ros.images.boxes import Box, iou
from ebll_ros.images.frame import Mask, Rgb
from ebll_ros.images.windows import Pyramid, from_window, to_window, window_around
from ebll_ros.readout.cells import Outputs
from ebll_ros.readout.locator import MaskedProposal, Proposal
from ebll_ros.readout.statistics import Floats

FILL = 0.7
"""The share of its window that an object spans."""
WHOLE = np.array((0, 0, 1, 1), np.float32)
NEARLY_ALL = np.array((0.04, 0.04, 0.96, 0.96), np.float32)
"""Where the object of a crop is sought."""
_SETTLED = 0.8
"""The IoU of a box with the one before, from which another pass would change little."""
_MOST_PASSES = 3
_LEAST_SIDE = 4
"""Pixels."""


class BoxSource(Protocol):
    """The shipped box network, or a model's own locator. Boxes are in shares of the picture."""

    def propose(self, cells: Floats, most: int) -> list[Proposal]: ...

    def segment(self, cells: Floats, box: Box, visible: Box) -> MaskedProposal:
        """The object at `box`. Only the part `visible` of the picture lies inside the frame."""


class Outline(NamedTuple):
    """`box` and `window` are in the frame's pixels. `proposal` and `outputs` are of the window."""

    box: Box
    window: Box
    proposal: MaskedProposal
    outputs: Outputs

    def mask(self, part: Box, width: int, height: int) -> Mask:
        """Of the `part` of the frame, at this resolution."""
        probabilities = self.proposal.probabilities
        corners = to_window(part, self.window) * len(probabilities)
        steps = (corners[2:] - corners[:2]) / (width, height)
        pose = np.c_[np.diag(steps), corners[:2] + (steps - 1) / 2]
        flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
        mask: Mask = cv2.warpAffine(probabilities, pose, (width, height), flags=flags) > 0.5
        return mask


class Outliner(NamedTuple):
    """`run` is an engine's, which takes pictures of `size`."""

    source: BoxSource
    run: Callable[[Rgb], Outputs]
    size: int

    def look(self, frame: Pyramid, *windows: Box) -> Outputs:
        return self.run(np.stack([frame.view(each, self.size) for each in windows]))

    def once(self, frame: Pyramid, box: Box) -> Outline:
        """The object that is at or near `box`, which is in pixels."""
        window = window_around(box, FILL)
        return outline_in(self.source, self.look(frame, window), window, frame.box, box)

    def refinements(self, frame: Pyramid, box: Box) -> Iterator[Outline]:
        """As `once`, and again around each new box until it stays. So a part grows to its whole."""
        for _ in range(_MOST_PASSES):
            found = self.once(frame, box)
            yield found
            if iou(found.box, box) >= _SETTLED:
                return
            box = found.box


def outline_in(source: BoxSource, outputs: Outputs, window: Box, frame: Box, box: Box) -> Outline:
    """The object at or near `box`, from the `outputs` of a pass over `window`. All in pixels."""
    found = source.segment(outputs.cells[0], to_window(box, window), to_window(frame, window))
    own = from_window(found.box, window).clip(0, np.tile(frame[2:], 2))
    own[2:] = np.maximum(own[2:], own[:2] + _LEAST_SIDE)
    return Outline(own, window, found, outputs)
