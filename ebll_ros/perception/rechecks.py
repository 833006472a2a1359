"""Spreads the checks of followed objects over a camera's frames, so that no frame has two.

A template says only that an object still looks the same. So the network names each one again now
and then, and seeks the main object anew. Either takes about as long as a frame has to spare.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

from ebll_ros.perception.template_matching import Template

_EVERY_SECONDS = 0.4


class Recheck(NamedTuple):
    """What one frame does besides searching. `renamed` is named again, if it is given."""

    seeks_main: bool = False
    renamed: Template | None = None

    @property
    def is_due(self) -> bool:
        return self.seeks_main or self.renamed is not None


class Rechecks:
    """At least every other frame is left to the search."""

    def __init__(self) -> None:
        self._main_at = -math.inf
        self._last = Recheck()

    def next(self, templates: Sequence[Template], now: float) -> Recheck:
        oldest = min(templates, key=lambda each: each.time, default=None)
        if self._last.is_due:
            self._last = Recheck()
        elif abs(now - self._main_at) > _EVERY_SECONDS:
            self._last, self._main_at = Recheck(seeks_main=True), now
        elif oldest and oldest.time < now - _EVERY_SECONDS:
            self._last = Recheck(renamed=oldest)
        return self._last
