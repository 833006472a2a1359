"""Finds the taught objects in one frame, in two separate steps: propose boxes, then name each.

The locator proposes boxes from the frame's one pass through the network. A proposal that is small
or hard to name gets a second pass over its surroundings alone, at the frame's full resolution.
"""

from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import NamedTuple

from ebll_ros.engines.plans import Engine
from ebll_ros.images.boxes import Box, area, in_pixels, intersection, surroundings
from ebll_ros.images.decode import network_inputs
from ebll_ros.images.frame import Region, Rgb
from ebll_ros.images.preprocess import clip
from ebll_ros.images.raw import DecodedImage
from ebll_ros.perception.decoder import Answer, LabelDecoder
from ebll_ros.perception.detection import Detection
from ebll_ros.perception.proposals import PooledProposal, pool_proposal, refine_proposal
from ebll_ros.readout.cells import Outputs
from ebll_ros.readout.locator import Proposal
from ebll_ros.readout.statistics import Floats

MOST_OBJECTS = 12
_LEAST_OBJECTNESS = 0.5
"""Below this, a proposal gets no second pass, and is named only if it is the main one."""
_SMALL = 0.5
"""A box whose longer side is less than this share of the frame's."""
_CLOSE_CALL = 0.8
"""A best score below this."""
_FILL = 0.8
"""The share of the second pass that the proposal's box spans."""
_SAME_OBJECT = 0.6
"""The share of the smaller of two boxes that lies in the other."""
_PART_OF_OBJECT = 0.3
"""The same, for two boxes with one name."""


class FirstPass(NamedTuple):
    """One region's pass through the network, and its answer as a whole picture."""

    pixels: Rgb
    outputs: Outputs
    answer: Answer

    @property
    def features(self) -> Floats:
        features: Floats = self.outputs.embedding[0]
        return features


class NamedProposal(NamedTuple):
    """Its box is still in shares of the region, so that overlaps do not depend on rounding."""

    proposal: PooledProposal
    answer: Answer


class Search:
    """Of one region of a frame. Each step after the first pass is taken when it is needed."""

    def __init__(
        self,
        frame: DecodedImage,
        region: Region | None,
        first_pass: FirstPass,
        engine: Engine,
        decoder: LabelDecoder,
    ) -> None:
        height, width = frame.pixels.shape[:2]
        self.first_pass = first_pass
        self._frame = frame
        self._region = clip(region, width, height)
        self._engine = engine
        self._decoder = decoder

    def answer(self) -> Answer:
        """The whole picture's for a known crop, and otherwise mostly the main proposal's."""
        first = self.first_pass.answer
        if self._decoder.is_final(first):
            return first
        return self._decoder.final_answer(first, self.main.proposal, self.main.answer)

    @cached_property
    def main(self) -> NamedProposal:
        """The most prominent proposal, even in an empty scene. The decoder must have a locator."""
        return self._name(self._proposals[0])

    def detections(self) -> list[Detection]:
        """What may be taught objects, the most familiar first. Not every answer is `known`."""
        if not self._proposals:
            return []
        likely = [each for each in self._proposals[1:] if each.objectness >= _LEAST_OBJECTNESS]
        named = [self.main, *map(self._name, likely)]
        kept = _suppress_duplicates(_suppress_parts(named))
        return [Detection(self._in_frame(proposal.box), answer) for proposal, answer in kept]

    @cached_property
    def _proposals(self) -> list[Proposal]:
        """Step 1: the boxes that are worth naming, the most prominent first.

        A new source of boxes adds its proposals to this list.
        """
        locator = self._decoder.locator
        if not locator:
            return []
        return locator.propose(self.first_pass.outputs.cells[0], MOST_OBJECTS)

    def _name(self, proposal: Proposal) -> NamedProposal:
        """Step 2: name one proposal, from the first pass if that is good enough."""
        box = proposal.box
        is_likely = proposal.objectness >= _LEAST_OBJECTNESS
        is_small = (box[2:] - box[:2]).max() < _SMALL
        if is_likely and is_small:
            return self._name_from_second_pass(box)
        pooled = pool_proposal(proposal, self.first_pass.outputs, self._decoder.adapter)
        answer = self._decoder.name_object(pooled)
        if is_likely and answer.guesses[0].score < _CLOSE_CALL:
            return self._name_from_second_pass(box)
        return NamedProposal(pooled, answer)

    def _name_from_second_pass(self, box: Box) -> NamedProposal:
        decoder = self._decoder
        assert decoder.locator
        window = surroundings(box, _FILL)
        inputs = network_inputs(self._frame, decoder.image_size, [self._in_frame(window)])
        outputs = self._engine.run(inputs)
        refined = refine_proposal(window, outputs, decoder.locator, decoder.adapter, box)
        return NamedProposal(refined, decoder.name_object(refined))

    def _in_frame(self, box: Box) -> Region:
        left, top, width, height = self._region
        inner = in_pixels(box, width, height)
        return inner._replace(x=inner.x + left, y=inner.y + top)


def start_searches(
    frame: DecodedImage, regions: Sequence[Region | None], engine: Engine, decoder: LabelDecoder
) -> list[Search]:
    """Make the first pass over each of `regions`, as one batch. None is the whole frame."""
    inputs = network_inputs(frame, decoder.image_size, regions)
    outputs = engine.run(inputs)
    answers = decoder.first_answers(outputs.embedding)
    searches = []
    for index, region in enumerate(regions):
        first_pass = FirstPass(inputs[index], outputs.of(index), answers[index])
        searches.append(Search(frame, region, first_pass, engine, decoder))
    return searches


def _suppress_parts(named: list[NamedProposal]) -> list[NamedProposal]:
    """Of two boxes with one name, the less prominent is of a part, however familiar it looks."""
    kept: list[NamedProposal] = []
    for each in sorted(named, key=lambda each: not each.answer.known):
        same_name = (other for other in kept if other.answer.label == each.answer.label)
        if not _overlaps(each, same_name, _PART_OF_OBJECT):
            kept.append(each)
    return kept


def _suppress_duplicates(named: list[NamedProposal]) -> list[NamedProposal]:
    """Non-maximum suppression: of two boxes on one object, the more familiar stays."""
    kept: list[NamedProposal] = []
    for each in sorted(named, key=lambda each: -each.answer.familiarity):
        if not _overlaps(each, kept, _SAME_OBJECT):
            kept.append(each)
    return kept


def _overlaps(one: NamedProposal, others: Iterable[NamedProposal], share: float) -> bool:
    box = one.proposal.box
    boxes = (other.proposal.box for other in others)
    return any(intersection(box, other) > share * min(area(box), area(other)) for other in boxes)
