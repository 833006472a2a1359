"""Finds the taught objects in one frame.

The locator proposes boxes from the frame's one pass through the network. A proposal that is small
or hard to name gets a second pass over its surroundings alone, at the frame's full resolution.
"""

from functools import cached_property
from typing import NamedTuple

from ebll_ros.engines.plans import Engine
from ebll_ros.images.boxes import Box, area, in_pixels, intersection, surroundings
from ebll_ros.images.decode import network_inputs
from ebll_ros.images.frame import Region
from ebll_ros.images.preprocess import clip
from ebll_ros.images.raw import DecodedImage
from ebll_ros.perception.decoder import Answer, LabelDecoder
from ebll_ros.perception.proposals import PooledProposal, pool_proposal, refine_proposal
from ebll_ros.readout.cells import Outputs
from ebll_ros.readout.locator import Proposal

MOST_OBJECTS = 12
_LEAST_OBJECTNESS = 0.5
"""Below this, a proposal gets no second pass."""
_SMALL = 0.5
"""A box whose longer side is less than this share of the frame's."""
_CLOSE_CALL = 0.8
"""A best score below this."""
_FILL = 0.8
"""The share of the second pass that the proposal's box spans."""
_SAME_OBJECT, _SAME_OBJECT_OF_ONE_NAME = 0.6, 0.3
"""The share of the smaller of two boxes that lies in the other."""

_Named = tuple[Box, Answer]


class Detection(NamedTuple):
    """`region` is in the frame's pixels. `track` is 0 unless a tracker has given it an ID."""

    region: Region
    answer: Answer
    track: int = 0


def _without_overlaps(found: list[_Named], share: float, by_name: bool) -> list[_Named]:
    """Non-maximum suppression, in which the earlier of two boxes stays."""
    kept: list[_Named] = []
    for box, answer in found:
        rivals = (x for x, other in kept if not by_name or other.label == answer.label)
        if all(intersection(box, x) <= share * min(area(box), area(x)) for x in rivals):
            kept.append((box, answer))
    return kept


class Search:
    """Each step is taken when it is first needed. `outputs` are the first pass over `region`."""

    def __init__(
        self,
        frame: DecodedImage,
        region: Region | None,
        outputs: Outputs,
        engine: Engine,
        decoder: LabelDecoder,
    ) -> None:
        self._frame, self._outputs, self._engine, self._decoder = frame, outputs, engine, decoder
        self._region = clip(region, frame.pixels.shape[1], frame.pixels.shape[0])

    @cached_property
    def main(self) -> tuple[PooledProposal, Answer]:
        """The most prominent proposal, even in an empty scene. The decoder must have a locator."""
        return self._examine(self._proposals[0])

    def candidates(self) -> list[Detection]:
        """What may be taught objects, the most familiar first. Not every answer is `known`."""
        if not self._decoder.locator:
            return []
        others = (x for x in self._proposals[1:] if x.objectness >= _LEAST_OBJECTNESS)
        found = [(each.box, answer) for each, answer in (self.main, *map(self._examine, others))]
        # Of two boxes with one name, the less prominent is of a part, however familiar it looks.
        found.sort(key=lambda each: not each[1].known)
        found = _without_overlaps(found, _SAME_OBJECT_OF_ONE_NAME, by_name=True)
        found.sort(key=lambda each: -each[1].familiarity)
        found = _without_overlaps(found, _SAME_OBJECT, by_name=False)
        return [Detection(self._in_frame(box), answer) for box, answer in found]

    def objects(self) -> list[Detection]:
        return [each for each in self.candidates() if each.answer.known]

    @cached_property
    def _proposals(self) -> list[Proposal]:
        assert self._decoder.locator
        return self._decoder.locator.propose(self._outputs.cells[0], MOST_OBJECTS)

    def _examine(self, proposal: Proposal) -> tuple[PooledProposal, Answer]:
        box, is_likely = proposal.box, proposal.objectness >= _LEAST_OBJECTNESS
        if not (is_likely and (box[2:] - box[:2]).max() < _SMALL):
            first = pool_proposal(proposal, self._outputs, self._decoder.adapter)
            answer = self._decoder.name_object(first)
            if not is_likely or answer.guesses[0].score >= _CLOSE_CALL:
                return first, answer
        closer = self._second_pass(box)
        return closer, self._decoder.name_object(closer)

    def _second_pass(self, box: Box) -> PooledProposal:
        assert self._decoder.locator
        window = surroundings(box, _FILL)
        inputs = network_inputs(self._frame, self._decoder.image_size, [self._in_frame(window)])
        outputs = self._engine.run(inputs)
        return refine_proposal(window, outputs, self._decoder.locator, self._decoder.adapter, box)

    def _in_frame(self, box: Box) -> Region:
        left, top, width, height = self._region
        inner = in_pixels(box, width, height)
        return inner._replace(x=inner.x + left, y=inner.y + top)
