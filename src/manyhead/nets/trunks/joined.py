"""Several encoders side by side, as a transfer from several sources needs."""

from collections.abc import Callable

import numpy as np
import safetensors.torch
import torch
from torch import Tensor, nn
from torch.nn import functional

from manyhead import recipe
from manyhead.errors import InputError
from manyhead.geometry import Size
from manyhead.nets.trunks.base import Trunk

STRIDE = 16  # of the grid on which the members' maps meet
FINE_STRIDE = 8


class Joined(Trunk):
    """Each member sees the image at its own size. Their last maps meet on one grid.

    Before them come the finer maps of members that give one, on a grid of twice the cells a side.
    """

    def __init__(
        self,
        settings: recipe.Trunk,
        channels: int,
        size: Size,
        build: Callable[[recipe.Trunk, int, Size], Trunk],
    ) -> None:
        super().__init__()
        self.sizes = [member.size[::-1] for member in settings.members]
        self.grid = (max(1, size[1] // STRIDE), max(1, size[0] // STRIDE))
        self.finer = [member.finer for member in settings.members]
        self.strides = [FINE_STRIDE] * sum(self.finer) + [STRIDE] * len(settings.members)
        self.pretrained = settings.pretrained
        self.members = nn.ModuleList()
        for member in settings.members:
            download = settings.pretrained and member.trunk.pretrained and not member.weights
            trunk = build(
                member.trunk.but(pretrained=download, frozen=False), channels, member.size
            )
            if not trunk.strides:
                raise InputError(f"{member.trunk.name} gives no maps, so it cannot be a source")
            if settings.pretrained and member.weights:
                saved = safetensors.torch.load_file(member.weights).items()
                own = {
                    key.removeprefix("trunk."): v for key, v in saved if key.startswith("trunk.")
                }
                trunk.load_state_dict(own)
            self.members.append(trunk)
        self.requires_grad_(not settings.frozen)

    def features(self, pixels: Tensor) -> list[Tensor]:
        fine, last = [], []
        for trunk, size, finer in zip(self.members, self.sizes, self.finer, strict=True):
            assert isinstance(trunk, Trunk)
            *maps, _ = trunk.features(_resized(pixels, size))
            last.append(_resized(maps[-1], self.grid))
            if finer:
                nearest = np.abs(np.log(np.divide(trunk.strides, FINE_STRIDE))).argmin()
                fine.append(_resized(maps[nearest], tuple(2 * side for side in self.grid)))
        return [*fine, *last, torch.cat([one.mean((2, 3)) for one in last], 1)]


def _resized(planes: Tensor, size: tuple[int, ...]) -> Tensor:
    return (
        planes
        if planes.shape[2:] == size
        else functional.interpolate(planes, size, mode="bilinear")
    )
