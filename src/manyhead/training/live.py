"""Networks that answer in the place of an exported graph, on the device that they trained on."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from manyhead import geometry
from manyhead.geometry import Array, Size
from manyhead.nets.network import Network
from manyhead.recipe import Augment
from manyhead.runtime.graph import Graph, dropout_masks
from manyhead.tasks import Estimate, Estimates, Task
from manyhead.training import augment
from manyhead.training.hardware import Hardware

DROPOUT_SAMPLES = 4
ZOOM_POWER, TURN_SHARE = 0.6, 0.25  # views stay well within what training has shown
MEANS = ("xy", "value", "probabilities")
AVERAGED = (*MEANS, "visible", "intrinsic", "parameter")


class LiveGraph(Graph):
    def __init__(self, network: Network, hardware: Hardware) -> None:
        self.network, self.hardware, self.stage = network.eval(), hardware, network.stage
        rate = self.stage.trunk.dropout
        self.masks = {
            key: dropout_masks(DROPOUT_SAMPLES, network.widths[key], rate)
            for key in network.sampled
        }

    def __call__(self, pixels: Array) -> Estimates:
        return self.estimates(planes_of(pixels, self.hardware))

    @torch.no_grad()
    def estimates(self, planes: Tensor) -> Estimates:
        network, found = self.network, Estimates()
        with self.hardware.autocast():
            features = network.trunk.features(planes)
        keep = {key: planes.new_tensor(mask) for key, mask in self.masks.items()}
        for name, key, values in network.estimates([f.float() for f in features], planes, keep):
            if network.tasks[name].answer:
                found.setdefault(name, {})[key] = values.cpu().numpy()
        return found


def planes_of(pixels: Array, hardware: Hardware) -> Tensor:
    """From crops as a graph takes them, to (batch, channels, height, width) of about 0 to 1."""
    planes = torch.tensor(pixels, device=hardware.device).permute(0, 3, 1, 2)
    return planes / 255 if pixels.dtype == np.uint8 else planes


def resized(planes: Tensor, size: Size) -> Tensor:
    if planes.shape[:1:-1] == size:
        return planes
    return functional.interpolate(planes, size[::-1], mode="bilinear", antialias=planes.is_cpu)


class Member(NamedTuple):
    graph: LiveGraph
    views: int = 1
    say: float = 1.0
    """Its weight in the mean."""


class Committee(Graph):
    """The mean answer of several networks, each for several warps of the same crop.

    It takes crops of the first one's size. Where they disagree, its uncertainty grows.
    """

    def __init__(self, members: Sequence[Member], warps: Augment) -> None:
        self.members, self.warps, first = members, warps, members[0].graph
        self.stage, self.tasks, self.hardware = first.stage, first.network.tasks, first.hardware

    def __call__(self, pixels: Array) -> Estimates:
        windows = planes_of(pixels, self.hardware)
        votes: dict[str, list[tuple[float, Estimate]]] = defaultdict(list)
        anchors = np.tile(np.divide(self.stage.size, 2), (len(pixels), 1))
        for graph, views, say in self.members:
            own: dict[str, list[Estimate]] = defaultdict(list)
            for view in range(1 if any(t.dense for t in self.tasks.values()) else views):
                found = self._answers(graph, windows, view / max(views - 1, 1), view, anchors)
                anchors = anchors if view else self._middles(found, anchors)
                for name, estimate in found.items():
                    own[name].append(estimate)
            for name, estimates in own.items():
                votes[name] += [(say / len(estimates), one) for one in estimates]
        return {name: _mean(own) for name, own in votes.items()}

    def _answers(
        self, graph: LiveGraph, windows: Tensor, closeness: float, view: int, anchors: Array
    ) -> Estimates:
        """For one view, in the coordinates of the crop. The first is the crop as it is."""
        size, own_size, warps = self.stage.size, graph.stage.size, self.warps
        zoom = max(warps.zoom[1], 1) ** (ZOOM_POWER * closeness)
        turn = np.radians(TURN_SHARE * warps.rotate) * (0, 0, 1, -1)[view % 4]
        mirrored = warps.mirror and view % 2 == 1
        centres = anchors + (np.divide(size, 2) - anchors) / zoom
        regions = geometry.region(centres, [1 / zoom], size, turn, mirrored)
        planes = augment.resample(windows.permute(0, 2, 3, 1), regions, size) if view else windows
        regions, found = geometry.rescaled(regions, size, own_size), Estimates()
        for name, estimate in graph.estimates(resized(planes, own_size)).items():
            task = self.tasks[name]
            if view and not _survives(task, mirrored):
                continue
            # A map covers its crop at any resolution.
            found[name] = estimate if task.dense else self._moved(task, estimate, regions, own_size)
        return found

    def _moved(self, task: Task, estimate: Estimate, regions: Array, size: Size) -> Estimate:
        if not estimate.keys() & MEANS:
            return estimate
        moved = task.to_image(estimate, regions, size)
        return {key: moved[key] for key in estimate}

    def _middles(self, found: Estimates, otherwise: Array) -> Array:
        """What zooming closes in on, as in training."""
        points = [estimate["xy"] for estimate in found.values() if "xy" in estimate]
        return geometry.box_centres(geometry.bounds(np.hstack(points))) if points else otherwise


def _survives(task: Task, mirrored: bool) -> bool:
    return task.survives_augmentation and (task.survives_mirroring or not mirrored)


def _mean(votes: Sequence[tuple[float, Estimate]]) -> Estimate:
    """What cannot be averaged, such as a box, is the first vote's."""
    says, first = [say for say, _ in votes], votes[0][1]
    if len(votes) == 1 or not first.keys() & MEANS:
        return first
    stacks = {
        key: np.stack([_at_resolution_of(first[key], one[key]) for _, one in votes])
        for key in first.keys() & AVERAGED
    }
    mean = {key: np.average(one, 0, says).astype(np.float32) for key, one in stacks.items()}
    (key,) = first.keys() & MEANS
    discord = np.average((stacks[key] - mean[key]) ** 2, 0, says)
    if discord.shape != first["parameter"].shape:
        discord = discord.sum(-1).reshape(first["parameter"].shape)
    return first | mean | {"parameter": mean["parameter"] + discord.astype(np.float32)}


def _at_resolution_of(like: Array, values: Array) -> Array:
    """Only (batch, height, width, channels) maps can differ in it."""
    if values.shape == like.shape:
        return values
    planes = torch.from_numpy(values).permute(0, 3, 1, 2)
    return resized(planes, (like.shape[2], like.shape[1])).permute(0, 2, 3, 1).numpy()
