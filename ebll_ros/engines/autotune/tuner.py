"""Improves the serving engine in the background, so that no answer waits for a compiler."""

import logging
import queue
import threading
from contextlib import suppress

from ebll_ros.engines.autotune.engine import TunedEngine

log = logging.getLogger(__name__)

_CLOSE_SECONDS = 3


class _SupersededError(Exception):
    pass


class Tuner:
    def __init__(self) -> None:
        self._serving: TunedEngine | None = None
        self._calls: queue.SimpleQueue[bool] = queue.SimpleQueue()
        self._thread = threading.Thread(target=self._run, name="tuner", daemon=True)
        self._thread.start()

    def serve(self, engine: TunedEngine) -> None:
        """Work on any other engine is dropped."""
        self._serving = engine
        self._calls.put(True)

    def close(self) -> None:
        self._serving = None
        self._calls.put(False)
        self._thread.join(_CLOSE_SECONDS)

    def _run(self) -> None:
        while self._calls.get():
            try:
                with suppress(_SupersededError):
                    self._improve(self._serving)
            except Exception as error:
                log.warning("The engine stays as it is: %s", error)

    def _improve(self, engine: TunedEngine | None) -> None:
        def check() -> None:
            if self._serving is not engine:
                raise _SupersededError

        if engine and engine.can_improve():
            engine.improve(check)
