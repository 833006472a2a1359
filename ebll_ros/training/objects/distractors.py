"""Hard negative mining: the things in a background lesson's frames that get a box by mistake.

Most are too small to count among the frames' cells, so the locator is shown them from close by.
"""

from ebll_ros.engines.plans import Engine
from ebll_ros.masks.lesson import MaskedFrames, spread_out
from ebll_ros.perception.decoder import LabelDecoder
from ebll_ros.perception.label_image import label_image
from ebll_ros.perception.perception import LoadedModel, Observation, Perception
from ebll_ros.readout.statistics import BACKGROUND
from ebll_ros.settings.serving import AnswerSettings
from ebll_ros.store.model_state import ModelState

_SEARCHED_FRAMES = 3
_NEARLY_KNOWN = AnswerSettings(strictness=0.2, top_k=1)


def with_distractors(masked: MaskedFrames, model: ModelState, engine: Engine) -> MaskedFrames:
    """The frames of any other label than the background are given back as they are."""
    if masked.label != BACKGROUND or not model.locator:
        return masked
    loaded = LoadedModel(engine, LabelDecoder(model, _NEARLY_KNOWN), model.catalog.labels)
    distractors = []
    for pixels in spread_out(masked.frames, _SEARCHED_FRAMES):
        height, width = pixels.shape[:2]
        for found in Perception().process(Observation(pixels), loaded).objects:
            mask = label_image([found], width, height) > 0
            if mask.any():
                distractors.append((pixels, mask))
    return masked._replace(distractors=distractors)
