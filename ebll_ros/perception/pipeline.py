"""Frame in, results out.

The classifier node, `ebll classify`, `ebll detect`, the reports and the gate all call `recognise`,
so they cannot differ in how they decode, crop, resize or name a frame.
"""

from collections.abc import Sequence
from typing import NamedTuple

from ebll_ros.engines.plans import Engine
from ebll_ros.images.decode import AnyImage, network_inputs, unpacked
from ebll_ros.images.frame import Region, Rgb
from ebll_ros.perception.decoder import Answer, LabelDecoder
from ebll_ros.perception.search import Search
from ebll_ros.readout.statistics import Floats


class Results(NamedTuple):
    """For each region of a frame: its answer, the network's input, and the network's output.

    A region's search has done only as much as its answer needed. Ask it for `objects`.
    """

    answers: list[Answer]
    inputs: Rgb
    features: Floats
    searches: list[Search]


def recognise(
    frame: AnyImage,
    engine: Engine,
    decoder: LabelDecoder,
    regions: Sequence[Region | None] = (None,),
) -> Results:
    """Name the main object in each of `regions`. A region of None is the whole frame."""
    frame = unpacked(frame)
    inputs = network_inputs(frame, decoder.image_size, regions)
    outputs = engine.run(inputs)
    searches = [
        Search(frame, region, outputs.of(index), engine, decoder)
        for index, region in enumerate(regions)
    ]
    answers = [
        first if decoder.is_final(first) else decoder.final_answer(first, *search.main)
        for first, search in zip(decoder.first_answers(outputs.embedding), searches, strict=True)
    ]
    return Results(answers, inputs, outputs.embedding, searches)
