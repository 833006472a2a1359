"""Compiles one plan, checks it against fp32 and times it. Run as a module, at low priority.

A process of its own means that a crash in a driver or a library costs only this plan.
"""

import json
import time
from pathlib import Path

import numpy as np

from ebll_ros.child import child_main, step_back
from ebll_ros.engines.autotune.choice import Trial
from ebll_ros.engines.autotune.samples import sample_frames
from ebll_ros.engines.graph import load_graph, network_from
from ebll_ros.engines.plans import PLAIN, Engine, Plan
from ebll_ros.images.frame import Rgb
from ebll_ros.progress import Progress
from ebll_ros.readout.statistics import Floats
from ebll_ros.store.blobs import Blobs
from ebll_ros.store.store import Store

MEAN_TOLERANCE = 0.06
WORST_TOLERANCE = 0.15


def feature_errors(features: Floats, reference: Floats) -> Floats:
    """For each frame, how far its features moved, as a share of their length."""
    lengths = np.linalg.norm(reference, axis=1) + 1e-12
    errors: Floats = np.linalg.norm(features - reference, axis=1) / lengths
    return errors


def disagreement(errors: Floats) -> str:
    """Empty if the errors are tolerable, which NaN is not."""
    mean, worst = errors.mean(), errors.max()
    if mean <= MEAN_TOLERANCE and worst <= WORST_TOLERANCE:
        return ""
    return f"Its features are {mean:.1%} from those of fp32, and at worst {worst:.1%}."


def _seconds(engine: Engine, frames: Rgb) -> float:
    """The best time for a frame. CPU time leaves out the waits of a low priority."""
    times = []
    for frame in [*frames, *frames]:
        wall, cpu = time.perf_counter(), time.process_time()
        engine.embed(frame[None])
        times += [time.perf_counter() - wall, time.process_time() - cpu]
    return min(times)


def _try_plan(arguments: list[str], progress: Progress) -> None:
    step_back()
    store, folder = Store(arguments[0]), Path(arguments[1])
    plan, threads = Plan(*json.loads(arguments[2])), int(arguments[3])
    model = network_from(store, arguments[4])
    calibrating, checking = sample_frames(store, model.architecture.image_size)
    if plan.precision == "int8" and not len(calibrating):
        Trial(plan=plan, lacks_frames=True).write(folder / "trial.json")
        return
    graph = load_graph(store, model)
    compiled = plan.backend().compile_graph(graph, plan, threads, calibrating)
    progress("checking", 0, 1)
    engine = plan.backend().load(compiled, model, plan, threads)
    reference = PLAIN.backend().load(graph, model, PLAIN, 1)
    expected = np.concatenate([reference.embed(frame[None]) for frame in checking])
    errors = feature_errors(engine.embed(checking), expected)
    Trial(
        plan=plan,
        fault=disagreement(errors),
        error=float(np.nan_to_num(errors.mean())),
        seconds=_seconds(engine, checking),
        compiled=None if plan == PLAIN else Blobs(folder).put(compiled),
    ).write(folder / "trial.json")


if __name__ == "__main__":
    child_main(_try_plan)
