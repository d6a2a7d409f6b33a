"""Proposing objects over an image pyramid, and keeping one box for each."""

import itertools
from collections.abc import Iterator

import cv2
import numpy as np
from numpy.typing import ArrayLike

from manyhead import geometry
from manyhead.geometry import Array, Pyramid
from manyhead.inference.graph import Graph
from manyhead.kinds import OBJECTS

LEVEL_SIZES = (11.0, 76.0)
"""The sizes of object that one level finds. Levels are a factor of 4 apart, so they overlap."""
SMALLEST_AT_FULL_SIZE = 16
ALIGNMENT = 16
MOST_CANDIDATES = 2000
HOPELESS_LOGIT = -3.0
SAME_IOU = 0.35
INSIDE_SHARE = 0.8


def first_level(smallest: float) -> int:
    """The coarsest level that shows the smallest objects. Negative levels are enlarged."""
    return int(np.floor(np.log2(smallest / SMALLEST_AT_FULL_SIZE)))


def sigmoid(logits: Array) -> Array:
    return np.asarray(1 / (1 + np.exp(-logits.astype(float).clip(-50, 50))))


def logit(scores: ArrayLike) -> Array:
    clipped = np.clip(scores, 1e-6, 1 - 1e-6)
    return np.asarray(np.log(clipped / (1 - clipped)))


def _levels(
    graph: Graph, pyramid: Pyramid, smallest: float, halvings: int
) -> Iterator[tuple[Array, float, float]]:
    """Each level's (5, rows, columns) outputs, their stride in it, and its step in the image."""
    for level in itertools.count(first_level(smallest), halvings):
        plane = pyramid[max(level, 0)]
        if level < 0:
            plane = np.atleast_3d(cv2.resize(plane, None, fx=2.0**-level, fy=2.0**-level))
        height, width = plane.shape[:2]
        padding = (0, -height % ALIGNMENT, 0, -width % ALIGNMENT)
        padded = np.atleast_3d(cv2.copyMakeBorder(plane, *padding, cv2.BORDER_CONSTANT))
        cells = graph(padded[None])[OBJECTS]["cells"][0]
        yield cells, padded.shape[1] / cells.shape[2], 2.0**level
        if min(height, width) <= LEVEL_SIZES[1]:
            return


def propose(
    graph: Graph, pyramid: Pyramid, smallest: float, least: float, halvings: int = 2
) -> tuple[Array, Array]:
    """Boxes that score at least `least`, best first, with logits. Levels are `halvings` apart.

    If there is none, the best one still gets its chance, which costs a single reading.
    """
    levels, found = list(_levels(graph, pyramid, smallest, halvings)), [np.empty((0, 5))]
    best = max(cells[0].max() for cells, _, _ in levels)
    least_logit = min(float(logit(least)), max(best, HOPELESS_LOGIT))
    for cells, stride, step in levels:
        if len(places := np.flatnonzero(cells[0] >= least_logit)):
            hits, (rows, columns) = cells.reshape(5, -1).T[places], divmod(places, cells.shape[2])
            hits[:, 1] += (columns + 0.5) * stride
            hits[:, 2] += (rows + 0.5) * stride
            hits[:, 1:] *= step
            found.append(hits)
    hits = np.concatenate(found)
    boxes = geometry.boxes_at(hits[:, 1:3], hits[:, 3:5])
    kept = suppress(boxes, hits[:, 0])[:MOST_CANDIDATES]
    return boxes[kept], hits[kept, 0]


def suppress(boxes: Array, logits: Array) -> Array:
    """Indices, best first, of the boxes that no better one overlaps."""
    rectangles = np.column_stack([boxes[:, :2], geometry.box_sides(boxes)]).astype(float)
    scores = (logits + 100).astype(np.float32)  # OpenCV drops scores below zero
    return np.asarray(cv2.dnn.NMSBoxes(rectangles, scores, 0, SAME_IOU), int)  # type: ignore[arg-type]


def outermost(boxes: Array) -> Array:
    """For boxes in order of score: which do not lie inside a better one, as its parts do."""
    shared, rank = geometry.shared_area(boxes, boxes), np.arange(len(boxes))
    inside = (shared > INSIDE_SHARE * shared.diagonal()) & (rank[:, None] < rank)
    return np.asarray(~inside.any(0))
