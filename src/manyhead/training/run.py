"""The whole of `train`: decode, train each stage, calibrate, report, and move into place."""

import os
import zlib
from contextlib import closing, nullcontext
from pathlib import Path
from typing import Any

import torch

from manyhead.console import note, phase
from manyhead.data.dataset import Dataset, open_dataset
from manyhead.data.unlabelled import Unlabelled, list_unlabelled
from manyhead.errors import InputError, Problem
from manyhead.evaluation.scores import score
from manyhead.ledger import write_output
from manyhead.paths import PathLike
from manyhead.recipe import Recipe, read_recipe
from manyhead.report.examples import write_examples
from manyhead.report.teaching import Teaching
from manyhead.report.training import write_report
from manyhead.runtime.model import Model
from manyhead.settings import fingerprint
from manyhead.tasks import OBJECTS
from manyhead.training.decoded import DecodedDataset
from manyhead.training.destination import Destination
from manyhead.training.finishing import finish
from manyhead.training.hardware import Hardware, choose_hardware
from manyhead.training.preparing import portable, prepare
from manyhead.training.teaching import Course
from manyhead.training.trainer import Trainer, trainer_for

MOST_WARNINGS_SHOWN = 3


def train(
    recipe: PathLike,
    out: PathLike,
    *,
    data: PathLike | None = None,
    epochs: float | None = None,
    seed: int | None = None,
    resume: bool = False,
    overwrite: bool = False,
) -> Path:
    """Train, calibrate and export a recipe into the model folder `out`, which is returned.

    Until it is finished, the run lives in `OUT.partial`, from where `resume` goes on.
    """
    settings, root, start = prepare(recipe, data, epochs, seed)
    hardware, destination = choose_hardware(settings.training), Destination(Path(out))
    first = hardware.rank == 0  # it alone decides what happens to the folders
    with phase("Training"), destination.held() if first else nullcontext():
        maybe_finished = first and resume and _has_recipe(destination, settings)
        if first and not maybe_finished:
            destination.guard(resume, overwrite)
        with phase("Reading the labels"):
            dataset = open_dataset(settings, root)
        kind = trainer_for(settings.pipeline)
        destination.work.parent.mkdir(parents=True, exist_ok=True)
        decoded = kind.decode(settings, dataset, destination.work.parent)
        with closing(decoded.cache):
            unlabelled = _unlabelled(settings, root, dataset, decoded)
            identity = fingerprint(settings, decoded.checksum)
            finished = maybe_finished and _is_finished(destination, identity, overwrite)
            if finished:
                destination.tidy(identity)
                note(f"{out} is already finished")
            elif first:
                if maybe_finished:
                    destination.guard(resume, overwrite)
                destination.clear(checkpoints=not resume)
                _describe(decoded)
            if _on_any(hardware, finished):
                return Path(out)
            plain = kind(settings, decoded, hardware, destination.work, start)
            trainer, teaching = _trained(plain, unlabelled)
        hardware.wait()
        if first:
            _finish(trainer, teaching, destination, portable(settings, root, start))
            destination.publish(trainer.folder, fingerprint(settings), identity)
            note(f"Wrote {out}. Its report is {Path(out, 'report.html')}")
            note(f"Examples from your data are in {os.path.relpath(destination.examples)}")
    return Path(out)


def _unlabelled(
    recipe: Recipe, root: Path, dataset: Dataset, decoded: DecodedDataset
) -> Unlabelled | None:
    if (teacher := recipe.teacher) is None:
        return None
    if teacher.unlabelled and dataset.has_boxes and OBJECTS not in recipe.tasks:
        raise InputError("teacher.unlabelled: this model answers given boxes, and those have none")
    labelled = [sample for split in dataset.splits.values() for sample in split]
    listed = list_unlabelled(teacher.unlabelled, root, recipe.input, labelled)
    unlabelled = Unlabelled(listed, teacher.most, dataset, decoded.cache)
    decoded.checksums[None] = zlib.crc32(str(unlabelled.checksum).encode(), decoded.checksums[None])
    return unlabelled


def _trained(
    plain: Trainer[Any], unlabelled: Unlabelled | None
) -> tuple[Trainer[Any], Teaching | None]:
    """The trainer whose stages are the model's."""
    tell = note if plain.hardware.rank == 0 else str
    if unlabelled is not None:
        if unlabelled.names or unlabelled.like_held_out:
            tell(
                f"Unlabelled: {len(unlabelled.names):,} images or frames, and "
                f"{unlabelled.like_held_out:,} left out as near copies of held-out ones"
            )
        course = Course(plain, unlabelled)
        if course.obstacle is None:
            trainer = course.run()
            _warn(unlabelled.problems if plain.hardware.rank == 0 else [], "")
            return trainer, course.record
        tell(f"Training without a teacher, since {course.obstacle}")
    plain.train_stages()
    return plain, None


def _has_recipe(destination: Destination, recipe: Recipe) -> bool:
    if not destination.holds_model:
        return False
    if destination.is_sealed:
        return destination.was_made_from(fingerprint(recipe))
    try:
        return (
            read_recipe(destination.folder / "recipe.toml")[0].model_dump() == recipe.model_dump()
        )
    except InputError:
        return False


def _is_finished(destination: Destination, identity: str, overwrite: bool) -> bool:
    """Whether a model of this recipe is also of this data, and no run is to replace it."""
    if overwrite and destination.checkpoints:
        return False
    return destination.was_made_from(identity) or not destination.is_sealed


def _on_any(hardware: Hardware, holds: bool) -> bool:
    """Whether it holds in any process. All of them wait here."""
    return bool(hardware.total(torch.tensor(int(holds), device=hardware.device)))


def _finish(
    trainer: Trainer[Any], teaching: Teaching | None, destination: Destination, with_paths: Recipe
) -> None:
    dataset, out = trainer.decoded.dataset, destination.folder
    with phase("Calibrating"):
        model, scores = finish(trainer)
    trainer.conclude()
    held_out = "test" if dataset.splits["test"] else "validation"
    if dataset.splits["test"]:
        model = Model(trainer.folder)
        scores = score(model, dataset.scenes(dataset.splits["test"], "Testing"))
    with phase("Writing the report"):
        write_report(model, out.name, dataset, trainer.histories, scores, held_out, teaching)
        try:
            write_examples(destination.examples, model, out.name, dataset, scores, held_out)
            write_output(destination.recipe, with_paths.to_toml())
        except InputError as error:  # saved there during the run, and not worth the model
            note(f"Not written: {error}")


def _describe(decoded: DecodedDataset) -> None:
    dataset = decoded.dataset
    note(
        "Samples: " + ", ".join(f"{len(split):,} {name}" for name, split in dataset.splits.items())
    )
    _warn(dataset.problems, ", which `manyhead check` lists")


def _warn(problems: list[Problem], where: str) -> None:
    for problem in problems[:MOST_WARNINGS_SHOWN]:
        note(f"warning: {problem}")
    if (rest := len(problems) - MOST_WARNINGS_SHOWN) > 0:
        note(f"and {rest:,} more warnings{where}")
