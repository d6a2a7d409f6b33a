"""A data set decoded into the cache, at the resolutions that its recipe needs."""

import copy
import zlib
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self

import numpy as np

from manyhead.data.boxes import boxes_of
from manyhead.data.cache import Cache
from manyhead.data.dataset import Dataset
from manyhead.data.samples import Sample
from manyhead.data.scenes import Scene
from manyhead.data.shrinking import picked, picked_classes
from manyhead.errors import refuse
from manyhead.geometry import Array, Size
from manyhead.tasks import Mask, Task

SPOTS = 32


@dataclass(slots=True)
class Guesses:
    """Which of an image's labels are a teacher's, and what there is to them beyond their values."""

    weights: dict[str, float]
    """By task: the share of a person's label that it counts as."""
    chances: dict[str, Array] = field(default_factory=dict)
    """By category: each class's probability."""
    unlabelled: bool = False
    """The image is from no source, so whatever is learned from it is the teacher's."""

    def weight(self, task: str) -> float | None:
        """None for a person's label. A helper task has the weight of the least sure one."""
        return self.weights.get(task, min(self.weights.values()) if self.unlabelled else None)


@dataclass(slots=True)
class DecodedImage:
    """One image or volume."""

    samples: Sequence[Sample]
    size: Size
    scale: Array
    planes: Array
    """(slices, neighbours) places in the cache."""
    labels: list[dict[str, Array]]
    """For each sample. A per-pixel label is each slice's place, negative if it has none."""
    spots: dict[tuple[str, int], Array]
    """By mask and class, as `spots_of` gives them."""
    guesses: Guesses | None = None

    @property
    def middle(self) -> Array:
        """The slice in which objects are found."""
        return np.asarray(self.planes[len(self.planes) // 2])


class DecodedDataset:
    def __init__(
        self,
        dataset: Dataset,
        folder: Path,
        octaves: Callable[[Scene], range],
        splits: Sequence[str] = ("fit", "val"),
    ) -> None:
        """Caches those `octaves` of the `splits` in `folder`.

        It decodes the other splits too, so that no problem shows only later.
        """
        self.dataset, self.cache, self._octaves = dataset, Cache(folder), octaves
        self.checksums: dict[str | None, int] = defaultdict(int)
        """Of each task's labels, and under None of the images."""
        self.splits = {
            name: [self._noted(scene) for scene in dataset.scenes(dataset.splits[name], "Decoding")]
            for name in splits
        }
        others = [
            s for name, samples in dataset.splits.items() if name not in splits for s in samples
        ]
        for scene in dataset.scenes(others, "Checking"):
            self._add_to_checksums(scene)
        refuse(dataset.problems)

    @property
    def checksum(self) -> int:
        return sum(self.checksums.values())

    @property
    def guesses(self) -> Mapping[int, Guesses]:
        """By the place in the cache of each slice that a teacher has labelled."""
        taught = ((one.planes, one.guesses) for one in self.splits["fit"] if one.guesses)
        return {place: own for planes, own in taught for place in planes.ravel().tolist()}

    def fitting_on(self, images: list[DecodedImage]) -> Self:
        """With the same cache and the same held-out splits."""
        other = copy.copy(self)
        other.splits = self.splits | {"fit": images}
        return other

    def _add_to_checksums(self, scene: Scene) -> None:
        labels = (pair for truths in scene.truths for pair in truths.items())
        boxes = boxes_of(scene.samples)
        shown = scene.picture.planes, boxes.xyxy, boxes.crowd, np.array(boxes.complete)
        for key, values in (*((None, values) for values in shown), *labels):
            self.checksums[key] = zlib.crc32(np.ascontiguousarray(values).data, self.checksums[key])

    def labels_of(self, scene: Scene) -> Iterator[dict[str, tuple[Task, Array]]]:
        """For each sample, by name: the tasks to learn, with their labels."""
        tasks = self.dataset.tasks
        for truths in scene.truths:
            yield {name: (tasks[name], label) for name, label in truths.items() if name in tasks}

    def _noted(self, scene: Scene) -> DecodedImage:
        self._add_to_checksums(scene)
        return self.put(scene)

    def put(self, scene: Scene) -> DecodedImage:
        settings, picture, octaves = self.dataset.input, scene.picture, self._octaves(scene)

        def put(task: Task, label: Array) -> Array:
            if not task.dense:
                return label
            shrunk = picked_classes if isinstance(task, Mask) else picked
            return np.array(
                [
                    -1 if np.isnan(p).all() else self.cache.put_pyramid(p, octaves, shrunk)
                    for p in label
                ]
            )

        places = np.array([self.cache.put_pyramid(plane, octaves) for plane in picture.planes])
        labels = [{name: put(*pair) for name, pair in own.items()} for own in self.labels_of(scene)]
        planes = places[[picture.with_neighbours(i, settings) for i in range(len(places))]]
        scale = picture.scale(settings)
        return DecodedImage(scene.samples, picture.size, scale, planes, labels, self._spots(scene))

    def _spots(self, scene: Scene) -> dict[tuple[str, int], Array]:
        masks = [n for n, task in self.dataset.tasks.items() if isinstance(task, Mask)]
        return {
            (name, index): spots
            for name in masks
            if name in scene.truths[0] and name in scene.samples[0].files
            for index, spots in spots_of(scene.truths[0][name]).items()
        }


def spots_of(label: Array) -> dict[int, Array]:
    """For each of a mask's classes but its commonest: the (x, y, slice) of some of its pixels."""
    classes, rng = label[..., 0], np.random.default_rng(0)
    counts = np.bincount(classes[~np.isnan(classes)].astype(np.int32), minlength=1)
    return {
        index: np.column_stack(
            np.unravel_index(rng.choice(np.flatnonzero(classes == index), SPOTS), classes.shape)
        )[:, ::-1]
        + 0.5
        for index in np.flatnonzero(counts).tolist()
        if index != counts.argmax()
    }
