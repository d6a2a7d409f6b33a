"""The interface of all balancing methods, which by itself gives equal factors."""

from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor, nn

# The noise outputs learn at full speed under Adam at any factor. A small one keeps their
# gradient from competing with the tasks for the trunk.
NOISE_FACTOR = 0.1


@dataclass
class Losses:
    """One batch's means, one value for each task. A task without labels has zeros."""

    error: Tensor
    likelihood: Tensor
    """Negative log-likelihood. It trains only the noise unless the balancer has a `beta`."""
    extra: Tensor
    power: Tensor
    """The factor of log(scale) in the likelihood; zero for a task without labels."""


@dataclass
class Progress:
    """How training has gone. Tensors are (rounds of validation so far, tasks)."""

    training: Tensor
    """Mean errors."""
    validation: Tensor
    shortfalls: Tensor
    """On the validation data: how far each task's metric is from perfect."""
    done: float
    """The share of all steps."""
    fitted: Tensor | None = None
    """(tasks,): the latest shortfalls on some unaugmented training data."""


class Balancer(nn.Module):
    """Knows nothing of the network. What does not follow from the step is in its state dict."""

    auxiliary: Tensor
    coefficients: Tensor
    beta: float | None = None
    """If predictions and their noise are trained together: each element's likelihood is multiplied
    by its detached scale to this power, so that its error weighs `scale ** (beta - 1)`."""
    guides = False
    """Whether it needs `Progress.fitted`, and means its factors for the shared layers only."""

    def __init__(self, auxiliary: Tensor) -> None:
        super().__init__()
        self.register_buffer("auxiliary", auxiliary)
        self.register_buffer("coefficients", torch.ones(len(auxiliary)))

    def factors(self) -> Tensor:
        return self.coefficients

    def forward(self, losses: Losses) -> Tensor:
        """Each task's share of the total loss."""
        return self.factors() * (losses.error + losses.extra + NOISE_FACTOR * losses.likelihood)

    def steer(self, step: int, steps: int, probe: Callable[[], Tensor]) -> None:
        """Called before each step. `probe` measures the auxiliary gradient over the main one."""

    def review(self, progress: Progress) -> None:
        """Called after each validation."""
