"""Each method's runs as means over seeds, with intervals."""

from collections.abc import Sequence
from statistics import mean

import numpy as np
from pydantic import BaseModel

from ebll_bench.accuracy.sweep import half_width
from ebll_bench.paper.experiment import MethodRun


class Estimate(BaseModel):
    """A mean over seeds. Its 95% interval reaches `half_width` to each side."""

    mean: float
    half_width: float | None

    @classmethod
    def of(cls, values: Sequence[float]) -> "Estimate":
        width = half_width(list(values)) if len(values) > 1 else None
        return cls(mean=mean(values), half_width=width)

    def __str__(self) -> str:
        return f"{self.mean:.1f}" + ("" if self.half_width is None else f" ± {self.half_width:.1f}")


class Summary(BaseModel):
    """In points, once so many `tasks` have been learned.

    `lost` is what the older tasks have lost since each was learned, `new` is the newest one's
    accuracy, and `accuracy` is the mean of all. Differences from `lwf` are paired by seed.
    """

    method: str
    tasks: int
    old_before: Estimate
    lost: Estimate
    lost_against_lwf: Estimate | None
    new: Estimate
    accuracy: Estimate
    accuracy_against_lwf: Estimate | None
    runs: list[MethodRun]

    @property
    def moved(self) -> np.typing.NDArray[np.float64]:
        """Seeds x epochs of the second task, in % of the features' length."""
        return np.multiply([run.moved or [0.0] for run in self.runs], 100, dtype=np.float64)


def summarise(runs: dict[str, list[MethodRun]], tasks: int) -> list[Summary]:
    """`runs` are by method, each with the same seeds in the same order."""
    last = tasks - 1

    def before(run: MethodRun) -> float:
        return 100 * mean(run.accuracies[each][each] for each in range(last))

    lost = {
        name: [before(x) - 100 * mean(x.accuracies[last][:last]) for x in own]
        for name, own in runs.items()
    }
    accuracy = {name: [100 * mean(x.accuracies[last]) for x in own] for name, own in runs.items()}

    def against_lwf(values: dict[str, list[float]], name: str) -> Estimate | None:
        if name == "lwf" or "lwf" not in values:
            return None
        return Estimate.of(np.subtract(values[name], values["lwf"]).tolist())

    return [
        Summary(
            method=name,
            tasks=tasks,
            old_before=Estimate.of([before(run) for run in own]),
            lost=Estimate.of(lost[name]),
            lost_against_lwf=against_lwf(lost, name),
            new=Estimate.of([100 * run.accuracies[last][last] for run in own]),
            accuracy=Estimate.of(accuracy[name]),
            accuracy_against_lwf=against_lwf(accuracy, name),
            runs=own,
        )
        for name, own in runs.items()
    ]
