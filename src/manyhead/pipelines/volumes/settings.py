"""What a recipe and a manifest say for a 3D network."""

import math
from collections.abc import Mapping
from typing import Any, Self

from pydantic import model_validator

from manyhead.pipelines.single.settings import SingleManifest, SingleRecipe
from manyhead.recipe import Input, Trunk
from manyhead.tasks import Task

UNET = "unet3d"


class VolumesRecipe(SingleRecipe):
    trunk: Trunk = Trunk(name=UNET, neck=16, strides=((2, 2, 2),) * 3)

    pipeline = "volumes"
    sees_blocks = True
    takes_lessons = False

    @classmethod
    def is_asked_for(cls, document: Mapping[str, Any]) -> bool:
        given = document.get("input")
        return isinstance(given, dict | Input) and dict(given).get("slices", 1) != 1

    @model_validator(mode="after")
    def _network_fits(self) -> Self:
        shown, strides = self.input, self.trunk.strides
        if self.trunk.name != UNET or self.trunk.frozen:
            raise ValueError(f"trunk: blocks of slices need name = {UNET!r}, and not frozen")
        if shown.neighbours or shown.scaling == "photo":
            raise ValueError("input: blocks take no `neighbours`, and scaling = 'range' or 'ct'")
        sides, multiples = (
            (*shown.size, shown.slices),
            [math.prod(own) for own in zip(*strides, strict=True)],
        )
        if not strides or any(s % m for s, m in zip(sides, multiples, strict=True)):
            raise ValueError(
                f"trunk.strides: expected at least one, and input.size and input.slices to be "
                f"multiples of {multiples}; found {list(sides)}"
            )
        return self

    def conflict(self, task: Task) -> str | None:
        if task.motion not in ("still", "nearest", "linear"):
            return "points and vectors lie in a slice; leave out input.slices"
        return super().conflict(task)


RECIPE, MANIFEST = VolumesRecipe, SingleManifest
