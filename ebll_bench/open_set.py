"""How well "unknown" separates taught objects from those that were never taught."""

from pathlib import Path
from typing import Any

import numpy as np
from pydantic import BaseModel

from ebll_bench.accuracy.cached_test_set import CachedTestSet
from ebll_bench.accuracy.problem import Pictures
from ebll_bench.accuracy.trainer import BenchmarkTrainer
from ebll_ros.errors import EbllError
from ebll_ros.model.create import new_model
from ebll_ros.progress import Progress
from ebll_ros.readout.readout import PICTURE
from ebll_ros.readout.scores import Scorer
from ebll_ros.readout.statistics import Floats
from ebll_ros.settings.model import ModelSettings
from ebll_ros.settings.serving import UnknownSettings
from ebll_ros.settings.training import TrainingSettings
from ebll_ros.sources.folders.datasets import Dataset

_LABELS_A_TASK = 5


class Separation(BaseModel):
    """Means over the trials.

    `accepted` is the share of known photos that are named at the `strictness` setting, and
    `refused` is the share of never-taught photos that are called unknown.
    """

    known_labels: int
    trials: int
    auroc: float
    refused_at_95_accepted: float
    accepted: float
    refused: float


def separation(known: Floats, untaught: Floats, strictness: float) -> list[float]:
    """The four figures of `Separation`, in its order, from each photo's familiarity."""
    ordered = np.sort(untaught)
    below = (np.searchsorted(ordered, known, "left") + np.searchsorted(ordered, known, "right")) / 2
    return [
        below.mean() / len(untaught),
        (untaught < np.sort(known)[len(known) // 20]).mean(),
        (known >= strictness).mean(),
        (untaught < strictness).mean(),
    ]


def measure_unknown(
    dataset: Dataset,
    known: int,
    trials: int,
    values: dict[str, Any],
    scratch: Path,
    progress: Progress,
) -> Separation:
    """Each trial teaches other labels, five to a task. The rest are never taught."""
    names = sorted({photo.annotation.label for photo in dataset.test})
    if known >= len(names):
        raise EbllError(f"{known} known of {len(names)} labels leaves none untaught.")
    settings = TrainingSettings.pick(values)
    first = new_model(ModelSettings.pick(values))
    pictures = Pictures([photo.path for photo in dataset.test], first.architecture.image_size)
    test_set = CachedTestSet(pictures, first, settings, scratch, progress)
    trainer = BenchmarkTrainer(settings, scratch, progress)
    order = np.random.default_rng(settings.seed).permutation(names)
    rows = []
    for trial in range(trials):
        model = first
        taught = np.roll(order, -trial * known)[:known].tolist()
        for start in range(0, known, _LABELS_A_TASK):
            labels = taught[start : start + _LABELS_A_TASK]
            photos = [photo for photo in dataset.train if photo.annotation.label in labels]
            model = trainer.teach(model, f"trial {trial + 1}, from label {start + 1}", photos)
        found = Scorer(model.readout(PICTURE), 0).answer(test_set.embed(model), 1).familiarity
        is_known = np.array([photo.annotation.label in taught for photo in dataset.test])
        strictness = UnknownSettings.pick(values).strictness
        rows.append(separation(found[is_known], found[~is_known], strictness))
    figures = [known, trials, *np.mean(rows, 0).round(4)]
    return Separation.model_validate(dict(zip(Separation.model_fields, figures, strict=True)))
