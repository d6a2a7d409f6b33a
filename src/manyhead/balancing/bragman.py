"""Bragman et al. (2018): the predicted noise weighs each task, pixel by pixel."""

from collections.abc import Callable

from torch import Tensor

from manyhead.balancing.base import Balancer, Losses

BETA = 0.5
WARM_UP = 0.3  # of all steps


class Bragman(Balancer):
    """The joint likelihood as beta-NLL (Seitzer et al. 2022), which starves no hard pixel.

    Beta falls from 1, at which all pixels weigh the same, while the noise is first learned.
    """

    beta = 1.0

    def forward(self, losses: Losses) -> Tensor:
        return losses.likelihood + losses.extra

    def steer(self, step: int, steps: int, probe: Callable[[], Tensor]) -> None:
        self.beta = 1 - (1 - BETA) * min(step / steps / WARM_UP, 1)
