"""Epochs that fill the minutes that a user gives `train`."""

import importlib.util
from dataclasses import replace

import numpy as np

from manyhead.autoconfig.choice import Choice
from manyhead.autoconfig.configuration import Configuration
from manyhead.autoconfig.pace import Pace
from manyhead.autoconfig.survey import Survey
from manyhead.autoconfig.teaching import scheduled_teacher
from manyhead.console import note, phase
from manyhead.data.dataset import Dataset
from manyhead.data.samples import Reading
from manyhead.data.scenes import by_image
from manyhead.data.sources import labelled
from manyhead.data.splits import HELD_OUT_SHARE, MOST_HELD_OUT
from manyhead.errors import InputError
from manyhead.recipe import Recipe, Training

PROPOSER_SHARE = 0.3  # of the time for steps
CACHING_SHARE, DENSE_CACHING_SHARE = 0.85, 0.4  # heads on a vector learn in no time
MOST_VIEWS, MOST_DENSE_VIEWS = 64, 6  # maps take megabytes for each view of each image
EPOCHS_PER_VIEW, FEWEST_CACHED_EPOCHS = 4, 30  # more only learn the cached views by heart
LEAST_STEPPING_SHARE = 0.25  # of the time asked for, even where the rest alone takes all of it
ASSUMED_PIXELS_PER_SECOND = 3e6  # the small trunk, on two cores
ASSUMED_FIXED_SECONDS = 30.0


def assume_pace(recipe: Recipe, survey: Survey) -> Pace:
    """For a machine that cannot train, or data that cannot be read."""
    stages = len(_trained_sections(recipe))
    crops = survey.boxes.count if survey.boxes and stages > 1 else survey.images
    epoch = crops * survey.slices * np.prod(recipe.input.size) / ASSUMED_PIXELS_PER_SECOND
    pace = Pace(ASSUMED_FIXED_SECONDS, (epoch,) * stages, images=survey.images)
    if recipe.trunk.frozen is True:
        return replace(pace, epochs=(epoch / 4,), view=3 * epoch, answer=3 * epoch / survey.images)
    return replace(pace, answer=stages * epoch / 3 / survey.images)


def measure_pace(recipe: Recipe, survey: Survey, dataset: Dataset) -> Pace:
    if importlib.util.find_spec("torch") is None:
        note("PyTorch is not installed, so the time is a guess for two cores.")
        return assume_pace(recipe, survey)
    from manyhead.autoconfig.rehearsal import rehearse

    try:
        with phase("Timing a few steps"):
            return rehearse(recipe, dataset, stacks=survey.slices > 1)
    except InputError:
        note("Training could not be timed, so the time is a guess; `check` says why.")
        return assume_pace(recipe, survey)


def _trained_sections(recipe: Recipe) -> list[str]:
    """The tables with a schedule of their own, in the order of training."""
    own = getattr(recipe, recipe.section) if recipe.section else None
    return [str(recipe.section), "training"] if hasattr(own, "training") else ["training"]


def _rounded(epochs: float) -> float:
    return round(epochs) if epochs >= 10 else float(f"{epochs:.2g}")


def fill(pace: Pace, seconds: float, dense: bool) -> tuple[list[float], int | None, float]:
    """Each stage's epochs, the views to cache if any are, and the seconds that these take."""
    left, views = seconds - pace.fixed, None
    if pace.view:
        share, most = (
            (DENSE_CACHING_SHARE, MOST_DENSE_VIEWS) if dense else (CACHING_SHARE, MOST_VIEWS)
        )
        views = int(np.clip(share * left // pace.view, 1, most))
        left -= views * pace.view
    left = max(left, LEAST_STEPPING_SHARE * seconds)
    shares = [PROPOSER_SHARE, 1 - PROPOSER_SHARE] if len(pace.epochs) > 1 else [1.0]
    epochs = [_rounded(left * share / one) for share, one in zip(shares, pace.epochs, strict=True)]
    if views and not dense:
        epochs = [max(FEWEST_CACHED_EPOCHS, min(epochs[0], EPOCHS_PER_VIEW * views))]
    return epochs, views, pace.fixed + (views or 0) * pace.view + float(np.dot(epochs, pace.epochs))


def scheduled(
    chosen: Configuration, survey: Survey, reading: Reading, minutes: float
) -> Configuration:
    """`reading` gets the tasks' labels."""
    recipe = chosen.recipe()
    dataset, sections = _roughly_split(recipe, reading), dict(chosen.sections)
    pace = measure_pace(recipe, survey, dataset)
    if recipe.teacher:
        strong = recipe.teacher.recipe(recipe)
        its_pace = measure_pace(strong, survey, dataset) if strong else None
        teacher, pace = scheduled_teacher(recipe, survey, pace, its_pace, 60 * minutes)
        sections["teacher"] = replace(sections["teacher"], value=teacher)
    epochs, views, seconds = fill(pace, 60 * minutes, any(t.dense for t in recipe.tasks.values()))
    for name, own in zip(_trained_sections(recipe)[:-1], epochs, strict=False):
        sections[name] = replace(
            sections[name], value=sections[name].value.but(training=Training(epochs=own))
        )
    settings = sections["training"].value.but(
        epochs=epochs[-1], **{"views": views} if views else {}
    )
    reason = (
        f"{epochs[-1]:g} epochs: `train` takes about {seconds / 60:.2g} minutes on this machine."
    )
    return replace(chosen, sections=sections | {"training": Choice(settings, reason)})


def _roughly_split(recipe: Recipe, reading: Reading) -> Dataset:
    """Only the sizes of the splits matter here, and the true ones need every image opened."""
    images = by_image(labelled(reading, recipe.sources[0], recipe.tasks))
    named = {name: [one for one in images if one[0].split == name] for name in ("val", "test")}
    free = [one for one in images if one[0].split not in named]
    held = min(int(HELD_OUT_SHARE * len(free)), MOST_HELD_OUT)
    named["calibration"], free = free[:held], free[held:]
    if not named["val"]:
        named["val"], free = free[:held], free[held:]
    splits = {
        name: [s for one in some for s in one] for name, some in (named | {"fit": free}).items()
    }
    return Dataset(recipe.tasks, recipe.input, splits, [])
