"""A stage's training set: regions of cached images, and the labels that go with them."""

import zlib
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from manyhead import geometry
from manyhead.geometry import Array
from manyhead.inference.manifest import Stage
from manyhead.inference.stages import TILE_OVERLAP
from manyhead.kinds import Task
from manyhead.training.store import Stored

EVERYTHING = np.array([0, 0, np.inf, np.inf])


class Item(NamedTuple):
    region: Array
    planes: Array
    labels: Mapping[str, Any]
    anchor: Array | None = None
    """What zooming closes in on; the region's centre if None."""
    weight: float = 1.0
    shown: Array = EVERYTHING
    """A box outside which the image is taken to be cut away."""


@dataclass
class Items:
    """Items as arrays. A per-pixel label is its place in the cache; boxes are of any length."""

    regions: Array
    planes: Array
    anchors: Array
    shown: Array
    labels: dict[str, Array]
    weights: Array
    """How often each is drawn."""

    def __len__(self) -> int:
        return len(self.regions)


def stack(rows: Iterable[Item], stage: Stage, tasks: Mapping[str, Task]) -> Items:
    items = list(rows)
    regions = np.reshape([item.region for item in items], (-1, 2, 3))
    anchors = regions @ (*np.divide(stage.size, 2), 1)
    labels = {}
    for name, task in tasks.items():
        if task.dense:
            labels[name] = np.full(len(items), -1)
        elif task.motion == "boxes":
            labels[name] = np.empty(len(items), object)
        else:
            labels[name] = np.full((len(items), *task.shape), np.nan, np.float32)
    for index, item in enumerate(items):
        if item.anchor is not None:
            anchors[index] = item.anchor
        for name in item.labels.keys() & labels.keys():
            labels[name][index] = item.labels[name]
    planes, shown = np.array([i.planes for i in items]), np.array([i.shown for i in items])
    return Items(regions, planes, anchors, shown, labels, _weights(items, tasks))


def _weights(items: Sequence[Item], tasks: Mapping[str, Task]) -> Array:
    """Items that label the same tasks share draws by the root of their number.

    So a task with few labels is in every batch, and an item without any is never drawn.
    Items with a main label get at least half the draws.
    """
    patterns = [frozenset(item.labels.keys() & tasks.keys()) for item in items]
    totals: dict[frozenset[str], float] = defaultdict(float)
    for item, pattern in zip(items, patterns, strict=True):
        totals[pattern] += item.weight
    weights = np.array(
        [bool(p) * i.weight / totals[p] ** 0.5 for i, p in zip(items, patterns, strict=True)]
    )
    main = {name for name, task in tasks.items() if task.role == "main"}
    leading = np.array([not main.isdisjoint(pattern) for pattern in patterns], bool)
    if leading.any():
        weights[leading] *= max(1, weights[~leading].sum() / weights[leading].sum())
    return weights


def kept_labels(labels: Mapping[str, Any], key: str, tasks: Mapping[str, Task]) -> dict[str, Any]:
    """Applies each task's `share`. The choice is the same in every run."""
    luck = zlib.crc32(key.encode()) / 2**32
    return {name: v for name, v in labels.items() if name in tasks and luck < tasks[name].share}


def plain_items(
    images: Iterable[Stored], stage: Stage, tasks: Mapping[str, Task], fitting: bool
) -> Iterator[Item]:
    """The regions that prediction will use: whole images, boxes or tiles."""
    tasks = tasks if fitting else {name: task.but(share=1) for name, task in tasks.items()}
    for number, image in enumerate(images):
        for sample, all_labels in zip(image.samples, image.labels, strict=True):
            own = kept_labels(all_labels, str(number), tasks)
            if stage.view == "tiles":
                regions = geometry.tiles(image.size, stage.size, image.step[:2], TILE_OVERLAP)
            else:
                regions = geometry.around(image.box_of(sample)[None], stage.size, stage.context)
            for plane, planes in enumerate(image.planes):
                labels = {
                    name: label[plane] if tasks[name].dense else label
                    for name, label in own.items()
                    if not tasks[name].dense or label[plane] >= 0
                }
                anchor = _middle(labels, tasks) if sample.box is None else None
                yield from (Item(region, planes, labels, anchor) for region in regions)


def _middle(labels: Mapping[str, Any], tasks: Mapping[str, Task]) -> Array | None:
    points = [label[:, :2] for name, label in labels.items() if tasks[name].motion == "points"]
    xy = np.concatenate(points) if points else np.empty((0, 2))
    xy = xy[~np.isnan(xy[:, 0])]
    return geometry.box_centres(geometry.bounds(xy)) if len(xy) else None
