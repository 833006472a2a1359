"""A version's model with its holdout and its lessons, as one value that undo and merge work on."""

from __future__ import annotations

from collections.abc import Collection
from contextlib import suppress
from dataclasses import replace
from functools import reduce
from typing import NamedTuple

from ebll_ros.masks.cutouts import packed, unpacked
from ebll_ros.readout.adapter import CellMoments
from ebll_ros.readout.contributions import Key
from ebll_ros.readout.memory import LabelMemory
from ebll_ros.readout.origins import UNRECORDED, origin_of
from ebll_ros.readout.readout import PICTURE, ReadoutKind
from ebll_ros.readout.statistics import BACKGROUND
from ebll_ros.store.blobs import Blobs
from ebll_ros.store.catalog import Catalog
from ebll_ros.store.files import DamagedError
from ebll_ros.store.history import History, keys_of, of_labels, with_history, without_keys
from ebll_ros.store.label_parts import CUTOUTS, label_part
from ebll_ros.store.manifest import Manifest, Sample
from ebll_ros.store.model_state import ModelState
from ebll_ros.store.stored_memory import attributed_memory
from ebll_ros.store.version import holding, model_with

_SAME_FRAMES = 0.02


class Contents(NamedTuple):
    """The model's memory has its contributions. It lacks the quick lessons of `left_out`."""

    model: ModelState
    holdout: tuple[Sample, ...]
    history: History
    left_out: frozenset[str] = frozenset()

    @classmethod
    def of(cls, manifest: Manifest, blobs: Blobs, without: Collection[str] = ()) -> Contents:
        """`without` are job IDs, as for `model_of`. The holdout and the history keep those."""
        manifest = with_history(manifest, blobs)
        model = model_with(attributed_memory(blobs, manifest, without), manifest, blobs)
        return cls(model, manifest.holdout, manifest.history, frozenset(without))

    def stored_as(self, manifest: Manifest, blobs: Blobs) -> Manifest:
        """A copy of `manifest` with these contents, and the quick lessons that they lack."""
        lessons = {job: each for job, each in manifest.lessons.items() if job in self.left_out}
        changes: dict[str, object] = {
            "holdout": self.holdout,
            "history": self.history,
            "lessons": lessons,
        }
        if lessons and not self.model.locator:
            changes["locator"] = manifest.locator
        return holding(manifest, self.model, blobs).model_copy(update=changes)

    def keeping(self, catalog: Catalog) -> Contents:
        """Forget the labels and tasks that `catalog` lacks."""
        kept = {BACKGROUND, *catalog.labels}
        return self._replace(
            model=self.model.keeping(catalog),
            holdout=tuple(x for x in self.holdout if x.label in kept and x.task in catalog.tasks),
            history=of_labels(self.history, kept),
        )

    def without_lessons(self, removed: Collection[Key]) -> Contents:
        """None of them may be `inseparable`. The catalog stays as it is."""
        history = without_keys(self.history, removed)
        summed = [each for each in self.history if each.id not in self.left_out]
        shown = keys_of(each for each in summed if each.kind != "reject").intersection(removed)
        before = self.model.memory
        apart = {each.key for each in before.contributions.get(PICTURE, ())}
        remainders = {label for _, label in shown - apart}
        memory = before.without_contributions(shown, remainders)
        in_scenes = {
            each.label
            for lesson in history
            for each in lesson.taught
            if each.in_scenes and lesson.id not in self.left_out
        }
        memory = replace(memory, in_scenes=memory.in_scenes & in_scenes)
        for lesson in self.history:
            labels = [each.label for each in lesson.taught if (lesson.id, each.label) in removed]
            if labels and lesson.kind == "earlier":
                memory = memory.without_origin(UNRECORDED, labels)
            elif labels:
                is_whole = len(labels) == len(lesson.taught)
                memory = memory.without_origin(origin_of(lesson.id), None if is_whole else labels)
        model = replace(self.model, memory=memory)
        for label in {label for _, label in shown}:
            origins = {origin_of(lesson) for lesson, each in shown if each == label}
            model = _without_cutouts(model, label, origins)
            for kind in memory.statistics:
                model = _with_remaining_moments(model, before, kind, label, label in remainders)
        holdout = tuple(each for each in self.holdout if (each.lesson, each.label) not in removed)
        return self._replace(model=model, holdout=holdout, history=history)


def _without_cutouts(model: ModelState, label: int, origins: Collection[int]) -> ModelState:
    name = label_part(label, CUTOUTS)
    with suppress(KeyError, DamagedError):
        if kept := [each for each in unpacked(model.parts[name]) if each.origin not in origins]:
            return replace(model, parts={**model.parts, name: packed(kept)})
    return _without_part(model, name)


def _without_part(model: ModelState, name: str) -> ModelState:
    return replace(model, parts={key: part for key, part in model.parts.items() if key != name})


def _with_remaining_moments(
    model: ModelState, before: LabelMemory, kind: ReadoutKind, label: int, lost_remainder: bool
) -> ModelState:
    """For a label that has lost some of the lessons that it had `before`."""
    name = label_part(label, kind.moments_part)
    if name not in model.parts:
        return model
    kept = [each for each in model.memory.contributions.get(kind, ()) if each.label == label]
    groups = [CellMoments.from_arrays(each.moments) for each in kept if each.moments]
    statistics = model.memory.statistics[kind]
    frames = float(statistics.counts[statistics.labels == label].sum())
    if not lost_remainder and frames > (1 + _SAME_FRAMES) * sum(each.frames for each in kept):
        known = (x for x in before.contributions.get(kind, ()) if x.label == label and x.moments)
        total = CellMoments.from_arrays(model.parts[name])
        groups += filter(None, [total.less([CellMoments.from_arrays(x.moments) for x in known])])
    if not groups:
        return _without_part(model, name)
    moments = reduce(CellMoments.merged, groups)
    model = replace(model, parts={**model.parts, name: moments.to_arrays()})
    if not model.adapter(kind).units or abs(moments.frames - frames) > _SAME_FRAMES * frames:
        return model
    # In units that were added later, the lessons' means are estimates, and the moments are exact.
    readout = model.readout(kind)
    mean = statistics.mean(label).copy()
    mean[readout.unit_columns] = moments.expected(readout.adapter)
    return replace(model, memory=model.memory.with_mean(kind, label, mean))
