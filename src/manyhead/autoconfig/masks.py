"""Rules for masks of things on a background: defects, vessels, organs."""

import numpy as np

from manyhead.autoconfig import images
from manyhead.autoconfig.choice import Choice
from manyhead.autoconfig.images import Tasks
from manyhead.autoconfig.survey import Survey
from manyhead.data.sides import unpaired
from manyhead.recipe import Augment, Input, Training, Trunk
from manyhead.tasks import Category, Mask, Task

MOST_SHARE = 0.3  # of the pixels, for the first class to be a background
LEAST_PATCHES = 1.5  # across a thing, for a transformer to outline it
THIN_SHOWN = 6  # pixels of the input across the thin things
HAIRLINE = 5  # pixels of the input
TILE_SIDE, TILE_MULTIPLE = 256, 32
LEAST_MASKED, LEAST_AGREEMENT = 0.2, 0.8
FOCUS = 0.5
FEW_GROUPS = 150
REFIT = 0.5


def on_background(survey: Survey) -> bool:
    return survey.things is not None and survey.things.share <= MOST_SHARE


def only_masks(tasks: Tasks) -> bool:
    """Of the tasks that have a place in the image."""
    return all(isinstance(task, Mask) or task.motion == "still" for task in tasks.values())


def are_thin(survey: Survey, tasks: Tasks) -> bool:
    """Too thin for the patches of a foundation model that sees the whole photo."""
    if not (survey.things and on_background(survey) and images.suits_pretrained(survey)):
        return False
    shown = survey.things.thin * images.FOUNDATION_DENSE_SIDE / survey.size.max()
    return only_masks(tasks) and bool(shown < LEAST_PATCHES * images.FOUNDATION_PATCH)


def coarsest(survey: Survey, tasks: Tasks) -> float:
    """The image's pixels for each of the input's, up to which the thin things stay visible."""
    if survey.things is None or not only_masks(tasks):
        return 1.0
    return max(float(np.floor(2 * survey.things.thin / THIN_SHOWN) / 2), 1.0)


def with_overlap(survey: Survey, tasks: Tasks) -> dict[str, Task]:
    """Cross-entropy alone would hardly notice what has few pixels."""
    if survey.things is None or not on_background(survey):
        return dict(tasks)
    return {**tasks, survey.things.task: tasks[survey.things.task].but(dice=1)}


def resting(survey: Survey, name: str, task: Category) -> Choice[Category] | None:
    """A class is that of the mask's things if it tells whether there are any, or if all have."""
    things = survey.things
    if things is None or not on_background(survey) or things.masked < LEAST_MASKED:
        return None
    shares = {one: np.mean(held) for one, held in things.held.get(name, {}).items()}
    empty = [one for one, share in shares.items() if share <= 1 - LEAST_AGREEMENT]
    others = [share for one, share in shares.items() if one not in empty]
    if len(empty) > 1 or not others or min(others) < LEAST_AGREEMENT:
        return None
    settings = task.but(within=things.task, clean=next(iter(empty), None))
    clean = f", and is {empty[0]} where that is empty" if empty else ""
    reason = f"{name}: read from the pixels of {things.task}{clean}"
    return Choice(settings.but(sided=unpaired(task.classes)), reason)


def without_sides(tasks: Tasks) -> dict[str, Task]:
    """A crack is the same in a mirror, unless its name says otherwise."""
    return {
        name: task.but(sided=unpaired(task.classes)) if isinstance(task, Mask) else task
        for name, task in tasks.items()
    }


def _tile_scale(survey: Survey, tasks: Tasks) -> float:
    """No coarser than lets one tile span the photo's short side."""
    return min(coarsest(survey, tasks), max(round(float(survey.size.min()) / TILE_SIDE, 1), 1))


def _thin_in_tiles(survey: Survey, tasks: Tasks) -> float:
    assert survey.things is not None
    return survey.things.thin / _tile_scale(survey, tasks)


def tiles(survey: Survey, tasks: Tasks) -> Choice[Input]:
    scale, across = _tile_scale(survey, tasks), _thin_in_tiles(survey, tasks)
    sides = np.minimum(np.ceil(survey.size / scale / TILE_MULTIPLE) * TILE_MULTIPLE, TILE_SIDE)
    width, height = sides.astype(int).tolist()
    settings = Input(view="tiles", size=(width, height), **{"scale": scale} if scale > 1 else {})
    return Choice(
        settings,
        f"Photos, in tiles of {width}x{height}, where thin things are {across:.0f} px wide.",
    )


def trunk(survey: Survey, tasks: Tasks) -> Choice[Trunk]:
    """The finest level of its decoder costs the most, and only hairlines need it."""
    stride = 2 if _thin_in_tiles(survey, tasks) < HAIRLINE else 4
    return Choice(
        Trunk(name=images.MOBILE, neck=32, neck_stride=stride, context=True),
        "A U-Net on a pretrained MobileNetV4, fine-tuned (a 15 MB download).",
    )


def augment(tasks: Tasks) -> Choice[Augment]:
    mirrored = images.mirror(tasks)
    settings = Augment(
        mirror=mirrored.value,
        upend=mirrored.value and all(task.unsided for task in tasks.values()),
        zoom=(0.75, 1.35),
        rotate=10,
        shift=0.1,
        stretch=0.15,
        focus=FOCUS,
        light=0.35,
        shade=0.3,
        blur=0,
        erase=0,
    )
    return Choice(settings, f"{mirrored.reason} Half of the tiles are drawn around things.")


def refit(survey: Survey, tasks: Tasks, settings: Training) -> Training:
    """A small set cannot spare the fifth that is held out, unless intervals are promised on it."""
    few = (survey.groups or survey.images) <= FEW_GROUPS
    classes = all(isinstance(task, Mask | Category) for task in tasks.values())
    return settings.but(refit=REFIT) if few and classes else settings
