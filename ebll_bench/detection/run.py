"""Teaches a data set lesson by lesson, as `ebll teach` does, and gathers the figures."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from statistics import mean
from typing import Any

import cv2
import numpy as np

from ebll_bench.detection.metrics import Figures
from ebll_bench.detection.scoring import StoreScorer
from ebll_bench.lessons import frames_of
from ebll_ros.engines.autotune.engine import REFERENCE, open_engine
from ebll_ros.errors import EbllError
from ebll_ros.evaluation.holdout import holdout_indices
from ebll_ros.evaluation.version_reports import stored_report
from ebll_ros.images.png import from_png, to_scene_jpeg
from ebll_ros.jobs.job import Request, Status
from ebll_ros.jobs.local import teach
from ebll_ros.masks.cutter import Cutter
from ebll_ros.masks.lesson import Scene, spread_out
from ebll_ros.progress import Progress, counted
from ebll_ros.settings.lessons import LessonSettings
from ebll_ros.settings.training import TrainingSettings
from ebll_ros.sources.folders.label_table import list_labelled
from ebll_ros.sources.folders.photos import Photo, read_photo
from ebll_ros.store.store import Store
from ebll_ros.store.version import pretrained_of
from ebll_ros.training.objects.learning import THOROUGH

_MASKED_LABELS = 10


class DetectionBenchmark:
    """The stores are made in `work`. Lessons that they hold already are not taught again."""

    def __init__(self, data: Path, work: Path, values: dict[str, Any], progress: Progress) -> None:
        self._data = data
        self._work = work
        self._values = values
        self._progress = progress
        if not (data / "train").is_dir():
            raise EbllError(f"{data} has no folder train/, with a folder for each label in it.")
        self._photos: defaultdict[str, list[Photo]] = defaultdict(list)
        for photo in list_labelled(data / "train").photos:
            self._photos[photo.annotation.label].append(photo)
        rng = np.random.default_rng(TrainingSettings.pick(values).seed)
        self._labels: list[str] = rng.permutation(sorted(self._photos)).tolist()
        self.refused: list[str] = []
        """The message of each lesson that failed."""

    def figures(self, lessons: int) -> Figures:
        parts = np.array_split(self._labels, min(lessons, len(self._labels)))
        groups = [each.tolist() for each in parts]
        store = self._taught("trained", groups)
        figures = StoreScorer(store, self._values, self._progress).figures(self._data, self._labels)
        report = stored_report(store.open_live()[0])
        if report.new_places and report.new_places.accuracy is not None:
            figures["report_new_places"] = report.new_places.accuracy
        if (self._data / "elsewhere").is_dir():
            singly = [[label] for label in self._labels]
            for name, taught in (("quick", groups), ("live", singly)):
                quick = self._taught(name, taught, quick_only=True, live=name == "live")
                found = StoreScorer(quick, self._values, self._progress).naming(
                    self._data / "elsewhere"
                )
                figures |= {f"{name}_{key}": found[key] for key in ("right", "best_guess")}
        if (self._data / "masks").is_dir():
            figures["mask_iou"] = self._mask_iou(store)
        return figures

    def alone(self, trials: int) -> Figures:
        """Each trial teaches one label to a new store. All others in test/ are then strangers."""
        named = []
        refused = []
        for trial, label in enumerate(self._labels[:trials], 1):
            scorer = StoreScorer(
                self._taught(f"alone-{trial}", [[label]]), self._values, self._progress
            )
            answers = list(scorer.answers(self._data / "test"))
            named += [answer.known for truth, answer in answers if truth == label]
            refused += [not answer.known for truth, answer in answers if truth != label]
        return {"alone_right": mean(named), "alone_refused": mean(refused)}

    def _taught(
        self, name: str, lessons: Sequence[list[str]], quick_only: bool = False, live: bool = False
    ) -> Store:
        """With `live`, each lesson has one label, whose photos stand in for a camera's frames."""
        store = Store(self._work / name)
        for number, labels in enumerate(lessons, 1):
            task = f"lesson {number} of {len(lessons)}"
            if store.exists() and task in store.open_live()[0].manifest.catalog.task_names():
                continue
            photos = (photo for label in labels for photo in self._photos[label])

            def show(status: Status, task: str = task) -> None:
                self._progress(f"{name}, {task}: {status.stage}", round(100 * status.progress), 100)

            request = Request(task, frames_of(photos), quick_only=quick_only)
            if live:
                request = replace(request, video=True, wanted=len(self._photos[labels[0]]))
            status = teach(store, request, self._values, listener=show)
            if status.error_code:
                self.refused.append(f"{name}, {task}: {status.message}")
        return store

    def _mask_iou(self, store: Store) -> float:
        """The masks are made again, since a lesson keeps none, and so only for some labels."""
        from ebll_ros.masks.segmenter import Segmenter

        model = store.open_live()[0].model
        engine = open_engine(store, model, REFERENCE)
        size = model.architecture.image_size
        segmenter = TrainingSettings.pick(self._values).segmenter
        segment = Segmenter(segmenter).candidates if segmenter else None
        cutter = Cutter(engine.run, size, pretrained_of(model), segment)
        overlaps = []
        labels = spread_out(self._labels, _MASKED_LABELS)
        for label in counted(labels, "scoring masks", len(labels), self._progress):
            paths = [photo.path for photo in self._photos[label]]
            held = holdout_indices(
                [0] * len(paths), LessonSettings.pick(self._values).holdout_frames
            )
            paths = spread_out(paths[: len(paths) - len(held)], THOROUGH.frames)
            scenes = [Scene(from_png(to_scene_jpeg(read_photo(path)))) for path in paths]
            masked, _ = cutter.mask(1, scenes)
            for index, path in enumerate(paths):
                true_file = self._data / "masks" / path.parent.name / f"{path.stem}.png"
                truth = read_photo(true_file)[..., 0] > 127
                mask = masked.masks[index] if masked else np.ones((1, 1))
                found = cv2.resize(mask.astype(np.float32), truth.shape[::-1]) > 0.5
                overlaps.append((found & truth).sum() / (found | truth).sum())
        return float(np.mean(overlaps))
