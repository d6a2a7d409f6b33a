"""What a recipe and a manifest say for one network."""

from collections.abc import Mapping
from typing import Any

from pydantic import Field

from manyhead.data.scenes import REGION
from manyhead.pipelines.single.resting import pixel_classes
from manyhead.recipe import Recipe
from manyhead.runtime.manifest import Manifest
from manyhead.settings import Share
from manyhead.tasks import OBJECTS, Mask, Outline, Task

REGION_TASK = Mask(classes=("outside", "inside"))


class SingleRecipe(Recipe):
    pipeline = "single"
    refits = True
    takes_lessons = True

    @classmethod
    def suits(cls, tasks: Mapping[str, Mapping[str, Any]]) -> bool:
        return OBJECTS not in tasks and not any(task.get("glimpses") for task in tasks.values())

    def conflict(self, task: Task) -> str | None:
        if self.input.view == "tiles" and task.motion == "points":
            return "points need input.view = 'whole'"
        if isinstance(task, Outline):
            return f"outlines are those of found objects, so they need the task {OBJECTS!r}"
        return super().conflict(task)


class SingleManifest(Manifest):
    crops: bool = False
    """Whether it was trained on boxes."""
    least_inside: Share = 0.5
    """If it has learned a region of interest: the probability from which a pixel is in it."""
    outside: dict[str, tuple[float, ...]] = Field(default_factory=dict)
    """By task: what its labels usually hold outside that region, and so its answers do."""

    @classmethod
    def with_helpers(cls, tasks: Mapping[str, Task]) -> dict[str, Task]:
        dense = any(task.dense for task in tasks.values())
        return {**tasks, **pixel_classes(tasks), REGION: REGION_TASK} if dense else dict(tasks)


RECIPE, MANIFEST = SingleRecipe, SingleManifest
