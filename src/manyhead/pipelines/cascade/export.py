"""A cascade's prediction in one graph."""

import ndonnx as ndx
import numpy as np
import spox.opset.ai.onnx.v21 as op

from manyhead import geometry
from manyhead.exporting.exporter import (
    Exporter,
    TracedInstances,
    TracedPrediction,
    run,
    run_graph,
    some_of,
)
from manyhead.exporting.operators import (
    EVERY,
    Traced,
    call,
    floats,
    integers,
    joined,
    length,
    padded,
    replaced,
    rows,
    suppress,
    where_true,
)
from manyhead.exporting.pyramid import MOST_OCTAVES, TracedPyramid, to_bytes
from manyhead.pipelines.cascade import export_grouping, finder
from manyhead.pipelines.cascade.predict import CascadePredictor
from manyhead.runtime.graph import Graph
from manyhead.tasks import CATEGORY, OBJECTS, Estimates
from manyhead.tasks.base import DISAGREEMENT
from manyhead.tasks.calibration import logit, sigmoid


class CascadeExporter(Exporter[CascadePredictor]):
    def predict(self, pyramid: TracedPyramid) -> TracedPrediction:
        own = self.predictor
        finds_boxes = OBJECTS in own.finder.stage.tasks
        search = propose if finds_boxes else export_grouping.propose
        boxes, logits = search(own.finder, pyramid, own.task.smallest, own.least_score)
        tasks = run(own.second_stage, pyramid, own.second_stage.stage.around(boxes))
        if finds_boxes:
            confirmed = tasks.pop(OBJECTS)
            boxes, logits = (boxes + confirmed["box"]) / 2, (logits + confirmed["logit"]) / 2
        kept = one_each(boxes, logits)
        kept = rows(kept, where_true(finder.outermost(rows(boxes, kept))))
        boxes, scores = rows(boxes, kept), sigmoid(rows(logits, kept))
        tasks = self._read_upright(pyramid, some_of(tasks, kept), boxes, scores)
        classes = ndx.zeros_like(kept)
        if own.task.classes:
            classes = ndx.argmax(tasks[CATEGORY]["probabilities"], axis=1)
        return TracedPrediction(instances=TracedInstances(boxes, scores, classes, tasks))

    def _read_upright(
        self, pyramid: TracedPyramid, tasks: Estimates, boxes: Traced, scores: Traced
    ) -> Estimates:
        own = self.predictor
        if own.upright_by is None:
            return tasks
        chosen = where_true(own.worth_reading_again(boxes, scores))
        first, shape = some_of(tasks, chosen), np.array(own.manifest.shapes[own.upright_by])
        angles = _fitted_angles(first[own.upright_by]["xy"], shape)
        again = run(own.second_stage, pyramid, own.regions_again(rows(boxes, chosen), angles))
        means = own.second_stage.joined(first, {n: again[n] for n in own.steady if n in tasks})
        for name in (name for name in means if DISAGREEMENT in means[name]):
            tasks[name][DISAGREEMENT] = ndx.zeros_like(tasks[name]["intrinsic"])
        return tasks | {
            name: {key: replaced(tasks[name][key], chosen, values) for key, values in mean.items()}
            for name, mean in means.items()
        }


def _fitted_angles(xy: Traced, shape: geometry.Array) -> Traced:
    """Of `fitted_turn`, for (N, points, 2). ONNX has neither complex numbers nor atan2."""
    x, y = ((xy * along).sum((1, 2)) for along in (shape, shape[:, ::-1] * (-1, 1)))
    return 2 * ndx.atan(y / ndx.maximum(ndx.sqrt(x * x + y * y) + x, 1e-12))


def one_each(boxes: Traced, logits: Traced, most: int = EVERY) -> Traced:
    """As `finder.suppress`."""
    return suppress(boxes, logits[None, :], finder.SAME_IOU, most)[:, 1]


def propose(
    graph: Graph, pyramid: TracedPyramid, smallest: float, least: float
) -> tuple[Traced, Traced]:
    """As `finder.propose`."""
    first, least_logit = finder.first_octave(smallest), float(logit(least))
    octaves = np.arange(first, MOST_OCTAVES, finder.OCTAVES_APART)
    short_sides = rows(pyramid.sizes.min(1), octaves.clip(0)) * 2 ** (-octaves).clip(0)

    def hits_of(index: Traced) -> Traced:
        octave = first + finder.OCTAVES_APART * index
        plane = pyramid[ndx.maximum(octave, 0)]
        if first < 0:
            plane = _enlarged(plane, 2 ** floats(ndx.maximum(-octave, 0)))
        plane = padded(plane, *(-length(plane, axis) % finder.ALIGNMENT for axis in (0, 1)), 0)
        cells = run_graph(graph, plane)[OBJECTS]["cells"]
        stride = floats(length(plane, 1)) / floats(length(cells, 2))
        down, across = ndx.nonzero(cells[0, ...] >= min(least_logit, finder.HOPELESS_LOGIT))
        hits = rows(ndx.reshape(cells, (5, -1)), down * length(cells, 2) + across, axis=1).T
        centres = hits[:, 1:3] + (floats(ndx.stack([across, down], axis=1)) + 0.5) * stride
        boxes = geometry.boxes_at(centres, hits[:, 3:]) * 2 ** floats(octave)
        return ndx.concat([boxes, hits[:, :1]], axis=1)

    hits = joined(1 + integers(short_sides > finder.OCTAVE_SIZES[1]).sum(), 5, hits_of)
    hits = rows(hits, where_true(hits[:, 4] >= ndx.minimum(hits[:, 4].max(), least_logit)))
    hits = rows(hits, one_each(hits[:, :4], hits[:, 4], finder.MOST_CANDIDATES))
    return hits[:, :4], hits[:, 4]


def _enlarged(plane: Traced, factor: Traced) -> Traced:
    scales = ndx.stack([factor, factor, floats(1)])
    return to_bytes(call(op.resize, floats(plane), None, scales, mode="linear"))


EXPORTER = CascadeExporter
