"""One module for each format, with `recognises(path)` and `read(path, source)`."""

from pathlib import Path
from typing import Protocol

from manyhead.data.formats import (
    celeba,
    coco,
    cub,
    decathlon,
    folders,
    mtfl,
    pts,
    retinaface,
    table,
    yolo,
)
from manyhead.data.samples import Reading
from manyhead.errors import InputError, suggestion
from manyhead.recipe import Source


class Format(Protocol):
    def recognises(self, path: Path) -> bool: ...

    def read(self, path: Path, source: Source) -> Reading: ...


FORMATS: dict[str, Format] = {  # from the most telling signs to the least
    "mtfl": mtfl,
    "cub": cub,
    "celeba": celeba,
    "decathlon": decathlon,
    "retinaface": retinaface,
    "yolo": yolo,
    "table": table,
    "coco": coco,
    "pts": pts,
    "folders": folders,
}


def format_of(path: Path, named: str | None = None) -> str:
    if not path.exists():
        raise InputError(f"{path}: no such file or folder")
    if named is not None and named not in FORMATS:
        raise InputError(f"{path}: unknown format {named!r}; {suggestion(named, list(FORMATS))}")
    for name in [named] if named else FORMATS:
        if named or FORMATS[name].recognises(path):
            return name
    raise InputError(f"{path}: no labels in a known format ({', '.join(FORMATS)})")
