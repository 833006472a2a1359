"""Several steps read the same picture's cells through the same small network, one after another."""

from collections.abc import Callable
from typing import Generic, TypeVar

from ebll_ros.readout.statistics import Floats

Result = TypeVar("Result")


class LastResult(Generic[Result]):
    """Computes again only for an array in other memory. No caller may change either in place."""

    def __init__(self) -> None:
        self._last: tuple[Floats, Result] | None = None

    def of(self, cells: Floats, compute: Callable[[Floats], Result]) -> Result:
        last = self._last
        if last is None or last[0].__array_interface__ != cells.__array_interface__:
            last = self._last = cells, compute(cells)
        return last[1]
