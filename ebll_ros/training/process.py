"""The training process. It reads a job's spool, and leaves its result there."""

import gc
import os
import tempfile
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np
from threadpoolctl import threadpool_limits

from ebll_ros.child import child_main
from ebll_ros.engines.autotune.engine import REFERENCE, open_engine
from ebll_ros.engines.autotune.tuning import carry_over
from ebll_ros.engines.gpu_throttle import yielding
from ebll_ros.engines.graph import load_graph, save_graph
from ebll_ros.engines.plans import Engine
from ebll_ros.errors import EbllError
from ebll_ros.priority import reuse_freed_memory, take_share
from ebll_ros.progress import Progress
from ebll_ros.readout.statistics import BACKGROUND
from ebll_ros.store.files import writing
from ebll_ros.store.manifest import Manifest
from ebll_ros.store.model_state import ModelState
from ebll_ros.store.spool import Spool, SpooledImages, lesson_frames, running_jobs
from ebll_ros.store.store import Store
from ebll_ros.store.version import backbone_parts, model_of, network_key
from ebll_ros.training.objects.training import ObjectTraining
from ebll_ros.training.update import Lesson


def train(arguments: list[str], progress: Progress) -> None:
    path, job, method, threads, share = arguments
    take_share(float(share))
    reuse_freed_memory()
    # Threads that spin while they wait make a network of many small layers ten times slower when
    # other programs use the cores too. OpenMP reads this as torch is imported.
    os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")
    # Imported at low priority, since that alone takes seconds.
    import torch

    from ebll_ros.engines.export import export_graph
    from ebll_ros.training.adapters.object_adapter import ObjectAdapterTraining
    from ebll_ros.training.network.loop import learn
    from ebll_ros.training.network.split_backbone import SplitBackbone

    torch.set_num_threads(int(threads))
    cv2.setNumThreads(1)
    threadpool_limits(int(threads), "blas")
    store = Store(path)
    spool = Spool(store, job)
    version = store.version(store.pointer().staged)
    model, lesson = starting_point(store, version.manifest, spool)
    settings = spool.spec().settings.with_method(method)
    with writing(spool.folder), tempfile.TemporaryDirectory(dir=spool.folder) as scratch:
        with yielding(store, progress) as paced:
            stages = SplitBackbone(model, settings)
            update = learn(model, lesson, settings, paced, Path(scratch), stages=stages)
        adapter = ObjectAdapterTraining(model, stages.adapted_channels, Path(scratch))
        del stages  # It may hold most of a GPU's memory.
        progress("exporting", 0, 1)
        learned = replace(model, parts={**model.parts, **update.parts})
        if network_key(learned) != network_key(model):
            save_graph(store, learned, export_graph(learned))
        if spool.scenes.folder.exists() or version.model.memory.cells:
            with yielding(store, progress) as paced:
                quick = version.manifest.lessons[job]
                objects = ObjectTraining(model, spool, quick, settings, paced, adapter.add)
                update = objects.run(update, *_engines(store, learned, model, int(threads)))
                update = adapter.grown(update, settings, paced)
        final = replace(model, parts={**model.parts, **update.parts})
        if network_key(final) != network_key(learned):
            # The objects' adapter is no part of the graph.
            save_graph(store, final, load_graph(store, learned))
        if network_key(final) != network_key(model):
            # The engine is built in another process, which cannot use what torch has cached here.
            gc.collect()
            torch.cuda.empty_cache()
            carry_over(store, model, final, progress)
        update.starting_from(version.manifest).save(Path(scratch, "update"))
        Path(scratch, "update").replace(spool.update_file(method))
        progress("saving", 1, 1)


def _engines(
    store: Store, after: ModelState, before: ModelState, threads: int
) -> tuple[Engine, Engine | None]:
    """In fp32, for the trained network, and for the old one if its backbone is another."""
    exact = REFERENCE.model_copy(update={"threads": threads})
    has_moved = backbone_parts(after) != backbone_parts(before)
    old = open_engine(store, before, exact) if has_moved else None
    return open_engine(store, after, exact), old


def starting_point(store: Store, base: Manifest, spool: Spool) -> tuple[ModelState, Lesson]:
    """The model without the quick lessons that are still to be trained, and this job's frames."""
    quick = base.lessons.get(spool.job)
    if quick is None:
        raise EbllError(f"Version {base.number} no longer holds this job's lesson.")
    frames, labels = lesson_frames(spool, quick.takes, base.catalog)
    if not frames or quick.task not in base.catalog.tasks:
        raise EbllError("Every label of this task has been forgotten.")
    model = model_of(base, store.blobs, without=running_jobs(store, base))
    objects = set(labels) - {BACKGROUND}
    in_scenes = bool(quick.objects and 2 * len(quick.objects.in_scenes) > len(objects))
    images = SpooledImages(spool, frames)
    return model, Lesson(quick.task, images, np.array(labels, np.int64), in_scenes)


if __name__ == "__main__":
    child_main(train)
