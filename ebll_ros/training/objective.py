"""What a new task asks of the network, whichever method protects the old ones."""

import torch
from torch import Tensor

from ebll_ros.model.head import warm_head
from ebll_ros.readout.statistics import BACKGROUND, ClassStatistics


class GaussianFeatureReplay:
    """Features of old labels, drawn from their stored Gaussians in place of the deleted images.

    They are the last `size` numbers of the embedding, which is what a head reads.
    """

    def __init__(self, statistics: ClassStatistics, size: int, device: torch.device) -> None:
        self.labels = torch.tensor(statistics.labels, device=device)
        self._means = torch.tensor(statistics.means[:, -size:], device=device)
        scatter = torch.tensor(statistics.scatter[-size:, -size:], dtype=torch.float64)
        covariance = scatter / max(float(statistics.counts.sum()), 1)
        covariance.diagonal().add_(1e-3 * covariance.diagonal().mean() + 1e-12)
        self._root = torch.linalg.cholesky(covariance).float().to(device)

    def draw(self, count: int) -> tuple[Tensor, Tensor]:
        """Features and their labels. There are none if nothing is known."""
        rows = torch.randint(len(self.labels) or 1, (count if len(self.labels) else 0,))
        means = self._means[rows]
        return means + torch.randn_like(means) @ self._root.T, self.labels[rows]


class Objective:
    """The cross-entropy of a new head for `labels`, and a pull of each view to its label's mean.

    The head is warmed up on `outputs`, which show the labels `shown`, and on `remembered` labels.
    `centres` holds the means.
    """

    def __init__(
        self,
        outputs: Tensor,
        shown: Tensor,
        labels: list[int],
        remembered: ClassStatistics,
        centres: ClassStatistics,
        compactness: float,
        own_units: int,
    ) -> None:
        size, device = outputs.shape[1], outputs.device
        self._replay = GaussianFeatureReplay(remembered, size, device)
        drawn, drawn_labels = self._replay.draw(len(shown))
        features, truth = torch.cat([outputs, drawn]), torch.cat([shown, drawn_labels])
        self.head = warm_head(features, truth, shown.new_tensor(labels), own_units)
        self._labels = torch.tensor(centres.labels, device=device)
        self._centres = torch.tensor(centres.means[:, -size:], device=device)
        self._pull = compactness / (outputs.var(0, correction=0).sum() + 1e-6)

    def __call__(self, outputs: Tensor, labels: Tensor) -> Tensor:
        loss = self.head.loss(outputs, labels)
        drawn, drawn_labels = self._replay.draw(len(labels))
        if len(drawn):
            loss = loss + self.head.loss(drawn, drawn_labels)
        centres = self._centres[torch.searchsorted(self._labels, labels)]
        distances = (outputs - centres).square().sum(1) * (labels != BACKGROUND)
        return loss + self._pull * distances.mean()
