"""Builds, checks and times every engine that runs here, as the classifier does. Needs no ROS."""

import time
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ebll_bench.lessons import teach_store
from ebll_ros.engines.autotune.tuning import try_plan
from ebll_ros.engines.plans import PLANS, plans_for, runs_here
from ebll_ros.images.drawn import draw_object, object_name
from ebll_ros.images.frame import Annotation, Frame
from ebll_ros.jobs.job import Request
from ebll_ros.progress import Progress
from ebll_ros.settings.model import RANDOM
from ebll_ros.settings.serving import EngineSettings
from ebll_ros.store.model_state import ModelState
from ebll_ros.store.store import Store

_OBJECTS = 3
_VIEWS = 40


class EngineResult(NamedTuple):
    """`trial_seconds` is for building and checking. With a `fault`, it would not be chosen."""

    engine: str
    milliseconds: float | None
    feature_error: float | None
    trial_seconds: float
    fault: str


def drawn_store(folder: Path, values: dict[str, Any], progress: Progress) -> Store:
    """A store with frames to calibrate on. Its weights are random, unless `values` names some."""
    random = np.random.default_rng(0)
    frames = [
        Frame(draw_object(index, random, (320, 240)), "drawn", Annotation(object_name(index)))
        for index in range(_OBJECTS)
        for _ in range(_VIEWS)
    ]
    values = {"weights": RANDOM, "find_objects": False} | values
    return teach_store(folder, Request("drawn", frames, quick_only=True), values, progress)


def measure_engines(
    store: Store, model: ModelState, settings: EngineSettings, scratch: Path, progress: Progress
) -> list[EngineResult]:
    plans = plans_for(settings)
    if settings.engine == "auto":
        # That includes torch on the CPU, which the classifier never takes unasked.
        plans = [x for x in PLANS if runs_here(x) and settings.precision in ("auto", x.precision)]
    results = []
    for done, plan in enumerate(plans):
        progress(str(plan), done, len(plans))
        start = time.monotonic()
        trial = try_plan(store, model, plan, settings.threads, str(scratch))
        ran = not (trial.crashed or trial.lacks_frames)
        results.append(
            EngineResult(
                str(plan),
                round(1000 * trial.seconds, 2) if ran else None,
                round(trial.error, 5) if ran else None,
                round(time.monotonic() - start, 1),
                "The store has too few frames for int8." if trial.lacks_frames else trial.fault,
            )
        )
    return results
