"""A per-pixel head's own layers, as in Bragman et al. (2018)."""

import torch
from torch import Tensor, nn

from manyhead.nets.blocks import convolution
from manyhead.nets.heads import AnyHead


class Branches(nn.Module):
    """One stack of convolutions for the head's values, and one for its noise."""

    def __init__(self, width: int, layers: int) -> None:
        super().__init__()
        self.stacks = nn.ModuleList(
            nn.Sequential(*(convolution(width, width) for _ in range(layers))) for _ in range(2)
        )

    def forward(self, shared: Tensor) -> Tensor:
        """The channels for the values, then as many for the noise."""
        return torch.cat([stack(shared) for stack in self.stacks], 1)


def read_branches(head: AnyHead, branched: Tensor, keep: Tensor | None) -> Tensor:
    """The head's raw outputs, each from its own branch. Only values have dropout samples."""
    (values, noise), count = branched.chunk(2, 1), head.noise_outputs
    raw = head(values, keep)  # (batch, samples, tasks, outputs, rows, columns)
    log_scales = head(noise)[:, :, :, -count:].expand(-1, raw.shape[1], -1, -1, -1, -1)
    return torch.cat([raw[:, :, :, :-count], log_scales], 3)
