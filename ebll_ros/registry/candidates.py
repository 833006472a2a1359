"""Builds the content of the next version from the staged one. Nothing here judges or commits."""

import time
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import replace
from typing import Any, TypeVar

import numpy as np

from ebll_ros.errors import EbllError
from ebll_ros.evaluation.evaluator import Evaluator
from ebll_ros.images.frame import ELSEWHERE
from ebll_ros.images.png import to_png
from ebll_ros.progress import Progress
from ebll_ros.readout.memory import LabelMemory
from ebll_ros.readout.negatives import merged_negatives, overruled
from ebll_ros.readout.origins import origin_of
from ebll_ros.readout.readout import OBJECT, PICTURE
from ebll_ros.readout.statistics import BACKGROUND, ClassStatistics
from ebll_ros.registry.patching import stored_with_patches
from ebll_ros.registry.quick_objects import QuickObjectLearner
from ebll_ros.settings.serving import DecisionSettings
from ebll_ros.store.blobs import StoredArrays
from ebll_ros.store.catalog import Catalog
from ebll_ros.store.contents import Contents
from ebll_ros.store.files import DamagedError
from ebll_ros.store.fleet_record import read_fleet_record
from ebll_ros.store.history import History, taught_in, with_history, with_lesson
from ebll_ros.store.manifest import (
    LessonRecord,
    Manifest,
    Pointer,
    QuickLesson,
    Sample,
    StoredObjects,
)
from ebll_ros.store.model_state import Arrays, ModelState, is_finite
from ebll_ros.store.spool import CaptureBatch, Spool, SpooledFrame, lesson_frames, running_jobs
from ebll_ros.store.store import Store
from ebll_ros.store.stored_memory import put_memory, read_memory
from ebll_ros.store.version import (
    Version,
    model_of,
)
from ebll_ros.training.objects.locator_schedule import adapted_locator
from ebll_ros.training.update import Update

Learned = TypeVar("Learned", Manifest, QuickLesson)

DIVERGED = "Training diverged: its weights are not finite."
_FRAMES_AT_A_TIME = 2048
_MOST_ENDED_LESSONS = 16


class Candidates:
    """Each method returns a changed copy of a manifest, and writes the blobs that it names.

    While a job runs, its lesson's statistics are kept apart in `Manifest.lessons`, so that its
    training can replace them. If it ends without training, they stay apart until the next trained
    version, or until there are many such lessons. Adding them to the rest writes megabytes, which
    every robot of a fleet would have to fetch before it could use a quick version.
    """

    def __init__(self, store: Store, evaluator: Evaluator) -> None:
        self._store = store
        self._blobs = store.blobs
        self._evaluator = evaluator
        self.quick_objects = QuickObjectLearner(evaluator)

    def quick(
        self, base: Manifest, spool: Spool, progress: Progress, left_out: Collection[str] = ()
    ) -> tuple[Manifest, list[str]]:
        """Add a job's newest batch of frames to the statistics. The network stays as it is.

        It also gives advice on the lesson. The labels that are `left_out` are not learned.
        """
        base = self._settled(with_history(base, self._blobs), _MOST_ENDED_LESSONS)
        model = model_of(base, self._blobs)
        task = spool.spec().task
        batch = max(spool.batches(), default=0)
        captured = CaptureBatch.read(spool.batch_file(batch))
        names = {
            x: now for x, now in captured.names_now(base.catalog).items() if now not in left_out
        }
        earlier = base.lessons.get(spool.job)
        # A task that is named after its label is renamed with it, which may have happened since.
        if earlier and earlier.task in base.catalog.tasks:
            task = base.catalog.tasks[earlier.task].name
        elif task not in base.catalog.task_names():
            task = names.get(task, task)
        catalog = base.catalog.taught(task, list(names.values()))
        ids = {name: label for label, name in catalog.labels.items()}
        labels = {"": BACKGROUND} | {old: ids[new] for old, new in names.items()}

        taught, taught_labels = lesson_frames(spool, {batch: labels}, catalog)
        memory = self._pictures(model, spool, taught, taught_labels, progress)
        found = self.quick_objects.learn_newest(model, spool, taught, taught_labels, progress)
        memory += found.memory
        if model.memory.negatives.keys() & set(memory.object_labels):
            base = self._overruling(base, model, memory, spool.job)
            earlier = base.lessons.get(spool.job)
        if earlier:
            memory = read_memory(self._blobs, [earlier]) + memory
        lesson = QuickLesson(
            task=catalog.task_id(task),
            takes=(earlier.takes if earlier else {}) | {batch: labels},
            **put_memory(self._blobs, memory),
        )
        samples = (
            Sample(
                image=self._blobs.put(spool.images.get(frame.image)),
                task=lesson.task,
                label=labels[frame.label],
                condition=frame.condition,
                lesson=spool.job,
            )
            for frame in captured.entries
            if frame.held and frame.label in labels
        )
        draft = _changed(
            base,
            catalog=catalog,
            calibrated=True,
            lessons=base.lessons | {spool.job: lesson},
            history=_with_taught(base, spool.job, lesson.task, memory),
            holdout=(*base.holdout, *samples),
        )
        if found.locator:
            draft = _changed(draft, locator=self._blobs.put_arrays(found.locator))
        elif found.memory.cells:
            draft = self._locating(draft, found.memory.cells)
        return draft, found.warnings(catalog)

    def trained(self, base: Manifest, job: str, update: Update, progress: Progress) -> Manifest:
        """Put a job's training in place of its quick lesson.

        `base` already holds whatever was renamed or forgotten during the training. The lessons
        of other running jobs are embedded again, with the new network.
        """
        if job not in base.lessons:
            raise EbllError(f"Version {base.number} has no lesson of job {job} to train.")
        if not update.fits(base):
            raise EbllError("The training started from a network that has been replaced since.")
        while True:
            running = running_jobs(self._store, base)
            try:
                return self._trained(base, job, update, running - {job}, progress)
            except DamagedError:
                # If another job was cancelled meanwhile, its frames are gone but not damaged.
                if running == running_jobs(self._store, base):
                    raise

    def _trained(
        self, base: Manifest, job: str, update: Update, others: set[str], progress: Progress
    ) -> Manifest:
        before = Contents.of(base, self._blobs, without={job, *others})
        own = update.lesson.keeping(base.catalog.labels)
        if not is_finite(replace(before.model, parts=update.parts, memory=own)):
            raise EbllError(DIVERGED)
        learned = replace(update, lesson=own.attributed_to(job, update.moments)).apply(before.model)
        if not is_finite(learned):
            raise EbllError(DIVERGED)
        task = base.lessons[job].task
        elsewhere = (
            Sample(
                image=self._blobs.put(to_png(pixels)),
                task=task,
                label=label,
                condition=(ELSEWHERE,),
                lesson=job,
            )
            for label, pixels in update.elsewhere
            if label in base.catalog.labels
        )
        history = _with_taught(_changed(base, history=before.history), job, task, own)
        after = Contents(learned, (*before.holdout, *elsewhere), history)
        has_robots = bool(read_fleet_record(self._store).robots)
        stored = stored_with_patches if has_robots else Contents.stored_as
        candidate = stored(after, base, self._blobs)
        model, lessons = model_of(candidate, self._blobs), {}
        # The locator has yet to see the objects of lessons that came during its training.
        unseen = learned.memory.cells.keys() - update.located
        for other in others:
            spool, lesson = Spool(self._store, other), base.lessons[other]
            frames, labels = lesson_frames(spool, lesson.takes, base.catalog)
            memory = self._pictures(model, spool, frames, labels, progress)
            memory += self.quick_objects.learn(model, spool, frames, labels, progress).memory
            unseen.update(memory.cells)
            lessons[other] = lesson.model_copy(update=put_memory(self._blobs, memory))
        return self._locating(_changed(candidate, lessons=lessons), unseen)

    def _locating(self, draft: Manifest, labels: Collection[int]) -> Manifest:
        """The draft, with a locator that has been adapted to find `labels` too, if it needs one."""
        objects = read_memory(self._blobs, [draft, *draft.lessons.values()], [OBJECT])
        if not objects.object_labels:
            return _changed(draft, locator=None)
        if not labels:
            return draft
        start = StoredArrays(self._blobs, draft.locator) if draft.locator else None
        locator = adapted_locator(start, objects.cells, labels)
        return _changed(draft, locator=self._blobs.put_arrays(locator))

    def forgotten(self, base: Manifest, name: str) -> Manifest:
        return self.keeping(base, base.catalog.without(base.catalog.label_id(name)))

    def keeping(self, base: Manifest, catalog: Catalog) -> Manifest:
        """Remove all that belongs to the labels and the tasks that `catalog` lacks."""
        if catalog == base.catalog:
            return self._locating(base, ())
        contents = Contents.of(base, self._blobs, without=running_jobs(self._store, base))
        draft = contents.keeping(catalog).stored_as(base, self._blobs)
        lessons = {
            job: lesson.model_copy(update=self._keeping(lesson, catalog.labels))
            for job, lesson in draft.lessons.items()
        }
        return self._locating(_changed(draft, lessons=lessons), ())

    def rejecting(self, base: Manifest, negatives: Mapping[int, Arrays]) -> Manifest:
        """With more negative examples. They go with the settled labels, which no job replaces."""
        objects = base.objects
        if objects is None:
            dimension = model_of(base, self._blobs).memory.statistics[OBJECT].dimension
            empty = ClassStatistics.empty(dimension).to_compact_arrays()
            objects = StoredObjects(statistics=self._blobs.put_arrays(empty), cells={})
        known = read_memory(self._blobs, [base], []).negatives
        return _changed(base, objects=self._holding(objects, merged_negatives(known, negatives)))

    def _overruling(
        self, base: Manifest, model: ModelState, lesson: LabelMemory, job: str
    ) -> Manifest:
        """A thing that was rejected as a label may be taught as that label after all."""
        similarity = self._evaluator.decoder(model, DecisionSettings()).judge.similarity
        shown = lesson.statistics[OBJECT]
        return self.with_negatives(base, lambda x: overruled(x, shown, origin_of(job), similarity))

    def with_negatives(
        self, base: Manifest, change: Callable[[Mapping[int, Arrays]], Mapping[int, Arrays]]
    ) -> Manifest:
        """Change the negative examples of the settled labels, and those of each quick lesson."""

        def changed(record: Learned) -> Learned:
            if not record.objects:
                return record
            negatives = change(read_memory(self._blobs, [record], []).negatives)
            return record.model_copy(update={"objects": self._holding(record.objects, negatives)})

        return _changed(changed(base), lessons={job: changed(x) for job, x in base.lessons.items()})

    def _holding(self, objects: StoredObjects, negatives: Mapping[int, Arrays]) -> StoredObjects:
        digests = {label: self._blobs.put_arrays(each) for label, each in negatives.items()}
        return objects.model_copy(update={"negatives": digests})

    def _settled(self, base: Manifest, fewest: int) -> Manifest:
        """Add the lessons of jobs that have ended to the rest, if there are at least `fewest`."""
        running = running_jobs(self._store, base)
        if len(base.lessons) - len(running) < fewest:
            return base
        return Contents.of(base, self._blobs, without=running).stored_as(base, self._blobs)

    def _pictures(
        self,
        model: ModelState,
        spool: Spool,
        frames: Sequence[SpooledFrame],
        labels: Sequence[int],
        progress: Progress,
    ) -> LabelMemory:
        """What the whole-picture readout learns from `frames`."""
        statistics = ClassStatistics.empty(model.statistics.dimension)
        for start in range(0, len(frames), _FRAMES_AT_A_TIME):
            rows = slice(start, start + _FRAMES_AT_A_TIME)
            images = [frame.image for frame in frames[rows]]
            features = self._evaluator.features(model, spool.images, images, progress)
            more = ClassStatistics.of(features, np.array(labels[rows]))
            statistics = statistics + more if start else more
        return LabelMemory({PICTURE: statistics})

    def _keeping(self, learned: QuickLesson, labels: Collection[int]) -> dict[str, Any]:
        """The fields of `learned` that change when all other labels are dropped."""
        return put_memory(self._blobs, read_memory(self._blobs, [learned]).keeping(labels))


def with_unused_ids(base: Version, pointer: Pointer) -> Manifest:
    """The manifest of `base`, set to give new labels IDs that no rolled-back version has used."""
    ids = {"next_label": pointer.next_label, "next_task": pointer.next_task}
    return _changed(base.manifest, catalog=base.manifest.catalog.model_copy(update=ids))


def _with_taught(base: Manifest, job: str, task: int, memory: LabelMemory) -> History:
    lesson = LessonRecord(id=job, created=time.time(), task=task, taught=taught_in(memory))
    return with_lesson(base.history, lesson)


def _changed(base: Manifest, **changes: Any) -> Manifest:
    return base.model_copy(update=changes)
