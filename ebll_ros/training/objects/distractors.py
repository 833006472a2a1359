"""Hard negative mining: the things in a background lesson's frames that get a box by mistake."""

from collections.abc import Iterator, Sequence

from ebll_ros.engines.plans import Engine
from ebll_ros.images.frame import Rgb
from ebll_ros.images.preprocess import fit
from ebll_ros.images.windows import Pyramid
from ebll_ros.masks.lesson import MaskedFrames, spread_out
from ebll_ros.perception.decoder import LabelDecoder
from ebll_ros.perception.object_naming import namer_of
from ebll_ros.perception.search import Search
from ebll_ros.readout.cells import weighted_mean
from ebll_ros.readout.statistics import BACKGROUND, Floats
from ebll_ros.settings.serving import AnswerSettings
from ebll_ros.store.model_state import ModelState
from ebll_ros.store.spool import Spool, SpooledFrame
from ebll_ros.store.version import pretrained_of
from ebll_ros.training.objects.scenes import read_scene

_READ_FRAMES, _SEARCHED_FRAMES = 60, 3
_FAMILIARITY = (0.15, 0.998)
"""What is more familiar than this is taken for a taught object that was left in view."""


def with_distractors(
    masked: MaskedFrames,
    model: ModelState,
    engine: Engine,
    spool: Spool,
    lesson: Sequence[SpooledFrame],
) -> MaskedFrames:
    """`lesson` has all frames. Those of another label than the background come back unchanged."""
    if masked.label != BACKGROUND or not (model.locator and pretrained_of(model)):
        return masked
    decoder = LabelDecoder(model, AnswerSettings())
    # Only some of a correction's frames have more pixels than the network's input.
    own = spread_out([each for each in lesson if each.scene and not each.label], _READ_FRAMES)
    scenes = [read_scene(spool, each).pixels for each in own]
    most = max(each.size for each in scenes)
    detailed = [each for each in scenes if 2 * each.size > most]
    frames = spread_out(detailed, _SEARCHED_FRAMES)
    return masked._replace(
        distractors=[x for each in frames for x in _mistaken(each, decoder, engine)]
    )


def _mistaken(pixels: Rgb, decoder: LabelDecoder, engine: Engine) -> Iterator[Floats]:
    frame, size = Pyramid(pixels), decoder.image_size
    search = Search(engine, namer_of(decoder), size, frame)
    search.show(frame, 0)
    search.run(engine.run(fit(pixels, size)[None]))
    for outline, answer, _ in search.findings():
        if _FAMILIARITY[0] < answer.familiarity < _FAMILIARITY[1]:
            yield weighted_mean(outline.outputs.cells[0], outline.proposal.pooling_weights)
