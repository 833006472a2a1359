"""Estimates how long a training will still take, from how fast it has gone so far."""

import time
from collections.abc import Callable

# Each stage's share of the work that grows with the lesson, in their order. Other stages are short.
_STAGES = {"computing features": 0.45, "training": 0.4, "computing label statistics": 0.15}
_FIRST, _, _LAST = _STAGES
_LEAST_TO_JUDGE = 0.02
_CUTTING = "cutting out objects"
_AFTER_CUTTING_SECONDS = 10


class TimeLeft:
    """Fitting the encoder, exporting and compiling take about as long as starting the process.

    Both parts are timed under the machine's present load, so the estimate follows that load.
    """

    def __init__(self, trains: bool, clock: Callable[[], float] = time.monotonic) -> None:
        self._trains = trains
        self._clock = clock
        self._started = clock()
        self._startup: float | None = None
        self._done = 0.0
        self._working = 0.0

    def skip(self, seconds: float) -> None:
        """Leave a pause out of the timing."""
        self._started += seconds

    def seconds(self, stage: str, share_done: float) -> float | None:
        """None until there is enough to judge by."""
        elapsed = self._clock() - self._started
        if self._startup is None:
            if stage != _FIRST:
                return None
            self._startup = elapsed
        if done := self._share_done(stage, share_done):
            self._done = done
            self._working = elapsed - self._startup
        if self._done < _LEAST_TO_JUDGE:
            return None
        in_short_stages = elapsed - self._startup - self._working
        short_stages = self._startup if self._trains else 0.0
        finishing = max(short_stages - in_short_stages, 1)
        return self._working * (1 - self._done) / self._done + finishing

    def _share_done(self, stage: str, share_done: float) -> float:
        """Of the growing work. 0 for a stage that is no part of it."""
        if not self._trains:
            return share_done if stage == _FIRST else 0
        # Statistics are also computed once before the training, from features that are cached.
        if stage not in _STAGES or (stage == _LAST and self._done <= _STAGES[_FIRST]):
            return 0
        earlier = list(_STAGES.values())[: list(_STAGES).index(stage)]
        return sum(earlier) + _STAGES[stage] * share_done


class ObjectTimeLeft(TimeLeft):
    """For a training that runs a segmenter. That takes much of its time, and comes first."""

    def __init__(self, clock: Callable[[], float] = time.monotonic) -> None:
        super().__init__(False, clock)

    def seconds(self, stage: str, share_done: float) -> float | None:
        elapsed = self._clock() - self._started
        if stage == _CUTTING and self._startup is None:
            self._startup = elapsed
        if self._startup is None:
            return None
        if stage == _CUTTING:
            self._done = share_done
            self._working = elapsed - self._startup
        if self._done < _LEAST_TO_JUDGE:
            return None
        afterwards = max(_AFTER_CUTTING_SECONDS - (elapsed - self._startup - self._working), 1)
        return self._working * (1 - self._done) / self._done + afterwards


def describe(seconds: float) -> str:
    if seconds < 90:
        return f"About {max(5, 5 * round(seconds / 5))} s left."
    return f"About {round(seconds / 60)} min left."
