"""Training a cascade: a proposer of boxes or of landmarks, then a second stage on its objects."""

from collections.abc import Iterator
from functools import cached_property, partial
from typing import Any

import numpy as np

from manyhead import geometry
from manyhead.data.scenes import Scene
from manyhead.geometry import Array
from manyhead.nets.heads import AnyHead
from manyhead.nets.network import Network
from manyhead.pipelines.cascade import finder
from manyhead.pipelines.cascade.crops import (
    BACKGROUNDS_PER_IMAGE,
    backbone_crops,
    finder_crops,
    second_stage_crops,
)
from manyhead.pipelines.cascade.grouping import SCALE_FACTOR
from manyhead.pipelines.cascade.heads import ConfirmingHead, FindingHead, LoosePointsHead
from manyhead.pipelines.cascade.settings import (
    FINDER,
    CascadeManifest,
    CascadeRecipe,
    LoosePoints,
    loose_name,
)
from manyhead.pipelines.finding import objects_task
from manyhead.runtime.graph import Graph
from manyhead.runtime.manifest import Stage
from manyhead.tasks import OBJECTS, Objects, Task
from manyhead.training.crops import Crop, plain_crops
from manyhead.training.decoded import DecodedImage
from manyhead.training.trainer import Trainer

COARSEST_SIDE = 16  # pixels: the cache holds no smaller copy of an image
FINDER_SHIFT, BACKBONE_SHIFT = 0.4, 0.2  # of a patch's side
BACKBONE_ZOOM = SCALE_FACTOR**0.75  # more than a scale's share, so that scales overlap
LEAST_MINED_SCORE = 0.05
SMALLEST_TRAINED = 0.5  # of `smallest`: below it, landmarks are a blur


class Proposer(Network):
    alignment = finder.ALIGNMENT

    def head_for(self, task: Task) -> type[AnyHead]:
        return LoosePointsHead if isinstance(task, LoosePoints) else FindingHead


class SecondStage(Network):
    def head_for(self, task: Task) -> type[AnyHead]:
        return ConfirmingHead if isinstance(task, Objects) else super().head_for(task)


class CascadeTrainer(Trainer[CascadeRecipe]):
    manifest_type = CascadeManifest
    caches_features = False

    @classmethod
    def octaves(cls, recipe: CascadeRecipe, scene: Scene) -> range:
        smallest = objects_task(recipe.tasks).smallest
        finest = 0 if recipe.finder.points else max(finder.first_octave(smallest), 0)
        coarsest = int(np.log2(max(scene.picture.size) / COARSEST_SIDE))
        return range(finest, max(finest, coarsest) + 1)

    @classmethod
    def network(cls, stage: Stage, tasks: dict[str, Task], channels: int) -> Network:
        return (Proposer if stage.name == FINDER else SecondStage)(stage, tasks, channels)

    @property
    def smallest(self) -> float:
        return objects_task(self.recipe.tasks).smallest

    @property
    def proposer(self) -> Stage:
        settings = self.recipe.finder
        task = loose_name(settings.points) if settings.points else OBJECTS
        return Stage(name=FINDER, size=(settings.size,) * 2, tasks=(task,), trunk=settings.trunk)

    @property
    def second_stage(self) -> Stage:
        """It confirms boxes, but not BB-FCN's groups of landmarks."""
        stage = self.primary_stage(self.recipe.input.context)
        if self.recipe.finder.points:
            return stage.but(tasks=tuple(name for name in stage.tasks if name != OBJECTS))
        return stage

    @cached_property
    def works(self) -> list[float]:
        samples = self.decoded.dataset.splits["fit"]
        objects = sum(sample.box is not None for sample in samples)
        patches = objects + BACKGROUNDS_PER_IMAGE * len(self.decoded.splits["fit"])
        return [
            self.recipe.finder.training.epochs * patches * self.operations(self.proposer),
            self.recipe.training.epochs * objects * self.operations(self.second_stage),
        ]

    def train_stages(self) -> None:
        if points := self.recipe.finder.points:
            self._train_on_points(points)
        else:
            self._train_on_boxes()

    def _train_on_boxes(self) -> None:
        recipe, settings = self.recipe, self.recipe.finder
        splits = self.decoded.splits["fit"], self.decoded.splits["val"]
        zoom = (finder.OCTAVE_SIZES[1] / finder.OCTAVE_SIZES[0]) ** 0.5
        augment = settings.augment.but(zoom=(1 / zoom, zoom), shift=FINDER_SHIFT)
        fit, val = (finder_crops(images, self.proposer, self.smallest) for images in splits)
        self.train(self.proposer, fit, val, augment, settings.training)
        propose = partial(self._proposals, self.graph(FINDER))
        fit, val = (
            second_stage_crops(
                images,
                self.hardware.divided(propose, images, "Mining negatives"),
                self.second_stage,
                recipe.tasks,
            )
            for images in splits
        )
        self.train(self.second_stage, fit, val, recipe.augment, recipe.training)

    def _proposals(self, graph: Graph | None, image: DecodedImage) -> Array:
        if graph is None:
            return np.empty((0, 4))
        plane, octave = self.decoded.cache.finest(image.middle[0])
        smallest = self.smallest / 2**octave
        boxes, _ = finder.propose(graph, geometry.Pyramid(plane), smallest, LEAST_MINED_SCORE)
        return np.asarray(boxes * 2**octave)

    def _train_on_points(self, name: str) -> None:
        """BB-FCN: a backbone that finds landmarks anywhere, then branches on its objects."""
        recipe, settings, least = self.recipe, self.recipe.finder, SMALLEST_TRAINED * self.smallest
        fit, val = (
            backbone_crops(
                self.decoded.splits[split], self.proposer, {name: recipe.tasks[name]}, least
            )
            for split in ("fit", "val")
        )
        augment = settings.augment.but(
            zoom=(1 / BACKBONE_ZOOM, BACKBONE_ZOOM), shift=BACKBONE_SHIFT
        )
        backbone = self.train(self.proposer, fit, val, augment, settings.training)[0].network
        fit, val = (self._large_objects(split, least) for split in ("fit", "val"))
        parent = backbone if recipe.trunk.but(frozen=False) == settings.trunk else None
        self.train(self.second_stage, fit, val, recipe.augment, recipe.training, parent)

    def _large_objects(self, split: str, least: float) -> Iterator[Crop]:
        stage = self.second_stage
        least_scale = least * stage.context / max(stage.size)
        for crop in plain_crops(
            self.decoded.splits[split], stage, self.recipe.tasks, split == "fit"
        ):
            if crop.labels and geometry.scale_of(crop.region) >= least_scale:
                yield crop

    def manifest_settings(self) -> dict[str, Any]:
        settings = self.recipe.finder
        return {
            "mirrored": self.recipe.augment.mirror,
            "candidates": settings.candidates,
            "read_again": settings.read_again,
        }


TRAINER = CascadeTrainer
