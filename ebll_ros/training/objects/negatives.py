"""Hard negative mining: the things that get a taught name, or nearly, where that must be wrong."""

import math
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence

import numpy as np

from ebll_ros.images.boxes import Box, area, intersection, scaled
from ebll_ros.images.frame import Rgb
from ebll_ros.images.windows import Pyramid, from_window
from ebll_ros.masks.lesson import spread_out
from ebll_ros.perception.main_object import classify_regions
from ebll_ros.perception.object_naming import namer_of
from ebll_ros.perception.perception import LoadedModel
from ebll_ros.perception.search import Search
from ebll_ros.perception.suppression import Finding
from ebll_ros.readout.cells import weighted_mean
from ebll_ros.readout.heads import Arrays
from ebll_ros.readout.negatives import negatives_of
from ebll_ros.readout.statistics import Floats
from ebll_ros.store.spool import Spool, SpooledFrame
from ebll_ros.training.objects.scenes import read_scene

NEARLY_NAMED = -3.0
"""Log-odds from which a thing may get a name in another frame."""
_LEFT_IN_VIEW = 6.0
"""Log-odds from which a thing in a background lesson is taken for a taught object."""
_TWIN = 2.0
"""Log-odds from which a thing beside a lesson's object is taken for another of its kind."""
_READ_FRAMES, _SEARCHED_FRAMES = 60, 3
_BESIDE, _CLEARANCE = 0.1, 1.2
"""At most this share of a thing lies in the object's box, scaled by so much."""


def search_all(pixels: Rgb, model: LoadedModel) -> list[Finding]:
    """Every outline that is named in a picture, known or not. The model must have a locator."""
    engine, decoder, _ = model
    (whole,) = classify_regions(Pyramid(pixels), [None], engine, decoder)
    search = Search(engine, namer_of(decoder), decoder.image_size, whole.pyramid)
    search.show(whole.pyramid, 0)
    search.run(whole.first_pass.outputs, math.inf, {})
    return [*search.findings(), *filter(None, [whole.finding])]


def negatives_among(
    findings: Iterable[Finding], by_user: bool, labels: Collection[int] | None = None
) -> dict[int, Arrays]:
    """Each finding counts against the label that it is taken for, if that is one of `labels`."""
    rows: defaultdict[int, list[Floats]] = defaultdict(list)
    for outline, answer, odds, _ in findings:
        label = answer.guesses[0].label_id
        if odds > NEARLY_NAMED and (labels is None or label in labels):
            weights = outline.proposal.pooling_weights
            rows[label].append(weighted_mean(outline.outputs.cells[0], weights))
    return {label: negatives_of(np.stack(own), by_user) for label, own in rows.items()}


def in_background(
    model: LoadedModel, spool: Spool, lesson: Sequence[SpooledFrame]
) -> dict[int, Arrays]:
    """From those of a `lesson`'s frames that are said to show no object."""
    own = spread_out([each for each in lesson if each.scene and not each.label], _READ_FRAMES)
    scenes = [read_scene(spool, each).pixels for each in own]
    # Only some of a correction's frames have more pixels than the network's input.
    most = max((each.size for each in scenes), default=0)
    frames = spread_out([each for each in scenes if 2 * each.size > most], _SEARCHED_FRAMES)
    findings = (x for pixels in frames for x in search_all(pixels, model))
    return negatives_among((x for x in findings if x.log_odds < _LEFT_IN_VIEW), by_user=True)


def in_surroundings(model: LoadedModel, label: int, pixels: Rgb, box: Box) -> dict[int, Arrays]:
    """From a frame of the label's own lesson. What lies beside the object's `box` is not it."""
    frame = np.array((0, 0, *pixels.shape[1::-1]), np.float32)
    own = scaled(from_window(box, frame), _CLEARANCE)

    def is_beside(other: Box) -> bool:
        return bool(intersection(other, own) < _BESIDE * min(area(own), area(other)))

    findings = search_all(pixels, model)
    beside = (x for x in findings if is_beside(x.outline.box) and x.log_odds < _TWIN)
    return negatives_among(beside, by_user=False, labels=[label])
