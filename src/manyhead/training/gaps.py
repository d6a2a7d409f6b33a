"""A teacher's answers as labels, wherever a person has given none."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from manyhead import geometry
from manyhead.data.boxes import boxed, boxes_of
from manyhead.data.samples import Sample
from manyhead.data.scenes import REGION, Scene
from manyhead.geometry import Array
from manyhead.runtime.predictor import Prediction, Predictor
from manyhead.tasks import OBJECTS, Estimates, Ranked, Task
from manyhead.tasks.boxes import Instances
from manyhead.tasks.classes import tempered
from manyhead.training.decoded import DecodedImage

SHARPENING = 0.5  # a temperature: an answer that is merely repeated teaches its author nothing
LEAST_DOUBTED = 0.2  # an object that is less likely is background
SAME_OBJECT_IOU = 0.8  # of two classes' boxes
LABELLED_IOU = 0.3


@dataclass
class Filled:
    """An image's samples with the labels that a teacher has added."""

    samples: list[Sample]
    planes: dict[str, Array] = field(default_factory=dict)
    """The first sample's new per-pixel labels."""
    uncertainties: dict[str, list[float]] = field(default_factory=lambda: defaultdict(list))
    """By task, for each new label. That of an object is the chance that it is none."""
    chances: dict[str, Array] = field(default_factory=dict)
    """If the image is one sample: each category's probabilities."""

    def scene(self, before: Scene) -> Scene:
        truths = [*before.truths, *[{}] * (len(self.samples) - len(before.truths))]
        truths = [own | sample.labels for own, sample in zip(truths, self.samples, strict=True)]
        return Scene(self.samples, before.picture, [truths[0] | self.planes, *truths[1:]])


def taught_tasks(tasks: Mapping[str, Task]) -> dict[str, Task]:
    return {name: task for name, task in tasks.items() if task.answer and not task.made}


def has_gaps(image: DecodedImage, tasks: Mapping[str, Task]) -> bool:
    names, finds = taught_tasks(tasks).keys() - {OBJECTS}, OBJECTS in tasks
    if finds and not any(sample.complete for sample in image.samples):
        return True
    pairs = zip(image.samples, image.labels, strict=True)
    return any(names - own.keys() for s, own in pairs if not finds or _objects([s]))


def _objects(samples: Sequence[Sample]) -> list[Sample]:
    return [sample for sample in boxed(samples) if not sample.crowd]


class Filler:
    def __init__(self, teacher: Predictor[Any]) -> None:
        self.teacher, self.tasks = teacher, taught_tasks(teacher.manifest.tasks)
        self.finds = teacher.boxes_are == "find"

    def fill(self, scenes: Sequence[Scene]) -> list[Filled]:
        if self.teacher.boxes_are != "ignore":
            return list(map(self._of_objects, scenes))
        predictions = self.teacher.predict_all([scene.picture for scene in scenes])
        return list(map(self._of_image, scenes, predictions, strict=True))

    def _of_image(self, scene: Scene, predictions: Iterable[Prediction]) -> Filled:
        filled, planes = Filled(list(scene.samples)), defaultdict(list)
        known = {name for truths in scene.truths for name in truths}
        dense = {n: task for n, task in self.tasks.items() if task.dense and n not in known}
        for prediction in predictions:
            inside = prediction.inside
            for name, task in dense.items():
                label = task.to_label(estimate := prediction.tasks[name], scene.picture.size)
                outside = False if inside is None else ~inside[..., None]
                planes[name].append(np.where(outside, np.float32(np.nan), label))
                filled.uncertainties[name].append(self._uncertainty(name, estimate))
            if inside is not None and not known:
                planes[REGION].append(inside[..., None].astype(np.float32))
        filled.planes = {name: np.stack(own) for name, own in planes.items()}
        first = self._completed(scene.samples[0], known, prediction.tasks, scene, filled)
        filled.samples[0] = replace(first, files=first.files | dict.fromkeys(dense, ""))
        return filled

    def _of_objects(self, scene: Scene) -> Filled:
        filled, samples = Filled(list(scene.samples)), scene.samples
        boxes = self.teacher.boxes_to_give(scene)
        rows = [
            row
            for row, sample in enumerate(samples)
            if self.tasks.keys() - {OBJECTS} - sample.labels.keys()
            and (not self.finds or _objects([sample]))
        ]
        if rows:
            given = np.array([samples[row].box for row in rows]) if boxes is None else boxes[rows]
            for row, own in zip(rows, self._instances(scene, given).tasks, strict=True):
                known = samples[row].labels.keys()
                filled.samples[row] = self._completed(samples[row], known, own, scene, filled)
        if self.finds and not any(sample.complete for sample in samples):
            self._add_objects(scene, filled)
        if len(filled.samples) > 1:
            filled.chances = {}
        return filled

    def _instances(self, scene: Scene, boxes: Array | None = None) -> Instances:
        *_, last = self.teacher.predict(scene.picture, boxes)
        assert last.instances is not None
        return last.instances

    def _add_objects(self, scene: Scene, filled: Filled) -> None:
        """Those that it would report. Where it is in doubt, the area is left out as a crowd."""
        found, calibration = self._instances(scene), self.teacher.calibration[OBJECTS]
        chances = calibration.probabilities(found.scores)
        reported = calibration.reports(found.scores, found.classes)
        labelled = geometry.iou(found.boxes, boxes_of(scene.samples).xyxy) > LABELLED_IOU
        repeated = np.tril(geometry.iou(found.boxes, found.boxes) > SAME_OBJECT_IOU, -1)
        new = ~labelled.any(1) & ~repeated.any(1)
        if not (new & reported).any():  # it more likely missed something than saw an empty image
            return
        first = scene.samples[0]
        for row in np.flatnonzero(new & (reported | (chances >= LEAST_DOUBTED))):
            box = found.boxes[row].astype(np.float32)
            sample = Sample(first.image, first.origin, box=box, crowd=not reported[row])
            if reported[row]:
                sample = self._completed(sample, (), found.tasks[row], scene, filled)
                filled.uncertainties[OBJECTS].append(1 - float(chances[row]))
            filled.samples.append(replace(sample, complete=True))

    def _completed(
        self, sample: Sample, known: Iterable[str], own: Estimates, scene: Scene, filled: Filled
    ) -> Sample:
        labels = dict(sample.labels)
        for name, task in self.tasks.items():
            if name in known or name not in own or task.dense:
                continue
            labels[name] = task.to_label(own[name], scene.picture.size)
            sure = isinstance(task, Ranked)  # an outline is as sure as its object
            filled.uncertainties[name].append(0 if sure else self._uncertainty(name, own[name]))
            if "probabilities" in own[name]:
                filled.chances[name] = tempered(own[name]["probabilities"], SHARPENING)
        for name in labels.keys() - sample.labels.keys():
            labels[name] = self.tasks[name].label_beside(labels[name], labels, self.tasks)
        return replace(sample, labels=labels)

    def _uncertainty(self, name: str, estimate: dict[str, Array]) -> float:
        return self.tasks[name].uncertainty(estimate, self.teacher.calibration[name])


def weights_of(
    uncertainties: Sequence[Mapping[str, float]], tasks: Mapping[str, Task]
) -> list[dict[str, float]]:
    """For each image, by task: the share of a person's label that the teacher's counts as.

    For a class or an object, that is the chance of being right. Any other label counts in full
    up to the median uncertainty, and in inverse proportion beyond.
    """
    usual = {
        name: np.nanmedian([own[name] for own in uncertainties if name in own])
        for name in {name for own in uncertainties for name in own}
    }

    def weight(name: str, uncertainty: float) -> float:
        if tasks[name].worst_error or name == OBJECTS:
            return 1 - uncertainty
        return 1.0 if uncertainty <= usual[name] else float(usual[name] / uncertainty)

    return [
        {name: float(np.nan_to_num(weight(name, one))) for name, one in own.items()}
        for own in uncertainties
    ]
