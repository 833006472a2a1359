"""Notices when a lesson shows an object that is already known by another name."""

import math
from collections import Counter, defaultdict

from ebll_ros.evaluation.evaluator import Evaluator
from ebll_ros.settings.serving import DecisionSettings
from ebll_ros.store.model_state import ModelState
from ebll_ros.store.spool import Spool

_FRAMES_PER_LABEL = 20
_MOST_WARNINGS = 10
_SHARE = 0.8


def lookalike_warnings(
    evaluator: Evaluator, before: ModelState, strictness: float, spool: Spool
) -> tuple[str, ...]:
    """Warn of each label in a job's newest batch that the model `before` takes for another."""
    if not before.catalog.labels:
        return ()
    frames = defaultdict(list)
    batch = spool.newest_batch()
    names = batch.names_now(before.catalog)
    # Someone waits for a live lesson, and its early frames have been looked at already.
    early = [each for each in spool.early_frames() if each in batch.entries]
    is_live = early and len(names) == 1
    for frame in early if is_live else batch.entries:
        if not frame.held:
            frames[names.get(frame.label, "")].append(frame.image)
    chosen = []
    for label, images in frames.items():
        step = math.ceil(len(images) / _FRAMES_PER_LABEL)
        chosen += [(label, image) for image in images[::step]]
    settings = DecisionSettings(strictness=strictness)
    answers = evaluator.answers(
        before, settings, spool.images, [image for _, image in chosen], exact=False
    )
    totals = Counter(label for label, _ in chosen)
    mistaken = Counter(
        (label, answer.label)
        for (label, _), answer in zip(chosen, answers, strict=True)
        if answer.known and answer.label != label
    )
    warnings = [
        f"{repr(label) if label else 'The background'} looks like {other!r}, which is known "
        f"already ({count} of {totals[label]} frames). If they differ, show how; "
        "if not, use one name."
        for (label, other), count in mistaken.most_common()
        if count >= _SHARE * totals[label]
    ]
    return tuple(warnings[:_MOST_WARNINGS])
