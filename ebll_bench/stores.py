"""Stores that the benchmarks copy, or write directly where teaching would only take longer."""

import shutil
from collections.abc import Mapping, Sequence
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from ebll_ros.engines.autotune.engine import TunedEngine
from ebll_ros.images.drawn import draw_object, object_name
from ebll_ros.images.frame import Rgb
from ebll_ros.images.png import to_png
from ebll_ros.images.preprocess import fit
from ebll_ros.progress import Progress
from ebll_ros.readout.readout import PICTURE
from ebll_ros.readout.statistics import ClassStatistics, Ids
from ebll_ros.registry.registry import ModelRegistry
from ebll_ros.settings.lessons import LessonSettings
from ebll_ros.settings.serving import EngineSettings
from ebll_ros.store.manifest import Sample
from ebll_ros.store.model_state import ModelState
from ebll_ros.store.store import Store
from ebll_ros.store.stored_memory import put_memory
from ebll_ros.store.writer import Writer

_CROWDED_LABELS = 1000
_CROWDED_TASKS = 100
_FRAMES_FOR_STATISTICS = 4


def drawn_pictures(index: int, count: int, size: int) -> list[Rgb]:
    """Views of a drawn object, squashed to the network's input as a camera's frames are."""
    random = np.random.default_rng(index)
    return [fit(draw_object(index, random, (320, 240)), size) for _ in range(count)]


def create_store(path: Path, values: dict[str, Any], progress: Progress) -> Store:
    """A store that knows no label."""
    store = Store(path)
    with closing(Writer(store)) as writer:
        ModelRegistry(writer, values).create(progress)
    return store


def copy_store(store: Store, path: Path) -> Store:
    """With the compiled engines in its cache, and without its jobs, which the copy would resume."""
    return Store(shutil.copytree(store.path, path, ignore=shutil.ignore_patterns("locks", "spool")))


def commit(store: Store, model: ModelState, holdout: Sequence[Sample] = ()) -> None:
    """Make a live version with the statistics and labels of `model`, and a larger holdout."""
    with closing(Writer(store)) as writer:
        before = store.open_live()[0].manifest
        number = writer.next_number()
        changes = {
            "number": number,
            "catalog": model.catalog,
            **put_memory(store.blobs, model.memory),
            "lessons": {},
            "holdout": (*before.holdout, *holdout),
        }
        writer.add(before.model_copy(update=changes))
        ids = {"next_label": model.catalog.next_label, "next_task": model.catalog.next_task}
        writer.commit(writer.pointer.with_live(number).model_copy(update={"staged": number, **ids}))


def holdout_sample(store: Store, pixels: Rgb, task: int, label: int) -> Sample:
    return Sample(image=store.blobs.put(to_png(pixels)), task=task, label=label)


def add_drawn_objects(store: Store, objects: Sequence[int], values: Mapping[str, Any]) -> None:
    """Add each object as a task of its own, with the holdout and cache that a lesson leaves."""
    model = store.open_live()[0].model
    engine = TunedEngine(store, model, EngineSettings.pick(values))
    catalog = model.catalog
    count = _FRAMES_FOR_STATISTICS + LessonSettings.pick(values).holdout_frames
    features = []
    labels = []
    holdout = []
    for index in objects:
        name = object_name(index)
        catalog = catalog.taught(name, [name])
        task = catalog.task_id(name)
        label = catalog.label_id(name)
        pictures = drawn_pictures(index, count, model.architecture.image_size)
        outputs = engine.run(np.stack(pictures[:_FRAMES_FOR_STATISTICS]))
        features.append(outputs.embedding_with(model.adapter(PICTURE)))
        labels += [label] * _FRAMES_FOR_STATISTICS
        holdout += [
            holdout_sample(store, x, task, label) for x in pictures[_FRAMES_FOR_STATISTICS:]
        ]
    statistics = model.statistics + ClassStatistics.of(np.concatenate(features), np.array(labels))
    commit(store, replace(model, catalog=catalog).with_statistics(PICTURE, statistics), holdout)
    with closing(Writer(store)) as writer:
        registry = ModelRegistry(writer, dict(values))
        registry.background.score_holdout()
        registry.tidy()


def add_made_up_labels(store: Store) -> None:
    """Fill the store to 1,000 labels in 100 tasks. Only their number matters to the latency."""
    model = store.open_live()[0].model
    catalog = model.catalog
    memory = model.memory
    added = np.arange(_CROWDED_LABELS - len(catalog.labels))
    for task, members in enumerate(np.array_split(added, _CROWDED_TASKS - len(catalog.tasks))):
        catalog = catalog.taught(f"task {task}", [f"label {i}" for i in members])
    labels = np.repeat(added + model.catalog.next_label, 2)
    statistics = {kind: _padded(each, labels) for kind, each in memory.statistics.items()}
    in_scenes = memory.in_scenes.union(labels.tolist())
    memory = replace(memory, statistics=statistics, in_scenes=in_scenes)
    commit(store, replace(model, catalog=catalog, memory=memory))


def _padded(known: ClassStatistics, labels: Ids) -> ClassStatistics:
    noise = np.random.default_rng(0).normal(size=(len(labels), known.dimension))
    features = (known.means.mean(0) + known.means.std() * noise).astype(np.float32)
    return known + ClassStatistics.of(features, labels, weight=0.01)
