"""Compiles one plan, checks it against fp32 and times it, in a child process.

A crash in a driver or a library then costs only this plan.
"""

import json
import time
from collections.abc import Sequence
from dataclasses import replace
from itertools import product
from pathlib import Path

import numpy as np

from ebll_ros.child import child_main
from ebll_ros.engines.autotune.choice import EngineTrial
from ebll_ros.engines.autotune.samples import sample_frames
from ebll_ros.engines.graph import load_graph, network_from
from ebll_ros.engines.plans import PLAIN, Calibration, Engine, Plan
from ebll_ros.images.boxes import cell_centres
from ebll_ros.images.frame import Rgb
from ebll_ros.priority import take_share
from ebll_ros.progress import Progress
from ebll_ros.readout.adapter import Adapter
from ebll_ros.readout.readout import PICTURE, Readout
from ebll_ros.readout.scores import Scorer
from ebll_ros.readout.statistics import BACKGROUND, Floats
from ebll_ros.settings.serving import UnknownSettings
from ebll_ros.store.blobs import Blobs
from ebll_ros.store.store import Store

MEAN_TOLERANCE = 0.06
WORST_TOLERANCE = 0.15
_CHANGED_ANSWERS = 0.02
_TIMED_FRAMES = 12
_PAUSE_SECONDS = 0.01


def feature_errors(features: Floats, reference: Floats) -> Floats:
    """For each frame, how far its features moved, as a share of their length."""
    lengths = np.linalg.norm(reference, axis=1) + 1e-12
    errors: Floats = np.linalg.norm(features - reference, axis=1) / lengths
    return errors


def disagreement(errors: Floats) -> str:
    """Why these feature errors are too large, or "" if they are not. NaN is too large."""
    mean = errors.mean()
    worst = errors.max()
    if mean <= MEAN_TOLERANCE and worst <= WORST_TOLERANCE:
        return ""
    return f"Its features are {mean:.1%} from those of fp32, and at worst {worst:.1%}."


def changed_answers(readout: Readout, features: Floats, reference: Floats) -> str:
    """Why an engine's answers differ too often from those of fp32, or "" if they do not.

    Close calls may fall either way with any rounding, so only fp32's clear answers count.
    """
    if not (readout.statistics.labels != BACKGROUND).any():
        return ""
    scorer = Scorer(replace(readout, calibrated=False), UnknownSettings().strictness)
    found, expected = (scorer.answer(each, 1) for each in (features, reference))
    is_clear = (expected.scores[:, 0] > 0.9) & (np.abs(expected.familiarity - 0.5) > 0.25)
    differs = (found.labels[:, 0] != expected.labels[:, 0]) | (found.known != expected.known)
    changed = int((differs & is_clear).sum())
    clear = int(is_clear.sum())
    if changed <= _CHANGED_ANSWERS * clear:
        return ""
    return f"It changes {changed} of {clear} answers that are clear in fp32."


def _features(engine: Engine, adapter: Adapter, frames: Rgb) -> tuple[Floats, Floats]:
    """Each frame's embedding, and its features as if an object filled its middle."""
    embeddings = []
    middles = []
    for outputs in (engine.run(frame[None]) for frame in frames):
        is_middle = np.abs(cell_centres(outputs.cells.shape[1]) - 0.5).max(1) < 0.4
        embeddings.append(outputs.embedding_with(adapter)[0])
        middles.append(outputs.pooled(0, is_middle.astype(np.float32), Adapter.empty()))
    return np.stack(embeddings), np.stack(middles)


def _seconds(engines: Sequence[Engine], frames: Rgb) -> list[float]:
    """Each one's usual time for a frame, with a pause before it, as between a camera's frames.

    Back to back, caches stay warm and engines rank differently. They take turns, so that other
    work on the machine slows all alike. Where CPU time is the shorter, it counts, since it leaves
    out waits for a core. It would leave out a GPU's work too.
    """
    times = []
    for frame, engine in product([*frames, *frames, *frames], engines):
        time.sleep(_PAUSE_SECONDS)
        wall, cpu = time.perf_counter(), time.process_time()
        engine.run(frame[None])
        wall, cpu = time.perf_counter() - wall, time.process_time() - cpu
        times.append(wall if engine.on_gpu else min(wall, cpu))
    usual: list[float] = np.percentile(np.reshape(times, (-1, len(engines))), 25, 0).tolist()
    return usual


def _try_plan(arguments: list[str], progress: Progress) -> None:
    store_path, scratch, plan_json, thread_count, network, cpu_share = arguments
    take_share(float(cpu_share))
    store = Store(store_path)
    folder = Path(scratch)
    plan = Plan(*json.loads(plan_json))
    threads = int(thread_count)
    # The scratch folder has the weights that the store does not hold yet.
    model = network_from(Blobs(folder, spare=store.blobs), network)
    calibration, checking = sample_frames(store, model)
    if plan.precision == "int8" and not calibration:
        EngineTrial(plan=plan, lacks_frames=True).write(folder / "trial.json")
        return
    graph = load_graph(store, model)
    compiled = plan.backend().compile_graph(
        graph, plan, threads, calibration or Calibration(checking)
    )
    progress("checking", 0, 1)
    engine = plan.backend().load(compiled, model, plan, threads)
    reference = PLAIN.backend().load(graph, model, PLAIN, 1)
    # A network that has just been trained has no version yet, so its parent's labels judge it.
    staged = store.version(store.pointer().staged).model
    adapter = staged.adapter(PICTURE)
    expected, expected_middles = _features(reference, adapter, checking)
    features, middles = _features(engine, adapter, checking)
    errors = feature_errors(features, expected)
    fault = (
        disagreement(errors)
        or disagreement(feature_errors(middles, expected_middles))
        or changed_answers(staged.readout(PICTURE), features, expected)
    )
    seconds, plain_seconds = _seconds([engine, reference], checking[:_TIMED_FRAMES])
    EngineTrial(
        plan=plan,
        fault=fault,
        error=float(np.nan_to_num(errors.mean())),
        seconds=seconds,
        plain_seconds=plain_seconds,
        compiled=None if plan == PLAIN else Blobs(folder).put(compiled),
    ).write(folder / "trial.json")


if __name__ == "__main__":
    child_main(_try_plan)
