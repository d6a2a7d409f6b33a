"""Heads for numbers and fields: a value, and the scale of its noise."""

from collections.abc import Hashable

import torch
from torch import Tensor

from manyhead.nets.heads.base import GAUSSIAN_POWER, MOST_LOG_SCALE, Head, Terms, floored, moments
from manyhead.runtime.manifest import Stage
from manyhead.tasks.quantity import Quantity

SCALE_FLOORS = {"gaussian": 1e-4, "laplace": 1e-2}  # a hundredth of the labels' deviation
LAPLACE_POWER = 1.0
LAPLACE_VARIANCE = 2  # in squared scales


class NumberHead(Head[Quantity]):
    """The scale is a Gaussian's variance, or a Laplace distribution's mean absolute error."""

    centre: Tensor
    spread: Tensor
    """Both (tasks, channels, ...), in the labels' units. Outputs count spreads from the centre."""

    def __init__(self, tasks: dict[str, Quantity], features: int, stage: Stage) -> None:
        super().__init__(tasks, features, stage)
        self.gaussian = self.task.noise == "gaussian"
        self.power = GAUSSIAN_POWER if self.gaussian else LAPLACE_POWER
        plane = () if self.stride is None else (1, 1)
        shape = (len(tasks), *self.task.shape, *plane)
        self.register_buffer("centre", torch.zeros(shape))
        self.register_buffer("spread", torch.ones(shape))

    @classmethod
    def signature(cls, task: Quantity) -> Hashable:
        return task.shape, task.noise

    @property
    def outputs(self) -> int:
        return 2 * self.task.shape[0]

    @property
    def noise_outputs(self) -> int:
        return self.task.shape[0]

    @property
    def linear_outputs(self) -> list[str]:
        return [""] if self.stride is None else []

    def adapt(self, targets: Tensor) -> None:
        values = targets.movedim(0, 2).flatten(2)
        centre = values.nanmean(2, keepdim=True)
        spread = (values - centre).square().nanmean(2).sqrt()
        self.centre.copy_(centre.nan_to_num().view_as(self.centre))
        self.spread.copy_(spread.where(spread > 0, 1).view_as(self.spread))

    def terms(self, raw: Tensor, targets: Tensor) -> Terms:
        (value, log_scale), targets = raw.chunk(2, 2), self.stacked(targets)
        known = ~targets.isnan()
        residual = (value - ((targets - self.centre) / self.spread).nan_to_num()) * known
        error = residual.square() / 2 if self.gaussian else residual.abs()
        return Terms(error, known, floored(log_scale, SCALE_FLOORS[self.task.noise]))

    def misses(self, raw: Tensor, targets: Tensor, terms: Terms) -> Tensor:
        return ((2 * terms.error).sqrt() if self.gaussian else terms.error) * self.spread

    def decode(self, raw: Tensor) -> dict[str, Tensor]:
        values, log_scales = raw.chunk(2, 3)
        value, parameter = moments(values)
        scales = log_scales.clamp(max=MOST_LOG_SCALE).exp() + SCALE_FLOORS[self.task.noise]
        intrinsic = (scales if self.gaussian else LAPLACE_VARIANCE * scales.square()).mean(1)
        estimate = {
            "value": value * self.spread + self.centre,
            "intrinsic": intrinsic * self.spread.square(),
            "parameter": parameter * self.spread.square(),
        }
        return {key: self.interleaved(value).movedim(2, -1) for key, value in estimate.items()}


class FieldHead(NumberHead):
    reads = "map"
    stride = 2
    subpixels = 2
