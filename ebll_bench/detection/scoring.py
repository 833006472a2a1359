"""Scores one store on the parts of a data set, as `ebll classify` and `ebll detect` answer."""

from collections.abc import Collection, Iterator
from pathlib import Path
from statistics import mean
from typing import Any

from ebll_bench.detection.metrics import Figures, box_figures
from ebll_ros.evaluation.box_metrics import calibration_error
from ebll_ros.evaluation.found_boxes import boxes_of
from ebll_ros.evaluation.reports.boxes import BoxReport, box_report
from ebll_ros.images.frame import Rgb
from ebll_ros.perception.decoder import Answer
from ebll_ros.perception.perception import Observation, Perception, Result, Searching
from ebll_ros.perception.recognizer import Recognizer
from ebll_ros.progress import Progress, counted
from ebll_ros.settings.serving import AnswerSettings, EngineSettings
from ebll_ros.sources.frames import open_source
from ebll_ros.sources.scenes import BOXES_FILE, SceneSource
from ebll_ros.store.store import Store

LABELLED = ("same", "elsewhere", "swapped", "test")
"""Folders of LABEL/ folders, with taught objects."""
UNTAUGHT = ("empty", "strangers")
"""Folders of photos that should read as unknown."""
WITH_BOXES = ("scenes", "test")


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
            boxes = box_figures(self._boxes(data / part / BOXES_FILE, taught))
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

    def _boxes(self, file: Path, taught: Collection[str]) -> BoxReport:
        source, stage = SceneSource(file), f"detecting in {file.parent.name}"
        scenes = counted(source.scenes(), stage, len(source.boxes), self._progress)
        return box_report(scenes, lambda scene: boxes_of(self._result(scene.pixels)), taught)

    def _result(self, pixels: Rgb) -> Result:
        observation = Observation(pixels)
        return Perception().process(observation, self._model, searching=Searching.IF_UNKNOWN)
