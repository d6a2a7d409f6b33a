"""Running a stage on regions, and taking its estimates back to the image's coordinates."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from manyhead.data.images import Picture
from manyhead.geometry import Array, Pyramid
from manyhead.recipe import Input
from manyhead.runtime.graph import Graph
from manyhead.tasks import FAMILIARITY, Estimates, Task

PIXELS_PER_RUN = 250_000
PIXELS_PER_DENSE_RUN = 40_000  # every pixel is held once for each dropout sample


def mean_of(rows: Sequence[Estimates]) -> Estimates:
    first, *others = rows
    if not others:
        return first
    return {
        name: {
            key: sum((row[name][key] for row in others), value) / len(rows)
            for key, value in values.items()
        }
        for name, values in first.items()
    }


def slice_of(picture: Picture, plane: int, settings: Input) -> Pyramid:
    """One slice as a network sees it, with its neighbours as further channels."""
    if not settings.neighbours:
        return Pyramid(picture.planes[plane])
    return Pyramid(np.concatenate(picture.planes[picture.with_neighbours(plane, settings)], -1))


class Runner:
    def __init__(self, graph: Graph, tasks: Mapping[str, Task]) -> None:
        self.graph, self.stage = graph, graph.stage
        self._tasks = {name: tasks[name] for name in graph.stage.tasks}
        dense = any(task.dense for task in self._tasks.values())
        budget = PIXELS_PER_DENSE_RUN if dense else PIXELS_PER_RUN
        self.regions_per_run = max(1, budget // (self.stage.size[0] * self.stage.size[1]))

    def run(self, pyramid: Pyramid, regions: Array) -> Iterator[Estimates]:
        """Each region's estimates. Per-pixel ones stay in the region's own coordinates."""
        for start in range(0, len(regions), self.regions_per_run):
            some = regions[start : start + self.regions_per_run]
            yield from self.run_on_crops(pyramid.crop(some, self.stage.size), some)

    def run_on_crops(self, pixels: Array, regions: Array) -> Iterator[Estimates]:
        """As `run`, for (N, height, width, channels) crops from one image or from many."""
        return rows_of(self.to_image(self.graph(pixels), regions), len(regions))

    def to_image(self, batch: Estimates, regions: Array) -> Estimates:
        return batch | {
            name: self._tasks[name].to_image(estimates, regions, self.stage.size)
            for name, estimates in batch.items()
            if name != FAMILIARITY
        }

    def joined(self, first: Estimates, second: Estimates) -> Estimates:
        """The mean of two views of the same thing, for the tasks of the second."""
        means = mean_of([second, first])
        for name in (name for name in means if name in self._tasks):
            means[name] |= self._tasks[name].disagreement(first[name], second[name])
        return means


def rows_of(batch: Estimates, count: int) -> Iterator[Estimates]:
    """Each of the `count` samples of a batch of estimates."""
    for row in range(count):
        yield {name: {key: v[row] for key, v in own.items()} for name, own in batch.items()}
