"""How far a crop is from the training data, judged by a network's features and its uncertainty.

For each of the trunk's layers, the channels' means have a Mahalanobis distance (Lee et al. 2018)
under probabilistic PCA. Early layers tell of texture and colour, late ones of the subject. What
pooling hides, such as parts in the wrong order, shows in the network's own uncertainty.

All of this runs with each answer, and in so small a graph it is the number of operators that
takes the time. So constants are multiplied into weights wherever they can be.
"""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from manyhead.tasks import Task

AXES = 16  # principal ones, for each layer
CROPS_PER_AXIS = 4
LOG_OFFSET = 0.01  # of a layer's mean activation
LEAST_DEVIATION = 0.1  # of a channel, as a share of its layer's mean one
LEAST_VARIANCE = 0.01  # along an axis, in standardised channels
LEAST_SCALE = 0.001  # of any channel, so that rounding never counts as distance
LEAST_SPREAD = 0.05  # of held-out distances, likewise
PRIOR_CROPS = 8  # that the fitted crops count as, beside the held-out ones
FEWEST_POINTS = 3  # that make a shape
MOST_LAYERS_WITH_FIRST = 3  # beside more, the largest map is slow to pool and adds nothing
TINY = 1e-12


class Cues(NamedTuple):
    layers: list[Tensor]
    """For each layer, (batch, channels) means."""
    uncertainty: Tensor
    """(batch, 1): the logarithm of the main tasks' variance; zero if they have none."""

    @classmethod
    def of(
        cls,
        features: Sequence[Tensor],
        estimates: Iterable[tuple[str, str, Tensor]],
        tasks: Mapping[str, Task],
    ) -> Cues:
        first = 1 if len(features) > MOST_LAYERS_WITH_FIRST else 0
        layers = list(map(_pooled, features[first:]))
        by_task: dict[str, dict[str, Tensor]] = defaultdict(dict)
        for name, key, values in estimates:
            if tasks[name].role == "main":
                by_task[name][key] = values
        logs = [(_variance(own) + TINY).log() for own in by_task.values() if "intrinsic" in own]
        return cls(layers, sum(logs[1:], logs[0]) if logs else torch.zeros_like(layers[0][:, :1]))

    @classmethod
    def joined(cls, batches: Sequence[Cues]) -> Cues:
        layers = zip(*(batch.layers for batch in batches), strict=True)
        uncertainty = torch.cat([batch.uncertainty for batch in batches])
        return cls([torch.cat(own).float().cpu() for own in layers], uncertainty.float().cpu())


def _pooled(feature: Tensor) -> Tensor:
    if feature.dim() == 4:  # ONNX Runtime pools a map in the layout that its convolutions have
        return functional.avg_pool2d(feature, feature.shape[2:]).flatten(1)
    return feature.flatten(2).mean(2) if feature.dim() > 2 else feature


def _variance(estimate: Mapping[str, Tensor]) -> Tensor:
    """(batch, 1). That of points is relative to their shape, so that a close-up is no less sure."""
    variance = estimate["intrinsic"] + estimate["parameter"]
    variance = variance.flatten(1).mean(1, True) if variance.dim() > 1 else variance[:, None]
    if (xy := estimate.get("xy")) is None or xy.shape[-2] < FEWEST_POINTS:
        return variance
    apart = (xy - xy.mean(-2, keepdim=True)).flatten(1)
    return variance / ((apart * apart).mean(1, keepdim=True) + TINY)


class Gaussians(nn.Module):
    """For each of some sets of crops, one for each layer.

    They hold means and principal axes, and nothing of any one image.
    """

    def __init__(self, sets: Sequence[Tensor], widths: Sequence[int]) -> None:
        """Each set is (crops, channels), with the layers' channels side by side."""
        super().__init__()
        self.widths = list(widths)
        self.means = nn.Buffer(torch.stack([own.mean(0, keepdim=True) for own in sets]))
        count = min(AXES, max(min(map(len, sets)) // CROPS_PER_AXIS, 1))
        found = [
            [_axes_of(layer, count) for layer in (own - mean).split(self.widths, 1)]
            for own, mean in zip(sets, self.means, strict=True)
        ]
        self.axes = nn.ParameterList(
            torch.stack([own.directions for own in layer]) for layer in zip(*found, strict=True)
        ).requires_grad_(False)
        along = [torch.block_diag(*(layer.along for layer in own)) for own in found]
        beyond = [torch.block_diag(*(layer.beyond for layer in own)) for own in found]
        self.weights = nn.Buffer(torch.cat([torch.stack(along), torch.stack(beyond)], -1).mT)

    def forward(self, values: Tensor) -> Tensor:
        """(batch, sets x layers) logarithms of squared distances."""
        centred = values - self.means
        pairs = zip(centred.split(self.widths, -1), self.axes, strict=True)
        terms = torch.cat([*(own @ axes for own, axes in pairs), centred], -1)
        return ((terms * terms) @ self.weights).clamp(min=1).log().transpose(0, 1).flatten(1)


class Excess(nn.Module):
    """Joins (batch, signs) into (batch, distances), by how far each is above its usual value.

    A distance is the root of a weighted sum of their squares, in deviations of held-out crops.
    So one sign that is far off counts, and a low one does not make up for it.
    """

    def __init__(self, fitted: Tensor, held_out: Tensor, weights: Tensor) -> None:
        """Where the held-out crops are few, the fitted ones steady the deviations."""
        super().__init__()
        own, prior = (rows.var(0, correction=0) for rows in (held_out, fitted))
        variances = torch.lerp(own, prior, PRIOR_CROPS / (len(held_out) + PRIOR_CROPS))
        self.usual = nn.Buffer(held_out.median(0).values)
        self.weights = nn.Buffer(weights / variances.clamp(min=LEAST_SPREAD**2)[:, None])

    def forward(self, signs: Tensor) -> Tensor:
        above = (signs - self.usual).clamp(min=0)
        return ((above * above) @ self.weights).sqrt()


class Distance(nn.Module):
    """Gives the two distances of `tasks.drift`, and the last layer as an embedding."""

    def __init__(self, augmented: Cues, plain: Cues, held_out: Cues) -> None:
        """The first two are of fitted crops."""
        super().__init__()
        # After a ReLU, a channel that falls silent says as much as one that fires too much.
        offsets = [
            torch.full_like(own[0], float((LOG_OFFSET * own.mean() + TINY) * (own.min() >= 0)))
            for own in augmented.layers
        ]
        self.offsets = nn.Buffer(torch.cat(offsets))
        self.all_rectified = bool(self.offsets.all())
        sets = self._evened(augmented), self._evened(plain)
        self.gaussians = Gaussians(sets, list(map(len, offsets)))
        self.excess = Excess(self._signs(plain), self._signs(held_out), _weights(len(offsets)))

    def scale_as(self, other: Distance) -> None:
        """For a network that has gone on to learn from the held-out crops of the other."""
        self.excess = other.excess

    def _evened(self, cues: Cues) -> Tensor:
        values = torch.cat(cues.layers, 1)
        if self.all_rectified:
            return (values + self.offsets).log()
        return torch.where(self.offsets > 0, (values.abs() + self.offsets).log(), values)

    def _signs(self, cues: Cues) -> Tensor:
        """The uncertainty, then each layer's distance from augmented crops, then from plain."""
        return torch.cat([cues.uncertainty, self.gaussians(self._evened(cues))], 1)

    def forward(self, cues: Cues) -> dict[str, Tensor]:
        return {"distance": self.excess(self._signs(cues)), "embedding": cues.layers[-1]}


def _weights(layers: int) -> Tensor:
    """(signs, 2), for strangeness and drift.

    A new subject shows in the last layer alone, and ordinary backgrounds vary in all the others.
    So for strangeness the last counts as much as they do together.
    """
    earlier = torch.ones(layers - 1) / (layers - 1)
    strangeness = torch.cat([torch.ones(1), earlier, torch.ones(1)])
    weights: Tensor = torch.block_diag(strangeness, torch.ones(layers))
    return weights.T


class Axes(NamedTuple):
    """The weighted squares of a row's places and of its values sum to its squared distance."""

    directions: Tensor
    """(channels, axes)"""
    along: Tensor
    """(axes,) weights."""
    beyond: Tensor
    """(channels,) weights."""


def principal_axes(standard: Tensor, most: int) -> Axes:
    """Probabilistic PCA (Tipping and Bishop 1999) of centred (rows, channels) values."""
    rows, channels = standard.shape
    _, singular, directions = torch.linalg.svd(standard.double(), full_matrices=False)
    variances, count = singular.square() / rows, max(min(most, channels - 1), 1)
    rest = variances[count:].sum() / max(channels - count, 1) + LEAST_VARIANCE
    along = 1 / (variances[:count] + LEAST_VARIANCE) - 1 / rest
    return Axes(
        directions[:count].T.float(), along.float(), torch.full([channels], 1 / float(rest))
    )


def _axes_of(centred: Tensor, most: int) -> Axes:
    """Found on standardised channels, for rows that are only centred."""
    deviations = centred.std(0, correction=0)
    scales = (deviations + LEAST_DEVIATION * deviations.mean()).clamp(min=LEAST_SCALE)
    directions, along, beyond = principal_axes(centred / scales, most)
    return Axes(directions / scales[:, None], along, beyond / scales.square())
