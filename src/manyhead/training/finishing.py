"""Making trained stages a calibrated model folder."""

import shutil
from pathlib import Path
from typing import Any

from manyhead.console import note, phase
from manyhead.data.dataset import Dataset
from manyhead.data.scenes import by_image
from manyhead.data.seen import SEEN, USES, Seen
from manyhead.evaluation.scores import Scores
from manyhead.files import move_folder, write_text
from manyhead.runtime.aligning import mean_shape
from manyhead.runtime.manifest import Manifest, read_seen
from manyhead.runtime.model import Model
from manyhead.tasks.objects import Ranked
from manyhead.training.calibrating import calibrate
from manyhead.training.handover import RECIPE, data_terms, parents_of, recipe_without_paths
from manyhead.training.quantize import quantize
from manyhead.training.trainer import Trainer

MOST_AP_LOSS, MOST_INT8_LOSS = 0.02, 0.04  # shares of an average precision, and of other metrics
MOST_SHAPES = 5000

Validated = tuple[Model, dict[str, Scores]]
"""A model, and its scores on the validation data."""


def describe(trainer: Trainer[Any]) -> None:
    """Write the manifest, the recipe and the record of seen images beside the stages."""
    recipe, dataset = trainer.recipe, trainer.decoded.dataset
    _seen(dataset, parents_of(recipe, trainer.start)).save(trainer.folder / SEEN)
    manifest_of(trainer).save(trainer.folder)
    write_text(trainer.folder / RECIPE, recipe_without_paths(recipe))


def manifest_of(trainer: Trainer[Any]) -> Manifest:
    recipe, dataset = trainer.recipe, trainer.decoded.dataset
    return trainer.manifest_type(
        pipeline=recipe.pipeline,
        input=recipe.input,
        tasks=recipe.tasks,
        stages=tuple(trainer.stages.values()),
        shapes=_mean_shapes(dataset),
        level=recipe.uncertainty.level,
        data=data_terms(recipe, parents_of(recipe, trainer.start)),
        stacks=bool(dataset.stacks),
        solitary=all(len(samples) == 1 for samples in by_image(dataset.splits["fit"])),
        **trainer.manifest_settings(),
    )


def _seen(dataset: Dataset, parents: list[Path]) -> Seen:
    seen = Seen()
    for use in USES:
        seen = seen.adding(use, dataset.digests_of(dataset.splits[use]).values())
    for parent in parents:
        seen |= read_seen(parent) or Seen()
    return seen


def finish(trainer: Trainer[Any]) -> Validated:
    describe(trainer)
    model, scores = (
        _int8_if_as_good(trainer) if trainer.recipe.int8 else _calibrated(trainer, trainer.folder)
    )
    for name, calibration in model.calibration.items():
        if model.tasks[name].calibrated and not calibration.holds:
            note(f"{name}: {calibration.groups} held-out groups are too few to calibrate on")
    return model, scores


def _calibrated(trainer: Trainer[Any], folder: Path) -> Validated:
    trainer.tune(model := Model(folder))
    return model, calibrate(
        model, trainer.decoded.dataset, refits=trainer.recipe.training.refit > 0
    )


def _int8_if_as_good(trainer: Trainer[Any]) -> Validated:
    """Each is judged as users would get it, with thresholds and error bars of its own."""
    folder = trainer.work / "model-int8"
    shutil.copytree(trainer.folder, folder, dirs_exist_ok=True)
    with phase("Quantising"):
        for stage in trainer.stages.values():
            name = f"{stage.name}.onnx"
            quantize(trainer.folder / name, folder / name, stage, trainer.examples[stage.name])
    (model, full), (_, small) = (_calibrated(trainer, at) for at in (trainer.folder, folder))
    if not _nearly_as_good(small, full):
        note("Keeping fp32, since int8 costs too much")
        return model, full
    move_folder(folder, trainer.folder)
    return Model(trainer.folder), small


def _nearly_as_good(small: dict[str, Scores], full: dict[str, Scores]) -> bool:
    acceptable = full.keys() == small.keys()
    for name in [name for name in full if name in small]:
        task = full[name].task
        before, after = (scores[name].metrics()[task.criterion][0] for scores in (full, small))
        note(f"{name}: {task.criterion} {before:.4g} in fp32, {after:.4g} in int8")
        if task.role != "main":
            continue
        loss = before - after if task.higher_is_better else after - before
        if isinstance(task, Ranked):
            acceptable &= not loss > MOST_AP_LOSS * before
        elif loss > MOST_INT8_LOSS * before:
            # One odd sample can move a mean that far.
            acceptable &= not small[name].clearly_worse_than(full[name], MOST_INT8_LOSS)
    return acceptable


def _mean_shapes(dataset: Dataset) -> dict[str, list[tuple[float, float]]]:
    shapes = {}
    for name in (name for name, task in dataset.tasks.items() if task.motion == "points"):
        labels = [sample.labels[name] for sample in dataset.splits["fit"] if name in sample.labels]
        if shape := mean_shape(labels[:: 1 + len(labels) // MOST_SHAPES]):
            shapes[name] = shape
    return shapes
