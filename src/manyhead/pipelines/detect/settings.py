"""What a recipe and a manifest say for a detector."""

from typing import Annotated

import numpy as np
from pydantic import Field, PositiveFloat, PositiveInt

from manyhead import geometry
from manyhead.geometry import Array, Size
from manyhead.namespaces import namespace_of
from manyhead.pipelines.finding import FindingRecipe
from manyhead.runtime.manifest import Manifest, Stage
from manyhead.settings import Settings, Share
from manyhead.tasks import Task

DETECTOR = "detector"
COARSE_TILES = 4  # times the scale of the fine ones
OBJECT_SIZE = (32, 32)
"""Of the region around its box in whose coordinates an object's own tasks are learned."""


class Detector(Settings):
    mosaic: Share = 0.5
    """Share of samples that are pieced together from four images."""
    overlap: Annotated[float, Field(gt=0, lt=1)] = 0.6
    """The IoU above which two boxes of one class are one object."""
    candidates: PositiveInt = 400
    """The cells of an image or tile that may give an object. One object takes about ten."""
    tile_scale: PositiveFloat = 1
    """With `input.view = "tiles"`: the image's pixels in one pixel of a tile."""
    stretch: Annotated[float, Field(ge=1)] = 1
    """An image of another shape than the input is stretched by up to this factor to fill it."""

    def whole(self, stage: Stage, extent: Size) -> Array:
        """(1, 2, 3): the region that shows all of an image."""
        xp = namespace_of(extent)
        sides = xp.astype(xp.asarray(extent), xp.float64)[None, :]
        filling = sides / np.array(stage.size)
        scale = xp.maximum(filling, filling.max(-1, keepdims=True) / self.stretch)
        return geometry.region(sides / 2, scale, stage.size)

    def tilings(self, stage: Stage, extent: Size) -> list[Array]:
        """An object that is larger than the overlap of fine tiles lies within a coarse one."""
        scales = (COARSE_TILES * self.tile_scale, self.tile_scale)
        return [stage.regions(extent, np.full(2, scale)) for scale in scales]

    def regions(self, stage: Stage, extent: Size) -> Array:
        """The whole image comes first. It holds the objects that no tile does."""
        if stage.view == "whole":
            return self.whole(stage, extent)
        coarse, fine = self.tilings(stage, extent)
        if len(fine) == 1:
            return fine
        several = [tiles for tiles in (coarse, fine) if len(tiles) > 1]
        return np.concatenate([self.whole(stage, extent), *several])


def side_scales(regions: Array) -> Array:
    """(..., 4): the image's pixels in one of an upright region's, across each side of a box."""
    scales = (regions[..., :2] * np.eye(2)).sum(-1)
    return namespace_of(regions).concat([scales, scales], axis=-1)


def around_objects(regions: Array, boxes: Array) -> Array:
    """The regions of the image in which the tasks of these (objects, 4) boxes are answered.

    Each box is in the pixels of one of the (objects, 2, 3) `regions`, which may be stretched.
    """
    xp = namespace_of(boxes)
    centres = geometry.apply(regions, geometry.box_centres(boxes)[:, None, :])[:, 0, :]
    sides = xp.astype(geometry.box_sides(boxes), xp.float64).max(-1, keepdims=True)
    scales = side_scales(regions)[..., :2] * sides / OBJECT_SIZE[0]
    return geometry.region(centres, scales, OBJECT_SIZE)


class DetectRecipe(FindingRecipe):
    detector: Detector = Detector()

    pipeline = "detect"
    section = DETECTOR

    def conflict(self, task: Task) -> str | None:
        if getattr(task, "head", None) == "discs":
            return "head = 'discs' needs a crop of each object; use [finder] in place of [detector]"
        return super().conflict(task)


class DetectManifest(Manifest):
    detector: Detector


RECIPE, MANIFEST = DetectRecipe, DetectManifest
