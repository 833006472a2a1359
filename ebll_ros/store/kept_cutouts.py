"""The cut-outs that `ebll-rehearsal` keeps of each label, within their budget."""

import logging
from collections import defaultdict
from collections.abc import Mapping, Sequence
from itertools import accumulate, zip_longest

import numpy as np

from ebll_ros.masks.cutouts import PlacedCutout, packed, unpacked
from ebll_ros.store.files import DamagedError
from ebll_ros.store.label_parts import CUTOUTS, label_part, label_parts
from ebll_ros.store.model_state import Arrays, ModelState

log = logging.getLogger(__name__)

Cutouts = Mapping[int, Sequence[PlacedCutout]]
"""By label."""

FRAMES = 20
"""So many of a lesson's frames are cut out for each label."""
_BYTES_OF_LABEL = 100_000
_HEADER_BYTES, _ROW_BYTES = 500, 36


def kept_cutouts(model: ModelState) -> Cutouts:
    """Of the labels that have any. Those that are damaged are left out."""
    kept = {}
    for label, arrays in label_parts(model.parts, CUTOUTS).items():
        try:
            kept[label] = unpacked(arrays)
        except DamagedError as error:
            log.warning("STORE DAMAGED: the cut-outs of label %d are lost. %s", label, error)
    return {label: own for label, own in kept.items() if own}


def parts_with(model: ModelState, lesson: Cutouts, budget_bytes: float) -> dict[str, Arrays]:
    """The parts that change with a `lesson`'s cut-outs. Past the budget, each label keeps fewer."""
    stored, rng = kept_cutouts(model), np.random.default_rng(0)
    labels = stored.keys() | lesson.keys()
    room = min(budget_bytes / max(len(labels), 1), _BYTES_OF_LABEL) - _HEADER_BYTES
    parts = {}
    for label in labels:
        old, new = stored.get(label, ()), lesson.get(label, ())
        # In random order, so that those which are dropped later are not the end of the lesson.
        cutouts = _in_turns([*(new[row] for row in rng.permutation(len(new))), *old])
        sizes = accumulate(len(each.image) + _ROW_BYTES for each in cutouts)
        count = sum(size <= room for size in sizes)
        if new or count < len(old):
            parts[label_part(label, CUTOUTS)] = packed(cutouts[:count])
    return parts


def _in_turns(cutouts: Sequence[PlacedCutout]) -> list[PlacedCutout]:
    """One from each lesson after another, so that all lessons have about the same share."""
    by_lesson = defaultdict(list)
    for each in cutouts:
        by_lesson[each.origin].append(each)
    return [each for turn in zip_longest(*by_lesson.values()) for each in turn if each]
