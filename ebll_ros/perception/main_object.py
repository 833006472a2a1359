"""Answers `classification`: one name for a frame or a region, in at most two passes.

The locator proposes the main object from one pass over the whole region. If that object is small
or hard to name, it gets a second pass over its surroundings alone. It is outlined and named
as the search does it, so that `classification` and `objects` follow one rule. A clear case can be
answered sooner, from the locator's own coarse mask.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ebll_ros.engines.plans import Engine
from ebll_ros.images.boxes import Box, area, in_pixels, surroundings
from ebll_ros.images.frame import Region, Rgb
from ebll_ros.images.preprocess import clip
from ebll_ros.images.windows import Pyramid, from_window
from ebll_ros.masks.outline import NEARLY_ALL, Outline, Outliner, outline_in
from ebll_ros.perception.decoder import NOTHING, Answer, LabelDecoder, Named
from ebll_ros.perception.evidence import PooledProposal
from ebll_ros.perception.lazy import LazyProperty
from ebll_ros.perception.object_naming import ObjectNamer, namer_of
from ebll_ros.perception.suppression import Finding
from ebll_ros.readout.adapter import Adapter
from ebll_ros.readout.calibration import log_odds
from ebll_ros.readout.cells import Outputs
from ebll_ros.readout.locator import Proposal
from ebll_ros.readout.statistics import Floats

_MOST_PROPOSALS = 12
_LEAST_OBJECTNESS = 0.5
"""Below this, a proposal gets no second pass."""
_SMALL = 0.5
"""A box whose longer side is less than this share of the frame's."""
_CLOSE_CALL = 0.8
"""A best score below this."""
_CLEAR_YES, _CLEAR_NO = 2, -4
"""Log-odds under the locator's mask, from which the exact one hardly ever changes the answer."""
_FILL = 0.8
"""The share of the locator's second pass that the proposal's box spans."""


@dataclass
class FirstPass:
    """One region's pass through the network. `adapter` is the whole-picture readout's."""

    pixels: Rgb
    outputs: Outputs
    adapter: Adapter

    @LazyProperty
    def features(self) -> Floats:
        features: Floats = self.outputs.embedding_with(self.adapter)[0]
        return features


class Outlined(NamedTuple):
    outline: Outline
    pooled: PooledProposal


class ClassifiedRegion:
    """One region of a frame. Each step after the first pass is taken when it is needed."""

    def __init__(
        self,
        frame: Pyramid,
        region: Region | None,
        first_pass: FirstPass,
        engine: Engine,
        decoder: LabelDecoder,
    ) -> None:
        self.first_pass = first_pass
        self.region = clip(region, frame.width, frame.height)
        self.frame = frame
        self.engine = engine
        self.decoder = decoder
        self._box = np.array((0, 0, self.region.width, self.region.height), np.float32)

    def answer(self) -> Answer:
        """The whole picture's for a known crop, and otherwise mostly the main object's."""
        return self.finding.answer if self.finding else self._first.answer

    def early_answer(self) -> Answer:
        """As `answer`, but a clear case is not outlined, and so has slightly other scores."""
        decoder = self.decoder
        if not decoder.pretrained or decoder.has_crops or self._is_small:
            return self.answer()
        _, rough = self._named(self._rough_outline())
        threshold = float(log_odds(np.asarray(decoder.settings.strictness, np.float32)))
        is_sure = rough.answer.guesses[0].score > _CLOSE_CALL
        is_yes = is_sure and rough.log_odds > max(threshold, 0) + _CLEAR_YES
        is_no = rough.log_odds < min(threshold, 0) + _CLEAR_NO
        return rough.answer if is_yes or is_no else self.answer()

    @LazyProperty
    def finding(self) -> Finding | None:
        """The object that the answer is about. None for a label that has no cut-out."""
        decoder, first = self.decoder, self._first
        if not decoder.is_final(first.answer, self._crop):
            pooled, main = self.main
            if decoder.prefers_object(first.answer, self._crop, pooled, main.answer):
                return main
        return None if first.appearance is None else Finding(self.as_crop.outline, *first)

    def is_part(self, finding: Finding) -> bool:
        """As `LabelDecoder.is_part`, for what the search has found in this region."""
        share = float(area(finding.outline.box) / area(self._box))
        return self.decoder.is_part(self._crop, share, finding.answer)

    @LazyProperty
    def pyramid(self) -> Pyramid:
        return self.frame.part(self.region)

    @LazyProperty
    def as_crop(self) -> Outlined:
        """The object that fills the region, if any does. The decoder must have a locator."""
        pretrained = self.decoder.pretrained
        source = pretrained.box_network if pretrained else self._namer.box_source
        box = from_window(NEARLY_ALL, self._box)
        outline = outline_in(source, self.first_pass.outputs, self._box, self._box, box)
        return Outlined(outline, self._namer.pooled(outline, self._box))

    @LazyProperty
    def main(self) -> tuple[PooledProposal, Finding]:
        """The most prominent object, even in an empty scene. The decoder must have a locator."""
        proposal = self._proposal
        if self._is_small:
            return self._named(self._second_pass(proposal.box))
        outline = self._rough_outline()
        if self.decoder.pretrained:
            source = self._namer.box_source
            outline = outline_in(source, outline.outputs, self._box, self._box, outline.box)
        pooled, finding = self._named(outline)
        is_likely = proposal.objectness >= _LEAST_OBJECTNESS
        if is_likely and finding.answer.guesses[0].score < _CLOSE_CALL:
            return self._named(self._second_pass(proposal.box))
        return pooled, finding

    @LazyProperty
    def _proposal(self) -> Proposal:
        assert self.decoder.locator
        return self.decoder.locator.propose(self.first_pass.outputs.cells[0], _MOST_PROPOSALS)[0]

    @property
    def _is_small(self) -> bool:
        """Whether the proposal is likely to be an object, and too small for the first pass."""
        box, _, objectness = self._proposal
        return bool(objectness >= _LEAST_OBJECTNESS and (box[2:] - box[:2]).max() < _SMALL)

    def _rough_outline(self) -> Outline:
        box = from_window(self._proposal.box, self._box)
        return Outline(box, self._box, self._proposal.masked(), self.first_pass.outputs)

    @property
    def _crop(self) -> PooledProposal | None:
        return self.as_crop.pooled if self.decoder.checks_crops else None

    @LazyProperty
    def _first(self) -> Named:
        if not self.decoder.has_crops:
            return Named(NOTHING)
        crops = [self._crop] if self._crop else []
        return self.decoder.first_answers(self.first_pass.features[None], crops)[0]

    @LazyProperty
    def _namer(self) -> ObjectNamer:
        return namer_of(self.decoder)

    def _second_pass(self, box: Box) -> Outline:
        """`box` is in shares of the region. The locator knows frames' shapes, and not windows."""
        source, size = self._namer.box_source, self.decoder.image_size
        target = from_window(box, self._box)
        if self.decoder.pretrained:
            return Outliner(source, self.engine.run, size).once(self.pyramid, target)
        window = surroundings(box, _FILL)
        left, top, width, height = self.region
        inner = in_pixels(window, width, height)
        part = inner._replace(x=inner.x + left, y=inner.y + top)
        outputs = self.engine.run(self.frame.part(part).fitted(size)[None])
        return outline_in(source, outputs, from_window(window, self._box), self._box, target)

    def _named(self, outline: Outline) -> tuple[PooledProposal, Finding]:
        pooled = self._namer.pooled(outline, self._box)
        return pooled, Finding(outline, *self.decoder.name_objects([pooled])[0])


def classify_regions(
    frame: Pyramid, regions: Sequence[Region | None], engine: Engine, decoder: LabelDecoder
) -> list[ClassifiedRegion]:
    """Make the first pass over each of `regions`, as one batch. None is the whole frame."""
    inputs = np.stack([frame.part(each).fitted(decoder.image_size) for each in regions])
    outputs = engine.run(inputs)
    classified = []
    for index, region in enumerate(regions):
        first_pass = FirstPass(inputs[index], outputs.of(index), decoder.picture_adapter)
        classified.append(ClassifiedRegion(frame, region, first_pass, engine, decoder))
    return classified
