"""A data set decoded into the cache, at the resolutions that its recipe needs."""

import zlib
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from manyhead import geometry
from manyhead.data.cache import Cache
from manyhead.data.dataset import Dataset
from manyhead.data.samples import Sample
from manyhead.data.scenes import Scene
from manyhead.errors import refuse
from manyhead.geometry import Array, Size
from manyhead.inference.finding import first_level
from manyhead.kinds import Objects
from manyhead.recipe import Recipe


@dataclass(slots=True)
class Stored:
    """One image or volume."""

    samples: Sequence[Sample]
    size: Size
    step: Array
    planes: Array
    """(slices, neighbours) places in the cache."""
    dense: list[dict[str, Array]]
    """For each sample and per-pixel task, each slice's place; negative if it has no label."""
    objects: Array

    def box_of(self, sample: Sample) -> Array:
        return np.array([0, 0, *self.size], float) if sample.box is None else sample.box


class Store:
    def __init__(self, recipe: Recipe, dataset: Dataset, folder: Path) -> None:
        """Decodes every image, so that no problem waits until after training."""
        self.recipe, self.dataset, self.cache, self.checksum = recipe, dataset, Cache(folder), 0
        self.cuts = {
            name: [self._put(scene) for scene in dataset.scenes(dataset.cuts[name], "Decoding")]
            for name in ("fit", "val")
        }
        for _ in dataset.scenes(dataset.cuts["calibration"] + dataset.cuts["test"], "Checking"):
            pass
        refuse(dataset.problems)

    def _put(self, scene: Scene) -> Stored:
        recipe, picture = self.recipe, scene.picture
        levels = _levels(recipe, scene)

        def put(plane: Array, label: bool) -> int:
            if label and np.isnan(plane).all():
                return -1
            self.checksum = zlib.crc32(np.ascontiguousarray(plane).data, self.checksum)
            return self.cache.put_pyramid(plane, levels, label)

        places = np.array([put(plane, False) for plane in picture.planes])
        dense = [
            {
                name: np.array([put(p, True) for p in truth[name]])
                for name in sample.files
                if name in truth
            }
            for sample, truth in zip(scene.samples, scene.truths, strict=True)
        ]
        objects = scene.objects
        for label in (objects, *(v for sample in scene.samples for v in sample.labels.values())):
            self.checksum = zlib.crc32(label.tobytes(), self.checksum)
        planes = places[[picture.with_neighbours(i, recipe.input) for i in range(len(places))]]
        return Stored(
            scene.samples, picture.size, picture.step(recipe.input), planes, dense, objects
        )


def _levels(recipe: Recipe, scene: Scene) -> range:
    """The halvings that some region of some stage can fall on."""
    picture, size = scene.picture, recipe.input.size
    for task in recipe.tasks.values():
        if isinstance(task, Objects):
            finest = max(first_level(task.smallest), 0)
            return range(finest, max(finest + 1, int(np.log2(max(picture.size))) - 3))
    if recipe.input.view == "tiles":
        steps = np.sqrt(picture.step(recipe.input)[:2].prod(keepdims=True))
    else:
        boxes = [picture.box if sample.box is None else sample.box for sample in scene.samples]
        steps = geometry.step_of(geometry.around(boxes, size))
    widest = recipe.input.context if any(s.box is not None for s in scene.samples) else 1
    low, high = min(*recipe.augment.zoom, 1), max(*recipe.augment.zoom, 1)
    finest, coarsest = geometry.level_for([steps.min() / high, steps.max() * widest / low])
    return range(finest, coarsest + 1)
