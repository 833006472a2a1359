"""The new task's own losses. They are the same for every method."""

import torch
from torch import Tensor
from torch.nn import functional

from ebll_ros.model.head import warm_head
from ebll_ros.model.network import Features
from ebll_ros.readout.statistics import BACKGROUND, ClassStatistics
from ebll_ros.readout.streaming_lda import shrunk_covariance

_SHRINKAGE, _TEMPERATURE = 0.1, 60


class GaussianFeatureReplay:
    """Stands in for the deleted images of old labels, by drawing features from their Gaussians.

    SLCA (Zhang et al. 2023) aligns its classifier in the same way. Only the last `size` numbers of
    the embedding are drawn, since a head reads no others.
    """

    def __init__(self, statistics: ClassStatistics, size: int, device: torch.device) -> None:
        self.labels = torch.tensor(statistics.labels, device=device)
        self._means = torch.tensor(statistics.means[:, -size:], device=device)
        scatter = torch.tensor(statistics.scatter[-size:, -size:], dtype=torch.float64)
        covariance = scatter / max(float(statistics.counts.sum()), 1)
        covariance.diagonal().add_(1e-3 * covariance.diagonal().mean() + 1e-12)
        self._root = torch.linalg.cholesky(covariance).float().to(device)

    def draw(self, count: int) -> tuple[Tensor, Tensor]:
        """`count` random features and their labels, or none if there is no old label."""
        rows = torch.randint(len(self.labels) or 1, (count if len(self.labels) else 0,))
        means = self._means[rows]
        return means + torch.randn_like(means) @ self._root.T, self.labels[rows]


class Objective:
    """The cross-entropy of a new head, plus a term that pulls each view towards its label's mean.

    The second term is the centre loss of Wen et al. (2016), with fixed means from `centres`.
    The head has an output for each of `labels`. It is first fitted to the features `outputs`,
    whose labels are `shown`, and to features drawn from the `replayed` old labels.
    """

    def __init__(
        self,
        outputs: Tensor,
        shown: Tensor,
        labels: list[int],
        replayed: ClassStatistics,
        centres: ClassStatistics,
        compactness: float,
        own_units: int,
    ) -> None:
        size, device = outputs.shape[1], outputs.device
        self._replay = GaussianFeatureReplay(replayed, size, device)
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


class ReadoutLoss:
    """The cross-entropy of a fixed LDA among all labels, which suits the readout better.

    `known` are the labels' statistics in the `columns` of the embedding that trained stages give.
    `anchor` weighs the mean squared change of those features, after whitening.
    """

    def __init__(self, known: ClassStatistics, columns: Tensor, anchor: float) -> None:
        self._columns, self._anchor, device = columns, anchor, columns.device
        self._labels = torch.tensor(known.labels, device=device)
        covariance = shrunk_covariance(known.scatter / known.counts.sum(), known.means, _SHRINKAGE)
        # Factored on the CPU, since a Jetson's torch may lack these for CUDA tensors.
        root = torch.linalg.cholesky(torch.tensor(covariance))
        self._whitening = torch.linalg.inv(root).T.to(device)
        self._centres = torch.tensor(known.means, device=device) @ self._whitening

    def __call__(self, now: Features, recorded: Features, labels: Tensor) -> Tensor:
        after, before = (x.embedding[:, self._columns] @ self._whitening for x in (now, recorded))
        logits = (after @ self._centres.T - self._centres.square().sum(1) / 2) / _TEMPERATURE
        error = functional.cross_entropy(logits, torch.searchsorted(self._labels, labels))
        change: Tensor = (after - before).square().mean()
        return error + self._anchor * change
