"""Layers that several networks are built from."""

from torch import Tensor, nn


def convolution(inputs: int, outputs: int, stride: int = 1, dilation: int = 1) -> nn.Sequential:
    return nn.Sequential(
        nn.Conv2d(inputs, outputs, 3, stride, dilation, dilation, bias=False),
        nn.BatchNorm2d(outputs),
        nn.ReLU(inplace=True),
    )


def dense(inputs: int, outputs: int) -> nn.Sequential:
    return nn.Sequential(
        nn.Linear(inputs, outputs, bias=False), nn.BatchNorm1d(outputs), nn.ReLU(inplace=True)
    )


class Residual(nn.Sequential):
    def forward(self, features: Tensor) -> Tensor:
        change = features
        for layer in self:
            change = layer(change)
        return features + change


def widened(channels: int, factor: float) -> int:
    """A multiple of 16, which CPU kernels need to reach full speed."""
    return max(1, round(channels * factor / 16)) * 16
