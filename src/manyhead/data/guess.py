"""Guessing each task's kind from its labels."""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from manyhead.data.layouts import FACE_5
from manyhead.data.pictures import is_picture, read_values
from manyhead.data.samples import Reading
from manyhead.errors import InputError
from manyhead.files import locate, read_text
from manyhead.kinds import Category, Field, Marks, Mask, Number, Points, Task
from manyhead.kinds.base import Pairs
from manyhead.kinds.category import class_key
from manyhead.threads import ordered_map

MOST_NUMERIC_CLASSES = 12
MOST_MASK_VALUES = 64
MOST_FILES_SCANNED = 2000
CLASS_NAMES = re.compile(r"class|label|categor|species|type|_id$", re.IGNORECASE)
SERIAL_NAMES = re.compile(r"(.*[_ ])?(id|index|idx|row)|unnamed.*", re.IGNORECASE)
SIDE = re.compile(r"(?i:left|right)|(?<![A-Za-z])[lrLR](?![a-z])|(?<=[a-z])[LR](?![a-z])")
_OTHER_SIDE = {"left": "right", "right": "left", "l": "r", "r": "l"}


def mirror_pairs(names: Sequence[str]) -> Pairs:
    """Names that differ only in their side: `left_eye` and `right_eye`, `wingL` and `wingR`."""
    by_key = {name.casefold(): name for name in names}
    pairs = []
    for index, name in enumerate(names):
        other = by_key.get(SIDE.sub(lambda side: _OTHER_SIDE[side[0].lower()], name).casefold())
        if other is not None and other in names[index + 1 :]:
            pairs.append((name, other))
    return tuple(pairs)


def _unpaired(names: Sequence[str]) -> bool:
    return 2 * len(mirror_pairs(names)) != sum(bool(SIDE.search(name)) for name in names)


def mask_of(classes: tuple[str, ...], values: tuple[int, ...]) -> Mask:
    """A class without a name might be a left lung."""
    sided = _unpaired(classes) or any(map(str.isdigit, classes))
    return Mask(classes=classes, values=values, mirror=mirror_pairs(classes), sided=sided)


def guess_tasks(reading: Reading) -> dict[str, Task | str]:
    """For each column a task, or the reason why it is none."""
    columns = defaultdict(list)
    for sample in reading.samples:
        for name, raw in sample.raw.items():
            columns[name].append(raw)
    folder = reading.samples[0].folder
    guesses = {
        name: reading.known.get(name) or _guess(name, values, folder)
        for name, values in columns.items()
    }
    masks = [n for n, task in guesses.items() if isinstance(task, Mask) and len(task.classes) <= 6]
    for name, task in guesses.items():
        if masks and isinstance(task, Field):
            guesses[name] = task.but(by=masks[0])
    return guesses


def _guess(name: str, values: list[Any], folder: str) -> Task | str:
    if isinstance(values[0], Marks):
        return _points(values)
    counts = Counter(values)
    if sum(map(is_picture, counts)) > len(counts) / 2:
        return _per_pixel(name, [locate(folder, value) for value in counts], Path(folder))
    spellings: dict[str, str] = {}
    for value, _ in counts.most_common():
        spellings.setdefault(class_key(value), value)
    if len(spellings) < 2:
        return "it has a single value"
    repeats = len(spellings) <= 0.75 * len(values) or len(spellings) == 2
    whole = all(key.removeprefix("-").isdecimal() for key in spellings)
    few = len(spellings) <= min(MOST_NUMERIC_CLASSES, max(len(values) / 2, 2))
    if whole and repeats and (few or CLASS_NAMES.search(name)):
        return Category(classes=tuple(sorted(spellings, key=int)), sided=True)
    if whole and SERIAL_NAMES.fullmatch(name):
        return "it numbers the rows"
    if sum(count for value, count in counts.items() if _is_number(value)) >= 0.8 * len(values):
        return Number()
    if not repeats:
        return "its text differs in nearly every row"
    classes = tuple(sorted(spellings.values(), key=str.casefold))
    pairs = mirror_pairs(classes)
    return Category(classes=classes, mirror=pairs, sided=not pairs or _unpaired(classes))


def _is_number(text: str) -> bool:
    try:
        float(text)
    except ValueError:
        return False
    return True


def _points(values: list[Marks]) -> Points:
    layouts = dict.fromkeys(marks.names for marks in values)
    names = tuple(dict.fromkeys(name for layout in layouts for name in layout))
    flags = np.concatenate([marks.rows[:, 2] for marks in values])
    visibility = bool((flags == 0).any() and (flags == 1).any())
    face = {name.casefold(): name for name in names}
    eyes = (face["left_eye"], face["right_eye"]) if face.keys() == set(FACE_5.names) else None
    pairs = mirror_pairs(names)
    mirror = pairs if pairs and not _unpaired(names) else None
    return Points(names=names, mirror=mirror, normaliser=eyes, visibility=visibility)


def _per_pixel(name: str, paths: list[str], folder: Path) -> Task | str:
    def planes_of(path: str) -> Any:
        try:
            return read_values(path).planes
        except InputError:
            return None  # `check` reports it with its row

    values: set[float] = set()
    for planes in ordered_map(planes_of, paths[:: 1 + len(paths) // MOST_FILES_SCANNED]):
        if planes is None:
            continue
        values.update(np.unique(planes).tolist())
        coloured = (planes != planes[..., :1]).any()
        whole = all(0 <= value < 2**16 and value == int(value) for value in values)
        if coloured or not whole or len(values) > MOST_MASK_VALUES:
            lengths = np.linalg.norm(planes, axis=-1)
            unit = planes.shape[-1] > 1 and abs(np.median(lengths[lengths > 0]) - 1) < 0.01
            unmeasured = (0.0,) if unit or "depth" in name.lower() else ()
            return Field(channels=planes.shape[-1], vectors=bool(unit), ignore=unmeasured)
    found = sorted(map(int, values))
    unlabelled = (255,) if len(found) > 2 and found[-1] == 255 and found[-2] < 100 else ()
    if len(found := found[: len(found) - len(unlabelled)]) < 2:
        return "its files cannot be read or hold a single value"
    classes = tuple(map(str, found))
    if (listing := folder / "classes.txt").is_file():
        listed = [line.strip() for line in read_text(listing).splitlines() if line.strip()]
        if len(listed) == found[-1] + 1:
            classes = tuple(listed[value] for value in found)
    if len(found) == 2 and classes[0] == "0":
        classes = ("background", classes[1])
    return mask_of(classes, tuple(found)).but(ignore=unlabelled)
