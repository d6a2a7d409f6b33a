"""What the pipelines that find objects share."""

from collections.abc import Mapping
from typing import Any, Literal

from manyhead.data.images import Picture
from manyhead.geometry import Pyramid
from manyhead.recipe import Input, Recipe
from manyhead.runtime.manifest import Manifest
from manyhead.runtime.predictor import Predictor
from manyhead.runtime.runner import slice_of
from manyhead.tasks import OBJECTS, Objects, Task


def objects_task(tasks: Mapping[str, Task]) -> Objects:
    task = tasks[OBJECTS]
    assert isinstance(task, Objects)
    return task


def middle_slice(picture: Picture, settings: Input) -> Pyramid:
    """The one in which objects are found."""
    return slice_of(picture, len(picture.planes) // 2, settings)


class FindingRecipe(Recipe):
    @classmethod
    def suits(cls, tasks: Mapping[str, Mapping[str, Any]]) -> bool:
        return OBJECTS in tasks

    def conflict(self, task: Task) -> str | None:
        if task.dense:
            return "a model that finds objects cannot have per-pixel tasks"
        if getattr(task, "glimpses", ()):
            return "glimpses are for whole photos or crops, not for objects to find"
        return super().conflict(task)


class FindingPredictor[OwnManifest: Manifest](Predictor[OwnManifest]):
    @property
    def boxes_are(self) -> Literal["find"]:
        return "find"
