"""What every trunk provides."""

from abc import ABC, abstractmethod

from torch import Tensor, nn


class Trunk(nn.Module, ABC):
    """Takes pixels of about 0 to 1. Gives *features*: maps from fine to coarse, then a vector.

    It runs in two parts, so that what the frozen `front` gives can be cached.
    """

    strides: list[int]
    pretrained = False

    @abstractmethod
    def features(self, pixels: Tensor) -> list[Tensor]: ...

    @property
    def frozen(self) -> bool:
        return not any(parameter.requires_grad for parameter in self.parameters())

    @property
    def has_front(self) -> bool:
        return self.frozen

    def front(self, pixels: Tensor) -> list[Tensor]:
        return self.features(pixels) if self.frozen else [pixels]

    def back(self, front: list[Tensor]) -> list[Tensor]:
        return front if self.frozen else self.features(front[0])
