"""Reading labelled data for a trained model, and accounting for whatever does not match it."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from difflib import get_close_matches
from functools import cached_property
from pathlib import Path

import numpy as np

from manyhead.data.archives import opened
from manyhead.data.samples import Reading, Sample, some_of
from manyhead.data.sources import labelled, read_source
from manyhead.errors import Problem
from manyhead.recipe import Source, read_recipe
from manyhead.recipe.source import LAYOUT
from manyhead.runtime.manifest import member
from manyhead.runtime.model import Model
from manyhead.tasks import CATEGORY, Category, Marks, Points, Task
from manyhead.tasks.names import matched_names
from manyhead.tasks.objects import Ranked
from manyhead.tasks.spelling import is_missing

LIKENESS = 0.75  # of two names, from which one is taken to be meant for the other


@dataclass
class Labels:
    samples: list[Sample] = field(default_factory=list)
    """Those that can be scored."""
    read: list[Sample] = field(default_factory=list)
    """Also those without a usable label."""
    tasks: dict[str, Task] = field(default_factory=dict)
    """The model's, with any classes that only the data has after its own."""
    problems: list[Problem] = field(default_factory=list)
    renamed: dict[str, str] = field(default_factory=dict)
    """The data's columns that were matched to a task of another name."""
    group_columns: set[str] = field(default_factory=set)

    @cached_property
    def _usable(self) -> set[int]:
        return set(map(id, self.samples))

    def can_score(self, sample: Sample) -> bool:
        return id(sample) in self._usable

    def concerns(self, sample: Sample) -> bool:
        """Whether it has a label for any task, even one that cannot be used."""
        return self.can_score(sample) or any(_has_label(sample, *one) for one in self.tasks.items())


def read_labels(model: Model, data: Path) -> Labels:
    sources, root = _sources(model, data)
    labels, tasks, readings = Labels(), model.manifest.tasks, []
    for source in sources:
        reading = read_source(source.for_tasks(tasks), root)
        if renames := _renames(reading, tasks):
            # Read again, since what a task declares decides how its column is read.
            labels.renamed |= renames
            earlier = {old: renames.get(new, new) for old, new in source.rename.items()}
            reading = read_source(source.but(rename=renames | earlier).for_tasks(tasks), root)
        readings.append(reading)
        labels.group_columns |= set(np.atleast_1d(reading.settled.get("group", source.group)))
    labels.tasks = _with_all_classes(tasks, [s for reading in readings for s in reading.samples])
    for source, reading in zip(sources, readings, strict=True):
        boxes = model.predictor.boxes_are
        if boxes == "crop" and all(sample.box is None for sample in reading.samples):
            boxes = source.boxes or "ignore"
        labels.samples += labelled(reading, source.but(boxes=boxes), labels.tasks)
        labels.read += reading.samples
        labels.problems += reading.problems
    return labels


def _sources(model: Model, data: Path) -> tuple[Sequence[Source], Path]:
    if data.suffix.lower() == ".toml":
        recipe, root = read_recipe(data)
        return recipe.sources, root
    data = opened(data)
    # The data is taken to be laid out as the data that the model was trained on.
    trained, _ = read_recipe(member(model.folder, "recipe.toml"))
    first, *others = trained.sources  # rounds of corrections have no layout of their own
    if not any(one.model_dump(include=LAYOUT, exclude_defaults=True) for one in others):
        return [first.for_other_data(str(data))], Path()
    return [Source(path=str(data))], Path()


def _renames(reading: Reading, tasks: Mapping[str, Task]) -> dict[str, str]:
    """Columns go to the task that they spell, and points to the task with the same names."""
    examples = {column: raw for sample in reading.samples for column, raw in sample.raw.items()}
    read = tuple(n for n, task in tasks.items() if not (task.made or isinstance(task, Ranked)))
    matches = dict(matched_names(tuple(examples), read))
    layouts = {name: task.names for name, task in tasks.items() if isinstance(task, Points)}
    for column, raw in examples.items():
        if isinstance(raw, Marks):
            free = [
                name for name in layouts if name not in {*matches.values()} - {matches.get(column)}
            ]
            likeness = {name: _shared_points(raw.names, layouts[name]) for name in free}
            best = max(likeness, key=likeness.__getitem__, default=None)
            if best and likeness[best] > likeness.get(matches.get(column, ""), 0):
                matches[column] = best
    return {
        column: name for column, name in matches.items() if column.casefold() != name.casefold()
    }


def _shared_points(given: tuple[str, ...], wanted: tuple[str, ...]) -> float:
    """From 0 to 1. Numbers mean the same points only in layouts of the same size."""
    if all(map(str.isdigit, given)) and len(given) != len(wanted):
        return 0
    return len(matched_names(given, wanted)) / max(len(given), len(wanted))


def raw_of(sample: Sample, name: str) -> object:
    """The sample's label for a task as it was read; None if it has none."""
    raw = next((raw for key, raw in sample.raw.items() if key.casefold() == name.casefold()), None)
    return None if isinstance(raw, str) and is_missing(raw) else raw


def _with_all_classes(tasks: Mapping[str, Task], samples: Sequence[Sample]) -> dict[str, Task]:
    """A class that the model lacks counts as one that it gets wrong."""
    widened = dict(tasks)
    for name, task in tasks.items():
        if isinstance(task, Category) and task.answer:
            texts = {raw for sample in samples if isinstance(raw := raw_of(sample, name), str)}
            if unknown := sorted(text for text in texts if task.index_of(text) is None):
                classes = (*task.classes, *unknown)
                widened[name] = Category(**task.model_dump() | {"classes": classes})
    category = widened.get(CATEGORY)
    for name, task in tasks.items():
        if isinstance(task, Ranked) and task.classes and isinstance(category, Category):
            widened[name] = task.but(classes=category.classes)
    return widened


@dataclass
class Account:
    """What became of each task and point of the model, and of each column of the data."""

    notes: list[str] = field(default_factory=list)
    caveats: dict[str, list[str]] = field(default_factory=lambda: defaultdict(list))
    """By task."""
    errors: list[str] = field(default_factory=list)
    """Mismatches that are probably mistakes."""


def account_for(
    model: Model, labels: Labels, samples: Sequence[Sample], scored: Mapping[str, Sequence[Sample]]
) -> Account:
    """`samples` are those that were to be scored, and `scored` those that were, by task."""
    account = Account([f"The column {a!r} is scored as {b!r}." for a, b in labels.renamed.items()])
    known = {name.casefold() for name in labels.tasks}
    columns = dict.fromkeys(column for sample in labels.read for column in sample.raw)
    unused = [column for column in columns if column.casefold() not in known]
    if unscored := [name for name in model.tasks if name not in scored]:
        account.notes.append(f"Not scored, for lack of usable labels: {', '.join(unscored)}.")
    if unused:
        account.notes.append(f"Not used, since the model has no such task: {', '.join(unused)}.")
    if silent := [n for n in labels.tasks if n not in model.tasks and n in columns]:
        account.notes.append(f"Not used, since the model does not answer it: {', '.join(silent)}.")
    for name in unscored:
        by_case = {column.casefold(): column for column in unused}
        for close in get_close_matches(name.casefold(), by_case, 1, LIKENESS):
            cause = f"the data has no such column; if {by_case[close]!r} is meant, rename it"
            account.errors.append(f"{name}: not scored, since {cause}")
    for name, own in scored.items():
        task, done = model.tasks[name], set(map(id, own))
        if isinstance(task, Ranked):
            continue
        if lost := sum(
            id(s) not in done and not s.crowd and _has_label(s, name, task) for s in samples
        ):
            account.caveats[name].append(
                f"{lost:,} of {lost + len(own):,} labelled samples could not be scored"
            )
        if isinstance(task, Category):
            _account_for_classes(name, task, own, account)
        if isinstance(task, Points):
            _account_for_points(name, task, own, samples, unused, account)
    return account


def _has_label(sample: Sample, name: str, task: Task) -> bool:
    return not task.made and raw_of(sample, name) is not None


def _account_for_classes(
    name: str, task: Category, samples: Sequence[Sample], account: Account
) -> None:
    unknown = Counter(raw_of(s, name) for s in samples if s.labels[name][0] >= len(task.classes))
    if unknown:
        caveat = (
            f"{unknown.total():,} samples have a class that the model does not know "
            f"({some_of(unknown)}), and count as wrong"
        )
        account.caveats[name].append(caveat)
        account.errors.append(f"{name}: {caveat}")


def _account_for_points(
    name: str,
    task: Points,
    scored: Sequence[Sample],
    samples: Sequence[Sample],
    unused: Sequence[str],
    account: Account,
) -> None:
    xs = np.array([sample.labels[name][:, 0] for sample in scored])
    placed = np.asarray(np.isfinite(xs).any(0))
    absent = [point for point, found in zip(task.names, placed, strict=True) if not found]
    layouts = {
        raw.names
        for sample in samples
        for column in (name, *unused)
        if isinstance(raw := raw_of(sample, column), Marks) and (column == name or absent)
    }
    unknown = sorted({n for own in layouts for n in own if n not in matched_names(own, task.names)})
    if absent:
        account.caveats[name].append(
            f"scored on {placed.sum()} of {len(placed)} points, with no label for {some_of(absent)}"
        )
    if unknown:
        account.caveats[name].append(f"the model has no point {some_of(unknown)}")
    if absent and unknown:
        cause = f"the data has {some_of(unknown)} but no {some_of(absent)}"
        account.errors.append(f"{name}: {cause}; if they are the same points, rename them")
