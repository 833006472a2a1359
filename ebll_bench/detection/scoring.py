"""Scores one store on the parts of a data set, as `ebll classify` and `ebll detect` answer."""

import json
from collections.abc import Collection, Iterator
from pathlib import Path
from statistics import mean
from typing import Any

from pydantic import BaseModel, TypeAdapter, ValidationError

from ebll_bench.detection.metrics import Figures, ScoredScene, box_figures, calibration_error
from ebll_ros.errors import EbllError
from ebll_ros.images.frame import Region, Rgb, normalize_name
from ebll_ros.perception.decoder import Answer
from ebll_ros.perception.perception import Observation, Perception, Result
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


class StoreScorer:
    def __init__(self, store: Store, values: dict[str, Any], progress: Progress) -> None:
        recognizer = Recognizer(store, store.open_live()[0], EngineSettings.pick(values))
        self._model = recognizer.model(AnswerSettings.pick(values))
        self._progress = progress

    def figures(self, data: Path, taught: Collection[str]) -> Figures:
        """Of each part that `data` has. `taught` includes the labels of refused lessons."""
        figures: Figures = {}
        for part in (each for each in LABELLED if (data / each).is_dir()):
            figures |= {f"{part}_{name}": x for name, x in self.naming(data / part).items()}
        for part in (each for each in UNTAUGHT if (data / each).is_dir()):
            figures[f"{part}_named"] = mean(x.known for _, x in self.answers(data / part, "any"))
        for part in (each for each in WITH_BOXES if (data / each / BOXES_FILE).is_file()):
            boxes = box_figures(list(self._scenes(data / part)), taught)
            figures |= {f"{part}_{name}": x for name, x in boxes.items()}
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
            yield frame.annotation.label, self._result(frame.pixels).answer

    def _scenes(self, folder: Path) -> Iterator[ScoredScene]:
        truths = read_boxes(folder / BOXES_FILE)
        for name in counted(truths, f"detecting in {folder.name}", len(truths), self._progress):
            pixels = read_photo(folder / name)
            objects = self._result(pixels).objects
            objects.sort(key=lambda each: each.answer.guesses[0].score, reverse=True)
            found = [(each.answer.label, each.region) for each in objects]
            truth = [(normalize_name(each.label), each.box) for each in truths[name]]
            yield ScoredScene(pixels.shape[1], found, truth)

    def _result(self, pixels: Rgb) -> Result:
        return Perception().process(Observation(pixels), self._model)
