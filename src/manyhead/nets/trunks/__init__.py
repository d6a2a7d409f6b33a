"""Trunks turn pixels into maps at several strides and one vector."""

from collections.abc import Callable

from manyhead import recipe
from manyhead.errors import InputError
from manyhead.geometry import Size
from manyhead.nets.trunks.base import Trunk
from manyhead.nets.trunks.bbfcn import Bbfcn
from manyhead.nets.trunks.highres import HighRes
from manyhead.nets.trunks.joined import Joined
from manyhead.nets.trunks.small import Small, Swift
from manyhead.nets.trunks.tcdcn import Tcdcn

BUILT_IN: dict[str, Callable[[recipe.Trunk, int, Size], Trunk]] = {
    "small": Small,
    "swift": Swift,
    "tcdcn": Tcdcn,
    "highres": HighRes,
    "bbfcn": Bbfcn,
}


def build_trunk(settings: recipe.Trunk, channels: int, size: Size) -> Trunk:
    if settings.members:
        return Joined(settings, channels, size, build_trunk)
    if settings.name not in BUILT_IN:
        from manyhead.nets.trunks.pretrained import Pretrained  # timm takes seconds to import

        return Pretrained(settings, channels, size)
    if settings.file or not isinstance(settings.frozen, bool):
        raise InputError(f"trunk: `file` and `frozen = N` are for timm models, not {settings.name}")
    trunk = BUILT_IN[settings.name](settings, channels, size)
    return trunk.requires_grad_(not settings.frozen)


__all__ = ["BUILT_IN", "Trunk", "build_trunk"]
