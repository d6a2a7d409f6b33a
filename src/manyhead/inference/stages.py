"""Running a model's stages on a picture, to get estimates in the picture's coordinates."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from manyhead import geometry
from manyhead.data.pictures import Picture
from manyhead.geometry import Array, Pyramid
from manyhead.inference import finding, grouping
from manyhead.inference.aligning import fitted_turn
from manyhead.inference.blending import Blend
from manyhead.inference.glimpses import look_closer
from manyhead.inference.graph import Graph
from manyhead.inference.manifest import Manifest, member
from manyhead.kinds import OBJECTS, Estimate
from manyhead.kinds.base import with_helpers
from manyhead.kinds.category import with_glimpses

TILE_OVERLAP = 0.3
READ_AGAIN_SIDE, READ_AGAIN_SCORE = 0.75, 0.3
PIXELS_PER_RUN = 250_000
PIXELS_PER_DENSE_RUN = 40_000  # every pixel is held once for each dropout sample

Estimates = dict[str, Estimate]


@dataclass
class Sight:
    """What was seen in one slice. Tasks of the whole picture come with its last slice."""

    plane: int
    tasks: Estimates
    objects: list[Estimates] = field(default_factory=list)
    """For each box of `tasks["objects"]`, its own tasks."""


def _row(batch: Estimates, index: int) -> Estimates:
    return {name: {key: v[index] for key, v in values.items()} for name, values in batch.items()}


def _mean(rows: Sequence[Estimates]) -> Estimates:
    if len(rows) == 1:
        return rows[0]
    return {
        name: {key: np.add.reduce([row[name][key] for row in rows]) / len(rows) for key in values}
        for name, values in rows[0].items()
    }


class Stages:
    def __init__(self, folder: Path, manifest: Manifest, threads: int | None) -> None:
        self.manifest = manifest
        self.graphs = {
            stage.name: Graph(member(folder, f"{stage.name}.onnx"), stage, threads)
            for stage in manifest.stages
        }
        self.main = self.graphs["main"]
        self._looking = with_glimpses(manifest.tasks)
        self._motions = {name: task.motion for name, task in with_helpers(manifest.tasks).items()}
        self._dense = [name for name, task in manifest.tasks.items() if task.dense and task.answer]

    def look(self, picture: Picture, boxes: Array | None = None) -> Iterator[Sight]:
        """One sight for each slice. With `boxes`, nothing is searched for."""
        if boxes is None and OBJECTS in self.manifest.tasks:
            yield self._find(Pyramid(picture.planes[len(picture.planes) // 2]))
            return
        pooled: dict[int, list[Estimates]] = defaultdict(list)
        regions = self._regions(picture, boxes)
        for plane in range(len(picture.planes)):
            slices = picture.planes[picture.with_neighbours(plane, self.manifest.input)]
            pyramid = Pyramid(slices[0] if len(slices) == 1 else np.concatenate(slices, -1))
            blends = {name: Blend(picture.size) for name in self._dense}
            for index, row in enumerate(self.read(self.main, pyramid, regions)):
                for name, blend in blends.items():
                    blend.add(row.pop(name), regions[index], self.main.stage.size)
                for name, task in self._looking.items():
                    graph, sure = self.graphs["glimpses"], self.manifest.sure.get(name, 1)
                    row[name] = look_closer(graph, name, task, row, pyramid, regions[index], sure)
                pooled[0 if boxes is None else index % len(boxes)].append(row)
            sight = Sight(plane, {name: blend.mean() for name, blend in blends.items()})
            if plane == len(picture.planes) - 1:
                if boxes is None:
                    sight.tasks |= _mean(pooled[0])
                else:
                    sight.tasks[OBJECTS] = {"boxes": boxes, "scores": np.ones(len(boxes))}
                    sight.objects = [_mean(rows) for rows in pooled.values()]
            yield sight

    def _regions(self, picture: Picture, boxes: Array | None) -> Array:
        stage, settings = self.main.stage, self.manifest.input
        if boxes is not None:
            regions = geometry.around(boxes, stage.size, stage.context)
        elif stage.view == "tiles":
            step = picture.step(settings)[:2]
            regions = geometry.tiles(picture.size, stage.size, step, TILE_OVERLAP)
        else:
            regions = geometry.around(picture.box[None], stage.size, stage.context)
        if settings.average_mirrored:
            mirror = np.array([[-1, 0, stage.size[0]], [0, 1, 0], [0, 0, 1]])
            return np.concatenate([regions, regions @ mirror])
        return regions

    def read(self, graph: Graph, pyramid: Pyramid, regions: Array) -> Iterator[Estimates]:
        """Each region's estimates. Per-pixel ones stay in the region's own coordinates."""
        size = graph.stage.size
        budget = PIXELS_PER_DENSE_RUN if self._dense else PIXELS_PER_RUN
        count = max(1, budget // (size[0] * size[1]))
        for start in range(0, len(regions), count):
            some = regions[start : start + count]
            batch, steps = graph(pyramid.cut(some, size)), geometry.step_of(some)
            for name, values in batch.items():
                motion = self._motions[name]
                if motion == "points":
                    values["xy"] = geometry.apply(some, values["xy"])
                    if "coarse" in values:
                        values["coarse"] = geometry.apply(some, values["coarse"])
                        values["seen"] = geometry.extents(some, size)
                    values["extent"] = steps * max(size)
                    for variance in ("intrinsic", "parameter"):
                        values[variance] *= steps[:, None] ** 2
                elif motion == "boxes":
                    values["box"] = geometry.apply_to_boxes(some, values["box"][:, None])[:, 0]
            yield from (_row(batch, index) for index in range(len(some)))

    def _find(self, pyramid: Pyramid) -> Sight:
        smallest = self.manifest.tasks[OBJECTS].smallest  # type: ignore[union-attr]
        stage = self.main.stage
        finder = self.graphs["finder"]
        search = finding if OBJECTS in finder.stage.tasks else grouping
        boxes, logits = search.propose(finder, pyramid, smallest, self.manifest.candidates)
        rows = list(
            self.read(self.main, pyramid, geometry.around(boxes, stage.size, stage.context))
        )
        if OBJECTS in stage.tasks:
            confirmed = [row.pop(OBJECTS) for row in rows]
            # The two networks' mistakes differ, so their mean is better than either.
            boxes = (boxes + np.reshape([one["box"] for one in confirmed], (-1, 4))) / 2
            logits = (logits + np.array([one["logit"] for one in confirmed])) / 2
        kept = finding.suppress(boxes, logits)
        kept = kept[finding.outermost(boxes[kept])]
        found = {"boxes": boxes[kept], "scores": finding.sigmoid(logits[kept])}
        rows = [rows[index] for index in kept]
        if OBJECTS in stage.tasks:
            self._read_again(pyramid, rows, **found)
        return Sight(0, {OBJECTS: found}, rows)

    def _read_again(
        self, pyramid: Pyramid, rows: list[Estimates], boxes: Array, scores: Array
    ) -> None:
        """Average in a second reading of each large object, upright in its corrected box."""
        stage, shapes = self.main.stage, self.manifest.shapes
        name = next((name for name in shapes if rows and name in rows[0]), None)
        large = geometry.box_sides(boxes).max(-1) >= READ_AGAIN_SIDE * max(stage.size)
        if name is None or not len(chosen := np.flatnonzero(large & (scores >= READ_AGAIN_SCORE))):
            return
        turns = [fitted_turn(rows[index][name]["xy"], np.array(shapes[name])) for index in chosen]
        steps = geometry.step_of(geometry.around(boxes[chosen], stage.size, stage.context))
        centres = geometry.box_centres(boxes[chosen])
        regions = geometry.region(centres, steps[:, None], stage.size, np.angle(turns))
        for index, again in zip(chosen, self.read(self.main, pyramid, regions), strict=True):
            steady = {  # heat maps of two crops do not line up
                n: again[n]
                for n in rows[index]
                if self.manifest.tasks[n].survives_augmentation and "heat" not in again[n]
            }
            rows[index] |= _mean([steady, rows[index]])
