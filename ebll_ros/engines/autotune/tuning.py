"""Tries plans, each in a child, and records the best."""

import json
import logging
import tempfile
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

from ebll_ros.child import run_child
from ebll_ros.engines.autotune.choice import (
    Choice,
    EngineTrial,
    choice_file,
    device_folder,
    read_choice,
)
from ebll_ros.engines.graph import network_text
from ebll_ros.engines.plans import Plan
from ebll_ros.errors import EbllError
from ebll_ros.progress import Progress, silent
from ebll_ros.settings.serving import EngineSettings
from ebll_ros.store.blobs import Blobs, StoredArrays
from ebll_ros.store.files import writing
from ebll_ros.store.label_parts import NETWORK_PREFIX
from ebll_ros.store.model_state import ModelState
from ebll_ros.store.store import Store

log = logging.getLogger(__name__)

# TensorRT can take many minutes on a small Jetson.
_TRIAL_SECONDS = 3600
_WORTHWHILE = 1.1
_CPU_SHARE = 0.1
"""Of a busy core. With less, a busy robot would never get its faster engine."""


def tune(
    store: Store,
    model: ModelState,
    settings: EngineSettings,
    plans: Sequence[Plan],
    check: Callable[[], None] = lambda: None,
) -> Choice:
    """Try the plans, and record the best. `check` stops this by raising, but no `EbllError`."""
    choice = _try_plans(store, model, settings, plans, check, _CPU_SHARE)
    choice.write(choice_file(store, model, settings))
    return choice


def carry_over(
    store: Store,
    old: ModelState,
    new: ModelState,
    progress: Progress = silent,
    cpu_share: float = 1,
) -> None:
    """Compile a trained network with the plans that won for its parent.

    The classifier can then swap to it at full speed. A plan that fails now is left unrecorded,
    so that the classifier tries them all. The trials inherit this process's priority, and lower
    it further to `cpu_share`.
    """
    report = partial(progress, "compiling", 0, 1)
    for path in device_folder(store, old).glob("*.json"):
        before = read_choice(path)
        if before and before.winner and not read_choice(choice_file(store, new, before.settings)):
            plans = [before.winner.plan]
            choice = _try_plans(store, new, before.settings, plans, report, cpu_share)
            # What could not be tried for the parent is still to be tried.
            untried = [each for each in before.trials if each.lacks_frames]
            if choice.winner:
                choice = choice.model_copy(update={"trials": (*choice.trials, *untried)})
                choice.write(choice_file(store, new, before.settings))


def best(trials: Sequence[EngineTrial]) -> EngineTrial | None:
    """The most accurate of the plans that passed and are within 10% of the fastest."""
    passed = [each for each in trials if each.passed]
    fastest = min((each.relative_time for each in passed), default=0)
    near = (each for each in passed if each.relative_time <= _WORTHWHILE * fastest)
    return min(near, key=lambda each: (round(each.error, 3), each.relative_time), default=None)


def try_plan(
    store: Store,
    model: ModelState,
    plan: Plan,
    threads: int,
    scratch: str,
    check: Callable[[], None] = lambda: None,
    cpu_share: float = 1,
) -> EngineTrial:
    """Compile, check and time one plan in a child, which leaves what it compiled in `scratch`."""
    arguments = [json.dumps(plan), str(threads), network_text(model), str(cpu_share)]
    try:
        _put_unstored_weights(model, Blobs(Path(scratch)))
        command = [str(store.path), scratch, *arguments]
        run_child("ebll_ros.engines.autotune.trial", command, silent, check, _TRIAL_SECONDS)
        return EngineTrial.read(Path(scratch, "trial.json"))
    except EbllError as error:
        return EngineTrial(plan=plan, fault=str(error), crashed=True)


def _put_unstored_weights(model: ModelState, blobs: Blobs) -> None:
    """A network that has just been trained is only in memory, and torch runs from the weights."""
    for name, part in model.parts.items():
        if name.startswith(NETWORK_PREFIX) and not isinstance(part, StoredArrays):
            blobs.put_arrays(part)


def _try_plans(
    store: Store,
    model: ModelState,
    settings: EngineSettings,
    plans: Sequence[Plan],
    check: Callable[[], None],
    cpu_share: float,
) -> Choice:
    folder = device_folder(store, model)
    with writing(folder):
        folder.mkdir(parents=True, exist_ok=True)
    with writing(folder), tempfile.TemporaryDirectory(dir=folder) as scratch:
        trials = []
        for plan in plans:
            trial = try_plan(store, model, plan, settings.threads, scratch, check, cpu_share)
            trial = trial.held_to(settings)
            trials.append(trial)
            if trial.fault:
                log.warning("The engine %s gives way to the next. %s", plan, trial.fault)
            if trial.passed and plan.gpu:
                break
        winner = best(trials)
        if winner and winner.compiled:
            Path(scratch, winner.compiled).replace(folder / winner.compiled)
    return Choice(settings=settings, winner=winner, trials=tuple(trials))
