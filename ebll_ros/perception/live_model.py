"""Keeps the live version loaded, and swaps in the next one without a pause."""

import threading
import time
from collections.abc import Callable
from contextlib import suppress

from ebll_ros.engines.autotune.tuner import Tuner
from ebll_ros.errors import EbllError
from ebll_ros.perception.recognizer import Recognizer
from ebll_ros.settings.serving import AnswerSettings, EngineSettings
from ebll_ros.store.files import DamagedError, UnreadableError
from ebll_ros.store.manifest import Pointer
from ebll_ros.store.store import Store
from ebll_ros.store.version import Version

# Each retry computes the checksums of a whole version, which is too costly for every poll.
_RETRY_SECONDS = 10


class LiveModel:
    """Follows the store's pointer, so the classifier works without any other node.

    Read `current` once for each frame. A swap is a single assignment to it, so each frame is
    answered by one version, and the old version serves until the new one is warmed up.
    `faults` holds the warnings about the store, for example that an older version is served.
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
        self._retry_at = 0.0
        self._lock = threading.Lock()
        self._tuner = Tuner()

    def prepare(self, number: int) -> None:
        """Load and warm up a version that is about to go live, without serving it yet."""
        with self._lock:
            self._prepared = self._load(self.store.version(number))

    def follow(self) -> bool:
        """Serve the live version. Returns whether the pointer, `current` or `faults` changed.

        Call this regularly. While there are `faults` it checks the store again from time to time,
        and so returns to the live version once that can be read.
        """
        with self._lock:
            if not self.store.exists():
                return False
            pointer = self._read_pointer()
            number, swaps = (pointer.live, pointer.swaps) if pointer else (0, 0)
            moved = (number, swaps) != self._followed
            is_retry_due = bool(self.faults) and time.monotonic() >= self._retry_at
            if not moved and not is_retry_due:
                return False
            self._retry_at = time.monotonic() + _RETRY_SECONDS
            faults: list[str]
            if self._prepared and self._prepared.version.number == number:
                chosen, faults = self._prepared, []
            else:
                version, faults = self.store.open_live(pointer)
                chosen = self._load(version)
            if not moved and chosen is self.current and faults == self.faults:
                return False
            self.current = chosen
            self.faults = faults
            self.swaps = swaps
            self._prepared = None
            self._followed = (number, swaps)
            # Tuning the engine needs frames to calibrate on, and an untaught model has none.
            if chosen.version.manifest.catalog.labels:
                self._tuner.serve(chosen.engine)
            return True

    def close(self) -> None:
        """Stop any engine compilation that is in progress."""
        self._tuner.close()

    def _read_pointer(self) -> Pointer | None:
        """Without a pointer, a loaded version goes on serving. At the start, any good one will."""
        try:
            return self.store.pointer()
        except (DamagedError, UnreadableError):
            if self.current:
                raise
            return None

    def _load(self, version: Version) -> Recognizer:
        store_id = self.store.id
        for ready in (self._prepared, self.current):
            if ready and ready.store_id == store_id and ready.version.manifest == version.manifest:
                return ready
        recognizer = Recognizer(self.store, version, self._engine, self.current, wait=False)
        # Build the decoder before the first frame. If that fails, for example because the version
        # lacks the chosen task, the version still goes live and each frame reports the error.
        with suppress(EbllError):
            recognizer.decoder(self._answers())
        return recognizer
