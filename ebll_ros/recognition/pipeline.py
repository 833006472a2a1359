"""Frame in, results out.

The classifier node, `ebll classify`, the reports and the gate all call `recognise`, so they
cannot differ in how they decode, crop, resize or name a frame.
"""

from collections.abc import Sequence
from typing import NamedTuple

from ebll_ros.engines.plans import Engine
from ebll_ros.images.decode import AnyImage, network_inputs
from ebll_ros.images.frame import Region, Rgb
from ebll_ros.readout.statistics import Floats
from ebll_ros.recognition.decoder import Answer, LabelDecoder


class Results(NamedTuple):
    """For each region of a frame: its answer, the network's input, and the network's output."""

    answers: list[Answer]
    inputs: Rgb
    features: Floats


def recognise(
    frame: AnyImage,
    engine: Engine,
    decoder: LabelDecoder,
    regions: Sequence[Region | None] = (None,),
) -> Results:
    """Name what each of `regions` shows. A region of None is the whole frame."""
    inputs = network_inputs(frame, decoder.image_size, regions)
    features = engine.embed(inputs)
    return Results(decoder.name(features), inputs, features)
