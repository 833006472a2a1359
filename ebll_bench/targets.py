"""One of the project's targets, beside the figure that was measured."""

import operator
from typing import NamedTuple

_COMPARISONS = {"at least": operator.ge, "at most": operator.le, "under": operator.lt}


class Target(NamedTuple):
    """`target` is `comparison` and `bound` in words. A `figure` of None never came, and misses."""

    what: str
    figure: float | None
    target: str
    met: bool
    comparison: str
    bound: float


def target(what: str, figure: float | None, comparison: str, bound: float) -> Target:
    met = figure is not None and _COMPARISONS[comparison](figure, bound)
    return Target(what, figure, f"{comparison} {bound:g}", met, comparison, bound)
