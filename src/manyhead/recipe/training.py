"""How a network is trained, and how sure its answers are to be."""

from typing import Annotated, Literal

from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt

from manyhead.settings import Settings, Share

Balancing = Literal["guided", "equal", "kendall", "bragman", "dynamic", "stopping"]


class Augment(Settings):
    zoom: tuple[PositiveFloat, PositiveFloat] = (0.85, 1.25)
    """Least and greatest magnification."""
    rotate: NonNegativeFloat = 15
    """Degrees either way."""
    shift: Share = 0.08
    """Either way, as a share of the crop's side."""
    mirror: bool = False
    """Flip left and right, swapping each task's `mirror` pairs."""
    upend: bool = False
    """Turn half of the samples upside down, for surfaces and other things without a top."""
    stretch: Share = 0
    """Strength of changes to the ratio of width and height."""
    bend: Share = 0
    """For 3D networks: the strength of smooth deformations, as a share of a block's side."""
    focus: Annotated[float, Field(ge=0, le=0.9)] = 0
    """With tiles: the share that is drawn around the classes of masks, the rare ones most."""
    light: Share = 0.25
    """Strength of changes to brightness and contrast."""
    shade: Share = 0
    """Strength of changes to gamma, and of light that falls off across the image."""
    colour: Share = 0
    """Strength of changes to tint and saturation."""
    blur: Share = 0.1
    """Share of samples that are blurred."""
    erase: Share = 0.1
    """Share of samples with a rectangle covered."""


class Training(Settings):
    epochs: PositiveFloat = 30
    """Passes over the data."""
    refit: Annotated[float, Field(ge=0, le=0.9)] = 0
    """The last share of the steps, which also learns from the validation and calibration data."""
    batch: Annotated[int, Field(ge=2)] = 32
    """Samples in a step, over all processes. Those with only auxiliary labels come on top."""
    rate: PositiveFloat = 0.004
    """Peak learning rate of new layers."""
    trunk_rate: PositiveFloat = 0.25
    """Share of `rate` for layers that start from trained weights."""
    decay: NonNegativeFloat = 0.05
    """Decoupled weight decay."""
    optimizer: Literal["muon", "adamw"] = "muon"
    """For new hidden layers. All others use AdamW."""
    average: Share = 0
    """Keep a moving average of the weights over this share of the steps; 0 keeps the last ones."""
    balancing: Balancing = "guided"
    """How losses are weighed. `guided`, `dynamic` and `stopping` weigh only auxiliary tasks."""
    covariance: NonNegativeFloat = 0
    """Weight of TCDCN's task covariance prior; 0 turns it off."""
    views: PositiveInt = 4
    """Augmented copies of each sample whose frozen features are cached."""
    precision: Literal["auto", "fp32", "bf16"] = "auto"
    """`auto` takes bf16 where the hardware has it natively."""
    device: str = "auto"
    """`auto`, `cpu`, `cuda` or `mps`."""
    seed: NonNegativeInt = 0
    """Seeds weights, order and augmentation. The splits of the data do not depend on it."""


class Uncertainty(Settings):
    level: Annotated[float, Field(ge=0.5, le=0.99)] = 0.9
    """How often radii and intervals hold the truth."""
    samples: Annotated[int, Field(ge=2, le=256)] = 20
    """Dropout samples at prediction."""
