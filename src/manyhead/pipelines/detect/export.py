"""A detector's prediction in one graph."""

import ndonnx as ndx
import numpy as np

from manyhead import geometry
from manyhead.exporting.exporter import (
    Exporter,
    TracedInstances,
    TracedPrediction,
    run_on_regions,
)
from manyhead.exporting.operators import (
    Traced,
    best_first,
    floats,
    integers,
    length,
    reshaped,
    rows,
    suppress,
    where_true,
)
from manyhead.exporting.outlines import run_lengths
from manyhead.exporting.pyramid import TracedPyramid
from manyhead.pipelines.detect.predict import DetectPredictor, cut_off
from manyhead.pipelines.detect.selection import (
    MOST_GUESSES,
    MOST_OBJECTS,
    SURE_SCORE,
    Selection,
    have_area,
)
from manyhead.pipelines.detect.settings import OBJECT_SIZE, around_objects, side_scales
from manyhead.tasks import CATEGORY, FAMILIARITY, OBJECTS, Estimates, Outline


class DetectExporter(Exporter[DetectPredictor]):
    def predict(self, pyramid: TracedPyramid) -> TracedPrediction:
        own, stage = self.predictor, self.predictor.graph.stage
        regions = self._regions(pyramid)
        outputs = run_on_regions(own.graph, pyramid, regions)
        placed = geometry.apply_to_boxes(regions, outputs[OBJECTS]["boxes"])
        is_tile = ndx.arange(length(regions))[:, None] > 0
        complete = ~(is_tile & cut_off(placed, regions, stage.size, pyramid.box))
        scores = (outputs[OBJECTS]["scores"] * floats(complete))[..., None]
        if own.task.classes:
            scores = scores * outputs[CATEGORY]["probabilities"]
        boxes = ndx.minimum(ndx.maximum(_in_a_row(placed), 0), ndx.tile(pyramid.box[2:], (2,)))
        kept = select(boxes, _in_a_row(scores), own.least_reported, own.manifest.detector.overlap)
        tasks = self._estimates(outputs, regions, kept, pyramid)
        if own.task.classes:
            tasks[CATEGORY]["chosen"] = kept.classes
        deviations = outputs[OBJECTS]["deviations"] * side_scales(regions)[:, None, :]
        deviations = rows(_in_a_row(deviations), kept.candidates)
        picture = {}
        if FAMILIARITY in outputs:
            distance = ndx.mean(outputs[FAMILIARITY]["distance"], axis=0)
            picture[FAMILIARITY] = {"distance": distance}
            tasks[FAMILIARITY] = {"distance": ndx.zeros_like(kept.scores)[:, None] + distance}
        found = TracedInstances(kept.boxes, kept.scores, kept.classes, tasks, deviations)
        return TracedPrediction(picture, instances=found)

    def _regions(self, pyramid: TracedPyramid) -> Traced:
        """As `Detector.regions`."""
        stage, detector = self.predictor.graph.stage, self.predictor.manifest.detector
        if stage.view == "whole":
            return detector.whole(stage, pyramid.size)
        coarse, fine = detector.tilings(stage, pyramid.size)
        coarse = rows(coarse, ndx.arange(integers(length(coarse) == 1), length(coarse)))
        everything = ndx.concat([detector.whole(stage, pyramid.size), coarse, fine])
        return rows(everything, ndx.arange(integers(length(fine) == 1), length(everything)))

    def _estimates(
        self, outputs: Estimates, regions: Traced, kept: Selection, pyramid: TracedPyramid
    ) -> Estimates:
        boxes = outputs[OBJECTS]["boxes"]
        places = kept.candidates // length(boxes, 1)
        around = around_objects(rows(regions, places), rows(_in_a_row(boxes), kept.candidates))
        tasks = {}
        for name, task in self.predictor.own_tasks.items():
            batch = {
                key: rows(_in_a_row(values), kept.candidates)
                for key, values in outputs[name].items()
                if key != "prototypes"
            }
            if isinstance(task, Outline):
                batch |= {"box": kept.boxes, "place": places}
                tasks[name] = run_lengths(batch, outputs[name]["prototypes"], regions, pyramid.size)
            else:
                tasks[name] = task.to_image(batch, around, OBJECT_SIZE)
        return tasks


def _in_a_row(values: Traced) -> Traced:
    """(regions, candidates, ...) as (all candidates, ...)."""
    return reshaped(values, length(values) * length(values, 1), *values.shape[2:])


def select(boxes: Traced, scores: Traced, least: float, overlap: float) -> Selection:
    """As `selection.select`."""
    count, flat = scores.shape[1], ndx.reshape(scores, (-1,))
    guesses = where_true(ndx.reshape((scores >= least) & have_area(boxes), (-1,)))
    guesses = rows(guesses, best_first(rows(flat, guesses), MOST_GUESSES))
    of_class = guesses % count == np.arange(count)[:, None]
    by_class = ndx.where(of_class, rows(flat, guesses), -np.inf)
    kept = rows(guesses, ndx.sort(suppress(rows(boxes, guesses // count), by_class, overlap)[:, 1]))
    early = ndx.arange(length(kept)) < MOST_OBJECTS
    kept = rows(kept, where_true(early | (rows(flat, kept) >= SURE_SCORE)))
    candidates, classes, own = kept // count, kept % count, rows(flat, kept)
    overlaps = geometry.iou(rows(boxes, candidates), boxes)
    votes = floats(overlaps >= overlap) * overlaps**2 * rows(scores.T, classes)
    sums = ndx.stack([(votes * boxes[:, side]).sum(1) for side in range(4)], axis=1)
    return Selection(candidates, classes, own, sums / votes.sum(1, keepdims=True))


EXPORTER = DetectExporter
