"""`Outline.rle` in a graph. It gives the lengths of the runs, which pycocotools compresses."""

import ndonnx as ndx
import numpy as np

from manyhead.exporting.operators import (
    Traced,
    expanded,
    floats,
    fold,
    integers,
    length,
    padded,
    rows,
    vector,
    where_true,
)
from manyhead.exporting.pyramid import warp
from manyhead.tasks import Estimate
from manyhead.tasks.outline import BOX_TERMS, PROTOTYPE_STRIDE, box_logits


def run_lengths(objects: Estimate, prototypes: Traced, regions: Traced, size: Traced) -> Estimate:
    """`objects` have `coefficients`, a `box`, and the `place` of their region and its prototypes.

    Each row of counts is filled up with zeros, which are runs of no pixels.
    """
    count = length(objects["box"])

    def add(index: Traced, so_far: Traced) -> list[Traced]:
        own, box, place = (rows(objects[key], index) for key in ("coefficients", "box", "place"))
        runs = _runs(own, box, rows(prototypes, place), rows(regions, place), size)[None, :]
        longest = ndx.maximum(length(so_far, 1), length(runs, 1))
        return [ndx.concat([padded(one, 0, longest - length(one, 1)) for one in (so_far, runs)])]

    (counts,) = fold(count, add, expanded(integers(0), 0 * count, 0 * count))
    return {"rle.size": expanded(ndx.flip(size), count, 2), "rle.counts": counts}


def _runs(
    coefficients: Traced, box: Traced, prototypes: Traced, region: Traced, size: Traced
) -> Traced:
    """Down each column in turn, starting with a run outside the object."""
    (x0, y0), (x1, y1) = corners = ndx.reshape(integers(ndx.round(box)), (2, 2))
    sides = ndx.maximum(corners[1, :] - corners[0, :], 1)  # an empty patch cannot be sampled
    mixed = (prototypes * coefficients[:-BOX_TERMS]).sum(2, keepdims=True)
    origin = (floats(corners[0, :]) - region[:, 2])[:, None]
    cell = region[:, :2].sum(1, keepdims=True) * PROTOTYPE_STRIDE  # the region is upright
    patch = ndx.concat([ndx.asarray(np.eye(2)), origin], axis=1) / cell
    logits = warp(mixed, patch, sides, "border")[..., 0]
    across, down = (
        floats(ndx.arange(side) + start) for side, start in zip(sides, (x0, y0), strict=True)
    )
    inside = (logits + box_logits(coefficients, box, across, down) > 0) & (x0 < x1) & (y0 < y1)
    pixels = ndx.reshape(padded(inside.T, 0, size[1] - sides[1]), (-1,))
    after, before = padded(pixels, 1), ndx.concat([ndx.asarray([False]), pixels])
    changes = where_true(after != before) + x0 * size[1] + y0
    edges = ndx.concat([vector(0), changes, vector(size[0] * size[1])])
    return edges[1:] - edges[:-1]
