"""The layers that all tasks share."""

from typing import Annotated, Literal, Self

from pydantic import Field, NonNegativeInt, PositiveFloat, PositiveInt

from manyhead.settings import Settings, Side

Stride = Literal[1, 2]


class Trunk(Settings):
    name: str = "small"
    """`small`, `swift`, `tcdcn`, `highres`, `bbfcn`, `unet3d`, or any timm model."""
    file: str | None = None
    """Local safetensors weights for a timm model, in place of a download."""
    pretrained: bool = True
    """Whether a timm model starts from its published weights."""
    frozen: bool | NonNegativeInt = False
    """Freeze a timm model, or its first N stages, and cache those features."""
    layers: PositiveInt | None = None
    """Use only the first N stages."""
    strides: tuple[tuple[Stride, Stride, Stride], ...] = ()
    """For `unet3d`: into each further level, along the columns, the rows and the slices."""
    width: PositiveFloat = 1.0
    """Scales the channels of a built-in trunk."""
    pooling: Literal["average", "flatten"] = "average"
    """How `small` and `swift` make one vector. Flattening keeps positions."""
    members: tuple[Member, ...] = ()
    """With `name = "joined"`: encoders side by side. `plan --train` writes these."""
    context: bool = False
    """Whether the neck also reads the trunk's vector, for tasks like depth that need the scene."""
    skips: bool = True
    """Whether the neck reads the trunk's fine maps too, or only its last."""
    neck: PositiveInt = 48
    """Channels of the shared map that per-pixel and heat-map heads read."""
    neck_stride: PositiveInt = 1
    """The finest stride of that map for masks and fields. At 4, they answer every other pixel."""
    shared_neck: bool = True
    """Whether all those heads read one neck. With a neck each, they share only the trunk."""
    branches: NonNegativeInt = 0
    """Further 3x3 layers for each mask's and field's values alone, and as many for its noise."""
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
    finer: bool = False
    """Whether it gives its map of about stride 8 too, beside its last."""
