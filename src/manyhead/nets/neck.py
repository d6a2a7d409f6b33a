"""The shared map that per-pixel and heat-map heads read."""

from collections.abc import Sequence

from torch import Tensor, nn
from torch.nn import functional

from manyhead.nets.blocks import convolution


class Neck(nn.Module):
    """Merges a trunk's maps from coarse to fine, as a feature pyramid or a U-Net does."""

    def __init__(
        self,
        channels: Sequence[int],
        strides: Sequence[int],
        wanted_stride: int,
        width: int,
        skips: bool,
    ) -> None:
        super().__init__()
        used = [i for i, stride in enumerate(strides) if stride >= min(wanted_stride, strides[-1])]
        used = used if skips else [i for i in used if strides[i] == strides[-1]]
        levels = sorted({strides[index] for index in used}, reverse=True)
        self.levels = [[index for index in used if strides[index] == level] for level in levels]
        self.lateral = nn.ModuleDict({str(i): nn.Conv2d(channels[i], width, 1) for i in used})
        self.merge = nn.ModuleList(convolution(width, width) for _ in levels)
        # A transformer has no fine maps, so its one level is enlarged.
        self.enlarge = convolution(width, width) if levels[-1] > 2 * wanted_stride else None

    def forward(self, maps: Sequence[Tensor]) -> Tensor:
        merged: Tensor | None = None
        for indices, merge in zip(self.levels, self.merge, strict=True):
            first, *others = (self.lateral[str(index)](maps[index]) for index in indices)
            if merged is not None:
                others.append(functional.interpolate(merged, first.shape[-2:]))
            merged = merge(sum(others, first))
        assert merged is not None
        if self.enlarge is not None:
            merged = self.enlarge(functional.interpolate(merged, scale_factor=2))
        assert merged is not None
        return merged
