"""A recipe's data: read, cut, and ready to be decoded."""

import gc
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from manyhead.console import progress
from manyhead.data.cuts import cut
from manyhead.data.made import check_made
from manyhead.data.samples import Sample
from manyhead.data.scenes import Scene, by_image, load_scene
from manyhead.data.sources import read_sources
from manyhead.errors import Problem
from manyhead.kinds import OBJECTS, Task
from manyhead.recipe import Input, Recipe
from manyhead.threads import ordered_map


@dataclass
class Dataset:
    tasks: Mapping[str, Task]
    input: Input
    cuts: dict[str, list[Sample]]
    problems: list[Problem]

    def scenes(self, samples: Sequence[Sample], doing: str = "Reading") -> Iterator[Scene]:
        """Decode images a few at a time, adding what is wrong with them to the problems."""
        images = by_image(samples)
        loaded = ordered_map(lambda s: load_scene(s, self.tasks, self.input), images)
        with progress() as bar:
            for scene, problems in bar.track(loaded, len(images), description=doing):
                self.problems += problems
                if scene is not None:
                    yield scene

    @property
    def has_boxes(self) -> bool:
        return any(sample.box is not None for sample in self.cuts["fit"])

    def label_count(self, name: str, cut_name: str) -> int:
        if (task := self.tasks[name]).made:
            return (
                self.label_count(task.made_from, cut_name)
                if task.made_from
                else len(self.cuts[cut_name])
            )
        return sum(
            name in s.labels or name in s.files or (name == OBJECTS and s.box is not None)
            for s in self.cuts[cut_name]
        )


@contextmanager
def _collector_paused() -> Iterator[None]:
    """It would walk over all samples again and again, and they hold no cycles."""
    was_on = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_on:
            gc.enable()


@_collector_paused()
def open_dataset(recipe: Recipe, root: Path, together: bool = True) -> Dataset:
    """`together`: whether one network is to learn all the tasks."""
    check_made(recipe.tasks, together)
    samples, problems = read_sources(recipe.sources, root, recipe.tasks)
    cuts, leaks = cut(samples, recipe.tasks)
    dataset = Dataset(recipe.tasks, recipe.input, cuts, problems + leaks)
    where = ", ".join(source.path for source in recipe.sources)
    for name in recipe.tasks:
        if not dataset.label_count(name, "fit"):
            dataset.problems.append(Problem(where, f"no training sample has a label for {name!r}"))
    return dataset
