"""What one run measured. Accuracies are from 0 to 1, and None where there is nothing to score."""

from statistics import mean
from typing import Any

from pydantic import BaseModel, computed_field

Matrix = list[list[float | None]]
"""A row after each training, and a column for the test photos of each task."""


class TrainingCost(BaseModel):
    """What one training cost.

    `moved` says how far the first task's features have moved, as a share of their length, at
    several points of the training. `stored_bytes` counts only what belongs to this task alone.
    """

    task: str
    training_seconds: float
    training_cpu_seconds: float
    peak_memory_mb: int
    stored_bytes: int
    moved: list[float]
    gradient_shares: dict[str, float] = {}
    """The length of each loss term's gradient, as a share of all of them, at the same points."""


class AccuracyResult(BaseModel):
    data: list[str]
    split: str
    method: str
    seed: int
    settings: dict[str, Any]
    tasks: list[str]
    test_photos: int
    final_accuracy: float
    """The share of right best guesses, when all labels compete."""
    final_accuracy_unless_unknown: float
    """As on the classification topic, where a right guess that reads as unknown is a miss."""
    final_accuracy_picked_by_autoencoders: float | None
    matrix: Matrix
    task_known_matrix: Matrix
    imagenet: list[float]
    """Before the first training, and after each."""
    costs: list[TrainingCost]

    @computed_field  # type: ignore[prop-decorator]
    @property
    def points_lost(self) -> dict[str, float]:
        """The accuracy that each old task's own head lost between its training and the end."""
        rows = self.task_known_matrix
        pairs = {"ImageNet": (self.imagenet[0], self.imagenet[-1])} if self.imagenet else {}
        for index, task in enumerate(self.tasks[: len(rows) - 1]):
            first, last = rows[index][index], rows[-1][index]
            if first is not None and last is not None:
                pairs[task] = first, last
        return {task: round(100 * (first - last), 2) for task, (first, last) in pairs.items()}

    @computed_field  # type: ignore[prop-decorator]
    @property
    def openloris(self) -> dict[str, float | None]:
        """The four metrics of She et al. 2020. All are plain accuracies, the transfers too."""
        cells = [
            (after - tested, value)
            for after, row in enumerate(self.matrix, len(self.tasks) - len(self.matrix))
            for tested, value in enumerate(row)
            if value is not None
        ]
        groups = {
            "accuracy": [value for age, value in cells if age >= 0],
            "backward_transfer": [value for age, value in cells if age > 0],
            "forward_transfer": [value for age, value in cells if age < 0],
            "overall": [value for _, value in cells],
        }
        return {name: mean(values) if values else None for name, values in groups.items()}
