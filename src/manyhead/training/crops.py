"""A stage's training set: regions of cached images, and the labels that go with them."""

import zlib
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from manyhead import geometry
from manyhead.data.scenes import REGION
from manyhead.geometry import Array
from manyhead.runtime.manifest import Stage
from manyhead.tasks import Category, Task
from manyhead.training.decoded import DecodedImage, Guesses

EVERYTHING = np.array([0, 0, np.inf, np.inf])


class Crop(NamedTuple):
    region: Array
    planes: Array
    labels: Mapping[str, Any]
    anchor: Array | None = None
    """What zooming closes in on; the region's centre if None."""
    frequency: float = 1.0
    shown: Array = EVERYTHING
    """A box outside which the image is taken to be cut away."""
    slab: Slab | None = None


class Slab(NamedTuple):
    """Where a block lies among the slices of its volume."""

    planes: Array
    """Of the whole volume, as are the places of its per-pixel `labels`."""
    labels: Mapping[str, Array]
    centre: float
    scale: float
    """The volume's slices for each of the block's."""


@dataclass
class Taught:
    """What a teacher added to some crops."""

    weights: dict[str, Array]
    """By task, for each crop: that of the teacher's label, and NaN for a person's or for none."""
    further: Array
    """Which have no main label of a person's, and so come on top of a batch of the others."""
    unlabelled: int
    """How many are of images that no source has."""
    chances: dict[str, Array] = field(default_factory=dict)
    """By category: (crops, classes) probabilities, NaN where there is no label."""


@dataclass
class Crops:
    """Crops as arrays. A per-pixel label is its place in the cache; boxes are `Boxes`."""

    regions: Array
    planes: Array
    anchors: Array
    shown: Array
    labels: dict[str, Array]
    frequencies: Array
    """How often each is drawn."""
    side: Array
    """Which have only auxiliary labels, and so come on top of a batch of the others."""
    tasks: Mapping[str, Task]
    """Of all stages, since a label of boxes holds its objects' own."""
    slabs: Sequence[Slab] = ()
    """If the crops are blocks."""
    taught: Taught | None = None
    """If a teacher gave any of the labels."""

    def __len__(self) -> int:
        return len(self.regions)


def stack(
    rows: Iterable[Crop],
    stage: Stage,
    all_tasks: Mapping[str, Task],
    guesses: Mapping[int, Guesses] | None = None,
) -> Crops:
    crops, tasks = list(rows), {name: all_tasks[name] for name in stage.tasks}
    regions = np.reshape([crop.region for crop in crops], (-1, 2, 3))
    anchors = regions @ (*np.divide(stage.size, 2), 1)
    labels = {}
    for name, task in tasks.items():
        if task.dense:
            labels[name] = np.full(len(crops), -1)
        elif task.motion == "boxes":
            labels[name] = np.empty(len(crops), object)
        else:
            labels[name] = np.full((len(crops), *task.shape), np.nan, np.float32)
    for index, crop in enumerate(crops):
        if crop.anchor is not None:
            anchors[index] = crop.anchor
        for name in crop.labels.keys() & labels.keys():
            labels[name][index] = crop.labels[name]
    planes, shown = np.array([i.planes for i in crops]), np.array([i.shown for i in crops])
    taught = _taught(crops, tasks, labels, guesses) if guesses else None
    frequencies, side = _frequencies(_of_people(crops, taught) if taught else crops, tasks)
    if taught and not frequencies[~side].any():  # every main label has a teacher's part in it
        frequencies, side = _frequencies(crops, tasks)
        taught.further[:] = False
    elif taught and taught.further.any():
        own = np.array([crop.frequency for crop in crops])[taught.further]
        frequencies[taught.further] = own * frequencies.sum() / own.sum()
    slabs = [crop.slab for crop in crops if crop.slab]
    return Crops(
        regions, planes, anchors, shown, labels, frequencies, side, all_tasks, slabs, taught
    )


def _taught(
    crops: Sequence[Crop],
    tasks: Mapping[str, Task],
    labels: Mapping[str, Array],
    guesses: Mapping[int, Guesses],
) -> Taught:
    """A crop's image is known by its place in the cache, so no pipeline need pass guesses on."""
    owners = [guesses.get(int(crop.planes[0])) for crop in crops]
    weights = {name: np.full(len(crops), np.nan, np.float32) for name in tasks}
    further = np.zeros(len(crops), bool)
    for index, (crop, own) in enumerate(zip(crops, owners, strict=True)):
        names = crop.labels.keys() & tasks.keys()
        given = {name: w for name in names if own and (w := own.weight(name)) is not None}
        for name, weight in given.items():
            weights[name][index] = weight
        further[index] = given and all(tasks[n].role != "main" for n in names - given.keys())
    taught = Taught(weights, further, sum(bool(own and own.unlabelled) for own in owners))
    for name, task in tasks.items():
        if task.kind == "category" and isinstance(task, Category):
            hard = labels[name]
            soft = np.where(np.isnan(hard), hard, hard == np.arange(len(task.classes)))
            for index in np.flatnonzero(~np.isnan(weights[name])).tolist():
                soft[index] = guesses[int(crops[index].planes[0])].chances.get(name, soft[index])
            taught.chances[name] = soft.astype(np.float32)
    return taught


def _of_people(crops: Sequence[Crop], taught: Taught) -> list[Crop]:
    """With the labels by which the main rows are drawn."""
    return [
        crop._replace(
            labels={
                name: crop.labels[name]
                for name, weights in taught.weights.items()
                if name in crop.labels and np.isnan(weights[index]) and not taught.further[index]
            }
        )
        for index, crop in enumerate(crops)
    ]


def leading(tasks: Mapping[str, Task]) -> set[str]:
    """The main tasks, less the region of interest, which is learned only for their sake."""
    return {name for name, task in tasks.items() if task.role == "main" and name != REGION}


def _frequencies(crops: Sequence[Crop], tasks: Mapping[str, Task]) -> tuple[Array, Array]:
    """Crops that label the same tasks share draws by the root of their number.

    So a task with few labels is in every batch, and a crop without any is never drawn.
    Auxiliary labels have no say in how crops with a main one are drawn. Also returns which crops
    have only auxiliary labels: together, they are drawn no more often than the others.
    """
    main = leading(tasks)
    patterns = [frozenset(i.labels.keys() & main or i.labels.keys() & tasks.keys()) for i in crops]
    totals: dict[frozenset[str], float] = defaultdict(float)
    for crop, pattern in zip(crops, patterns, strict=True):
        totals[pattern] += crop.frequency
    frequencies = np.array(
        [bool(p) * i.frequency / totals[p] ** 0.5 for i, p in zip(crops, patterns, strict=True)]
    )
    side = np.array([bool(pattern) and main.isdisjoint(pattern) for pattern in patterns], bool)
    if not (of_main := frequencies[~side].sum()):
        return frequencies, np.zeros_like(side)
    frequencies[side] /= max(1, frequencies[side].sum() / of_main)
    return frequencies, side


def kept_labels(labels: Mapping[str, Any], key: str, tasks: Mapping[str, Task]) -> dict[str, Any]:
    """Applies each task's `share`. The choice is the same in every run."""
    luck = zlib.crc32(key.encode()) / 2**32
    return {name: v for name, v in labels.items() if name in tasks and luck < tasks[name].share}


def plain_crops(
    images: Iterable[DecodedImage], stage: Stage, tasks: Mapping[str, Task], fitting: bool
) -> Iterator[Crop]:
    """The regions that prediction will use: whole images, boxes or tiles."""
    tasks = tasks if fitting else {name: task.but(share=1) for name, task in tasks.items()}
    for number, image in enumerate(images):
        for sample, all_labels in zip(image.samples, image.labels, strict=True):
            own = kept_labels(all_labels, str(number), tasks)
            if sample.box is None:
                regions = stage.regions(image.size, image.scale[:2])
            else:
                regions = stage.around(sample.box[None])
            for plane, planes in enumerate(image.planes):
                labels = labels_of_slice(own, plane, tasks)
                anchor = _middle(labels, tasks) if sample.box is None else None
                yield from (Crop(region, planes, labels, anchor) for region in regions)


def labels_of_slice(
    labels: Mapping[str, Array], plane: int, tasks: Mapping[str, Task]
) -> dict[str, Any]:
    return {
        name: label[plane] if tasks[name].dense else label
        for name, label in labels.items()
        if not tasks[name].dense or label[plane] >= 0
    }


def _middle(labels: Mapping[str, Any], tasks: Mapping[str, Task]) -> Array | None:
    points = [label[:, :2] for name, label in labels.items() if tasks[name].motion == "points"]
    xy = np.concatenate(points) if points else np.empty((0, 2))
    xy = xy[~np.isnan(xy[:, 0])]
    return geometry.box_centres(geometry.bounds(xy)) if len(xy) else None
