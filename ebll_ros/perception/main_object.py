"""Answers `classification`: one name for a frame or a region, in at most two passes.

The locator proposes the main object from one pass over the whole region. If that object is small
or hard to name, it gets a second pass over its surroundings alone.
"""

from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

from ebll_ros.engines.plans import Engine
from ebll_ros.images.boxes import Box, in_pixels, surroundings
from ebll_ros.images.decode import network_inputs
from ebll_ros.images.frame import Region, Rgb
from ebll_ros.images.preprocess import clip
from ebll_ros.images.raw import DecodedImage
from ebll_ros.images.windows import from_window, to_window
from ebll_ros.perception.decoder import Answer, LabelDecoder
from ebll_ros.perception.proposals import PooledProposal, pool_proposal
from ebll_ros.readout.cells import Outputs
from ebll_ros.readout.statistics import Floats

_MOST_PROPOSALS = 12
_LEAST_OBJECTNESS = 0.5
"""Below this, a proposal gets no second pass."""
_SMALL = 0.5
"""A box whose longer side is less than this share of the frame's."""
_CLOSE_CALL = 0.8
"""A best score below this."""
_FILL = 0.8
"""The share of the second pass that the proposal's box spans."""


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
    proposal: PooledProposal
    answer: Answer


class ClassifiedRegion:
    """One region of a frame. Each step after the first pass is taken when it is needed."""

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
        self.region = clip(region, width, height)
        self.frame = frame
        self.engine = engine
        self.decoder = decoder

    def answer(self) -> Answer:
        """The whole picture's for a known crop, and otherwise mostly the main proposal's."""
        first = self.first_pass.answer
        if self.decoder.is_final(first):
            return first
        return self.decoder.final_answer(first, self.main.proposal, self.main.answer)

    @cached_property
    def main(self) -> NamedProposal:
        """The most prominent proposal, even in an empty scene. The decoder must have a locator."""
        decoder, outputs = self.decoder, self.first_pass.outputs
        assert decoder.locator
        proposal = decoder.locator.propose(outputs.cells[0], _MOST_PROPOSALS)[0]
        box = proposal.box
        is_likely = proposal.objectness >= _LEAST_OBJECTNESS
        is_small = (box[2:] - box[:2]).max() < _SMALL
        if is_likely and is_small:
            return self._name_from_second_pass(box)
        pooled = pool_proposal(proposal, outputs, decoder.adapter)
        answer = decoder.name_object(pooled)
        if is_likely and answer.guesses[0].score < _CLOSE_CALL:
            return self._name_from_second_pass(box)
        return NamedProposal(pooled, answer)

    def _name_from_second_pass(self, box: Box) -> NamedProposal:
        decoder = self.decoder
        assert decoder.locator
        window = surroundings(box, _FILL)
        inputs = network_inputs(self.frame, decoder.image_size, [self._in_frame(window)])
        outputs = self.engine.run(inputs)
        found = decoder.locator.nearest(outputs.cells[0], to_window(box, window))
        found = found._replace(box=from_window(found.box, window))
        refined = pool_proposal(found, outputs, decoder.adapter)
        return NamedProposal(refined, decoder.name_object(refined))

    def _in_frame(self, box: Box) -> Region:
        left, top, width, height = self.region
        inner = in_pixels(box, width, height)
        return inner._replace(x=inner.x + left, y=inner.y + top)


def classify_regions(
    frame: DecodedImage, regions: Sequence[Region | None], engine: Engine, decoder: LabelDecoder
) -> list[ClassifiedRegion]:
    """Make the first pass over each of `regions`, as one batch. None is the whole frame."""
    inputs = network_inputs(frame, decoder.image_size, regions)
    outputs = engine.run(inputs)
    answers = decoder.first_answers(outputs.embedding)
    classified = []
    for index, region in enumerate(regions):
        first_pass = FirstPass(inputs[index], outputs.of(index), answers[index])
        classified.append(ClassifiedRegion(frame, region, first_pass, engine, decoder))
    return classified
