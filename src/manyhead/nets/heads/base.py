"""What every head provides."""

from abc import ABC, abstractmethod
from collections.abc import Hashable, Iterator
from dataclasses import dataclass
from typing import Any, ClassVar, Literal

import torch
from torch import Tensor, nn
from torch.nn import functional

from manyhead.nets.targets import BoxLabels
from manyhead.runtime.manifest import Stage
from manyhead.tasks import Task

MOST_LOG_SCALE = 15  # its exponential, squared, still fits float32
GAUSSIAN_POWER = 0.5  # its density falls with the root of its variance
FIRST_SPREAD = 0.1  # of a new head's outputs, for features of unit size


@dataclass
class Terms:
    """The parts of a loss, each shaped (batch, tasks, ...).

    The negative log-likelihood of an element is `exp(-log_scale) * error + power * log_scale`.
    """

    error: Tensor
    """Positive, and zero where there is no label."""
    count: Tensor
    """Labels that each element stands for."""
    log_scale: Tensor | None = None
    extra: Tensor | None = None
    """A further loss that is no part of the likelihood."""


class Head[Kind: Task, Labels: Tensor | BoxLabels = Tensor, Raw = Tensor](nn.Module, ABC):
    """Serves all tasks of one shape at once, so that forty attributes cost about as much as one.

    Where it can serve several, each parameter and buffer has the tasks along its first axis.
    """

    reads: ClassVar[Literal["vector", "map", "features"]] = "vector"
    """The shared `vector`, the shared `map`, or the trunk's own last map of `features`."""
    reads_pixels: ClassVar[bool] = False
    """Whether `forward` also takes the network's input."""
    stride: ClassVar[int | None] = None
    """That it wants the shared map to have."""
    subpixels: ClassVar[int] = 1
    """Outputs along each side of a cell of that map."""
    answers_noise: ClassVar[bool] = True
    """Whether `log_scale` must be learned under any balancing, since answers use it."""
    answers_task: ClassVar[bool] = True
    """Whether `decode` gives the task's own estimate, which its metric can judge."""
    decides: ClassVar[bool] = True
    """Whether its main tasks have a say in which checkpoint is kept."""
    power = GAUSSIAN_POWER
    """The factor of `log_scale` in the likelihood."""

    def __init__(self, tasks: dict[str, Kind], features: int, stage: Stage) -> None:
        super().__init__()
        self.names, self.task, self.stage = list(tasks), next(iter(tasks.values())), stage
        rows = self.outputs * self.subpixels**2
        self.weight = nn.Parameter(
            torch.randn(len(tasks), rows, features) * FIRST_SPREAD / features**0.5
        )
        self.bias = nn.Parameter(torch.zeros(len(tasks), rows))

    @classmethod
    @abstractmethod
    def signature(cls, task: Kind) -> Hashable:
        """Tasks with equal signatures share a head."""

    @property
    @abstractmethod
    def outputs(self) -> int:
        """For each task, and for each cell of a map."""

    @property
    def noise_outputs(self) -> int:
        """Of a per-pixel head: how many of the last outputs are the logarithm of a scale."""
        return 1

    @property
    def linear_outputs(self) -> list[str]:
        """Names of the leading outputs that are answers, linear in the shared vector."""
        return []

    def adapt(self, targets: Labels) -> None:
        """Start from the labels' own mean and spread."""

    def review(self, validation: Tensor) -> None:
        """Called after each validation with its tasks' (rounds so far, tasks) errors."""

    def forward(self, shared: Tensor, keep: Tensor | None = None) -> Any:
        """Raw outputs, (batch, samples, tasks, outputs), and then a map's axes as `stacked`.

        `keep` is (samples, features). Dropping a feature equals dropping its weights, so all
        samples come from a single product with the shared feature.
        """
        weight = self.weight[None] if keep is None else self.weight * keep[:, None, None]
        samples, weight = len(weight), weight.flatten(0, 2)
        bias = self.bias.flatten().repeat(samples)
        if self.stride is None:
            return self._arranged(functional.linear(shared, weight, bias), samples)
        return self._arranged(functional.conv2d(shared, weight[..., None, None], bias), samples)

    def first_sample(self, raw: Raw) -> Raw:
        """Without the axis of dropout samples, of which training has one."""
        return raw[:, 0]  # type: ignore[index, no-any-return]

    def each(self, own: Tensor) -> Tensor:
        """As `forward`, where each task has its own (batch, tasks, features, ...) input."""
        raw = torch.einsum("btf...,tof->b...to", own, self.weight) + self.bias
        return self._arranged(raw.flatten(-2).movedim(-1, 1), 1)

    def _arranged(self, raw: Tensor, samples: int) -> Tensor:
        if self.subpixels > 1:
            raw = self._stack(raw.contiguous())
        return torch.unflatten(raw.contiguous(), 1, (samples, len(self.names), self.outputs))

    def _stack(self, planes: Tensor) -> Tensor:
        return torch.unflatten(planes, -3, (-1, self.subpixels**2)).flatten(-3, -2)

    def stacked(self, maps: Tensor) -> Tensor:
        """(..., channels, height, width) with each subpixel's own map below the last.

        Raw outputs stay so, since interleaving every dropout sample would cost more than the trunk.
        """
        if self.subpixels == 1:
            return maps
        return self._stack(functional.pixel_unshuffle(maps, self.subpixels))

    def interleaved(self, stacked: Tensor) -> Tensor:
        """Undoes `stacked`."""
        if self.subpixels == 1:
            return stacked
        planes = torch.unflatten(stacked, -2, (self.subpixels**2, -1)).flatten(-4, -3)
        return functional.pixel_shuffle(planes, self.subpixels)

    @abstractmethod
    def terms(self, raw: Raw, targets: Labels) -> Terms:
        """From one sample's outputs and (batch, tasks, ...) labels that are NaN where missing."""

    def misses(self, raw: Raw, targets: Labels, terms: Terms) -> Tensor:
        """The error in units that all networks share, by which a map compares them."""
        return terms.error

    @abstractmethod
    def decode(self, raw: Raw) -> dict[str, Tensor]:
        """The estimate, (batch, tasks, ...), from all samples."""

    def estimates(self, raw: Raw) -> Iterator[tuple[str, str, Tensor]]:
        """As `decode`: a task, a key of its estimate, and the batch's values."""
        for key, values in self.decode(raw).items():
            for index, name in enumerate(self.names):
                yield name, key, values[:, index]


AnyHead = Head[Any, Any, Any]


def moments(values: Tensor) -> tuple[Tensor, Tensor]:
    """Mean and variance over the samples of (batch, samples, ...), dividing by their number."""
    if values.shape[1] == 1:  # spares a small graph three slow reductions
        return values[:, 0], torch.zeros_like(values[:, 0])
    mean = values.mean(1)
    apart = values - mean[:, None]
    return mean, (apart * apart).mean(1)


def floored(log_scale: Tensor, floor: float) -> Tensor:
    """Without a floor, the likelihood grows without bound where the error reaches zero."""
    return (log_scale.clamp(max=MOST_LOG_SCALE).exp() + floor).log()


def cell_centres(raw: Tensor, width: int, height: int) -> tuple[Tensor, Tensor]:
    """In pixels: the x of each column and the y of each row of a map that covers the input."""
    rows, columns = raw.shape[-2:]
    x = (torch.arange(columns, device=raw.device) + 0.5) * (width / columns)
    return x, (torch.arange(rows, device=raw.device) + 0.5) * (height / rows)
