"""The lessons that a version holds: to list them, undo one, and count each once in a merge."""

from collections import defaultdict
from collections.abc import Collection, Iterable

from ebll_ros.readout.contributions import Key
from ebll_ros.readout.memory import LabelMemory
from ebll_ros.readout.readout import PICTURE
from ebll_ros.readout.statistics import BACKGROUND
from ebll_ros.store.blobs import Blobs
from ebll_ros.store.catalog import Catalog, Task
from ebll_ros.store.files import digest_of
from ebll_ros.store.manifest import LessonRecord, Manifest, Sample, Taught
from ebll_ros.store.stored_memory import read_contributions, read_memory

History = tuple[LessonRecord, ...]
"""Oldest first."""

ID_LENGTH = 12


def taught_in(memory: LabelMemory) -> tuple[Taught, ...]:
    """From the memory of one lesson, in the store in which it was taught."""
    statistics = memory.statistics[PICTURE]
    return tuple(
        Taught(label=x, first_id=x, frames=statistics.frames(x), in_scenes=x in memory.in_scenes)
        for x in statistics.labels.tolist()
    )


def with_lesson(history: History, lesson: LessonRecord) -> History:
    """One that is there already keeps its place and its time."""
    if all(each.id != lesson.id for each in history):
        return (*history, lesson)
    taught = {"taught": lesson.taught}
    return tuple(x.model_copy(update=taught) if x.id == lesson.id else x for x in history)


def keys_of(history: Iterable[LessonRecord]) -> set[Key]:
    return {(lesson.id, each.label) for lesson in history for each in lesson.taught}


def without_keys(history: History, removed: Collection[Key]) -> History:
    """A lesson goes with the last of its labels."""
    kept = ((x, tuple(y for y in x.taught if (x.id, y.label) not in removed)) for x in history)
    return tuple(lesson.model_copy(update={"taught": taught}) for lesson, taught in kept if taught)


def of_labels(history: History, labels: Collection[int]) -> History:
    """The background stays."""
    kept = {BACKGROUND, *labels}
    return without_keys(history, {key for key in keys_of(history) if key[1] not in kept})


def lessons_by_label(history: History) -> dict[int, set[str]]:
    """The IDs of the lessons that showed each label. A rejection shows none."""
    lessons = defaultdict(set)
    for lesson, label in keys_of(each for each in history if each.kind != "reject"):
        lessons[label].add(lesson)
    return lessons


def catalog_of(history: History, catalog: Catalog) -> Catalog:
    """`catalog`, less the labels and the tasks that no lesson of `history` taught."""
    lessons = [each for each in history if each.kind != "reject"]
    pairs = {(lesson.task, each.label) for lesson in lessons for each in lesson.taught}
    # An earlier release did not record which of a label's tasks gave it which frames.
    in_any_task = {x.label for lesson in lessons if lesson.kind == "earlier" for x in lesson.taught}
    tasks = {}
    for key, task in catalog.tasks.items():
        labels = tuple(x for x in task.labels if (key, x) in pairs or x in in_any_task)
        if labels or (key, BACKGROUND) in pairs or (BACKGROUND in in_any_task and not task.labels):
            tasks[key] = Task(name=task.name, labels=labels)
    taught = {label for _, label in pairs}
    names = {label: name for label, name in catalog.labels.items() if label in taught}
    return catalog.model_copy(update={"labels": names, "tasks": tasks})


def inseparable(removed: Collection[Key], summed: History, apart: Collection[Key]) -> set[int]:
    """The labels from whose sum the `removed` cannot be taken out, given what is kept `apart`."""
    labels = set()
    for label, lessons in lessons_by_label(summed).items():
        remainder = {(lesson, label) for lesson in lessons}.difference(apart)
        if 0 < len(remainder.intersection(removed)) < len(remainder):
            labels.add(label)
    return labels


def summed_lessons(manifest: Manifest) -> History:
    """All but the quick lessons, which are stored separately."""
    return tuple(each for each in manifest.history if each.id not in manifest.lessons)


def cannot_undo(manifest: Manifest, blobs: Blobs) -> set[str]:
    """The IDs of the lessons that are no longer kept apart from others of the same label."""
    lessons = lessons_by_label(summed_lessons(manifest))
    shared = {label: ids for label, ids in lessons.items() if len(ids) > 1}
    apart = {x.key for x in read_contributions(blobs, manifest).get(PICTURE, ())} if shared else ()
    remainders = ({x for x in ids if (x, label) not in apart} for label, ids in shared.items())
    return {lesson for ids in remainders if len(ids) > 1 for lesson in ids}


def with_history(manifest: Manifest, blobs: Blobs) -> Manifest:
    """With records for what an earlier release taught: one for each label and each quick lesson."""
    recorded = {each.id for each in manifest.history}
    quick = {job: each for job, each in manifest.lessons.items() if job not in recorded}
    known = lessons_by_label(manifest.history).keys()
    if not quick and manifest.catalog.labels.keys() <= known:
        return manifest
    memory = read_memory(blobs, [manifest], [PICTURE])
    first_tasks = {
        label: key
        for key, task in reversed(manifest.catalog.tasks.items())
        for label in task.labels or [BACKGROUND]
    }
    records, earlier = [], {}
    for each in (x for x in taught_in(memory) if x.label not in known):
        # Every copy of the store arrives at this ID, whatever it calls the label.
        lesson = digest_of(memory.statistics[PICTURE].mean(each.label).tobytes())[:ID_LENGTH]
        earlier[each.label] = lesson
        records.append(
            LessonRecord(
                id=lesson,
                kind="earlier",
                task=first_tasks.get(each.label, 0),
                taught=(each.model_copy(update={"first_id": 0}),),
            )
        )
    jobs: dict[tuple[int, int], str] = {}
    for job, stored in quick.items():
        taught = taught_in(read_memory(blobs, [stored], [PICTURE]))
        jobs |= {(stored.task, each.label): job for each in taught}
        records.append(LessonRecord(id=job, task=stored.task, taught=taught))

    def attributed(sample: Sample) -> Sample:
        lesson = jobs.get((sample.task, sample.label)) or earlier.get(sample.label, "")
        return sample.model_copy(update={"lesson": sample.lesson or lesson})

    history = (*(each for each in records if each.taught), *manifest.history)
    holdout = tuple(map(attributed, manifest.holdout))
    return manifest.model_copy(update={"history": history, "holdout": holdout})
