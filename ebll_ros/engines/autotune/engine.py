"""The engine that serves: the best one that is ready, replaced when a better one is compiled."""

import logging
import time
from collections.abc import Callable

import numpy as np

from ebll_ros.engines.autotune.choice import Choice, choice_file, device_folder, read_choice
from ebll_ros.engines.autotune.samples import can_calibrate
from ebll_ros.engines.autotune.tuning import tune
from ebll_ros.engines.gpu_throttle import LatencyMonitor
from ebll_ros.engines.graph import load_graph
from ebll_ros.engines.plans import PLAIN, Engine, plans_for
from ebll_ros.images.frame import Rgb
from ebll_ros.readout.cells import Outputs
from ebll_ros.settings.serving import EngineSettings
from ebll_ros.store.blobs import Blobs
from ebll_ros.store.model_state import ModelState
from ebll_ros.store.store import Store

__all__ = ["REFERENCE", "Engine", "TunedEngine", "open_engine"]

log = logging.getLogger(__name__)

REFERENCE = EngineSettings(engine="onnxruntime", precision="fp32")
"""onnxruntime in fp32, against which every other engine is checked."""


def open_engine(store: Store, model: ModelState, settings: EngineSettings) -> "TunedEngine":
    """Compiles an engine or precision that is asked for by name. `auto` takes what is cached."""
    engine = TunedEngine(store, model, settings)
    if (settings.engine, settings.precision) != ("auto", "auto") and engine.can_improve():
        engine.improve()
    return engine


class TunedEngine(Engine):
    """Runs a backbone. It starts without compiling: as the cached engine, or else as `PLAIN`."""

    def __init__(self, store: Store, model: ModelState, settings: EngineSettings) -> None:
        self._store = store
        self._model = model
        self._settings = settings
        self._plans = plans_for(settings)
        self._needs_tuning = self._plans != [PLAIN]
        self._lacks_frames = False
        self._monitor: LatencyMonitor | None = None
        self._engine: Engine
        choice = read_choice(choice_file(store, model, settings)) if self._needs_tuning else None
        if choice and self._adopt(choice):
            # A crash may have been a passing lack of memory, so each start tries again.
            self._needs_tuning = any(each.crashed for each in choice.trials)
        else:
            self._engine = self._plain()

    @property
    def name(self) -> str:  # type: ignore[override]
        return self._engine.name

    def run(self, images: Rgb) -> Outputs:
        engine = self._engine
        start = time.perf_counter()
        try:
            outputs = engine.run(images)
        except Exception as error:
            if engine.name == str(PLAIN):
                raise
            plain = self._plain()
            # If this raises too, the fault lies with the pictures and the engine stays.
            outputs = plain.run(images)
            log.warning("The engine %s failed, and gives way to %s: %s", engine.name, PLAIN, error)
            self._engine = plain
            self._monitor = None
        if monitor := self._monitor:
            monitor.record((time.perf_counter() - start) / len(images))
        return outputs

    def can_improve(self) -> bool:
        return self._needs_tuning or (
            self._lacks_frames and can_calibrate(self._store, self._model)
        )

    def improve(self, check: Callable[[], None] = lambda: None) -> None:
        """Try the plans and switch to the best. Slow, and other threads may `run` meanwhile."""
        self._needs_tuning = self._lacks_frames = False
        choice = tune(self._store, self._model, self._settings, self._plans, check)
        self._adopt(choice)
        if not choice.winner:
            cause = "int8 has too few frames" if self._lacks_frames else "none passed"
            log.warning("%s serves in place of the engine asked for: %s.", self.name, cause)

    def _adopt(self, choice: Choice) -> bool:
        winner = choice.winner
        threads = self._settings.threads
        self._lacks_frames = any(each.lacks_frames for each in choice.trials)
        if not winner:
            return False
        try:
            if winner.compiled:
                compiled = Blobs(device_folder(self._store, self._model)).get(winner.compiled)
                engine = self._warm(
                    winner.plan.backend().load(compiled, self._model, winner.plan, threads)
                )
            else:
                engine = self._plain()
        except Exception as error:
            log.warning("The engine %s cannot be loaded, and gives way: %s", winner.plan, error)
            return False
        self._engine = engine
        self._monitor = LatencyMonitor(self._store) if winner.plan.gpu else None
        timed = (
            f"{each.plan} {1000 * each.seconds:.1f} ms" for each in choice.trials if each.passed
        )
        log.info(
            "Engine: %s, whose features are %.1f%% from those of fp32. Timed: %s.",
            engine.name,
            100 * winner.error,
            ", ".join(timed),
        )
        return True

    def _plain(self) -> Engine:
        graph = load_graph(self._store, self._model)
        return self._warm(PLAIN.backend().load(graph, self._model, PLAIN, self._settings.threads))

    def _warm(self, engine: Engine) -> Engine:
        size = self._model.architecture.image_size
        engine.run(np.zeros((1, size, size, 3), np.uint8))
        return engine
