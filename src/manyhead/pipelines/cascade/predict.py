"""Proposing an image's objects, then confirming each and answering its tasks on a crop."""

from collections.abc import Iterator, Mapping
from pathlib import Path

import numpy as np

from manyhead import geometry
from manyhead.data.images import Picture
from manyhead.data.scenes import Scene
from manyhead.geometry import Array, Pyramid
from manyhead.pipelines.cascade import finder, grouping
from manyhead.pipelines.cascade.settings import FINDER, CascadeManifest
from manyhead.pipelines.finding import FindingPredictor, middle_slice, objects_task
from manyhead.pipelines.matching import pairs_of
from manyhead.runtime.aligning import fitted_turn
from manyhead.runtime.manifest import PRIMARY
from manyhead.runtime.predictor import Options, Pair, Prediction
from manyhead.tasks import CATEGORY, OBJECTS, Calibration, Estimates
from manyhead.tasks.boxes import Instances
from manyhead.tasks.calibration import sigmoid

READ_AGAIN_SCORE = 0.5


def _corrected(boxes: Array, rows: list[Estimates]) -> Array:
    """The two networks' mistakes differ, so their mean is better than either."""
    return np.asarray((boxes + np.reshape([row[OBJECTS]["box"] for row in rows], (-1, 4))) / 2)


class CascadePredictor(FindingPredictor[CascadeManifest]):
    """A thorough search looks at every octave of the image, and reads each proposal twice."""

    def __init__(self, folder: Path, manifest: CascadeManifest, options: Options) -> None:
        super().__init__(folder, manifest, options)
        self.finder, self.second_stage = self.load(FINDER).graph, self.load(PRIMARY)
        self.task = objects_task(manifest.tasks)
        self.least_score = min(manifest.candidates, options.threshold or 1)
        # What a turned or mirrored crop answers as well. Heat maps of two crops do not line up.
        self.steady = [
            name
            for name, one in manifest.tasks.items()
            if one.answer and one.survives_augmentation and getattr(one, "head", "") != "discs"
            if one.survives_mirroring or not manifest.mirrored
        ]
        self.upright_by = next((name for name in manifest.shapes if name in self.steady), None)
        """The task whose points say how an object is turned."""

    def predict(self, picture: Picture, boxes: Array | None = None) -> Iterator[Prediction]:
        if boxes is None:
            yield Prediction(instances=self.find_all(picture))
            return
        rows = self._read(middle_slice(picture, self.manifest.input), boxes)
        for row in rows:
            row.pop(OBJECTS, None)
        yield Prediction(instances=Instances.given(boxes, rows))

    def _read(self, pyramid: Pyramid, boxes: Array) -> list[Estimates]:
        return list(self.second_stage.run(pyramid, self.second_stage.stage.around(boxes)))

    def pairs(self, scene: Scene, calibration: Mapping[str, Calibration]) -> Iterator[Pair]:
        found = self.find_all(scene.picture)
        return pairs_of(found, scene, self.manifest.tasks, calibration[OBJECTS])

    def find_all(self, picture: Picture) -> Instances:
        """Also the objects that score too low to be reported, which average precision counts."""
        pyramid = middle_slice(picture, self.manifest.input)
        finds_boxes = OBJECTS in self.finder.stage.tasks
        boxes, logits, rows = (self._by_boxes if finds_boxes else self._by_points)(pyramid)
        if len(rows) > 1:
            kept = finder.suppress(boxes, logits)
            kept = kept[finder.outermost(boxes[kept])]
            boxes, logits, rows = boxes[kept], logits[kept], [rows[i] for i in kept]
        scores = sigmoid(logits)
        self._read_upright(pyramid, rows, boxes, scores)
        classes = np.zeros(len(rows), int)
        if self.task.classes:
            classes[:] = [row[CATEGORY]["probabilities"].argmax() for row in rows]
        return Instances(boxes, scores, classes, rows)

    def _by_boxes(self, pyramid: Pyramid) -> tuple[Array, Array, list[Estimates]]:
        """The finder's boxes and logits, each averaged with the second stage's."""
        octaves_apart = 1 if self.options.thorough else finder.OCTAVES_APART
        boxes, logits = finder.propose(
            self.finder, pyramid, self.task.smallest, self.least_score, octaves_apart
        )
        rows = self._read(pyramid, boxes)
        if self.options.thorough:
            self._average_in(pyramid, rows, _corrected(boxes, rows), np.zeros(len(rows)))
        boxes, confirmed = _corrected(boxes, rows), [row.pop(OBJECTS)["logit"] for row in rows]
        return boxes, (logits + np.array(confirmed)) / 2, rows

    def _by_points(self, pyramid: Pyramid) -> tuple[Array, Array, list[Estimates]]:
        """BB-FCN's groups of landmarks, which the second stage only refines."""
        smallest = self.task.smallest
        boxes, logits = grouping.propose(self.finder, pyramid, smallest, self.least_score)
        return boxes, logits, self._read(pyramid, boxes)

    def _read_upright(
        self, pyramid: Pyramid, rows: list[Estimates], boxes: Array, scores: Array
    ) -> None:
        """Average in a second reading of each large object, upright in its corrected box."""
        name, chosen = self.upright_by, np.flatnonzero(self.worth_reading_again(boxes, scores))
        if name and len(chosen):
            some, shape = [rows[index] for index in chosen], np.array(self.manifest.shapes[name])
            turns = [fitted_turn(row[name]["xy"], shape) for row in some]
            self._average_in(pyramid, some, boxes[chosen], np.angle(turns))

    def worth_reading_again(self, boxes: Array, scores: Array) -> Array:
        least_side = self.manifest.read_again * max(self.second_stage.stage.size)
        large: Array = geometry.box_sides(boxes).max(-1) >= least_side
        return large & (scores >= READ_AGAIN_SCORE)

    def regions_again(self, boxes: Array, angles: Array) -> Array:
        """Mirrored if the network knows mirrors, for errors that differ from the first's."""
        stage = self.second_stage.stage
        return geometry.around(boxes, stage.size, stage.context, angles, self.manifest.mirrored)

    def _average_in(
        self, pyramid: Pyramid, rows: list[Estimates], boxes: Array, angles: Array
    ) -> None:
        regions = self.regions_again(boxes, angles)
        for row, again in zip(rows, self.second_stage.run(pyramid, regions), strict=True):
            row.update(
                self.second_stage.joined(row, {n: again[n] for n in self.steady if n in row})
            )


PREDICTOR = CascadePredictor
