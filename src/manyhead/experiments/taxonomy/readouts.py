"""Many readouts from frozen features to one target, trained side by side."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from manyhead.geometry import Array
from manyhead.nets.headed import Headed
from manyhead.nets.heads import head_for
from manyhead.nets.neck import Neck
from manyhead.nets.network import Network
from manyhead.nets.targets import ALL, Rows, Target
from manyhead.nets.trunks.joined import FINE_STRIDE, STRIDE
from manyhead.recipe import Training
from manyhead.training.hardware import Hardware
from manyhead.training.loader import Batch, Batches
from manyhead.training.loop import Loop

VECTOR_WIDTH = 64
CLIP = 5.0  # deviations

Sources = tuple[str, ...]
Maps = Sequence[Tensor]
"""A source's fine map and its last, each (images, channels, rows, columns)."""


class Readouts(Headed):
    """Each is the neck of the target's own network, under its head. They share no weights.

    To the training loop they are so many tasks of one head.
    """

    def __init__(
        self, like: Network, transfers: Sequence[Sources], features: Mapping[str, Maps], seed: int
    ) -> None:
        """They answer as `like` does. A batch's front is the maps of `features`, in order."""
        super().__init__()
        stage, (task,) = like.stage, like.tasks.values()
        self._map_shape = tuple(like.map_size[::-1]) if like.neck else ()
        self.stage, self.tasks = stage, {"+".join(sources): task for sources in transfers}
        self._read = [[list(features).index(source) for source in own] for own in transfers]
        kind = head_for(task)
        settings = stage.trunk if kind.stride else stage.trunk.but(neck=VECTOR_WIDTH)
        self.necks = nn.ModuleList()
        for sources in transfers:
            torch.manual_seed(seed)  # so that none depends on which others are trained with it
            fine, last = (sum(features[s][scale].shape[1] for s in sources) for scale in (0, 1))
            wanted = FINE_STRIDE if kind.stride else STRIDE
            self.necks.append(Neck(settings, [fine, last, last], [FINE_STRIDE, STRIDE], wanted))
        torch.manual_seed(seed)
        self._heads = nn.ModuleList([head := kind(self.tasks, settings.neck, stage)])
        head.weight.data[:] = head.weight.data[0].clone()

    def hidden(self, front: list[Tensor]) -> Tensor:
        """(batch, readouts, channels, rows, columns)."""
        maps = []
        for neck, read in zip(self.necks, self._read, strict=True):
            fine, last = (torch.cat([front[2 * at + scale] for at in read], 1) for scale in (0, 1))
            maps.append(neck([fine, last, last.mean((2, 3))]))
        return torch.stack(maps, 1)

    def forward(self, front: list[Tensor], rows: Sequence[Rows] = (ALL,)) -> list[Tensor]:
        (head,), own = self.heads, self.hidden(front)[rows[0]].float()
        if not head.stride:
            own = own.mean((3, 4))
        elif own.shape[3:] != self._map_shape:
            own = functional.interpolate(own, (own.shape[2], *self._map_shape))
        with torch.autocast(own.device.type, enabled=False):
            return [head.each(own)]


@dataclass
class Features(Batches):
    """Features and labels that are small enough to stay in memory."""

    network: Readouts
    hardware: Hardware
    front: list[Tensor]
    labels: Tensor
    rows: Array
    """(views, images): where each lies in `front` and `labels`. The first view is unchanged."""

    @property
    def frequencies(self) -> Array:
        return np.ones(self.rows.shape[1])

    def batch(self, indices: Array, rng: np.random.Generator | None, mine: slice = ALL) -> Batch:
        views = rng.integers(len(self.rows), size=len(indices)) if rng else 0
        rows, device = self.rows[views, indices].tolist(), self.hardware.device
        labels = self.labels[rows].to(device)
        targets = labels.expand(-1, len(self.network.tasks), *labels.shape[2:])
        layout = torch.channels_last
        front = [maps[rows].to(device, torch.float32, memory_format=layout) for maps in self.front]
        return Batch(front, [Target(targets)])


def standardised(maps: Tensor, training: int) -> Tensor:
    """By the statistics of the first `training` images, and clipped as in the paper."""
    deviation, mean = torch.std_mean(maps[:training].float(), (0, 2, 3), keepdim=True)
    scaled = (maps - mean) / (deviation + 0.01 * deviation.mean() + 1e-6)
    return scaled.clamp(-CLIP, CLIP).half()


def principal_channels(maps: Tensor, training: int, count: int) -> Tensor:
    """At most `count` mixtures of the channels: those that vary most in the first images."""
    if maps.shape[1] <= count:
        return maps
    _, axes = torch.linalg.eigh(maps[:training].transpose(0, 1).flatten(1).float().cov())
    mixing = axes[:, -count:].T[..., None, None]
    return torch.cat([functional.conv2d(some.float(), mixing) for some in maps.split(training)])


def train_readouts(
    like: Network,
    transfers: Sequence[Sources],
    features: Mapping[str, Maps],
    labels: Tensor,
    training: Array,
    settings: Training,
    hardware: Hardware,
) -> Features:
    """Returns the trained readouts with their (views, images) `training` rows."""
    used = {name: features[name] for name in sorted({s for own in transfers for s in own})}
    network = hardware.place(Readouts(like, transfers, used, settings.seed))
    front = [one for maps in used.values() for one in maps]
    fit, count = Features(network, hardware, front, labels, training), training.shape[1]
    with torch.no_grad():
        network.heads[0].adapt(fit.batch(np.arange(count), None).targets[0].values)
    Loop(fit, replace(fit, rows=training[:, :0]), settings, count).run(None)
    return fit
