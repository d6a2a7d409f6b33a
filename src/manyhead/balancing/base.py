"""The interface of all balancing methods, which by itself gives equal weights."""

from dataclasses import dataclass

import torch
from torch import Tensor, nn

# The noise outputs learn at full speed under Adam at any weight. A small one keeps their
# gradient from competing with the tasks for the trunk.
NOISE_WEIGHT = 0.1


@dataclass
class Losses:
    """One batch's means, one value for each task. A task without labels has zeros."""

    error: Tensor
    likelihood: Tensor
    """Negative log-likelihood. It trains only the noise unless the balancer is `joint`."""
    extra: Tensor
    power: Tensor
    """The factor of log(scale) in the likelihood; zero for a task without labels."""


class Balancer(nn.Module):
    """Knows nothing of the network. Its state is all in parameters and buffers."""

    auxiliary: Tensor
    coefficients: Tensor

    def __init__(self, auxiliary: Tensor) -> None:
        super().__init__()
        self.register_buffer("auxiliary", auxiliary)
        self.register_buffer("coefficients", torch.ones(len(auxiliary)))

    @property
    def joint(self) -> bool:
        """Whether predictions and their noise are trained together."""
        return False

    def weights(self) -> Tensor:
        return self.coefficients

    def forward(self, losses: Losses) -> Tensor:
        """Each task's share of the total loss."""
        return self.weights() * (losses.error + losses.extra + NOISE_WEIGHT * losses.likelihood)

    def review(self, training: Tensor, validation: Tensor, done: float) -> None:
        """Called after each validation with the (rounds so far, tasks) mean errors."""
