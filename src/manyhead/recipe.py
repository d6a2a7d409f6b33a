"""The recipe: what to train, on which data, and how."""

import tomllib
from pathlib import Path
from typing import Annotated, Any, Literal, Self

import tomlkit
from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt
from pydantic import model_validator as validator

from manyhead.errors import InputError
from manyhead.files import PathLike, read_text
from manyhead.kinds import OBJECTS, AnyTask, Points, Task
from manyhead.settings import Settings

FORMAT = 1
MOST_RECIPE_BYTES = 4_000_000
ANSWER_KEYS = ("image", "error", "objects", "box", "score", "frame", "track")

Share = Annotated[float, Field(ge=0, le=1)]
Side = Annotated[int, Field(ge=16, le=2048)]
Balancing = Literal["equal", "kendall", "bragman", "dynamic", "stopping"]


class Source(Settings):
    path: str
    """A file or folder, relative to the recipe or to `--data`."""
    format: str | None = None
    """Recognised from the files when left out."""
    boxes: Literal["find", "crop", "ignore"] | None = None
    """What the boxes are for. Left out, the format decides."""
    complete: bool | None = None
    """Whether every object is labelled, so that the rest of an image is background."""
    margin: NonNegativeFloat = 0.25
    """Added on each side, as a share of their extent, when points stand in for a box."""
    split: Literal["train", "val", "test"] | None = None
    """Puts the whole source into one set."""
    rename: dict[str, str] = Field(default_factory=dict)
    """The source's name for a task, and the recipe's."""
    ignore: tuple[str, ...] = ()
    """Columns or tasks of this source to leave out."""
    input: str = "image"
    """The table's column of images."""
    group: str = "group"
    """The table's column of groups, which are never divided between sets."""
    region: str = "region"
    """The table's column of masks that say where to train and score."""
    terms: str = ""
    """The data's name and licence, kept in the model folder."""


class Input(Settings):
    size: tuple[Side, Side] = (128, 128)
    """Width and height of what the network sees."""
    view: Literal["whole", "tiles"] = "whole"
    """Fit the image or box into `size`, or cover it with blended tiles at its own scale."""
    context: PositiveFloat = 1.25
    """How much larger than its box an object's crop is."""
    scaling: Literal["photo", "range", "ct"] = "photo"
    """8-bit colour; each image by its own range (MR, 16-bit); or fixed Hounsfield units."""
    channels: PositiveInt = 3
    """Channels in each file. Photos always have three."""
    spacing: tuple[PositiveFloat, PositiveFloat, PositiveFloat] | None = None
    """Millimetres between a tile's pixels, and between neighbouring slices."""
    axis: Literal[0, 1, 2] = 2
    """The axis that volumes are sliced along: 0 sagittal, 1 coronal, 2 axial."""
    neighbours: NonNegativeInt = 0
    """Slices on each side that the network sees as further channels."""
    average_mirrored: bool = False
    """Also predict on the mirror image, and average. For per-pixel tasks."""

    @property
    def depth(self) -> int:
        """Channels that the network sees."""
        return self.channels * (2 * self.neighbours + 1)


class Trunk(Settings):
    name: str = "small"
    """`small`, `swift`, `tcdcn`, `highres`, `bbfcn`, or any timm model."""
    file: str | None = None
    """Local safetensors weights for a timm model, in place of a download."""
    pretrained: bool = True
    """Whether a timm model starts from its published weights."""
    frozen: bool | NonNegativeInt = False
    """Freeze a timm model, or its first N stages, and cache those features."""
    layers: PositiveInt | None = None
    """Use only the first N stages."""
    width: PositiveFloat = 1.0
    """Scales the channels of a built-in trunk."""
    pooling: Literal["average", "flatten"] = "average"
    """How `small` and `swift` make one vector. Flattening keeps positions."""
    members: "tuple[Member, ...]" = ()
    """With `name = "joined"`: frozen encoders side by side. `plan --train` writes these."""
    context: bool = False
    """Whether the neck also reads the trunk's vector, for tasks like depth that need the scene."""
    skips: bool = True
    """Whether the neck reads the trunk's fine maps too, or only its last."""
    neck: PositiveInt = 48
    """Channels of the shared map that per-pixel and heat-map heads read."""
    dropout: Annotated[float, Field(ge=0, le=0.9)] = 0.05
    """On the last shared layer. Sampled at prediction for the parameter uncertainty."""

    def without_files(self) -> Self:
        """As a model folder describes it, whose own weights take the place of any others."""
        members = tuple(
            one.but(trunk=one.trunk.without_files(), weights=None) for one in self.members
        )
        return self.but(pretrained=False, file=None, members=members)


class Member(Settings):
    trunk: Trunk
    size: tuple[Side, Side]
    weights: str | None = None
    """A model folder's safetensors file."""


class Augment(Settings):
    zoom: tuple[PositiveFloat, PositiveFloat] = (0.85, 1.25)
    """Least and greatest magnification."""
    rotate: NonNegativeFloat = 15
    """Degrees either way."""
    shift: Share = 0.08
    """Either way, as a share of the crop's side."""
    mirror: bool = False
    """Flip left and right, swapping each task's `mirror` pairs."""
    light: Share = 0.25
    """Strength of changes to brightness and contrast."""
    colour: Share = 0
    """Strength of changes to tint and saturation."""
    blur: Share = 0.1
    """Share of samples that are blurred."""
    erase: Share = 0.1
    """Share of samples with a rectangle covered."""


class Training(Settings):
    epochs: PositiveFloat = 30
    """Passes over the data."""
    batch: Annotated[int, Field(ge=2)] = 32
    """Samples in a step, over all processes."""
    rate: PositiveFloat = 0.004
    """Peak learning rate of new layers."""
    trunk_rate: PositiveFloat = 0.25
    """Share of `rate` for layers that start from trained weights."""
    decay: NonNegativeFloat = 0.05
    """Decoupled weight decay."""
    optimizer: Literal["muon", "adamw"] = "muon"
    """For new hidden layers. All others use AdamW."""
    balancing: Balancing = "dynamic"
    """How losses are weighed. Without auxiliary tasks, `dynamic` and `stopping` are `equal`."""
    covariance: NonNegativeFloat = 0
    """Weight of TCDCN's task covariance prior; 0 turns it off."""
    views: PositiveInt = 4
    """Augmented copies of each sample whose frozen features are cached."""
    precision: Literal["auto", "fp32", "bf16"] = "auto"
    """`auto` takes bf16 where the hardware has it natively."""
    device: str = "auto"
    """`auto`, `cpu`, `cuda` or `mps`."""
    seed: NonNegativeInt = 0
    """Seeds weights, order and augmentation. The cuts of the data do not depend on it."""


class Uncertainty(Settings):
    level: Annotated[float, Field(ge=0.5, le=0.99)] = 0.9
    """How often radii and intervals hold the truth."""
    samples: Annotated[int, Field(ge=2, le=256)] = 20
    """Dropout samples at prediction."""


class Finder(Settings):
    points: str | None = None
    """A task of points. The finder then looks for these, as BB-FCN does, and groups them."""
    size: Side = 160
    """Side of the training patches."""
    trunk: Trunk = Trunk(name="swift", layers=3, dropout=0)
    """The finder's own network."""
    augment: Augment = Augment()
    """As for the main network. Zoom and shift follow from the objects' sizes."""
    training: Training = Training()
    """As for the main network."""
    candidates: Share = 0.3
    """The least score with which a proposal is confirmed; a lower `--threshold` lowers it too."""
    read_again: NonNegativeFloat = 0.75
    """Objects from this share of `input.size` up are read a second time, upright."""


class Map(Settings):
    built_in: tuple[str, ...] = ()
    """Tasks that need no labels of their own, added to the recipe's."""
    depth: str = "depth"
    """The task that `normals` and `occlusion_edges` are made from."""
    trunks: tuple[str, ...] = ()
    """timm models as further sources."""
    models: dict[str, str] = Field(default_factory=dict)
    """Model folders as further sources, by name."""
    source_only: tuple[str, ...] = ()
    """Tasks that are no target."""
    target_only: tuple[str, ...] = ()
    """Tasks that are no source."""
    order: PositiveInt = 3
    """The most sources in one transfer."""
    transitive: bool = False
    """Also measure chains through another target. They are reported, but not planned with."""
    labels: Annotated[int, Field(ge=2)] = 128
    """Labelled images that a readout learns from."""
    epochs: PositiveFloat = 25
    """Of each readout, and of its baseline from scratch."""


class Recipe(Settings):
    format: Literal[1] = 1
    """The version of this format."""
    start: str | None = None
    """A model folder, or `faces`, whose networks are the starting point."""
    int8: bool = False
    """Export with 8-bit weights and activations."""
    sources: tuple[Source, ...] = Field(min_length=1)
    tasks: dict[str, AnyTask] = Field(min_length=1)
    input: Input = Input()
    trunk: Trunk = Trunk()
    augment: Augment = Augment()
    training: Training = Training()
    uncertainty: Uncertainty = Uncertainty()
    finder: Finder = Finder()
    map: Map = Map()

    @validator(mode="after")
    def _parts_agree(self) -> Self:
        for name, task in self.tasks.items():
            if (task.motion == "boxes") != (name == OBJECTS):
                raise ValueError(f"tasks.{name}: kind 'objects' and the name {OBJECTS} go together")
            if name != OBJECTS and name in ANSWER_KEYS:
                raise ValueError(f"tasks.{name}: answers use this key; rename the task")
            if cause := self._conflict(task):
                raise ValueError(f"tasks.{name}: {cause}")
        if not any(task.role == "main" and task.answer for task in self.tasks.values()):
            raise ValueError("tasks: at least one task must be main and answered")
        if (points := self.finder.points) and not isinstance(self.tasks.get(points), Points):
            raise ValueError(f"finder.points: {points!r} is no task of points")
        if self.input.scaling == "photo" and self.input.channels != 3:
            raise ValueError("input.channels: photos have 3; use scaling = 'range' for others")
        return self

    def _conflict(self, task: Task) -> str | None:
        if self.augment.mirror and not task.can_mirror:
            return "augment.mirror needs this task's mirror pairs; give `mirror = []` for none"
        if self.input.view == "tiles" and task.motion in ("points", "boxes"):
            return "points and objects need input.view = 'whole'"
        if self.input.average_mirrored and not (task.dense and task.unsided):
            return "input.average_mirrored is for per-pixel tasks without sides"
        if task.dense and OBJECTS in self.tasks:
            return "a model that finds objects cannot have per-pixel tasks"
        if getattr(task, "head", None) == "discs" and self.input.depth != 3:
            return "head = 'discs' is for images of 3 channels"
        if getattr(task, "glimpses", ()) and (
            OBJECTS in self.tasks or self.input.scaling != "photo" or self.input.view == "tiles"
        ):
            return "glimpses are for whole photos or crops, not for tiles or objects to find"
        if task.made and self.input.scaling != "photo" and not task.made_from:
            return "built-in tasks are made from photos"
        if task.by and not (task.dense and task.by in self.tasks and self.tasks[task.by].dense):
            return f"by = {task.by!r} must join two per-pixel tasks"
        return None

    def to_toml(self) -> str:
        """Every setting, so that the file means the same when a default changes."""
        return tomlkit.dumps(self.model_dump(mode="json", exclude_none=True))


def refuse_newer(document: dict[str, Any], origin: Path) -> None:
    if isinstance(version := document.get("format"), int) and version > FORMAT:
        raise InputError(
            f"{origin}: format {version} is newer than this manyhead's {FORMAT}; upgrade manyhead"
        )


def read_recipe(path: PathLike, data: PathLike | None = None) -> tuple[Recipe, Path]:
    """The recipe, and the folder that its sources are relative to."""
    path = Path(path)
    text = read_text(path, MOST_RECIPE_BYTES)
    try:
        document = tomllib.loads(text)
    except tomllib.TOMLDecodeError as error:
        hint = "; write paths with / or in single quotes" * ("\\" in text)
        raise InputError(f"{path}: not valid TOML: {error}{hint}") from None
    refuse_newer(document, path)
    return Recipe.checked(document, path), path.parent if data is None else Path(data)
