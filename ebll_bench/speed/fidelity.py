"""How much accuracy the engine that the classifier chooses loses against fp32, on real photos."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from ebll_bench.stores import commit, create_store, holdout_sample
from ebll_ros.engines.autotune.engine import REFERENCE, TunedEngine
from ebll_ros.engines.autotune.trial import feature_errors
from ebll_ros.errors import EbllError
from ebll_ros.images.frame import Rgb
from ebll_ros.images.preprocess import fit
from ebll_ros.perception.decoder import LabelDecoder
from ebll_ros.progress import Progress
from ebll_ros.readout.readout import PICTURE
from ebll_ros.readout.statistics import ClassStatistics
from ebll_ros.settings.serving import AnswerSettings, EngineSettings
from ebll_ros.sources.folders.datasets import Dataset
from ebll_ros.sources.folders.photos import Photo, read_photo

_CALIBRATION_FRAMES = 50


def measure_fidelity(
    dataset: Dataset, path: Path, values: dict[str, Any], progress: Progress
) -> dict[str, Any]:
    """Fits the readout and calibrates the engine on `train`, with no training. Scores on `test`."""
    train = [photo for photo in dataset.train if photo.annotation.label]
    test = [photo for photo in dataset.test or dataset.validation if photo.annotation.label]
    if not test:
        raise EbllError("The data has no photos to test on. Expected {train,test}/LABEL/.")
    store = create_store(path, values, progress)
    model = store.open_live()[0].model
    exact = TunedEngine(store, model, REFERENCE)

    def pixels(photo: Photo) -> Rgb:
        return fit(read_photo(photo.path), model.architecture.image_size)

    def features(engine: TunedEngine, photos: list[Photo]) -> Any:
        rows = []
        for done, photo in enumerate(photos):
            progress(f"embedding with {engine.name}", done, len(photos))
            rows.append(engine.embed(pixels(photo)[None])[0])
        return np.stack(rows)

    catalog = model.catalog.taught("all", sorted({photo.annotation.label for photo in train}))
    labels = np.array([catalog.label_id(photo.annotation.label) for photo in train])
    statistics = ClassStatistics.of(features(exact, train), labels)
    model = replace(model, catalog=catalog).with_statistics(PICTURE, statistics)
    step = len(train) // _CALIBRATION_FRAMES + 1
    task = catalog.task_id("all")
    kept = zip(train[::step], labels[::step].tolist(), strict=True)
    commit(store, model, [holdout_sample(store, pixels(x), task, label) for x, label in kept])
    progress("choosing the engine", 0, 0)
    fast = TunedEngine(store, model, EngineSettings.pick(values))
    if fast.can_improve():
        fast.improve()

    decoder = LabelDecoder(model, AnswerSettings.pick(values))
    truth = [p.annotation.label for p in test]
    found = [features(engine, test) for engine in (exact, fast)]
    answers = [decoder.name(each) for each in found]
    guesses = np.array([[answer.label for answer in each] for each in answers])
    right = guesses == truth
    known = np.array([[a.known for a in each] for each in answers])
    return {
        "engine": fast.name,
        "test_photos": len(test),
        "feature_error": round(float(feature_errors(found[1], found[0]).mean()), 4),
        "same_best_guess": round(float((guesses[0] == guesses[1]).mean()), 4),
        "best_guess": _accuracies(right),
        "right_and_known": _accuracies(right & known),
    }


def _accuracies(right: Any) -> dict[str, float]:
    exact, fast = (float(share) for share in right.mean(1))
    return {
        "fp32": round(exact, 4),
        "engine": round(fast, 4),
        "points": round(100 * (exact - fast), 2),
    }
