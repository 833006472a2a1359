"""The training process. It reads a job's spool, and leaves its result there."""

import gc
import os
import tempfile
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np
from threadpoolctl import threadpool_limits

from ebll_ros.engines.autotune.engine import REFERENCE, open_engine
from ebll_ros.engines.autotune.tuning import carry_over
from ebll_ros.engines.gpu_throttle import yielding
from ebll_ros.engines.graph import save_graph
from ebll_ros.errors import EbllError
from ebll_ros.priority import reuse_freed_memory
from ebll_ros.progress import Progress
from ebll_ros.readout.statistics import BACKGROUND
from ebll_ros.store.files import writing
from ebll_ros.store.manifest import Manifest
from ebll_ros.store.model_state import ModelState
from ebll_ros.store.spool import Spool, SpooledImages, lesson_frames, running_jobs
from ebll_ros.store.store import Store
from ebll_ros.store.version import graph_key, model_of
from ebll_ros.training.objects.cutting import CutLesson
from ebll_ros.training.objects.training import ObjectTraining
from ebll_ros.training.update import Lesson


def train(arguments: list[str], progress: Progress) -> None:
    path, job, method, threads = arguments
    reuse_freed_memory()
    # Threads that spin while they wait make a network of many small layers ten times slower when
    # other programs use the cores too. OpenMP reads this as torch is imported.
    os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")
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
        cut = CutLesson(model, spool, version.manifest.lessons[job], settings)
        has_objects = spool.scenes.folder.exists() or bool(version.model.memory.cells)
        # Each thread makes passes of its own, which is faster than sharing each pass.
        engine = open_engine(store, model, REFERENCE) if has_objects else None
        with yielding(store, progress) as paced:
            if engine:
                cut.cut(engine, paced, int(threads))
            lesson = lesson._replace(cutouts=cut.cutouts, places=cut.places)
            stages = SplitBackbone(model, settings)
            update = learn(model, lesson, settings, paced, Path(scratch), stages=stages)
        adapter = ObjectAdapterTraining(model, stages.adapted_channels, Path(scratch))
        del stages  # It may hold most of a GPU's memory.
        learned = replace(model, parts={**model.parts, **update.parts})
        is_trained = graph_key(learned) != graph_key(model)
        if is_trained:
            progress("exporting", 0, 1)
            save_graph(store, learned, export_graph(learned))
        if engine:
            engines = (
                (open_engine(store, learned, REFERENCE), engine) if is_trained else (engine, None)
            )
            with yielding(store, progress) as paced:
                objects = ObjectTraining(model, cut, paced, adapter.add, int(threads))
                update = objects.run(update, *engines)
                update = adapter.grown(update, settings, paced)
        if is_trained:
            # The engine is built in another process, which cannot use what torch has cached here.
            gc.collect()
            torch.cuda.empty_cache()
            carry_over(store, model, learned, progress)
        update = replace(update, notes=(*update.notes, *cut.warnings()))
        update.starting_from(version.manifest).save(Path(scratch, "update"))
        Path(scratch, "update").replace(spool.update_file(method))
        progress("saving", 1, 1)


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
