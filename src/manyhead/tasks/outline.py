"""The pixels of each found object."""

from dataclasses import replace
from typing import Any, Literal

import cv2
import numpy as np

from manyhead import geometry
from manyhead.geometry import Array, Size
from manyhead.namespaces import namespace_of
from manyhead.tasks.answers import OutlineAnswer
from manyhead.tasks.base import Estimate
from manyhead.tasks.boxes import Boxes, Instances
from manyhead.tasks.calibration import Calibration
from manyhead.tasks.objects import Ranked
from manyhead.tasks.shapes import OUTLINE, Rle, Shape, encode_mask, polygons_of, rle_of

PROTOTYPE_STRIDE = 4  # pixels of the network's input
BOX_TERMS = 6
"""A mask is a sum of the image's prototypes and of 1, u, v, uu, vv and uv, where u and v run
from -1 to 1 across its box."""
BREAK = np.full((1, 2), np.nan)


def box_logits(coefficients: Array, box: Array, columns: Array, rows: Array) -> Array:
    """What the box's terms add to an object's logits, at these (rows, columns) of the image."""
    xp, (one, u, v, uu, vv, uv) = namespace_of(box), coefficients[-BOX_TERMS:]
    (left, top), (width, height) = geometry.box_centres(box), geometry.box_sides(box) / 2
    across = xp.astype((columns + 0.5 - left) / width, xp.float32)
    down = xp.astype((rows + 0.5 - top) / height, xp.float32)[:, None]
    return xp.add(across * (u + uu * across + uv * down), one + down * (v + vv * down))


class Outline(Ranked):
    """An encoded label is the (x, y) corners of all its polygons, with a row of NaN after each."""

    kind: Literal["outline"] = "outline"

    calibrated = False

    @property
    def shape(self) -> tuple[int, ...]:
        return (1, 2)

    def encode(self, raw: Any) -> Array:
        if not isinstance(raw, Shape):
            raise ValueError(f"expected a polygon or a run-length code, found {raw!r}")
        polygons = raw.polygons if raw.rle is None else polygons_of(raw.rle)
        rows = [part for polygon in polygons for part in (polygon, BREAK)]
        return np.concatenate(rows or [BREAK], dtype=np.float32)

    def stacked(self, labels: Any) -> Array:
        longest = max((len(label) for label in labels if label is not None), default=1)
        rows = np.full((len(labels), longest, 2), np.nan, np.float32)
        for row, label in zip(rows, labels, strict=True):
            if label is not None:
                row[: len(label)] = label
        return rows

    def placed(
        self, outputs: Estimate, candidates: Array, boxes: Array, region: Array, size: Size
    ) -> list[Estimate]:
        """The estimates of some candidates of one region, with their boxes in an image of `size`.

        They share the prototypes, and a mask is only made when it is asked for.
        """
        to_cells = geometry.invert(region) / PROTOTYPE_STRIDE
        shared = {"prototypes": outputs["prototypes"], "to cells": to_cells, "size": np.array(size)}
        pairs = zip(outputs["coefficients"][candidates], boxes, strict=True)
        return [shared | {"coefficients": own, "box": box} for own, box in pairs]

    def rle(self, estimate: Estimate) -> Rle:
        size, box, to_cells = (
            tuple(estimate["size"].tolist()),
            estimate["box"],
            estimate["to cells"],
        )
        x0, y0, x1, y1 = np.round(box).astype(int).clip(0, size * 2).tolist()
        if x0 >= x1 or y0 >= y1:
            return encode_mask(np.zeros((0, 0), bool), (0, 0), size)
        coefficients = estimate["coefficients"]
        patch = to_cells @ [[1, 0, x0], [0, 1, y0], [0, 0, 1]]
        mixed = (estimate["prototypes"] @ coefficients[:-BOX_TERMS])[..., None]
        logits = geometry.warp(mixed, patch, (x1 - x0, y1 - y0), cv2.BORDER_REPLICATE)[..., 0]
        logits += box_logits(coefficients, box, np.arange(x0, x1), np.arange(y0, y1))
        return encode_mask(logits > 0, (x0, y0), size)

    def to_label(self, estimate: Estimate, size: Size) -> Array:
        return self.encode(Shape(rle=self.rle(estimate)))

    def to_answer(self, estimate: Estimate, calibration: Calibration) -> OutlineAnswer:
        return OutlineAnswer(self.rle(estimate))

    def match(
        self, found: Instances, truth: Boxes, shapes: list[Shape | None], size: Size
    ) -> tuple[Estimate, Array]:
        """As `matched`. An object without an outline is as a crowd that fills its box."""
        from pycocotools import mask  # only scoring needs it

        truth = replace(truth, crowd=truth.crowd | np.array([one is None for one in shapes], bool))
        corners = truth.xyxy[:, [0, 1, 2, 1, 2, 3, 0, 3]].reshape(-1, 4, 2)
        drawn = [
            rle_of(one or Shape((box,)), size) for one, box in zip(shapes, corners, strict=True)
        ]
        overlaps = np.zeros((len(found), len(truth)))
        if len(near := np.flatnonzero(geometry.shared_area(found.boxes, truth.xyxy).any(1))):
            answered = [self.rle(found.tasks[index][OUTLINE]) for index in near]
            overlaps[near] = mask.iou(answered, drawn, (~truth.drawn).tolist())
        return self.matched(found, truth, overlaps, overlaps)

    def evidence(self, estimate: Estimate, truth: Array) -> Array:
        return np.empty(0)

    def metrics_note(self) -> str:
        return "As for the objects, by the overlap of their pixels."
