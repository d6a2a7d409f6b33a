"""Reading a recipe's sources into samples that carry its tasks' labels."""

import gc
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from manyhead import geometry
from manyhead.data.accounting import account_for_files
from manyhead.data.dicom.patients import group_by_patient
from manyhead.data.formats import FORMATS, recognised
from manyhead.data.formats.base import root_of
from manyhead.data.formats.metadata import with_folder_labels
from manyhead.data.guards import check_overhang, drop_contradictions, scale_fractions, settle_boxes
from manyhead.data.moved import follow_moved
from manyhead.data.samples import EVAL, Reading, Sample
from manyhead.data.split_names import split_by_names
from manyhead.data.subjects import group_by_attribute, group_by_path
from manyhead.errors import InputError, Problem
from manyhead.paths import locate
from manyhead.recipe import Source
from manyhead.tasks import OBJECTS, Marks, Task
from manyhead.tasks.spelling import is_missing


@contextmanager
def collector_paused() -> Iterator[None]:
    """It would walk over all samples again and again, and they hold no cycles."""
    was_on = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_on:
            gc.enable()


@collector_paused()
def read_source(source: Source, root: Path) -> Reading:
    """A source's samples, under the recipe's names for its tasks."""
    given = Path(locate(root, source.path))
    name, path = recognised(given, source.format)
    reading = FORMATS[name].read(path, source)
    if name == "table" and path.is_dir():
        reading = with_folder_labels(reading, path, source)
    if not reading.samples and not reading.problems:
        raise InputError(f"{path}: holds no samples")
    follow_moved(reading, root := reading.root or root_of(path))
    if not source.split:
        split_by_names(reading, root)
    if source.group:
        if name != "table":  # which has weighed its own columns
            group_by_attribute(reading, source)
        group_by_patient(reading)
        group_by_path(reading)
    account_for_files(reading, given)
    rename_tasks(reading, source.rename, source.ignore)
    scale_fractions(reading)
    _settle_eval(reading)
    complete = reading.complete if source.complete is None else source.complete
    for sample in reading.samples:
        sample.split, sample.complete = source.split or sample.split, complete
    return reading


def _settle_eval(reading: Reading) -> None:
    """A split named `eval` validates if another tests and none validates. Otherwise it tests."""
    splits = {sample.split for sample in reading.samples}
    if EVAL in splits:
        meant = "val" if "test" in splits and "val" not in splits else "test"
        reading.notes.append(f"the split named eval is used as {meant}")
        for sample in reading.samples:
            sample.split = meant if sample.split == EVAL else sample.split


def rename_tasks(reading: Reading, names: Mapping[str, str], ignore: Sequence[str] = ()) -> None:
    if names or ignore:
        present = {name for sample in reading.samples for name in sample.raw}
        lower = {name.casefold() for name in ignore}
        ignore = [name for name in present | reading.known.keys() if name.casefold() in lower]
        reading.ignored |= {name.casefold() for name in ignore}
        reading.known = {names.get(k, k): v for k, v in reading.known.items() if k not in ignore}
        for sample in reading.samples:
            sample.raw = {names.get(k, k): v for k, v in sample.raw.items() if k not in ignore}


def read_sources(
    sources: Sequence[Source], root: Path, tasks: Mapping[str, Task], notes: list[str] | None = None
) -> tuple[list[Sample], list[Problem]]:
    """The sources' notes are added to `notes`."""
    samples, problems = [], []
    boxed_by_points: Source | None = None
    for index, source in enumerate(sources):
        reading = read_source(source.for_tasks(tasks), root)
        if _has_points_and_no_boxes(reading):
            if source.boxes == "find" and source.complete:
                boxed_by_points = source
            elif boxed_by_points and source.boxes is None and source.complete is None:
                source = _boxed_like(boxed_by_points, source, reading)
        for sample in reading.samples:
            sample.source = index
        samples += labelled(reading, source, tasks)
        problems += reading.problems
        if notes is not None:
            notes += reading.notes
    return samples, problems


def _has_points_and_no_boxes(reading: Reading) -> bool:
    labels = (raw for sample in reading.samples for raw in sample.raw.values())
    boxless = all(sample.box is None for sample in reading.samples)
    return boxless and any(isinstance(raw, Marks) for raw in labels)


def _boxed_like(earlier: Source, source: Source, reading: Reading) -> Source:
    """For more of the same, such as a round of corrections, which must teach the finder too."""
    for sample in reading.samples:
        sample.complete = True
    own = source.model_dump(include={"margin"}, exclude_defaults=True)
    return source.but(boxes="find", complete=True, margin=own.get("margin", earlier.margin))


@collector_paused()
def labelled(reading: Reading, source: Source, tasks: Mapping[str, Task]) -> list[Sample]:
    """Encode the tasks' labels and settle the boxes, adding what fails to the problems."""
    finds = OBJECTS in tasks
    if source.boxes == "find" and not finds:
        raise InputError(f"{source.path}: boxes = 'find' needs a task of the kind 'objects'")
    dense = any(task.dense for task in tasks.values())
    if source.boxes == "crop" and dense:
        raise InputError(f"{source.path}: per-pixel tasks take whole images; use boxes = 'ignore'")
    use = source.boxes or ("find" if finds else "ignore" if dense else reading.boxes)
    names = {name.casefold(): name for name in tasks if name != OBJECTS and not tasks[name].made}
    names |= {name: name for name in list(names.values())}
    for sample in reading.samples:
        for column, raw in sample.raw.items():
            if (name := names.get(column) or names.get(column.casefold())) is None:
                continue
            try:
                if tasks[name].dense:
                    sample.files[name] = locate(sample.folder, str(raw))
                else:
                    sample.labels[name] = tasks[name].encode(raw)
            except ValueError as error:
                if not (isinstance(raw, str) and is_missing(raw)):
                    reading.problems.append(Problem(sample.origin, f"{column}: {error}"))
    drop_contradictions(reading, tasks)
    if use != "ignore":
        settle_boxes(reading)
        check_overhang(reading)
    # Where all objects are to be found and none has a box, the boxes around the points are labels.
    exact = source.boxes == "find" and source.complete
    exact = exact and all(sample.box is None for sample in reading.samples)
    for sample in reading.samples:
        if use == "ignore":
            sample.box, sample.complete = None, bool(source.complete)
        elif sample.box is None:
            _box_from_points(sample, source.margin)
            sample.from_points &= not exact
    if finds:
        return reading.samples
    made = any(task.made for task in tasks.values())
    return [s for s in reading.samples if not s.crowd and (s.labels or s.files or made)]


def with_boxes_around_points(reading: Reading, source: Source) -> Source:
    """Where objects are to be found and have only points, give them boxes and say so."""
    if reading.boxes != "find" or any(sample.box is not None for sample in reading.samples):
        return source
    for sample in reading.samples:
        _box_from_points(sample, source.margin)
    boxed = any(sample.box is not None for sample in reading.samples)
    return source.but(boxes="find", complete=True) if boxed else source


def _box_from_points(sample: Sample, margin: float) -> None:
    rows = [raw.rows[:, :2] for raw in sample.raw.values() if isinstance(raw, Marks)]
    xy = np.concatenate(rows) if rows else np.empty((0, 2))
    if len(xy := xy[~np.isnan(xy[:, 0])]) > 1 and (side := np.ptp(xy, axis=0).max()) > 0:
        centre = geometry.box_centres(geometry.bounds(xy))
        sample.box = geometry.boxes_at(centre, np.full(2, side * (1 + 2 * margin)))
        sample.from_points = True
