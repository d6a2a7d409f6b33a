"""`init`: from a user's data to a short recipe that trains as it is."""

import math
import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Literal

import tomlkit

from manyhead.autoconfig.configuration import Configuration, configure
from manyhead.autoconfig.objects import affordable_detail
from manyhead.autoconfig.schedule import scheduled
from manyhead.autoconfig.survey import survey
from manyhead.data.archives import is_archive, unpack
from manyhead.data.formats import format_of, found_and_expected
from manyhead.data.guess import guess_tasks
from manyhead.data.samples import Reading
from manyhead.data.sources import read_source, rename_tasks, with_boxes_around_points
from manyhead.data.unlabelled import list_unlabelled
from manyhead.errors import InputError, refuse, suggestion
from manyhead.ledger import guard, guard_inputs, write_output
from manyhead.paths import PathLike
from manyhead.recipe import RESERVED_NAMES, Source
from manyhead.tasks import Task

MINUTES = 15.0
MOST_NAMES_SHOWN = 5
SIZES = ("auto", "small")


def init(
    data: PathLike,
    out: PathLike = "recipe.toml",
    *,
    minutes: float = MINUTES,
    size: Literal["auto", "small"] | None = "auto",
    unlabelled: PathLike | Sequence[PathLike] = (),
    input: str | None = None,
    group: str | None = None,
    region: str | None = None,
    ignore: tuple[str, ...] | list[str] = (),
    overwrite: bool = False,
) -> Path:
    """Recognise the data, print each guess, and write the recipe `out`, which is returned.

    Its epochs fill `minutes` for all of `train` on this machine. `size="small"` asks for graphs
    under 25 MB. `unlabelled` are folders and videos, which a teacher will label.
    """
    data, out = Path(data), Path(out)
    others = [unlabelled] if isinstance(unlabelled, str | os.PathLike) else list(unlabelled or ())
    if size not in (None, *SIZES):
        raise InputError(f"size: expected {' or '.join(SIZES)}, found {size!r}")
    if not 0 < minutes < math.inf:
        raise InputError(f"minutes: expected a number above 0, found {minutes}")
    if out.exists() and not (overwrite and out.suffix == ".toml"):
        raise InputError(f"{out}: exists already; --overwrite replaces a recipe")
    guard_inputs(out, [data, *map(Path, others)])
    guard(out, overwrite)
    if is_archive(data):
        data = unpack(archive := data, out.parent)
        print(f"{archive}: unpacked in {data}")
    columns = {"input": input, "group": group, "region": region, "ignore": tuple(ignore)}
    given = {"path": str(data), "format": format_of(data)} | {k: v for k, v in columns.items() if v}
    if given["format"] != "table" and (input or group or region):
        cause = f"is in the format {given['format']!r}, which has no columns"
        raise InputError(f"{data}: {cause} for --input, --group or --region to name")
    reading = read_source(source := Source.checked(given, "init"), Path())
    _account_for(reading, source)
    tasks, renamed = _tasks(reading)
    source = source.but(**reading.settled, **{"rename": renamed} if renamed else {})
    source = with_boxes_around_points(reading, source)
    seen = survey(reading, tasks)
    if not tasks and not seen.boxes:
        refuse(reading.problems)
        for problem in reading.problems[:1]:
            print(f"  {problem}")
        cause = f"read in the format {source.format!r}, it has no labels to learn"
        raise InputError(f"{data}: {cause}. {found_and_expected(data)}")
    chosen = configure(seen := replace(seen, small=size == "small"), source, tasks)
    if others:
        count = _count_unlabelled(others, chosen, reading)
        chosen = configure(seen := replace(seen, unlabelled=count), source, tasks)
    for line in chosen.notes:
        print(f"  {line}")
    if problems := reading.problems:
        print(f"{len(problems)} problems, which `manyhead check` lists: {problems[0]}")
    timed = scheduled(chosen, seen, reading, minutes)
    seen = replace(seen, detail=affordable_detail(seen, timed.recipe().training))
    finer = configure(seen, source, tasks)
    same = finer.sections["input"] == chosen.sections["input"]
    chosen = timed if same else scheduled(finer, seen, reading, minutes)
    chosen = replace(chosen, source=chosen.source.but(path=_path_from(out.parent, data)))
    if seen.unlabelled:
        teacher = chosen.sections["teacher"]
        paths = tuple(_path_from(out.parent, Path(one)) for one in others)
        chosen.sections["teacher"] = replace(teacher, value=teacher.value.but(unlabelled=paths))
    write_output(out, _recipe_text(chosen), overwrite)
    for choice in chosen.sections.values():
        print(choice.reason)
    print(f"Wrote {out}")
    return out


def _count_unlabelled(paths: Sequence[PathLike], chosen: Configuration, reading: Reading) -> int:
    named = [os.path.abspath(path) for path in paths]
    listed = list_unlabelled(named, Path(), chosen.recipe().input, reading.samples)
    if not listed:
        raise InputError(f"--unlabelled: every image of {paths[0]} is in the labelled data already")
    videos = f", and {len(listed) - len(listed.images):,} frames of video" * bool(listed.videos)
    print(f"  unlabelled: {len(listed.images):,} images{videos}")
    for problem in listed.problems[:1]:
        print(f"  {problem}")
    return len(listed)


def _account_for(reading: Reading, source: Source) -> None:
    if not reading.samples:
        refuse(reading.problems)
    for name in (name for name in source.ignore if name.casefold() not in reading.ignored):
        others = sorted({key for sample in reading.samples for key in sample.raw})
        raise InputError(f"--ignore: {source.path} has no {name!r}; {suggestion(name, others)}")
    samples, images = len(reading.samples), len({sample.image for sample in reading.samples})
    of_images = f" of {images:,} images" if images != samples else ", one for each image,"
    print(f"{source.path}: {samples:,} samples{of_images} in the format {source.format!r}")
    for line in reading.notes:
        print(f"  {line}")


def _tasks(reading: Reading) -> tuple[dict[str, Task], dict[str, str]]:
    """The tasks, and the new names of those whose own is taken."""
    tasks, renamed = dict[str, Task](), {}
    for name, guess in guess_tasks(reading).items():
        if isinstance(guess, str):
            print(f"  {name}: not a task, since {guess}")
            continue
        if name in RESERVED_NAMES:
            renamed[name] = f"{name}_label"
            print(f"  {name}: answers use this key, so it becomes {renamed[name]}")
        tasks[renamed.get(name, name)] = guess
        print(f"  {renamed.get(name, name)}: {_described(guess)}")
    rename_tasks(reading, renamed)
    tasks = {name: task if task.by in tasks else task.but(by=None) for name, task in tasks.items()}
    if reading.boxes != "find" and all(task.role == "auxiliary" for task in tasks.values()):
        tasks = {name: task.but(role="main") for name, task in tasks.items()}
    return tasks, renamed


def _described(task: Task) -> str:
    parts = [task.kind]
    if names := getattr(task, "classes", None) or getattr(task, "names", ()):
        shown = [*names[:MOST_NAMES_SHOWN], "..."] if len(names) > MOST_NAMES_SHOWN else names
        parts[0] += f" of {len(names)} ({', '.join(shown)})"
    if mirror := getattr(task, "mirror", None):
        parts.append(f"{len(mirror)} mirror pairs")
    if task.role == "auxiliary":
        parts.append("auxiliary")
    return ", ".join(parts)


def _path_from(folder: Path, data: Path) -> str:
    """Relative where the two are near each other, and so are likely to move together."""
    folder, data = folder.resolve(), data.resolve()
    near = any(data.is_relative_to(parent) for parent in (folder, *folder.parents[:-1][:2]))
    return Path(os.path.relpath(data, folder) if near else data).as_posix()


def _recipe_text(chosen: Configuration) -> str:
    document = tomlkit.document()
    document.add(tomlkit.comment("Written by `manyhead init`. docs/recipe.md lists every setting."))
    for key, value in chosen.document().items():
        if key in chosen.sections:
            document[key] = tomlkit.table().add(tomlkit.comment(chosen.sections[key].reason))
            document[key].update(value)
        else:
            document[key] = value
    return tomlkit.dumps(document)
