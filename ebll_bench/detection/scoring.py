"""Scores one store on the parts of a data set, as `ebll classify` and `ebll detect` answer."""

import json
from collections.abc import Iterator, Sequence
from pathlib import Path
from statistics import mean
from typing import Any

import numpy as np
from pydantic import BaseModel, TypeAdapter, ValidationError

from ebll_ros.errors import EbllError
from ebll_ros.evaluation.box_metrics import box_f1
from ebll_ros.images.frame import Region, Rgb, normalize_name
from ebll_ros.perception.decoder import Answer
from ebll_ros.perception.pipeline import Results, recognise
from ebll_ros.perception.recognizer import Recognizer
from ebll_ros.progress import Progress, counted
from ebll_ros.settings.serving import AnswerSettings, EngineSettings
from ebll_ros.sources.folders.photos import read_photo
from ebll_ros.sources.frames import open_source
from ebll_ros.store.store import Store

LABELLED = ("same", "elsewhere", "swapped", "test")
"""Folders of LABEL/ folders, with taught objects."""
UNTAUGHT = ("empty", "strangers")
"""Folders of photos that should read as unknown."""
WITH_BOXES = ("scenes", "test")
BOXES_FILE = "boxes.json"
_BINS = 10

Figures = dict[str, float]


class TrueBox(BaseModel):
    label: str
    box: Region


def read_boxes(path: Path) -> dict[str, list[TrueBox]]:
    try:
        return TypeAdapter(dict[str, list[TrueBox]]).validate_python(json.loads(path.read_bytes()))
    except ValidationError as error:
        first = error.errors()[0]
        cause = f"At {'/'.join(map(str, first['loc'])) or 'the top'}: {first['msg']}"
    except ValueError as error:
        cause = str(error)
    example = '{"PHOTO": [{"label": "mug", "box": [x, y, width, height]}]}'
    raise EbllError(f"{path} is not of the form {example}. {cause}.")


def calibration_error(scores: Sequence[float], is_right: Sequence[bool]) -> float:
    """The gap between mean score and accuracy in ten equal bins, weighted by their frames."""
    bins = np.minimum(np.array(scores) * _BINS, _BINS - 1).astype(int)
    return float(np.abs(np.bincount(bins, np.subtract(scores, is_right))).sum() / len(scores))


class Scorer:
    def __init__(self, store: Store, values: dict[str, Any], progress: Progress) -> None:
        self._recognizer = Recognizer(store, store.open_live()[0], EngineSettings.pick(values))
        self._decoder, self._progress = (
            self._recognizer.decoder(AnswerSettings.pick(values)),
            progress,
        )

    def figures(self, data: Path) -> Figures:
        """Of each part that `data` has."""
        figures: Figures = {}
        for part in (each for each in LABELLED if (data / each).is_dir()):
            figures |= {f"{part}_{name}": x for name, x in self.naming(data / part).items()}
        for part in (each for each in UNTAUGHT if (data / each).is_dir()):
            figures[f"{part}_named"] = mean(x.known for _, x in self.answers(data / part, "any"))
        for part in (each for each in WITH_BOXES if (data / each / BOXES_FILE).is_file()):
            figures[f"{part}_box_f1"] = self._boxes(data / part)
        return figures

    def naming(self, folder: Path) -> Figures:
        labels, answers = zip(*self.answers(folder), strict=True)
        guessed = [x.label == label for label, x in zip(labels, answers, strict=True)]
        pairs = list(zip(guessed, (x.known for x in answers), strict=True))
        return {
            "right": pairs.count((True, True)) / len(pairs),
            "best_guess": mean(guessed),
            "named_wrongly": pairs.count((False, True)) / len(pairs),
            "calibration_error": calibration_error([x.guesses[0].score for x in answers], guessed),
        }

    def answers(self, folder: Path, label: str = "") -> Iterator[tuple[str, Answer]]:
        source = open_source(folder, label=label)
        for frame in counted(source, f"scoring {folder.name}", source.total, self._progress):
            yield frame.annotation.label, self._results(frame.pixels).answers[0]

    def _boxes(self, folder: Path) -> float:
        frames, truths = [], read_boxes(folder / BOXES_FILE)
        for name in counted(truths, f"detecting in {folder.name}", len(truths), self._progress):
            found = self._results(read_photo(folder / name)).searches[0].objects()
            truth = [(normalize_name(each.label), each.box) for each in truths[name]]
            frames.append(([(each.answer.label, each.region) for each in found], truth))
        return box_f1(frames)

    def _results(self, pixels: Rgb) -> Results:
        return recognise(pixels, self._recognizer.engine, self._decoder)
