"""One network's estimates for a picture, joined over its regions and slices."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import partial
from itertools import batched
from pathlib import Path
from typing import Literal, NamedTuple

import numpy as np

from manyhead.data.images import Picture
from manyhead.data.scenes import REGION, Scene
from manyhead.geometry import Array, Pyramid, tiles
from manyhead.namespaces import namespace_of
from manyhead.pipelines.single.resting import elected, joined_votes, pixels_name, resting, votes
from manyhead.pipelines.single.settings import SingleManifest
from manyhead.runtime.blending import Blend
from manyhead.runtime.manifest import PRIMARY
from manyhead.runtime.predictor import Options, Pair, Prediction, Predictor, distances_of
from manyhead.runtime.runner import mean_of
from manyhead.tasks import FAMILIARITY, Calibration, Estimate, Estimates
from manyhead.tasks.boxes import Instances
from manyhead.tasks.calibration import DEFAULT_THRESHOLD
from manyhead.tasks.sensitivity import classes_at
from manyhead.threads import ordered_map, usable_cores
from manyhead.views import MANY_VOXELS, THRIFTY_OVERLAP


class Slice(NamedTuple):
    maps: Estimates
    """Blended onto the picture."""
    rows: list[Estimates]
    """Each region's other estimates."""


class SinglePredictor[Own: SingleManifest](Predictor[Own]):
    def __init__(self, folder: Path, manifest: Own, options: Options) -> None:
        super().__init__(folder, manifest, options)
        self.runner = self.load(PRIMARY)
        tasks, stage = manifest.with_helpers(manifest.tasks), self.runner.stage
        self.mapped = [name for name in stage.tasks if tasks[name].dense and tasks[name].answer]
        """The tasks for which the graph gives maps."""
        self.resting = {n: task for n, task in resting(manifest.tasks).items() if task.answer}
        flat = manifest.input.depth == manifest.input.channels
        if stage.view == "whole" and flat and not self.mapped:
            self.pictures_per_run = self.runner.regions_per_run

    @property
    def boxes_are(self) -> Literal["crop", "ignore"]:
        return "crop" if self.manifest.crops else "ignore"

    @property
    def outside(self) -> Mapping[str, Sequence[float]]:
        return self.manifest.outside

    def chances_inside(self, picture: Picture) -> Iterator[Array]:
        """For each slice, (height, width) probabilities of being in the region of interest."""
        return (_chances(maps[REGION]) for maps, _ in self.slices(picture))

    def slices(self, picture: Picture, boxes: Array | None = None) -> Iterator[Slice]:
        regions = self._regions(picture, boxes)
        planes = range(len(picture.planes))
        # While one slice is in the graph, another is blended.
        workers = min(self.options.threads or usable_cores(), len(planes), 2)
        return ordered_map(lambda plane: self._slice(picture, plane, regions), planes, workers)

    def estimates(self, pyramid: Pyramid, regions: Array) -> Iterator[Estimates]:
        """Of each region of one slice."""
        return self.runner.run(pyramid, regions)

    def predict_all(self, pictures: Sequence[Picture]) -> Iterator[Iterable[Prediction]]:
        """In one run of the graph, where each picture is one region."""
        if self.pictures_per_run == 1 or any(len(one.planes) > 1 for one in pictures):
            return super().predict_all(pictures)
        if not pictures:
            return iter(())
        stage = self.runner.stage
        regions = stage.around([one.box for one in pictures])
        crops = [
            Pyramid(one.planes[0]).crop(region[None], stage.size)
            for one, region in zip(pictures, regions, strict=True)
        ]
        rows = self.runner.run_on_crops(np.concatenate(crops), regions)
        return ([Prediction(tasks=row)] for row in rows)

    def predict(self, picture: Picture, boxes: Array | None = None) -> Iterator[Prediction]:
        rows, cast = list[Estimates](), Estimates()
        for plane, (maps, others) in enumerate(self.slices(picture, boxes)):
            prediction = Prediction(plane, maps)
            if REGION in maps:
                prediction.inside = _chances(maps.pop(REGION)) >= self.manifest.least_inside
            if maps and others and FAMILIARITY in others[0]:
                maps |= mean_of([{FAMILIARITY: row[FAMILIARITY]} for row in others])
            for name, own in self.decide(maps).items():
                cast[name] = joined_votes(cast[name], own) if name in cast else own
            rows += others
            if plane == len(picture.planes) - 1:
                if boxes is None:
                    prediction.tasks |= mean_of(rows)
                    prediction.tasks |= self.elect(cast)
                else:
                    each = [mean_of(rows[index :: len(boxes)]) for index in range(len(boxes))]
                    prediction.instances = Instances.given(boxes, each)
            yield prediction

    def decide(self, maps: Estimates) -> Estimates:
        """Apply the masks' thresholds to one slice's maps, and take out its pixels' votes."""
        for name in self.mapped:
            if name in self.calibration and self.manifest.tasks[name].tuned:
                maps[name]["chosen"] = classes_at(maps[name]["probabilities"], self._least(name))
        return {
            name: votes(maps[str(task.within)], maps.pop(pixels_name(name)))
            for name, task in self.resting.items()
        }

    def elect(self, cast: Estimates) -> Estimates:
        return {n: elected(t, cast[n], self._least(str(t.within))) for n, t in self.resting.items()}

    def _least(self, mask: str) -> float:
        return self.calibration[mask].threshold or DEFAULT_THRESHOLD

    def with_mirrored(self, plain: Estimates, mirrored: Estimates) -> Estimates:
        """The mean of a region's estimates and its mirror's, or of two such batches."""
        maps = {
            name: {
                key: namespace_of(values).flip(values, axis=values.ndim - 2)
                for key, values in mirrored[name].items()
            }
            for name in self.mapped
        }
        return self.runner.joined(plain, mirrored | maps)

    def _regions(self, picture: Picture, boxes: Array | None) -> Array:
        """(regions, views, 2, 3). A second view is the mirror of the first."""
        stage, settings = self.runner.stage, self.manifest.input
        scale, voxels = picture.scale(settings)[:2], picture.planes[..., 0].size
        large = len(picture.planes) > 1 and voxels / scale.prod() > MANY_VOXELS
        if boxes is None and large and stage.view == "tiles" and not self.options.thorough:
            return tiles(picture.size, stage.size, scale, THRIFTY_OVERLAP)[:, None]
        regions = stage.regions(picture.size, scale) if boxes is None else stage.around(boxes)
        if settings.average_mirrored:
            mirror = np.array([[-1, 0, stage.size[0]], [0, 1, 0], [0, 0, 1]])
            return np.stack([regions, regions @ mirror], 1)
        return regions[:, None]

    def _slice(self, picture: Picture, plane: int, regions: Array) -> Slice:
        slices = picture.planes[picture.with_neighbours(plane, self.manifest.input)]
        pyramid = Pyramid(slices[0] if len(slices) == 1 else np.concatenate(slices, -1))
        blends, rows = {name: Blend(picture.size) for name in self.mapped}, []
        estimates = self.estimates(pyramid, regions.reshape(-1, 2, 3))
        by_region = batched(estimates, regions.shape[1], strict=True)
        for region, views in zip(regions[:, 0], by_region, strict=True):
            row = self.with_mirrored(*views) if len(views) > 1 else views[0]
            for name, blend in blends.items():
                blend.add(row.pop(name), region, self.runner.stage.size)
            rows.append(row)
        return Slice({name: blend.mean() for name, blend in blends.items()}, rows)

    def boxes_to_give(self, scene: Scene) -> Array | None:
        if not self.manifest.crops:
            return None
        return np.array([scene.picture.box if s.box is None else s.box for s in scene.samples])

    def pairs(self, scene: Scene, calibration: Mapping[str, Calibration]) -> Iterator[Pair]:
        tasks = self.manifest.tasks
        for prediction in self.predict(scene.picture, self.boxes_to_give(scene)):
            for index, (sample, truths) in enumerate(zip(scene.samples, scene.truths, strict=True)):
                own = (
                    prediction.instances.tasks[index] if prediction.instances else prediction.tasks
                )
                pair = partial(Pair, sample, distances=distances_of(own))
                for name in (name for name in truths if name in own):
                    if not tasks[name].dense:
                        yield pair(name, own[name], truths[name])
                        continue
                    by, plane = tasks[name].by, prediction.plane
                    parts = tasks[by].parts(truths[by][plane]) if by in truths else {}
                    truth = truths[name][plane]
                    yield pair(name, own[name], truth, parts, inside=prediction.inside)


def _chances(region: Estimate) -> Array:
    return region["probabilities"][..., 1]


PREDICTOR = SinglePredictor
