"""A property that is computed on first use, with no lock.

Before Python 3.12, `functools.cached_property` has one lock for all instances of a class. A thread
that holds it while it waits for the engine would deadlock with the thread that has the engine.
"""

from collections.abc import Callable
from typing import Any, Generic, TypeVar

T = TypeVar("T")


class LazyProperty(Generic[T]):
    def __init__(self, compute: Callable[[Any], T]) -> None:
        self._compute = compute

    def __get__(self, instance: Any, owner: object = None) -> T:
        value = instance.__dict__[self._compute.__name__] = self._compute(instance)
        return value
