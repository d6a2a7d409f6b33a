"""Batches for a detector: boxes cut to what is seen of them, and mosaics of four images."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import cv2
import numpy as np
import torch
from torch import Tensor

from manyhead import geometry
from manyhead.geometry import Array
from manyhead.nets.targets import ALL, Target
from manyhead.pipelines.detect.heads import OUTLINE_GRID
from manyhead.tasks import OBJECTS, OUTLINE
from manyhead.tasks.boxes import Boxes
from manyhead.training import augment
from manyhead.training.loader import Batch, Loader

MOSAIC_CENTRES = (0.25, 0.75)  # of the crop's sides
LEAST_SEEN = 0.2  # of a box's area, for it still to be an object
LEAST_SIDE = 2  # pixels
FINER = 4  # outlines are drawn this much finer than their grid, and averaged


class DetectorLoader(Loader):
    mosaic = 0.0
    """The share of samples."""

    def batch(self, indices: Array, rng: np.random.Generator | None, mine: slice = ALL) -> Batch:
        changes, size = self.changes(indices, rng)[mine], self.network.stage.size
        pixels, boxes = self.pixels(indices[mine], changes), self._boxes(indices[mine], changes)
        centres = np.tile(size, (len(indices), 1))  # the first piece is all of the crop
        if rng is not None:
            pieced = rng.random(len(indices)) < self.mosaic
            centres[pieced] = rng.uniform(*MOSAIC_CENTRES, (pieced.sum(), 2)) * size
        pixels, boxes = mosaics(pixels, boxes, centres[mine])
        with torch.no_grad(), self.hardware.autocast():
            return Batch(
                self.network.front(pixels), self.marked(self._targets(boxes), indices[mine])
            )

    def targets(self, indices: Array, changes: augment.Changes) -> list[Target[Any]]:
        return self._targets(self._boxes(indices, changes))

    def _boxes(self, indices: Array, changes: augment.Changes) -> list[Boxes]:
        labels = list(self.crops.labels[OBJECTS][indices])
        return augment.move_boxes(labels, self.crops.tasks, changes, self.network.stage.size)

    def _targets(self, boxes: Sequence[Boxes]) -> list[Target[Any]]:
        if OUTLINE in self.network.tasks:
            boxes = [replace(one, labels={**one.labels, OUTLINE: on_grids(one)}) for one in boxes]
        return [Target(self.padded(boxes))]


def mosaics(pixels: Tensor, boxes: Sequence[Boxes], centres: Array) -> tuple[Tensor, list[Boxes]]:
    """Around its (x, y) centre, each crop takes three quarters from the next three crops."""
    (count, _, height, width), pieced, labels = pixels.shape, pixels.clone(), []
    for index, (x, y) in enumerate(centres.tolist()):
        quarters = ((0, 0, x, y), (x, 0, width, y), (0, y, x, height), (x, y, width, height))
        pieces = []
        for other, (x0, y0, x1, y1) in enumerate(quarters, index):
            if x0 < x1 and y0 < y1:
                if other != index:
                    pieced[index, :, y0:y1, x0:x1] = pixels[other % count, :, y0:y1, x0:x1]
                pieces.append(seen_in(boxes[other % count], np.array([x0, y0, x1, y1])))
        labels.append(Boxes.joined(pieces))
    return pieced, labels


def seen_in(boxes: Boxes, window: Array) -> Boxes:
    """Cut to a window. An object of which little is left is no background either."""
    xyxy = boxes.xyxy.clip(np.tile(window[:2], 2), np.tile(window[2:], 2))
    sides = geometry.box_sides(xyxy)
    little = (sides.prod(-1) < LEAST_SEEN * boxes.sizes**2) | (sides.min(-1) < LEAST_SIDE)
    return replace(boxes, xyxy=xyxy, crowd=boxes.crowd | little)[sides.prod(-1) > 0]


def on_grids(boxes: Boxes) -> Array:
    """(objects, grid, grid): the share of each place of its box that an outline holds."""
    side, bits = FINER * OUTLINE_GRID, 4
    grids = np.full((len(boxes), OUTLINE_GRID, OUTLINE_GRID), np.nan, np.float32)
    for grid, box, corners in zip(grids, boxes.xyxy, boxes.labels[OUTLINE], strict=True):
        if np.isnan(corners[0, 0]):
            continue
        # OpenCV puts the first pixel's centre at (0, 0), and takes `bits` binary places.
        placed = ((corners - box[:2]) / geometry.box_sides(box) * side - 0.5) * 2**bits
        breaks = np.flatnonzero(np.isnan(corners[:, 0]))
        canvas = np.zeros((side, side), np.float32)
        for start, stop in zip(np.append(0, breaks[:-1] + 1), breaks, strict=True):
            if start < stop:
                cv2.fillPoly(canvas, [placed[start:stop].round().astype(np.int32)], 1, shift=bits)
        grid[:] = cv2.resize(canvas, grid.shape, interpolation=cv2.INTER_AREA)
    return grids
