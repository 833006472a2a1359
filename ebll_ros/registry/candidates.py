"""The next version's content, from the last one's. Nothing here judges or commits."""

from collections.abc import Collection, Sequence
from typing import Any

import numpy as np

from ebll_ros.errors import EbllError
from ebll_ros.evaluation.evaluator import Evaluator
from ebll_ros.readout.statistics import BACKGROUND, ClassStatistics
from ebll_ros.store.manifest import Manifest, QuickLesson, Sample
from ebll_ros.store.model_state import NETWORK_PREFIX, ModelState, is_finite
from ebll_ros.store.spool import Entry, Spool, lesson_frames, running_jobs
from ebll_ros.store.store import Store
from ebll_ros.store.version import model_of, read_statistics
from ebll_ros.training.update import Update

_CHUNK = 512


class Candidates:
    """Each method returns a changed copy of a manifest, whose blobs it has written."""

    def __init__(self, store: Store, evaluator: Evaluator) -> None:
        self._store = store
        self._blobs = store.blobs
        self._evaluator = evaluator

    def quick(self, base: Manifest, spool: Spool) -> Manifest:
        """With a job's newest take added to the statistics, and the network untouched."""
        running = running_jobs(self._store, base)
        model = model_of(base, self._blobs, without=running)
        task, take = spool.order().task, spool.takes()[-1]
        entries = spool.entries([take])
        names = list(dict.fromkeys(entry.label for entry in entries if entry.label))
        catalog = base.catalog.taught(task, names)
        ids = {name: label for label, name in catalog.labels.items()}
        labels = {"": BACKGROUND} | {name: ids[name] for name in names}
        earlier = base.lessons.get(spool.job)
        added = self._embedded(model, spool, *lesson_frames(spool, {take: labels}, catalog))
        if earlier:
            added += read_statistics(self._blobs, earlier.statistics)
        lesson = QuickLesson(
            task=catalog.task_id(task),
            takes=(earlier.takes if earlier else {}) | {take: labels},
            statistics=self._put(added),
        )
        samples = (
            Sample(
                image=self._blobs.put(spool.images.get(entry.image)),
                task=lesson.task,
                label=labels[entry.label],
                condition=entry.condition,
            )
            for entry in entries
            if entry.held
        )
        return _changed(
            base,
            catalog=catalog,
            statistics=self._put(model.statistics),
            lessons={job: base.lessons[job] for job in running} | {spool.job: lesson},
            holdout=(*base.holdout, *samples),
        )

    def trained(self, base: Manifest, job: str, update: Update) -> Manifest:
        """With a job's training in place of its quick lesson.

        `base` already has any later rename or forgetting. Later quick lessons are embedded again.
        """
        running = running_jobs(self._store, base)
        learned = update.apply(model_of(base, self._blobs, without={*running, job}))
        if not is_finite(learned):
            raise EbllError("Training diverged: its weights are not finite.")
        parts = {name: self._blobs.put_arrays(arrays) for name, arrays in learned.parts.items()}
        candidate = _changed(
            base, parts=parts, statistics=self._put(learned.statistics), lessons={}
        )
        model = model_of(candidate, self._blobs)
        lessons = {}
        for other in running - {job}:
            spool, lesson = Spool(self._store, other), base.lessons[other]
            frames = lesson_frames(spool, lesson.takes, base.catalog)
            statistics = self._put(self._embedded(model, spool, *frames))
            lessons[other] = lesson.model_copy(update={"statistics": statistics})
        return _changed(candidate, lessons=lessons)

    def renamed(self, base: Manifest, old: str, new: str) -> Manifest:
        return _changed(base, catalog=base.catalog.renamed(old, new))

    def forgotten(self, base: Manifest, name: str) -> Manifest:
        catalog = base.catalog.without(base.catalog.label_id(name))
        kept = {BACKGROUND, *catalog.labels}
        gone = tuple(f".{task}" for task in base.catalog.tasks.keys() - catalog.tasks.keys())
        return _changed(
            base,
            catalog=catalog,
            parts={
                name: digest
                for name, digest in base.parts.items()
                if name.startswith(NETWORK_PREFIX) or not name.endswith(gone)
            },
            statistics=self._keeping(base.statistics, kept),
            lessons={
                job: lesson.model_copy(
                    update={"statistics": self._keeping(lesson.statistics, kept)}
                )
                for job, lesson in base.lessons.items()
            },
            holdout=tuple(
                each for each in base.holdout if each.label in kept and each.task in catalog.tasks
            ),
        )

    def _embedded(
        self, model: ModelState, spool: Spool, entries: Sequence[Entry], labels: Sequence[int]
    ) -> ClassStatistics:
        statistics = ClassStatistics.empty(model.statistics.dimension)
        for start in range(0, len(entries), _CHUNK):
            images = [entry.image for entry in entries[start : start + _CHUNK]]
            features = self._evaluator.features(model, spool.images, images, start, len(entries))
            statistics += ClassStatistics.of(features, np.array(labels[start : start + _CHUNK]))
        return statistics

    def _keeping(self, digest: str, labels: Collection[int]) -> str:
        return self._put(read_statistics(self._blobs, digest).keeping(labels))

    def _put(self, statistics: ClassStatistics) -> str:
        return self._blobs.put_arrays(statistics.to_arrays())


def _changed(base: Manifest, **changes: Any) -> Manifest:
    return base.model_copy(update=changes)
