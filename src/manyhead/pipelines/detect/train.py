"""Training a detector on whole images, or on their tiles too."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from manyhead import geometry
from manyhead.data.boxes import boxes_of
from manyhead.data.scenes import Scene
from manyhead.nets.network import Network
from manyhead.pipelines.detect.loader import DetectorLoader
from manyhead.pipelines.detect.network import DetectingNetwork
from manyhead.pipelines.detect.settings import DetectManifest, DetectRecipe
from manyhead.recipe import Augment
from manyhead.runtime.manifest import Stage
from manyhead.tasks import OBJECTS, Task
from manyhead.training.crops import Crop, Crops, kept_labels
from manyhead.training.loader import Loader
from manyhead.training.trainer import Trainer, primary_stage

EMPTY_TILE_FREQUENCY = 0.2


class DetectTrainer(Trainer[DetectRecipe]):
    manifest_type = DetectManifest
    caches_features = False
    answers_for_crops = False

    @classmethod
    def octaves(cls, recipe: DetectRecipe, scene: Scene) -> range:
        regions = recipe.detector.regions(primary_stage(recipe), scene.picture.size)
        scales, (least, most) = geometry.scale_of(regions), recipe.augment.zoom
        finest, coarsest = geometry.octave_for(
            [scales.min() / max(most, 1), scales.max() / min(least, 1)]
        )
        return range(finest, coarsest + 1)

    @classmethod
    def network(cls, stage: Stage, tasks: dict[str, Task], channels: int) -> Network:
        return DetectingNetwork(stage, tasks, channels)

    def loader(self, crops: Crops, network: Network, augment: Augment) -> Loader:
        assert isinstance(network, DetectingNetwork)
        loader = DetectorLoader(crops, self.decoded.cache, network, augment, self.hardware)
        network.settings, loader.mosaic = self.recipe.detector, self.recipe.detector.mosaic
        return loader

    def train_stages(self) -> None:
        recipe, (fit, val) = self.recipe, map(self._crops, ("fit", "val"))
        self.train(primary_stage(recipe), fit, val, recipe.augment, recipe.training)

    def _crops(self, split: str) -> Iterator[Crop]:
        stage = primary_stage(self.recipe)
        own = {name: task for name, task in self.recipe.tasks.items() if name != OBJECTS}
        for number, image in enumerate(self.decoded.splits[split]):
            boxes = boxes_of(image.samples, own)
            if split == "fit":
                kept = kept_labels(boxes.labels, str(number), own)
                blank = {
                    name: np.full_like(labels, np.nan) for name, labels in boxes.labels.items()
                }
                boxes = replace(boxes, labels=blank | kept)
            regions = self.recipe.detector.regions(stage, image.size)
            held = geometry.shared_area(geometry.extents(regions, stage.size), boxes.xyxy).any(1)
            for region, holds_objects in zip(regions, held, strict=True):
                frequency = 1 if holds_objects or len(regions) == 1 else EMPTY_TILE_FREQUENCY
                yield Crop(region, image.middle, {OBJECTS: boxes}, frequency=frequency)

    def manifest_settings(self) -> dict[str, Any]:
        return {"detector": self.recipe.detector}


TRAINER = DetectTrainer
