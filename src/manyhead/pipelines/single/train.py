"""Training one network on whole images, tiles or given boxes."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from manyhead import geometry
from manyhead.data.dataset import Dataset
from manyhead.data.scenes import REGION, Scene
from manyhead.data.seen import SEEN, Seen
from manyhead.geometry import Array
from manyhead.nets.distance import Distance
from manyhead.pipelines.single.interest import least_inside, usual_outside
from manyhead.pipelines.single.predict import SinglePredictor
from manyhead.pipelines.single.resting import (
    pixel_classes,
    pixels_name,
    resting,
    with_pixel_classes,
)
from manyhead.pipelines.single.settings import REGION_TASK, SingleManifest, SingleRecipe
from manyhead.recipe import Training
from manyhead.runtime.manifest import PRIMARY, Stage
from manyhead.runtime.model import Model
from manyhead.tasks import Task
from manyhead.training.crops import Crop, kept_labels, labels_of_slice, plain_crops
from manyhead.training.decoded import DecodedDataset, DecodedImage
from manyhead.training.focus import foci
from manyhead.training.loader import CachedLoader, Loader
from manyhead.training.trainer import Trainer
from manyhead.views import VIEWS

HELD_OUT = ("val", "calibration")
MOST_VALIDATED_PIXELS = 6_000_000  # of tiles and blocks, in a round
REFITTED = "refitted"


class _Decoded(DecodedDataset):
    def labels_of(self, scene: Scene) -> Iterator[dict[str, tuple[Task, Array]]]:
        tasks = {**self.dataset.tasks, **pixel_classes(self.dataset.tasks)}
        for truths in scene.truths:
            labels = with_pixel_classes(truths, tasks)
            yield {name: (tasks[name], label) for name, label in labels.items() if name in tasks}


class SingleTrainer[Own: SingleRecipe](Trainer[Own]):
    manifest_type = SingleManifest
    _first: Distance | None = None

    @classmethod
    def closest_zoom(cls, recipe: Own) -> float:
        return max(*recipe.augment.zoom, 1)

    @classmethod
    def octaves(cls, recipe: Own, scene: Scene) -> range:
        picture, settings = scene.picture, recipe.input
        boxes = [sample.box for sample in scene.samples if sample.box is not None]
        regions = geometry.around(np.reshape(boxes, (-1, 4)), settings.size)
        if len(boxes) < len(scene.samples):
            whole = VIEWS[settings.view](
                picture.size, settings.size, picture.scale(settings)[:2], 1
            )
            regions = np.concatenate([regions, whole])
        scales = geometry.scale_of(regions)
        widest = (settings.context if boxes else 1) / min(*recipe.augment.zoom, 1)
        finest, coarsest = geometry.octave_for(
            [scales.min() / cls.closest_zoom(recipe), scales.max() * widest]
        )
        return range(finest, coarsest + 1)

    @classmethod
    def decode(
        cls, recipe: Own, dataset: Dataset, folder: Path, splits: Sequence[str] = ("fit", "val")
    ) -> DecodedDataset:
        if any(sample.region and sample.files for sample in dataset.splits["fit"]):
            dataset = replace(dataset, tasks={**dataset.tasks, REGION: REGION_TASK})
        if recipe.training.refit:
            splits = list(
                dict.fromkeys([*splits, *(name for name in HELD_OUT if name in dataset.splits)])
            )
        return _Decoded(dataset, folder, partial(cls.octaves, recipe), splits)

    @property
    def stage(self) -> Stage:
        return self.primary_stage(
            self.recipe.input.context if self.decoded.dataset.has_boxes else 1
        )

    @property
    def learned_region(self) -> bool:
        return REGION in self.stages[PRIMARY].tasks

    def crops(self, split: str) -> list[Crop]:
        return self.crops_of(self.decoded.splits[split], split == "fit")

    def crops_of(self, images: Sequence[DecodedImage], fitting: bool) -> list[Crop]:
        stage = self.stage
        crops = list(plain_crops(images, stage, self.tasks, fitting))
        share = self.recipe.augment.focus if stage.view == "tiles" else 0
        for number, centre, frequency in foci(images, (*stage.size, 1), len(crops), share):
            image, plane = images[number], int(centre[2])
            region = geometry.region(centre[:2], image.scale[:2], stage.size)
            own = kept_labels(image.labels[0], str(number), self.tasks)
            labels = labels_of_slice(own, plane, self.tasks)
            crops.append(Crop(region, image.planes[plane], labels, frequency=frequency))
        return crops

    def most_validated(self, stage: Stage) -> int:
        most, pixels = super().most_validated(stage), math.prod(stage.size) * stage.slices
        return most if stage.view == "whole" else min(most, 1 + MOST_VALIDATED_PIXELS // pixels)

    def train_stages(self) -> None:
        recipe, stage, by_pixels = self.recipe, self.stage, resting(self.recipe.tasks)
        stage = stage.but(tasks=tuple(pixels_name(n) if n in by_pixels else n for n in stage.tasks))
        answers_maps = any(task.dense and task.answer for task in recipe.tasks.values())
        if answers_maps and REGION in self.decoded.dataset.tasks:
            # No label teaches it what lies outside the region of interest, so it learns the region.
            stage = stage.but(tasks=(*stage.tasks, REGION))
        crops, settings = self.crops("fit"), recipe.training
        first = (
            settings.but(epochs=settings.epochs * (1 - settings.refit)) if self.refits else settings
        )
        loader, _ = self.train(stage, crops, self.crops("val"), recipe.augment, first)
        if self.refits:
            everything = self.crops_of([*self.decoded.splits["fit"], *self.spared], True)
            epochs = settings.epochs * settings.refit * len(crops) / len(everything)
            last = settings.but(epochs=epochs, seed=settings.seed + 1)
            self.once_chosen(partial(self.refit, loader, everything, last))

    @property
    def spared(self) -> list[DecodedImage]:
        """The held-out images that a refit learns from. Some are always left to score it on."""
        splits = HELD_OUT if self.decoded.dataset.splits.get("test") else ("calibration",)
        images = (image for name in splits for image in self.decoded.splits.get(name, ()))
        return [one for one in images if all(sample.split != "val" for sample in one.samples)]

    @property
    def refits(self) -> bool:
        return bool(self.recipe.training.refit and self.exports and self.spared)

    @property
    def works(self) -> list[float]:
        share = self.recipe.training.refit
        return [1 - share, share] if self.refits else [1.0]

    def refit(self, loader: Loader, crops: list[Crop], settings: Training) -> None:
        """Go on from the trained network. The result waits beside it while that is calibrated."""
        stage = loader.network.stage.but(name=REFITTED)
        everything, nothing = self._loaders(loader.network, crops, [], loader.settings)
        if isinstance(loader, CachedLoader):
            everything = self.cached(everything, settings.views, settings.seed)
        self.fit(stage, everything, nothing, settings)
        self.examples[REFITTED] = self.examples[PRIMARY]
        self._save(stage, everything, nothing, settings)

    def distance(
        self, stage: Stage, loader: Loader, validation: Loader, settings: Training
    ) -> Distance | None:
        if stage.name != REFITTED:
            self._first = super().distance(stage, loader, validation, settings)
            return self._first
        own = super().distance(stage.but(name=PRIMARY), loader, validation, settings)
        assert own is not None
        assert self._first is not None
        # Only the first network has met data that was new to it, and so knows how far that lies.
        own.scale_as(self._first)
        return own

    def conclude(self) -> None:
        if self.refits:
            for suffix in ("onnx", "safetensors"):
                (self.folder / f"{REFITTED}.{suffix}").replace(self.folder / f"{PRIMARY}.{suffix}")
            images = self.decoded.dataset.digests_of([one.samples[0] for one in self.spared])
            Seen.read(self.folder / SEEN).adding("fit", images.values()).save(self.folder / SEEN)

    def manifest_settings(self) -> dict[str, Any]:
        dataset = self.decoded.dataset
        outside = usual_outside(dataset, self.recipe.tasks) if self.learned_region else {}
        return {"crops": dataset.has_boxes, "outside": outside}

    def tune(self, model: Model) -> None:
        if self.learned_region:
            predictor = model.predictor
            assert isinstance(predictor, SinglePredictor)
            least = least_inside(predictor, self.decoded.dataset)
            model.manifest = predictor.manifest = model.manifest.but(least_inside=least)


TRAINER = SingleTrainer
