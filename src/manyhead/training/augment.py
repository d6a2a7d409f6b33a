"""Augmentation of whole batches. Labels move as their kind declares."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields, replace
from typing import Self

import cv2
import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from manyhead import geometry
from manyhead.geometry import Array, Size
from manyhead.recipe import Augment
from manyhead.tasks import Outline, Task
from manyhead.tasks.boxes import Boxes

ERASED_SIDES = (0.15, 0.45)  # of the crop's
BLUR_FACTORS = (2, 5)  # by which a crop is shrunk and enlarged again; the last is excluded
LEAST_LIGHT = 1e-6  # has a logarithm
MEAN_GREY = 0.2  # about which a gain turns, so that it changes contrast more than brightness


@dataclass
class Changes:
    """The random choices for a batch, one row a sample."""

    regions: Array
    altered: Array
    """False where the sample is at most shifted."""
    gain: Array
    """(samples, 3) factors on red, green and blue."""
    bias: Array
    saturation: Array
    blur: Array
    """The factor by which a sample is shrunk and enlarged again; 0 for none."""
    erased: Array
    """(samples, 4) boxes in the crop's pixels; empty for none."""
    shade: Array
    """(samples, 3) logarithms: of gamma, and of the light at the right and the lower edge."""

    def __getitem__(self, rows: slice | Array) -> Self:
        return type(self)(*(getattr(self, field.name)[rows] for field in fields(self)))


def draw_changes(
    regions: Array,
    anchors: Array,
    size: Size,
    settings: Augment,
    altered: Array,
    rng: np.random.Generator,
) -> Changes:
    count = len(regions)

    def spread(strength: float, *shape: int) -> Array:
        return np.asarray((rng.uniform(-strength, strength, (count, *shape)).T * altered).T)

    def chance(share: float) -> Array:
        return np.asarray((rng.random(count) < share) & altered)

    least, most = np.log(settings.zoom)
    zoom = np.exp(rng.uniform(least, most, count) * altered)[:, None]
    scales = np.linalg.norm(regions[..., :2], axis=-1) / zoom
    centres = anchors + (regions @ (*np.divide(size, 2), 1) - anchors) / zoom
    centres += rng.uniform(-settings.shift, settings.shift, (count, 2)) * scales * size
    angles = np.radians(spread(settings.rotate / 2) + spread(settings.rotate / 2))
    gain = np.exp(spread(1.5 * settings.light, 1) + spread(settings.colour / 3, 3))
    patch = rng.uniform(*ERASED_SIDES, (count, 2)) * chance(settings.erase)[:, None]
    mirrored = chance(0.5 * settings.mirror)
    bias = spread(settings.light / 3, 1) - (gain.mean(1, keepdims=True) - 1) * MEAN_GREY
    saturation = (1 + spread(2 * settings.colour)).clip(0)
    blur = rng.integers(*BLUR_FACTORS, count) * chance(settings.blur)
    erased = geometry.boxes_at(rng.random((count, 2)), patch).clip(0, 1) * (size * 2)
    (further,) = rng.spawn(1)  # leaves the draws that follow as they are without these settings
    stretch, upend, *shade = further.uniform(-1, 1, (5, count)) * altered
    scales = scales * np.exp(np.outer(settings.stretch * stretch, (1, -1)))
    angles = angles + np.pi * settings.upend * (upend > 0)
    return Changes(
        regions=geometry.region(centres, scales, size, angles, mirrored),
        altered=altered,
        gain=gain,
        bias=bias,
        saturation=saturation,
        blur=blur,
        erased=erased.astype(int),
        shade=settings.shade * np.transpose(shade),
    )


def resample(windows: Tensor, regions: Array, size: Size, mode: str = "bilinear") -> Tensor:
    """`geometry.warp` for a (batch, height, width, channels) tensor, giving channels first."""
    if windows.dtype == torch.uint8 and windows.is_cpu:  # there, OpenCV is ten times faster
        crops = [geometry.warp(*pair, size) for pair in zip(windows.numpy(), regions, strict=True)]
        return torch.from_numpy(np.stack(crops, dtype=np.float32)).permute(0, 3, 1, 2)
    normalised = regions * (2 / np.array(windows.shape[2:0:-1]))[:, None] - (0, 0, 1)
    matrices = torch.as_tensor(normalised, dtype=torch.float32, device=windows.device)
    x, y = (torch.arange(side, device=windows.device) + 0.5 for side in size)
    along = matrices[:, None, :, 0] * x[:, None] + matrices[:, None, :, 2]
    grid = along[:, None] + (matrices[:, None, :, 1] * y[:, None])[:, :, None]
    planes = windows.permute(0, 3, 1, 2).float()
    return functional.grid_sample(planes, grid, mode, align_corners=False)


def recolour(pixels: Tensor, matrices: Array) -> Tensor:
    """Apply each sample's (3, 4) affine map of RGB."""
    linear, shift = pixels.new_tensor(matrices).split(3, 2)
    return torch.einsum("bij,bjhw->bihw", linear, pixels).add(shift[..., None])


def recolour_on_cpu(pixels: Tensor, matrices: Array) -> Tensor:
    """The same in place, by OpenCV, which is ten times faster there."""
    rows = pixels.permute(0, 2, 3, 1).contiguous()
    for image, matrix in zip(rows.numpy(), matrices, strict=True):
        cv2.transform(image, matrix, image)
    return rows.permute(0, 3, 1, 2)


def shaded(pixels: Tensor, shade: Array) -> Tensor:
    gamma, across, down = pixels.new_tensor(shade.T)[..., None, None, None]
    y, x = (torch.linspace(-1, 1, side, device=pixels.device) for side in pixels.shape[2:])
    light = (across * x).exp() * (down * y[:, None]).exp()
    return pixels.clamp_(min=LEAST_LIGHT).log_().mul_(gamma.exp()).exp_().mul_(light)


def relight(pixels: Tensor, changes: Changes, photo: bool) -> Tensor:
    """Scales pixels to about 0 to 1, and changes their light, sharpness and wholeness."""
    if photo:
        saturation = changes.saturation[:, None, None]
        linear = (saturation * np.eye(3) + (1 - saturation) / 3) * changes.gain[..., None] / 255
        matrices = np.dstack([linear, changes.bias.repeat(3, 1)])
        pixels = (recolour_on_cpu if pixels.is_cpu else recolour)(pixels, matrices).clamp_(0, 1)
    else:  # other images have a fixed background
        pixels = pixels.mul_(pixels.new_tensor(changes.gain.mean(1)).view(-1, 1, 1, 1))
    if changes.shade.any():
        pixels = shaded(pixels, changes.shade)
    for factor in np.unique(changes.blur[changes.blur > 0]).tolist():
        chosen = np.flatnonzero(changes.blur == factor).tolist()
        coarse = functional.avg_pool2d(pixels[chosen], factor)
        pixels[chosen] = functional.interpolate(coarse, pixels.shape[2:], mode="bilinear")
    for index in np.flatnonzero(geometry.box_sides(changes.erased).all(1)).tolist():
        x0, y0, x1, y1 = changes.erased[index].tolist()
        pixels[index, :, y0:y1, x0:x1] = pixels[index, :, :1, :1].clone()
    return pixels


def move_label(task: Task, labels: Array, changes: Changes) -> Array:
    """(batch, ...) labels that are not per-pixel, in the coordinates of their crops."""
    mirrored, order = geometry.determinant(changes.regions) < 0, task.mirror_order
    if task.motion == "points" or isinstance(task, Outline):
        labels[..., :2] = geometry.apply(geometry.invert(changes.regions), labels[..., :2])
        if order is not None:
            labels[mirrored] = labels[mirrored][:, order]
    elif order is not None and labels.shape[1] == len(order) > task.shape[0]:  # probabilities
        labels[mirrored] = labels[mirrored][:, order]
    elif order is not None:
        swapped = mirrored & ~np.isnan(labels[:, 0])
        labels[swapped, 0] = order[labels[swapped, 0].astype(int)]
    if not task.survives_mirroring:
        labels[mirrored] = np.nan
    if not task.survives_augmentation:
        labels[changes.altered] = np.nan
    return labels


def move_boxes(
    labels: Sequence[Boxes], tasks: Mapping[str, Task], changes: Changes, size: Size
) -> list[Boxes]:
    """For each crop, the boxes that reach into it, with their own labels for `tasks`."""
    moved = []
    for crop, (boxes, back) in enumerate(
        zip(labels, geometry.invert(changes.regions), strict=True)
    ):
        xyxy = geometry.apply_to_boxes(back, boxes.xyxy)
        reaches_in = (xyxy[:, :2] < size) & (xyxy[:, 2:] > 0)
        inside = replace(boxes, xyxy=xyxy)[reaches_in[:, 0] & reaches_in[:, 1]]
        own = {
            name: move_label(tasks[name], values, changes[np.full(len(values), crop)])
            for name, values in inside.labels.items()
        }
        moved.append(replace(inside, labels=own))
    return moved


def move_planes(task: Task, windows: Tensor, regions: Array, size: Size) -> Tensor:
    """Per-pixel labels, cropped as their images are."""
    planes = resample(windows, regions, size, "nearest" if task.motion == "nearest" else "bilinear")
    if task.motion == "vectors":
        turns = regions[..., :2] / np.linalg.norm(regions[..., :2], axis=-1, keepdims=True)
        planes[:, :2] = torch.einsum("bji,bjhw->bihw", planes.new_tensor(turns), planes[:, :2])
    return with_sides_swapped(task, planes, regions)


def with_sides_swapped(task: Task, planes: Tensor, regions: Array) -> Tensor:
    """(batch, channels, height, width) labels as they are in those regions that mirror."""
    mirrored = planes.new_tensor(geometry.determinant(regions))[:, None, None, None] < 0
    if (order := task.mirror_order) is not None:
        swapped = planes.new_tensor(order)[planes.nan_to_num().long()]
        planes = torch.where(mirrored & ~planes.isnan(), swapped, planes)
    return planes if task.survives_mirroring else planes.masked_fill(mirrored, torch.nan)
