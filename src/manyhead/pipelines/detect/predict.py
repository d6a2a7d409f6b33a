"""A detector's objects in a picture, joined over its tiles."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import NamedTuple

import numpy as np

from manyhead import geometry
from manyhead.data.images import Picture
from manyhead.data.scenes import Scene
from manyhead.geometry import Array
from manyhead.namespaces import namespace_of
from manyhead.pipelines.detect.selection import LEAST_SCORE, select
from manyhead.pipelines.detect.settings import (
    OBJECT_SIZE,
    DetectManifest,
    around_objects,
    side_scales,
)
from manyhead.pipelines.finding import FindingPredictor, middle_slice, objects_task
from manyhead.pipelines.matching import pairs_of
from manyhead.runtime.manifest import PRIMARY
from manyhead.runtime.predictor import Options, Pair, Prediction, distances_of
from manyhead.runtime.runner import mean_of, rows_of
from manyhead.tasks import CATEGORY, FAMILIARITY, OBJECTS, Calibration, Estimates, Outline
from manyhead.tasks.boxes import Instances

EDGE = 2.0  # pixels of a tile: a box this near its border is cut off by it
SCORE_POWER = 0.1  # for a given box, a candidate's overlap counts far more than its score
SCORES = np.geomspace(LEAST_SCORE, 1, 200)


class Candidates(NamedTuple):
    """What the graph gave for each region of a picture, the regions' candidates in a row."""

    regions: Array
    outputs: list[Estimates]
    """For each region, with the candidates along the first axis."""
    boxes: Array
    """(candidates, 4) in the picture."""
    scores: Array
    """(candidates, classes)"""
    familiarity: Estimates
    """That of the picture, which its objects share."""


class DetectPredictor(FindingPredictor[DetectManifest]):
    def __init__(self, folder: Path, manifest: DetectManifest, options: Options) -> None:
        super().__init__(folder, manifest, options)
        self.graph = self.load(PRIMARY).graph
        self.task = objects_task(manifest.tasks)
        self.own_tasks = {n: t for n, t in manifest.tasks.items() if t.answer and n != OBJECTS}
        self.least_reported = self._least_score(manifest.calibration.get(OBJECTS))

    def _least_score(self, calibration: Calibration | None) -> float:
        """Below it no class is reported, so nothing need be suppressed or answered."""
        if calibration is None:
            return LEAST_SCORE
        own = (*calibration.thresholds, calibration.threshold or 0)
        unreported = calibration.probabilities(SCORES) < (self.options.threshold or min(own))
        return float(SCORES[unreported].max(initial=LEAST_SCORE))

    def predict(self, picture: Picture, boxes: Array | None = None) -> Iterator[Prediction]:
        found = self._candidates(picture)
        if boxes is None:
            instances = self._find(picture, found, self.least_reported)
            yield Prediction(tasks=found.familiarity, instances=instances)
            return
        nearest = (geometry.iou(boxes, found.boxes) * found.scores.max(1) ** SCORE_POWER).argmax(1)
        tasks = self._estimates(found, nearest, boxes, picture)
        yield Prediction(instances=Instances.given(boxes, tasks))

    def pairs(self, scene: Scene, calibration: Mapping[str, Calibration]) -> Iterator[Pair]:
        """The image has a mark even if nothing is found in it, and so have its missed objects."""
        found = self._candidates(scene.picture)
        instances = self._find(scene.picture, found, LEAST_SCORE)
        for pair in pairs_of(instances, scene, self.manifest.tasks, calibration[OBJECTS]):
            yield pair._replace(distances=distances_of(found.familiarity))

    def _find(self, picture: Picture, found: Candidates, least: float) -> Instances:
        kept = select(found.boxes, found.scores, least, self.manifest.detector.overlap)
        tasks = self._estimates(found, kept.candidates, kept.boxes, picture)
        for own, chosen in zip(tasks, kept.classes, strict=True) if self.task.classes else ():
            own[CATEGORY]["chosen"] = chosen
        pairs = zip(found.outputs, side_scales(found.regions), strict=True)
        deviations = np.concatenate([own[OBJECTS]["deviations"] * scale for own, scale in pairs])
        return Instances(kept.boxes, kept.scores, kept.classes, tasks, deviations[kept.candidates])

    def _candidates(self, picture: Picture) -> Candidates:
        stage, pyramid = self.graph.stage, middle_slice(picture, self.manifest.input)
        regions = self.manifest.detector.regions(stage, picture.size)
        outputs, boxes, scores = [], [], []
        for index, region in enumerate(regions):
            (own,) = rows_of(self.graph(pyramid.crop(region[None], stage.size)), 1)
            placed = geometry.apply_to_boxes(region, own[OBJECTS]["boxes"])
            chances = own[CATEGORY]["probabilities"] if self.task.classes else 1
            whole = ~cut_off(placed, region, stage.size, picture.box) if index else 1
            outputs.append(own)
            boxes.append(placed.clip(0, picture.size * 2))
            scores.append((own[OBJECTS]["scores"] * whole)[:, None] * chances)
        familiarity = mean_of([{n: own[n] for n in own.keys() & {FAMILIARITY}} for own in outputs])
        return Candidates(
            regions, outputs, np.concatenate(boxes), np.concatenate(scores), familiarity
        )

    def _estimates(
        self, found: Candidates, chosen: Array, boxes: Array, picture: Picture
    ) -> list[Estimates]:
        """The own tasks of the `chosen` candidates, whose final `boxes` these are."""
        rows = [found.familiarity.copy() for _ in chosen]
        places, candidates = np.divmod(chosen, len(found.boxes) // len(found.regions))
        for place in np.unique(places).tolist():
            here, outputs = np.flatnonzero(places == place), found.outputs[place]
            region, some = found.regions[place], candidates[here]
            around = around_objects(region[None], outputs[OBJECTS]["boxes"][some])
            for name, task in self.own_tasks.items():
                if isinstance(task, Outline):
                    each = task.placed(outputs[name], some, boxes[here], region, picture.size)
                else:
                    batch = {key: values[some] for key, values in outputs[name].items()}
                    moved = {name: task.to_image(batch, around, OBJECT_SIZE)}
                    each = [row[name] for row in rows_of(moved, len(some))]
                for row, estimate in zip(here.tolist(), each, strict=True):
                    rows[row][name] = estimate
        return rows


def cut_off(boxes: Array, region: Array, size: geometry.Size, picture: Array) -> Array:
    """Which of a tile's (..., N, 4) boxes end at a border that the `picture`'s box has not."""
    tile = geometry.extents(region, size)[..., None, :]
    reach = EDGE * geometry.scale_of(region)[..., None, None]
    inwards = np.array([1, 1, -1, -1])
    at_border = (boxes - tile) * inwards < reach
    inner = (tile - picture) * inwards > reach
    return namespace_of(boxes).any(at_border & inner, axis=-1)


PREDICTOR = DetectPredictor
