"""The recipe: what to train, on which data, and how."""

import tomllib
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, ClassVar, Literal, Self

import tomlkit
from pydantic import Field
from pydantic import model_validator as validator

from manyhead.errors import InputError
from manyhead.paths import PathLike
from manyhead.recipe.input import Input
from manyhead.recipe.map import Map
from manyhead.recipe.source import Source
from manyhead.recipe.teacher import Teacher
from manyhead.recipe.training import Augment, Training, Uncertainty
from manyhead.recipe.trunk import Member, Trunk
from manyhead.registry import PIPELINES, part_of
from manyhead.settings import Settings
from manyhead.tasks import OBJECTS, OUTLINE, Mask, Outline, Task, Tasks
from manyhead.text import read_text

__all__ = [
    "Augment",
    "Input",
    "Member",
    "Recipe",
    "Source",
    "Teacher",
    "Training",
    "Trunk",
    "Uncertainty",
    "parse_recipe",
    "read_recipe",
]

FORMAT = 1
MOST_RECIPE_BYTES = 4_000_000
ANSWER_KEYS = ("image", "error", "objects", "box", "score", "frame", "track")
RESERVED_NAMES = (*ANSWER_KEYS, "time", "box_radius", "unfamiliar")
"""That `init` gives no task. The further ones are keys that older recipes may have as tasks."""


class Recipe(Settings):
    """What all pipelines share. `parse_recipe` gives the subclass of the one that suits."""

    format: Literal[1] = 1
    """The version of this format."""
    start: str | None = None
    """A model folder, or `faces`, whose networks are the starting point."""
    int8: bool = False
    """Export with 8-bit weights and activations."""
    sources: tuple[Source, ...] = Field(min_length=1)
    tasks: Tasks = Field(min_length=1)
    input: Input = Input()
    trunk: Trunk = Trunk()
    augment: Augment = Augment()
    training: Training = Training()
    uncertainty: Uncertainty = Uncertainty()
    teacher: Teacher | None = None
    map: Map = Map()

    pipeline: ClassVar[str]
    sees_blocks: ClassVar[bool] = False
    refits: ClassVar[bool] = False
    takes_lessons: ClassVar[bool] = False
    section: ClassVar[str | None] = None
    """The table that holds the pipeline's own settings."""

    @classmethod
    def suits(cls, tasks: Mapping[str, Mapping[str, Any]]) -> bool:
        """Whether this pipeline is made for these tasks, as a recipe's text gives them."""
        raise NotImplementedError

    @classmethod
    def is_asked_for(cls, document: Mapping[str, Any]) -> bool:
        """Whether a recipe's text has this pipeline's own settings."""
        return cls.section in document

    @validator(mode="after")
    def _parts_agree(self) -> Self:
        for name, task in self.tasks.items():
            if (task.motion == "boxes") != (name == OBJECTS):
                raise ValueError(f"tasks.{name}: kind 'objects' and the name {OBJECTS} go together")
            if isinstance(task, Outline) and name != OUTLINE:
                raise ValueError(f"tasks.{name}: a task of this kind is named {OUTLINE!r}")
            if name != OBJECTS and name in ANSWER_KEYS:
                raise ValueError(f"tasks.{name}: answers use this key; rename the task")
            if cause := self.conflict(task):
                raise ValueError(f"tasks.{name}: {cause}")
        if not any(task.role == "main" and task.answer for task in self.tasks.values()):
            raise ValueError("tasks: at least one task must be main and answered")
        if self.input.scaling == "photo" and self.input.channels != 3:
            raise ValueError("input.channels: photos have 3; use scaling = 'range' for others")
        if self.training.refit and (self.int8 or not self.refits):
            raise ValueError("training.refit: not for objects, glimpses or int8")
        if self.has_lessons and (not self.takes_lessons or self.trunk.frozen is True):
            raise ValueError("teacher.lessons: not for objects, blocks or a frozen student")
        if self.teacher and self.teacher.size and self.input.view == "tiles":
            raise ValueError("teacher.size: with tiles, the teacher has the student's")
        if self.trunk.branches and self.sees_blocks:
            raise ValueError("trunk.branches: not for a 3D network")
        if (self.input.slices > 1) != self.sees_blocks:
            raise ValueError(
                "input.slices: more than one is for a 3D network, which finds no objects, takes no "
                "glimpses and cannot start from a 2D one"
            )
        return self

    @property
    def has_lessons(self) -> bool:
        return bool(self.teacher and self.teacher.lessons)

    def conflict(self, task: Task) -> str | None:
        """Why the task cannot be learned with the other settings."""
        if self.augment.mirror and not task.can_mirror:
            return "augment.mirror needs this task's mirror pairs; give `mirror = []` for none"
        within = getattr(task, "within", None)
        if within and not (isinstance(mask := self.tasks.get(within), Mask) and mask.answer):
            return f"within = {within!r} must name a mask task that is answered"
        if self.input.average_mirrored and not ((task.dense or within) and task.unsided):
            return "input.average_mirrored is for per-pixel tasks without sides"
        if getattr(task, "head", None) == "discs" and self.input.depth != 3:
            return "head = 'discs' is for images of 3 channels"
        if task.made and self.input.scaling != "photo" and not task.made_from:
            return "built-in tasks are made from photos"
        if task.by and not (task.dense and task.by in self.tasks and self.tasks[task.by].dense):
            return f"by = {task.by!r} must join two per-pixel tasks"
        return None

    def with_tasks(self, tasks: Mapping[str, Task]) -> Recipe:
        """The same settings for other tasks, which may call for another pipeline."""
        return parse_recipe(
            dict(self) | {"tasks": {n: t.model_dump() for n, t in tasks.items()}}, ""
        )

    def with_training(self, **changes: Any) -> Self:
        """With these settings of `Training` changed for every stage."""
        return self.with_each_training(lambda training: training.but(**changes))

    def with_each_training(self, change: Callable[[Training], Training]) -> Self:
        tables = {name: getattr(self, name) for name in (self.section, "teacher") if name}
        changed = {
            name: table.but(training=change(table.training))
            for name, table in tables.items()
            if hasattr(table, "training")
        }
        return self.but(training=change(self.training), **changed)

    def to_toml(self) -> str:
        """Every setting, so that the file means the same when a default changes."""
        return tomlkit.dumps(self.model_dump(mode="json", exclude_none=True))


def parse_recipe(document: Mapping[str, Any], origin: object, like: str | None = None) -> Recipe:
    """The recipe of the pipeline that suits the tasks.

    Of several, it is the one named `like`, or else the one whose table the recipe has. The tables
    of the others are passed over, so that a task can be removed without its settings.
    """
    kinds: list[type[Recipe]] = [part_of(name, "settings").RECIPE for name in PIPELINES]
    given = document.get("tasks")
    tasks = (
        {n: t for n, t in given.items() if isinstance(t, dict)} if isinstance(given, dict) else {}
    )
    suited = [kind for kind in kinds if kind.suits(tasks)]
    asked = [kind for kind in suited if kind.pipeline == like] or [
        kind for kind in suited if kind.is_asked_for(document)
    ]
    if len(asked) > 1:
        tables = " and ".join(f"[{kind.section}]" for kind in asked)
        raise InputError(f"{origin}: {tables} are two ways to do one job; remove one")
    chosen = (asked or suited)[0]
    unused = {kind.section for kind in kinds if kind is not chosen}
    return chosen.checked({k: v for k, v in document.items() if k not in unused}, origin)


def refuse_newer(document: Mapping[str, Any], origin: Path, newest: int = FORMAT) -> None:
    if isinstance(version := document.get("format"), int) and version > newest:
        raise InputError(
            f"{origin}: format {version} is newer than this manyhead's {newest}; upgrade manyhead"
        )


def _read_toml(path: Path) -> dict[str, Any]:
    text = read_text(path, MOST_RECIPE_BYTES)
    try:
        document = tomllib.loads(text)
    except tomllib.TOMLDecodeError as error:
        hint = "; write paths with / or in single quotes" * ("\\" in text)
        raise InputError(f"{path}: not valid TOML: {error}{hint}") from None
    refuse_newer(document, path)
    return document


def read_document(path: Path) -> dict[str, Any]:
    """A recipe's text as tables. One that is meant to be shared has its paths in a `local` file."""
    document = _read_toml(path)
    if not isinstance(local := document.pop("local", None), str):
        return document
    if not (file := path.parent / local).is_file():
        raise InputError(
            f"{path}: its paths are kept in {file}, which is missing; "
            "replace the line `local` by your own [[sources]]"
        )
    return _merged(document, _read_toml(file))


def _merged(document: dict[str, Any], over: dict[str, Any]) -> dict[str, Any]:
    tables = {
        key for key in over if isinstance(over[key], dict) and isinstance(document.get(key), dict)
    }
    return document | over | {key: _merged(document[key], over[key]) for key in tables}


def read_recipe(path: PathLike, data: PathLike | None = None) -> tuple[Recipe, Path]:
    """The recipe, and the folder that its sources are relative to."""
    path = Path(path)
    return parse_recipe(read_document(path), path), path.parent if data is None else Path(data)
