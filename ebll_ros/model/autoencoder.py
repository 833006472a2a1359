"""A task's undercomplete autoencoder, r(x) = W_dec sigmoid(W_enc x) (Rannen et al. 2017)."""

from collections.abc import Callable

import torch
from torch import Tensor, nn

from ebll_ros.model.network import tensors_of
from ebll_ros.store.model_state import Arrays

_STEPS = 300
_BATCH = 128
_PAPER_LAMBDA = 1e-6


class Encoder(nn.Linear):
    """Maps features to a short code. It is the only half of the autoencoder that EBLL keeps."""

    @classmethod
    def load(cls, arrays: Arrays) -> "Encoder":
        code_size, inputs = arrays["weight"].shape
        encoder = cls(inputs, code_size)
        encoder.load_state_dict(tensors_of(arrays))
        return encoder.requires_grad_(False)

    def forward(self, features: Tensor) -> Tensor:
        return torch.sigmoid(super().forward(features))


class Autoencoder(nn.Module):
    def __init__(self, inputs: int, code_size: int) -> None:
        super().__init__()
        self.encoder = Encoder(inputs, code_size)
        self.decoder = nn.Linear(code_size, inputs)

    def forward(self, features: Tensor) -> Tensor:
        rebuilt: Tensor = self.decoder(self.encoder(features))
        return rebuilt


def fit_autoencoder(
    features: Tensor,
    labels: Tensor,
    task_loss: Callable[[Tensor, Tensor], Tensor],
    code_size: int,
    as_in_paper: bool,
) -> Autoencoder:
    """Minimises lambda * |r(x) - x| + `task_loss` of r(x), where x is a row of `features`.

    The paper's lambda is so small that the code holds only what the task's head needs. Ours gives
    the two terms a similar size, because the readout relies on the other features too.
    """
    centre = features.mean(0)
    spread = (features - centre).square().mean().sqrt() + 1e-6
    size = features.shape[1]
    autoencoder = Autoencoder(size, min(code_size, size - 1)).to(features.device)
    optimiser: torch.optim.Optimizer
    if as_in_paper:
        weight, optimiser = _PAPER_LAMBDA, torch.optim.Adadelta(autoencoder.parameters())
    else:
        weight = 1 / float(spread * size**0.5)
        optimiser = torch.optim.Adam(autoencoder.parameters(), 3e-3)
    for _ in range(_STEPS):
        rows = torch.randint(len(features), (min(_BATCH, len(features)),))
        batch = features[rows]
        rebuilt = autoencoder((batch - centre) / spread) * spread + centre
        loss = weight * (rebuilt - batch).norm(dim=1).mean() + task_loss(rebuilt, labels[rows])
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()
    # Fold `centre` and `spread` into the weights, so that the result takes raw features.
    encoder, decoder = autoencoder.requires_grad_(False).encoder, autoencoder.decoder
    encoder.weight.div_(spread)
    encoder.bias.sub_(encoder.weight @ centre)
    decoder.weight.mul_(spread)
    decoder.bias.mul_(spread).add_(centre)
    return autoencoder
