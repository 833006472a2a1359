"""The serving version, and the next one prepared beside it."""

import threading
from collections.abc import Callable
from contextlib import suppress

from ebll_ros.engines.autotune.tuner import Tuner
from ebll_ros.errors import EbllError
from ebll_ros.recognition.recognizer import Recognizer
from ebll_ros.settings.serving import AnswerSettings, EngineSettings
from ebll_ros.store.files import DamagedError
from ebll_ros.store.manifest import Pointer
from ebll_ros.store.store import Store
from ebll_ros.store.version import Version


class LiveModel:
    """Follows the store's pointer, so it needs no other node.

    Whoever answers a frame reads `current` once. A swap is one assignment to it, so it falls
    between two frames, and the old version serves until the new one is warm.
    """

    def __init__(
        self, store: Store, engine: EngineSettings, answers: Callable[[], AnswerSettings]
    ) -> None:
        self.store = store
        self.current: Recognizer | None = None
        self.swaps = 0
        self.faults: list[str] = []
        self._engine = engine
        self._answers = answers
        self._prepared: Recognizer | None = None
        self._followed: tuple[int, int] | None = None
        self._lock = threading.Lock()
        self._tuner = Tuner()

    def prepare(self, number: int) -> None:
        with self._lock:
            self._prepared = self._load(self.store.version(number))

    def follow(self) -> bool:
        """Switch if the pointer has moved, and say whether it had."""
        with self._lock:
            if not self.store.exists():
                return False
            try:
                pointer = self.store.pointer()
            except DamagedError:
                if self.current:
                    raise
                pointer = Pointer()
            if (pointer.live, pointer.swaps) == self._followed:
                return False
            if self._prepared and self._prepared.version.number == pointer.live:
                chosen, self.faults = self._prepared, []
            else:
                version, self.faults = self.store.open_live()
                chosen = self._load(version)
            self.current, self.swaps, self._prepared = chosen, pointer.swaps, None
            self._followed = (pointer.live, pointer.swaps)
            # With nothing taught there is no answer to hurry, and no frame to calibrate on.
            if chosen.version.manifest.catalog.labels:
                self._tuner.serve(chosen.engine)
            return True

    def close(self) -> None:
        """End any compilation in progress."""
        self._tuner.close()

    def _load(self, version: Version) -> Recognizer:
        for ready in (self._prepared, self.current):
            if ready and ready.version.manifest == version.manifest:
                return ready
        recognizer = Recognizer(self.store, version, self._engine, self.current, wait=False)
        # A version that lacks the chosen task may still go live; each frame then says so.
        with suppress(EbllError):
            recognizer.decoder(self._answers())
        return recognizer
