"""What a model folder says about itself."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Final, Literal, Self

from numpy.typing import ArrayLike
from pydantic import Field, PositiveFloat, PositiveInt, model_validator

from manyhead import geometry
from manyhead.data.seen import SEEN, Seen
from manyhead.errors import InputError, suggestion
from manyhead.files import write_text
from manyhead.geometry import Array, Size
from manyhead.paths import PathLike
from manyhead.recipe import Input, Trunk, refuse_newer
from manyhead.registry import PIPELINES, part_of
from manyhead.runtime.migrations import migrated
from manyhead.settings import Settings, Side
from manyhead.tasks import Calibration, Task, Tasks
from manyhead.tasks.drift import Familiarity
from manyhead.text import read_text
from manyhead.views import VIEWS, ViewName

FORMAT: Final = 2
PRIMARY = "main"
"""The name of the stage that every model has."""
MANIFEST = "manifest.json"
MOST_MANIFEST_BYTES = 50_000_000
SHIPPED = Path(__file__).parents[1] / "models"


class Stage(Settings):
    """One network: it is shown crops of one size, and answers some tasks."""

    name: str = Field(pattern=r"^[a-z][a-z0-9_]*$")
    """Also the stem of its files."""
    view: ViewName = "whole"
    """How it is shown an image in which no boxes are given or found."""
    size: tuple[Side, Side]
    slices: PositiveInt = 1
    """In a block, if the network is 3D."""
    context: PositiveFloat = 1.0
    """How much larger than a box its region is."""
    tasks: tuple[str, ...]
    trunk: Trunk

    def regions(self, extent: Size, scale: Array) -> Array:
        """(N, 2, 3) for an image of size `extent`, where tiles are sampled at `scale`."""
        return VIEWS[self.view](extent, self.size, scale, self.context)

    def around(self, boxes: ArrayLike) -> Array:
        """The region that shows each box."""
        return geometry.around(boxes, self.size, self.context)


class Manifest(Settings):
    """What all pipelines share. `read_manifest` gives the subclass of the one that it names."""

    format: Literal[2] = FORMAT
    pipeline: str
    input: Input
    tasks: Tasks
    stages: tuple[Stage, ...] = Field(min_length=1)
    calibration: dict[str, Calibration] = Field(default_factory=dict)
    familiarity: Familiarity | None = None
    """None if it cannot tell which inputs are unfamiliar, as in format 1."""
    shapes: dict[str, list[tuple[float, float]]] = Field(default_factory=dict)
    """By task: the mean shape of its points."""
    level: float = 0.9
    data: tuple[str, ...] = ()
    """The terms of each source that it, or a model that it is built on, was trained on."""
    stacks: bool = True
    """Whether its data had images of several slices. Format 1 does not say."""
    solitary: bool = False
    """Whether no image of its data had more than one object."""

    @classmethod
    def with_helpers(cls, tasks: Mapping[str, Task]) -> dict[str, Task]:
        """The tasks, and any further ones that the stages learn in order to answer them."""
        return dict(tasks)

    @model_validator(mode="after")
    def _stages_have_tasks(self) -> Self:
        answered = {name for stage in self.stages for name in stage.tasks}
        if unknown := answered - self.with_helpers(self.tasks).keys():
            raise ValueError(f"stages answer unknown tasks: {sorted(unknown)}")
        return self

    @property
    def primary(self) -> Stage:
        """The stage that a recipe's `[input]` and `[trunk]` describe."""
        return self.stage(PRIMARY)

    def stage(self, name: str) -> Stage:
        for stage in self.stages:
            if stage.name == name:
                return stage
        raise InputError(f"{MANIFEST}: stages: the pipeline {self.pipeline!r} needs {name!r}")

    def save(self, folder: Path) -> None:
        write_text(folder / MANIFEST, self.model_dump_json(indent=1, exclude_none=True) + "\n")


def model_folder(model: PathLike) -> Path:
    """`faces` is the shipped model; a folder of that name is `./faces`."""
    folder = SHIPPED / "faces" if model == "faces" else Path(model)
    if not (folder / MANIFEST).is_file():
        raise InputError(f"{model}: not a model folder, as it has no {MANIFEST}")
    return folder


def member(folder: Path, name: str) -> Path:
    """A file of a model folder. A stranger's folder may not link out of itself."""
    path = folder / name
    if not path.is_file() or not path.resolve().is_relative_to(folder.resolve()):
        raise InputError(f"{path}: missing from the model folder, or a link out of it")
    return path


def read_seen(folder: Path) -> Seen | None:
    """The images that a model has learned from. None if its folder has no record of them."""
    return Seen.read(member(folder, SEEN)) if (folder / SEEN).exists() else None


def read_manifest(folder: Path) -> Manifest:
    path = member(folder, MANIFEST)
    try:
        document = json.loads(read_text(path, MOST_MANIFEST_BYTES))
    except (json.JSONDecodeError, RecursionError) as error:
        raise InputError(f"{path}: not valid JSON: {error}") from None
    if not isinstance(document, dict):
        raise InputError(f"{path}: expected a JSON object")
    refuse_newer(document, path, FORMAT)
    document = migrated(document)
    if (pipeline := document.get("pipeline")) not in PIPELINES:
        raise InputError(
            f"{path}: pipeline: found {pipeline!r}; {suggestion(str(pipeline), PIPELINES)}"
        )
    kind: type[Manifest] = part_of(pipeline, "settings").MANIFEST
    return kind.checked(document, path)
