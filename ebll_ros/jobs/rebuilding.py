"""Learns a version's labels afresh from their cut-outs, in a new store, for an import."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from itertools import cycle, islice
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from ebll_ros.errors import EbllError
from ebll_ros.evaluation.evaluator import Evaluator, check_frames
from ebll_ros.evaluation.gate import ADVICE, Verdict, judge
from ebll_ros.images.boxes import in_pixels
from ebll_ros.images.frame import Annotation, Frame, MarkedObject
from ebll_ros.images.png import from_png, to_png
from ebll_ros.images.preprocess import crop, fit
from ebll_ros.images.scenery import dead_leaves
from ebll_ros.jobs.job import Request, Status
from ebll_ros.jobs.local import teach
from ebll_ros.masks.cutouts import PlacedCutout, packed
from ebll_ros.progress import Progress
from ebll_ros.readout.cell_samples import merged_cells
from ebll_ros.readout.origins import origin_of
from ebll_ros.readout.statistics import BACKGROUND
from ebll_ros.settings.gate import GateSettings
from ebll_ros.settings.serving import DecisionSettings
from ebll_ros.store.archive import write_archive
from ebll_ros.store.contents import Contents
from ebll_ros.store.kept_cutouts import kept_cutouts
from ebll_ros.store.label_parts import CUTOUTS, label_part
from ebll_ros.store.manifest import Manifest, Sample
from ebll_ros.store.model_state import ModelState
from ebll_ros.store.store import Store
from ebll_ros.store.version import Version, backbone_parts, model_of
from ebll_ros.training.objects.locator_schedule import trained_locator

_FRAMES = 40
"""Of each label in each task."""
_FRAME_PIXELS = 384 * 288
_TEACHING = {
    "method": "ebll-rehearsal",
    "find_objects": True,
    "segmenter": "",
    "holdout_frames": 0,
    "gate_tolerance": 1,
    "promotion": "auto",
}
"""The masks are known, and the result is judged on the old version's real holdout."""


class Rebuild:
    """Of a `version` of `store`, which is only read. `folder` is empty, and takes the new store.

    `values` are settings by name. For the backbone's, those of `store` are the defaults.
    """

    def __init__(
        self, store: Store, version: Version, values: dict[str, Any], folder: Path
    ) -> None:
        self._source, self._version, self._store = store, version, Store(folder / "store")
        self._cutouts = kept_cutouts(version.model)
        if not self._cutouts:
            raise EbllError(
                f"No label of {store.path} has cut-outs. Only the method ebll-rehearsal keeps them."
            )
        founding = dict(version.manifest.founding)
        if values.get("backbone", founding.get("backbone")) != founding.get("backbone"):
            founding.pop("weights", None)
        self._values = founding | values
        labels = version.manifest.catalog.labels
        self.others = [name for label, name in labels.items() if label not in self._cutouts]
        """The labels that have no cut-outs, and that the result will lack."""
        self.notes: list[str] = []
        self._origins: dict[int, int] = {}
        """For the origin of each cut-out, that of the lesson which has taken its place."""

    def run(self, file: Path, progress: Progress, listener: Callable[[Status], None]) -> Verdict:
        """Write the result to `file`. The gate's verdict compares it with the old version."""
        for task, cutouts in self._lessons():
            names, rng = self._version.manifest.catalog.labels, np.random.default_rng(0)
            frames = (
                _frame(each, names[label], rng)
                for label, own in cutouts.items()
                for each in islice(cycle(own), _FRAMES)
            )
            request = Request(task, frames, distinct=True)
            status = teach(self._store, request, self._values | _TEACHING, progress, listener)
            if status.error_code or not status.trained_version:
                raise EbllError(f"The task {task!r} could not be learned again. {status.message}")
            lesson = origin_of(status.job_id)
            self._origins = {
                x.origin: lesson for own in cutouts.values() for x in own
            } | self._origins
        manifest, old_samples = self._completed(progress)
        write_archive(manifest, self._store.blobs, file)
        settings, catalog = DecisionSettings.pick(self._values), self._version.manifest.catalog
        before = Evaluator(self._source).outcomes(
            self._version.model, settings, old_samples, catalog, progress
        )
        after = Evaluator(self._store).outcomes(
            model_of(manifest, self._store.blobs),
            settings,
            manifest.holdout,
            manifest.catalog,
            progress,
        )
        verdict = judge(
            before, after, [False] * len(after), "merge", GateSettings.pick(self._values)
        )
        return verdict._replace(reason=verdict.reason.removesuffix(ADVICE["merge"]).strip())

    def _lessons(self) -> Iterator[tuple[str, dict[int, Sequence[PlacedCutout]]]]:
        """Each task, with those cut-outs of its labels that it gave, or failing that, any."""
        manifest = self._version.manifest
        for key, task in manifest.catalog.tasks.items():
            origins = {origin_of(each.id) for each in manifest.history if each.task == key}
            cutouts = {
                label: [each for each in own if each.origin in origins] or own
                for label, own in self._cutouts.items()
                if label in task.labels
            }
            if cutouts:
                yield task.name, cutouts

    def _completed(self, progress: Progress) -> tuple[Manifest, list[Sample]]:
        """The new version with what it takes over, and the old holdout's samples among that."""
        old, blobs = self._version.manifest, self._store.blobs
        base = self._store.open_live()[0].manifest
        contents, catalog = Contents.of(base, blobs), base.catalog
        ids = {label: catalog.label_id(old.catalog.labels[label]) for label in self._cutouts}
        ids[BACKGROUND] = BACKGROUND
        # The originals, since each round of pasting and compressing would blur them.
        parts = dict(contents.model.parts)
        for label, own in self._cutouts.items():
            again = [each._replace(origin=self._origins.get(each.origin, 0)) for each in own]
            parts[label_part(ids[label], CUTOUTS)] = packed(again)
        model = self._with_scenery(replace(contents.model, parts=parts), ids, progress)

        lost = set().union(*check_frames(self._source.blobs, old.holdout))
        lessons = {each.task: each.id for each in contents.history}
        tasks = {task.name: key for key, task in catalog.tasks.items()}
        samples = [each for each in old.holdout if each.label in ids and each.image not in lost]
        holdout = []
        for each in samples:
            # The background's own task has no cut-outs, so its frames join another.
            task = tasks.get(old.catalog.tasks[each.task].name, min(catalog.tasks))
            pixels = fit(from_png(self._source.blobs.get(each.image)), base.architecture.image_size)
            changes = {"task": task, "label": ids[each.label], "lesson": lessons[task]}
            holdout.append(each.model_copy(update={"image": blobs.put(to_png(pixels)), **changes}))
        manifest = Contents(model, tuple(holdout), contents.history).stored_as(base, blobs)
        return manifest.model_copy(update={"pixel_range": old.pixel_range}), samples

    def _with_scenery(
        self, model: ModelState, ids: dict[int, int], progress: Progress
    ) -> ModelState:
        """The real scenery and the rejections are kept as cells, which suit only one backbone."""
        old = self._version.model
        if old.statistics.frames(BACKGROUND):
            self.notes.append("Background lessons keep no pictures, so teach those again.")
        early = [
            {x: digest for x, digest in backbone_parts(each).items() if x != _last_stage(each)}
            for each in (old, model)
        ]
        if old.architecture != model.architecture or early[0] != early[1]:
            if old.memory.negatives:
                self.notes.append("Rejections do not carry over to another network. Repeat any.")
            return model
        scenery = {label: own for label, own in old.memory.cells.items() if label == BACKGROUND}
        negatives = {ids[x]: own for x, own in old.memory.negatives.items() if x in ids}
        cells = merged_cells(scenery, model.memory.cells)
        memory = replace(model.memory, cells=cells, negatives=negatives)
        return replace(model, memory=memory, locator=trained_locator(cells, {}, progress))


def _last_stage(model: ModelState) -> str:
    return max(backbone_parts(model), key=lambda name: int(name.rpartition(".")[2]))


def _frame(cutout: PlacedCutout, label: str, rng: np.random.Generator) -> Frame:
    """The cut-out in its own place, over drawn scenery or a plain one."""
    size = cutout.frame_size(_FRAME_PIXELS)
    scenery = np.asarray(cv2.resize(dead_leaves(max(size), rng), size), np.uint8)
    if rng.random() < 0.5:
        scenery[:] = rng.integers(40, 200)
    pixels, mask = cutout.over(scenery)
    box = in_pixels(cutout.box, *size)
    outline = crop(mask.astype(np.uint8), box) > 0
    return Frame(pixels, "cut-out", Annotation(label), marked=MarkedObject(box, outline))
