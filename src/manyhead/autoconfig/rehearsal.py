"""Timing a few steps of the real training, on a few images, to tell how long all of it takes."""

import statistics
import tempfile
import time
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch

from manyhead.autoconfig.pace import Pace
from manyhead.data.dataset import Dataset
from manyhead.data.scenes import by_image
from manyhead.errors import InputError
from manyhead.recipe import Recipe, Training
from manyhead.runtime.manifest import Stage
from manyhead.training.calibrating import GROUPS_FOR_LIMIT, MOST_FITTED_SLICES, MOST_HARDER_SLICES
from manyhead.training.harder import CHANGES
from manyhead.training.hardware import choose_hardware
from manyhead.training.loader import CachedLoader, Loader
from manyhead.training.loop import MOST_FITTED_CROPS, ROUNDS, Loop
from manyhead.training.trainer import trainer_for
from manyhead.training.validation import validate

IMAGES, STACKS, VALIDATED_BATCHES = 16, 2, 3
TIMED_SECONDS, FEWEST_STEPS = 1.5, 2
# These are not timed, since that would take as long as they do.
START_SECONDS, EXPORT_SECONDS, EXPORT_SECONDS_PER_LAYER = 12.0, 4.0, 0.12
SCORING_COST = 1.5  # of an image through the exported model, against its crops in validation
EXAMPLES_DRAWN = 16
MEASURING = 1.02  # what is familiar is measured on a few of the samples that were drawn
PROBING = 1.04  # a balancer that guides measures gradients now and then
NEGATIVES = 1.5  # a later stage also learns from an earlier one's mistakes, up to one for each


def rehearse(recipe: Recipe, dataset: Dataset, stacks: bool) -> Pace:
    """Nothing is downloaded: weights from chance take as long as trained ones."""
    counts = {name: len(by_image(samples)) for name, samples in dataset.splits.items()}
    if not (images := by_image(dataset.splits["fit"])):
        raise InputError("nothing to train on")
    images = images[:: max(1, len(images) // (STACKS if stacks else IMAGES))][
        : STACKS if stacks else IMAGES
    ]
    few = replace(
        dataset, splits={"fit": [s for image in images for s in image], "val": []}, problems=[]
    )
    recipe = recipe.but(trunk=recipe.trunk.but(pretrained=False))
    hardware, kind = choose_hardware(recipe.training, together=False), trainer_for(recipe.pipeline)
    epochs, fixed, view = list[float](), START_SECONDS, 0.0
    answer = validating = 0.0
    calibrated = 2 * counts["val"] + counts["calibration"]
    lacking = max(GROUPS_FOR_LIMIT - counts["val"] - counts["calibration"], 0)
    calibrated += min(
        lacking, MOST_FITTED_SLICES // MOST_HARDER_SLICES if stacks else counts["fit"]
    )
    if any(task.widens for task in recipe.tasks.values()):
        calibrated += len(CHANGES) * (1 if stacks else min(counts["val"], MOST_HARDER_SLICES))
    scored = calibrated * (2 if recipe.int8 else 1) + counts["test"] + EXAMPLES_DRAWN

    class Rehearsal(kind):  # type: ignore[misc, valid-type]
        def cached(self, loader: Loader, views: int, seed: int) -> Loader:
            nonlocal view, fixed, answer
            _warm_up(loader)
            started, cached = time.perf_counter(), CachedLoader(loader, 1, seed)
            each = (time.perf_counter() - started) / len(images)
            view, answer = view + each * counts["fit"], answer + each
            fixed += each * (counts["val"] + scored)
            return cached

        def fit(self, stage: Stage, loader: Loader, validation: Loader, settings: Training) -> None:
            nonlocal fixed, answer, validating
            loop, per_image = Loop(loader, validation, settings, 1), len(loader.crops) / len(images)
            crops = per_image * counts["fit"] * (NEGATIVES if epochs else 1)
            step = MEASURING * _seconds_per_step(loop)
            validated = min(per_image * counts["val"], self.most_validated(stage))
            if loop.objective.balancer.guides:
                step, validated = PROBING * step, validated + min(validated, MOST_FITTED_CROPS)
            epochs.append(step * crops / settings.batch)
            plain = 1 - loader.settings.focus  # of the crops, those that prediction has too
            judged = ROUNDS * validated + SCORING_COST * scored * per_image * plain
            layers = sum(one.dim() > 1 for one in loader.network.parameters())
            fixed += (each := _seconds_per_validated(loop)) * judged
            answer += each * per_image * plain
            validating += each * ROUNDS * validated
            exports = 2 if settings.refit or recipe.int8 else 1
            fixed += exports * (EXPORT_SECONDS + EXPORT_SECONDS_PER_LAYER * layers)

    with tempfile.TemporaryDirectory() as scratch:
        started, decoded = time.perf_counter(), kind.decode(recipe, few, Path(scratch))
        decoding = (time.perf_counter() - started) / len(images)
        fixed += decoding * (sum(counts.values()) + scored)
        with closing(decoded.cache), torch.random.fork_rng([]):
            Rehearsal(recipe, decoded, hardware, Path(scratch), exports=False).train_stages()
    trial = counts["val"] * (SCORING_COST * answer + decoding)
    return Pace(fixed, tuple(epochs), view, counts["fit"], answer, decoding, validating, trial)


def _warm_up(loader: Loader) -> None:
    next(loader.in_order(1))


def _seconds_per_step(loop: Loop) -> float:
    loop.objective.train()
    loop.steps, seconds = 10**6, list[float]()
    while len(seconds) <= FEWEST_STEPS or sum(seconds[1:]) < TIMED_SECONDS:
        started = time.perf_counter()
        loop.step(len(seconds)).cpu()  # waits for the device
        seconds.append(time.perf_counter() - started)
    return statistics.median_low(seconds[1:])  # the first one also sets the kernels up


def _seconds_per_validated(loop: Loop) -> float:
    """For one crop."""
    loop.objective.eval()
    batch, started = loop.settings.batch, time.perf_counter()
    crops = np.arange(min(len(loop.loader.frequencies), VALIDATED_BATCHES * batch))
    validate(loop.objective, loop.loader, batch, crops)
    return (time.perf_counter() - started) / len(crops)
