"""Stores that are written directly, where teaching them would only take longer."""

import shutil
from collections.abc import Sequence
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import numpy as np

from ebll_ros.images.frame import Rgb
from ebll_ros.images.png import to_png
from ebll_ros.readout.statistics import ClassStatistics
from ebll_ros.store.manifest import Sample
from ebll_ros.store.model_state import ModelState
from ebll_ros.store.store import Store
from ebll_ros.store.writer import Writer

LABELS, TASKS = 1000, 100


def commit(store: Store, model: ModelState, holdout: Sequence[Rgb] = ()) -> None:
    """A live version with the statistics and the catalog of `model`, and no report of its own."""
    with closing(Writer(store)) as writer:
        before, number = store.open_live()[0].manifest, writer.next_number()
        samples = (Sample(image=store.blobs.put(to_png(x)), task=1, label=1) for x in holdout)
        changes = {
            "number": number,
            "catalog": model.catalog,
            "statistics": store.blobs.put_arrays(model.statistics.to_arrays()),
            "lessons": {},
            "holdout": (*before.holdout, *samples),
        }
        writer.add(before.model_copy(update=changes))
        writer.commit(writer.pointer.serving(number).model_copy(update={"staged": number}))


def crowded_copy(store: Store, path: Path) -> None:
    """With made-up labels, up to 1,000 in 100 tasks. An answer's cost depends on their number."""
    shutil.copytree(store.path, path, ignore=shutil.ignore_patterns("*.lock", "spool"))
    model = store.open_live()[0].model
    catalog, known = model.catalog, model.statistics
    added = np.arange(LABELS - len(catalog.labels))
    for task, members in enumerate(np.array_split(added, TASKS - len(catalog.tasks))):
        catalog = catalog.taught(f"task {task}", [f"label {i}" for i in members])
    labels = np.repeat(added + model.catalog.next_label, 2)
    noise = np.random.default_rng(0).normal(size=(len(labels), known.dimension))
    features = (known.means.mean(0) + known.means.std() * noise).astype(np.float32)
    statistics = known + ClassStatistics.of(features, labels, weight=0.01)
    commit(Store(path), replace(model, catalog=catalog, statistics=statistics))
