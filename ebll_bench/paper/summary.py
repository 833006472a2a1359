"""Each method's runs as means over seeds, with intervals."""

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
    def of(cls, values: list[float]) -> "Estimate":
        return cls(mean=mean(values), half_width=half_width(values) if len(values) > 1 else None)

    def __str__(self) -> str:
        return f"{self.mean:.1f}" + ("" if self.half_width is None else f" ± {self.half_width:.1f}")


class Summary(BaseModel):
    """In points. `lost_against_lwf` is paired by seed, and is negative if less is lost."""

    method: str
    old_before: Estimate
    lost: Estimate
    lost_against_lwf: Estimate | None
    new: Estimate
    runs: list[MethodRun]

    @property
    def moved(self) -> np.typing.NDArray[np.float64]:
        """Seeds x points of the training, in % of the features' length."""
        return np.multiply([run.moved or [0.0] for run in self.runs], 100, dtype=np.float64)


def summarise(runs: dict[str, list[MethodRun]]) -> list[Summary]:
    """`runs` are by method, each with the same seeds in the same order."""
    lost = {name: [100 * (x.old_before - x.old_after) for x in own] for name, own in runs.items()}
    return [
        Summary(
            method=name,
            old_before=Estimate.of([100 * run.old_before for run in own]),
            lost=Estimate.of(lost[name]),
            lost_against_lwf=Estimate.of(np.subtract(lost[name], lost["lwf"]).tolist())
            if "lwf" in lost and name != "lwf"
            else None,
            new=Estimate.of([100 * run.new for run in own]),
            runs=own,
        )
        for name, own in runs.items()
    ]
