"""`calibrate`: a copy of a model, with error bars and thresholds that suit new labelled data."""

import math
import shutil
from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from manyhead.console import note
from manyhead.data.dataset import Dataset
from manyhead.data.seen import SEEN, Seen
from manyhead.data.splits import group_of
from manyhead.errors import InputError, refuse
from manyhead.evaluation.labels import account_for, read_labels
from manyhead.evaluation.metrics import described
from manyhead.evaluation.scores import Scores, Tallies
from manyhead.evaluation.selection import check_split, select
from manyhead.evaluation.summary import uses_in
from manyhead.evaluation.wording import figure_text, interval_text, print_table
from manyhead.files import replacing
from manyhead.paths import PathLike
from manyhead.runtime.manifest import member, read_seen
from manyhead.runtime.model import Model
from manyhead.tasks import Calibration, Outline
from manyhead.tasks.calibration import FEWEST_GROUPS
from manyhead.tasks.drift import fit_familiarity
from manyhead.training import calibrating
from manyhead.training.calibrating import Evidence, Pairs
from manyhead.training.destination import Destination
from manyhead.training.handover import RECIPE

FOLDS = 20
SHOWN_LEVELS = (0.9, 0.95, 0.99)
CALIBRATED_METRICS = ("coverage", "calibration_error", "precision", "recall")


def calibrate(
    model: PathLike,
    data: PathLike,
    out: PathLike,
    *,
    split: str | None = None,
    level: float | None = None,
    overwrite: bool = False,
) -> dict[str, Any]:
    """Write a copy of the model to `out`, calibrated on labelled images from a new setting.

    Returns each task's figures `before` and, cross-validated, `after`. Images that the model was
    fitted on are never used, nor is a test split if there is anything else. `level` becomes the
    copy's own.
    """
    check_split(split)
    loaded, destination = Model(model, level=level), Destination(Path(out))
    given, copy = loaded.folder.resolve(), destination.folder
    if copy.is_relative_to(given) or given.is_relative_to(copy):
        raise InputError(f"{out}: {model} is never changed; choose an --out apart from it")
    loaded.manifest = loaded.manifest.but(level=level or loaded.manifest.level)
    with destination.held():
        destination.guard(resume=False, overwrite=overwrite)
        labels, seen = read_labels(loaded, Path(data)), read_seen(loaded.folder)
        dataset = Dataset(labels.tasks, loaded.manifest.input, {}, labels.problems)
        uses_of = (
            partial(uses_in, seen, dataset, labels.read) if seen else lambda s: [None] * len(s)
        )
        chosen = select(list(filter(labels.concerns, labels.read)), split or "all", None).samples
        new = [s for s, use in zip(chosen, uses_of(chosen), strict=True) if use != "fit"]
        if left_out := len(chosen) - len(new):
            note(f"Left out {left_out:,} samples that the model was fitted on")
        if split is None:
            new = [sample for sample in new if sample.split != "test"] or new
        samples = list(filter(labels.can_score, new))
        before = Tallies(labels.tasks, loaded.calibration)
        for pair in (pairs := Pairs(loaded, dataset, samples)):
            before.add(pair)
        scores = before.scores()
        refuse(dataset.problems)
        account = account_for(loaded, labels, new, {n: own.samples for n, own in scores.items()})
        if account.errors:
            raise InputError("\n".join([f"{data}: does not match the model", *account.errors]))
        summary = _fit(loaded, pairs, scores, data)
        if seen:
            seen = seen.adding("calibration", dataset.digests_of(samples).values())
        _publish(loaded, seen, destination)
    return summary | {"model": str(out)}


def groups_needed(level: float) -> int:
    return max(FEWEST_GROUPS, math.ceil(round(level / (1 - level), 6)))


def _fit(model: Model, pairs: Pairs, before: Mapping[str, Scores], data: object) -> dict[str, Any]:
    """Calibrate the model in memory. A task with too few labels stays as it was."""
    earlier, level = dict(model.calibration), model.manifest.level
    names = [name for name, task in model.tasks.items() if not isinstance(task, Outline)]
    evidence = calibrating.evidence(model, pairs, names)
    needed = {n: groups_needed(level) if model.tasks[n].widens else FEWEST_GROUPS for n in names}
    lacking = {n: len(own) for n, own in evidence.items() if len(own) < needed[n]}
    if len(lacking) == len(names):
        raise InputError(
            f"{data}: too few labels: found {max(lacking.values(), default=0)} new images or "
            f"groups, and a level of {level:g} needs {min(needed.values())}. {_needs()}"
        )
    names = [name for name in names if name not in lacking]
    if tuned := {name: evidence[name] for name in names if model.tasks[name].tuned}:
        calibrating.tune(model, tuned)  # which changes the objects that are answered
        pairs = Pairs(model, pairs.dataset, pairs.samples)
    of_marks = _make_familiar(model, pairs, names)
    evidence = calibrating.evidence(model, pairs, names)
    after = _cross_validated(model, pairs, evidence)
    for name, own in evidence.items():
        found = calibrating.calibrated(model.tasks[name], model.calibration[name], own)
        if found.factor is None and earlier[name].factor is not None:  # too few were found
            lacking[name], model.calibration[name] = len(own), earlier[name]
            del after[name]
        else:  # the old risks were those of another setting
            model.calibration[name] = found.but(risks=(), bounds=())
    scores = pairs.scores()
    calibrating.bound_risks(model, {name: scores[name] for name in after})
    notes = [
        f"{name} stays as it was: it has {count} labelled groups, and needs {needed[name]}."
        for name, count in lacking.items()
    ] + of_marks
    if (fewest := min(map(len, evidence.values()))) < groups_needed(SHOWN_LEVELS[-1]):
        highest = math.floor(100 * fewest / (fewest + 1)) / 100
        notes.append(f"{fewest} images or groups allow levels up to {highest:g}. {_needs()}")
    return {
        "level": level,
        "tasks": {n: _figures(before[n], own, len(evidence[n])) for n, own in after.items()},
        "notes": notes,
    }


def _needs() -> str:
    needs = (f"{groups_needed(level)} for {level:g}" for level in SHOWN_LEVELS)
    return f"It takes {', '.join(needs)}."


def _make_familiar(model: Model, pairs: Pairs, names: list[str]) -> list[str]:
    """The new setting becomes familiar, and the old one stays so. Returns what to tell of it."""
    old, groups = model.manifest.familiarity, calibrating.distances_by_group(pairs)
    if old is None or not groups:
        return []
    new = old.but(limit=max(old.limit, fit_familiarity(groups).limit))
    model.manifest = model.manifest.but(familiarity=new)
    distances = [pair.distance for pair in pairs if pair.distances]
    for name in names:
        if widening := model.calibration[name].widening:
            moved = widening.from_median_of(np.array(distances))
            model.calibration[name] = model.calibration[name].but(widening=moved)
    before, after = (one.marks(np.concatenate(groups)).mean() for one in (old, new))
    return [f"Marked as unfamiliar: {before:.0%} of this data before, and {after:.0%} after."]


def _cross_validated(
    model: Model, pairs: Pairs, evidence: Mapping[str, Evidence]
) -> dict[str, Scores]:
    """Each group is scored with a calibration on the other folds."""
    groups = dict.fromkeys(map(group_of, pairs.samples))
    fold_of = {group: index % FOLDS for index, group in enumerate(groups)}

    def without(fold: int, name: str) -> Calibration:
        task, found = model.tasks[name], model.calibration[name]
        others = {key: rows for key, rows in evidence[name].items() if fold_of[key[1]] != fold}
        found = calibrating.tuned(task, found, others) if task.tuned else found
        return calibrating.calibrated(task, found, others)

    by_fold = [{name: without(fold, name) for name in evidence} for fold in range(FOLDS)]
    tallies = Tallies(model.tasks, {})
    for pair in (pair for pair in pairs if pair.name in evidence):
        tallies.calibration = by_fold[fold_of[group_of(pair.sample)]]
        tallies.add(pair)
    return tallies.scores()


def _figures(before: Scores, after: Scores, groups: int) -> dict[str, Any]:
    old, new = before.intervals(), after.intervals()
    keys, none = (
        [key for key in CALIBRATED_METRICS if key in new],
        dict.fromkeys(("value", "low", "high")),
    )
    return {
        "groups": groups,
        "labels": {key: described(after.task, key).label for key in keys},
        "before": {key: old.get(key, none) for key in keys},
        "after": {key: new[key] for key in keys},
    }


def _publish(model: Model, seen: Seen | None, destination: Destination) -> None:
    """The report is left behind, since it tells of the old error bars."""
    destination.clear(checkpoints=False)
    folder, stages = destination.work / "model-0", model.manifest.stages
    for name in [RECIPE, *(f"{s.name}{end}" for s in stages for end in (".onnx", ".safetensors"))]:
        if (model.folder / name).exists():
            with replacing(folder / name) as scratch:
                shutil.copyfile(member(model.folder, name), scratch)
    if seen:
        seen.save(folder / SEEN)
    model.manifest.but(calibration=model.calibration).save(folder)
    destination.publish(folder, "a calibration")


def print_calibration(summary: Mapping[str, Any]) -> None:
    rows = [
        [
            f"{name} ({task['groups']})",
            label,
            *(figure_text(task[when][key]["value"]) for when in ("before", "after")),
            interval_text(task["after"][key]),
        ]
        for name, task in summary["tasks"].items()
        for key, label in task["labels"].items()
    ]
    header = ["task (groups)", "metric", "before", "after, cross-validated", "95% interval"]
    print_table(f"Calibration to a level of {summary['level']:g}", header, rows)
    print(*summary["notes"], f"Wrote {summary['model']}", sep="\n")
