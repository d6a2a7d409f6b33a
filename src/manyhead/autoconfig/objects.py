"""Rules for objects to find. Each goes from a survey to a setting and its reason."""

import numpy as np

from manyhead.autoconfig import images
from manyhead.autoconfig.choice import Choice, fitted
from manyhead.autoconfig.images import Tasks
from manyhead.autoconfig.survey import BoxSurvey, Survey
from manyhead.data.sides import unpaired
from manyhead.pipelines.cascade.settings import Finder
from manyhead.pipelines.detect.settings import Detector
from manyhead.recipe import Augment, Input, Source, Training, Trunk
from manyhead.tasks import CATEGORY, OUTLINE, Category, Objects

TINY_SPAN, SMALL_SPAN = 0.12, 0.35  # of the image's long side
ROAMING_SPANS = 0.5
MOST_AWKWARD = 0.25
CROP_SIDES = (64, 128)
MANY_OBJECTS, MANY_OBJECTS_SIDE = 2000, 96
FINDER_SIZES = (8, 32)

FROZEN_STAGES = 2
SMALL_OBJECT_SHOWN, SMALL_OBJECT_IN_TILES, LEAST_OBJECT_SHOWN = 20, 16, 10  # pixels of the input
LEAST_SIDE, MOST_SIDE_ON_CPU, MOST_SIDE_ON_GPU, TILE_SIDE = 320, 640, 1024, 384
MOST_ENLARGEMENT = 2
ENOUGH_EPOCHS, MOST_DETAIL = 150, 1.4
FEWEST_STEPS, LEAST_DETAIL = 1000, 0.65
STRETCH, LEAST_SHAPE_SPREAD = 0.15, 0.25
MOST_STRETCH = 1.35  # as far as `STRETCH` goes in training
CELLS_PER_OBJECT = 12
CANDIDATES = (300, 4000)
LARGE_SET, FEWEST_TO_JUDGE_INT8 = 2000, 100  # images


def boxes_around_points(survey: Survey) -> Choice[BoxSurvey] | None:
    """A small thing that may be anywhere in a large frame is found first, and then looked at."""
    if (points := survey.points) is None or not images.suits_pretrained(survey):
        return None
    share = points.span / survey.size.max()
    roams = points.roaming > ROAMING_SPANS * points.span
    if not (0 < share < TINY_SPAN or (0 < share < SMALL_SPAN and roams)):
        return None
    side = points.span * (1 + 2 * Source.model_fields["margin"].default)
    return Choice(
        BoxSurvey(survey.images, small=side, usual=side),
        f"made around the points, which span only {share:.0%} of the image",
    )


def looks_closer(boxes: BoxSurvey, tasks: Tasks) -> Choice[bool]:
    """A crop of its own makes an object's points precise, but its finder knows one plain shape."""
    has_points = any(task.motion == "points" and task.role == "main" for task in tasks.values())
    if has_points and OUTLINE not in tasks and boxes.awkward <= MOST_AWKWARD:
        return Choice(True, "A finder proposes boxes; the network above confirms and reads each.")
    return Choice(False, "One network finds the objects and answers for each.")


def object_classes(task: Category) -> Category:
    """A kind of object is the same in a mirror, unless it is a character or names a side."""
    characters = all(len(name) == 1 for name in task.classes)
    return task.but(sided=characters or unpaired(task.classes))


def mirror(tasks: Tasks) -> Choice[bool]:
    if CATEGORY in tasks and not tasks[CATEGORY].survives_mirroring:
        return Choice(False, "Not mirrored, since a class may change in a mirror.")
    return images.mirror(tasks)


def crop(survey: Survey, boxes: BoxSurvey) -> Choice[Input]:
    """The second stage's input. Many objects leave less time for each."""
    most = CROP_SIDES[1] if survey.gpu or boxes.count <= MANY_OBJECTS else MANY_OBJECTS_SIDE
    side = int(np.clip(round(boxes.usual * Input().context / 16) * 16, CROP_SIDES[0], most))
    scaled = images.values(survey)
    reason = f"{scaled.reason}, with each object fitted into {side}x{side}."
    return Choice(scaled.value.but(size=(side, side)), reason)


def crop_augment(survey: Survey, tasks: Tasks) -> Choice[Augment]:
    mirrored = mirror(tasks)
    if images.faces_every_way(survey):
        reason = f"{mirrored.reason} Turned all the way round, as the points are."
        return Choice(Augment(mirror=mirrored.value, rotate=180), reason)
    return Choice(Augment(mirror=mirrored.value), mirrored.reason)


def finder(augment: Augment) -> Finder:
    turned = augment.model_dump(include={"mirror", "rotate"}, exclude_unset=True)
    return Finder(augment=Augment(**turned))


def finder_task(boxes: BoxSurvey) -> Objects:
    """The finder starts at the octave that shows the small objects."""
    return Objects(
        smallest=int(np.clip(2 ** np.round(np.log2(max(boxes.small, 1))), *FINDER_SIZES))
    )


def may_stretch(boxes: BoxSurvey) -> bool:
    """Classes that each have many shapes are not told by them, so no pixel need be padding."""
    return boxes.shape_spread >= LEAST_SHAPE_SPREAD


def affordable_detail(survey: Survey, training: Training) -> float:
    """Too few steps cost more than fewer pixels do. Past enough epochs, more pixels gain more."""
    steps = training.epochs * survey.images / training.batch
    spare = min(steps / FEWEST_STEPS, max(training.epochs / ENOUGH_EPOCHS, 1))
    return float(np.clip(np.sqrt(spare), LEAST_DETAIL, MOST_DETAIL))


def detector_input(survey: Survey, boxes: BoxSurvey) -> tuple[Choice[Input], Detector]:
    """Large enough for the small objects. Where no size is, the image is seen in tiles too."""
    scaled, own = images.values(survey), survey.size.max()
    most = MOST_SIDE_ON_GPU if survey.gpu else MOST_SIDE_ON_CPU
    candidates = int(np.clip(CELLS_PER_OBJECT * boxes.most_in_an_image, *CANDIDATES))
    settings = Detector(candidates=candidates)
    if own > most and boxes.small * most / own < LEAST_OBJECT_SHOWN:
        scale = round(max(boxes.small / SMALL_OBJECT_IN_TILES, 1), 2)
        reason = f"{scaled.reason}, in tiles of {TILE_SIDE} px, since objects are small."
        tiled = scaled.value.but(view="tiles", size=(TILE_SIDE, TILE_SIDE))
        return Choice(tiled, reason), settings.but(tile_scale=scale)
    needed = min(own * SMALL_OBJECT_SHOWN / boxes.small, MOST_ENLARGEMENT * own, most)
    needed = max(needed, min(LEAST_SIDE, own))
    least = LEAST_DETAIL * max(own * SMALL_OBJECT_SHOWN / boxes.small, LEAST_SIDE)
    side = np.clip(needed * survey.detail, min(needed, least), max(needed, min(own, most)))
    width, height = fitted(survey.size, side, 32)
    small = boxes.small * max(width, height) / own
    reason = (
        f"{scaled.reason}, fitted into {width}x{height}, where small objects have {small:.0f} px."
    )
    if may_stretch(boxes):
        settings = settings.but(stretch=MOST_STRETCH)
    return Choice(scaled.value.but(size=(width, height)), reason), settings


def detector_trunk(survey: Survey) -> Choice[Trunk]:
    settings = Trunk(name=images.MOBILE, neck=64, context=True, dropout=0)
    if survey.size.max() >= images.SMALL_IMAGE:
        if survey.photos and not survey.gpu:  # they see only edges, and take a fifth of a step
            settings = settings.but(frozen=FROZEN_STAGES)
        return Choice(settings, "A pretrained MobileNetV4, fine-tuned (a 15 MB download).")
    reason = "Small images: the small built-in trunk, from scratch, with no download."
    return Choice(settings.but(name="small"), reason)


def detector_augment(boxes: BoxSurvey, tasks: Tasks) -> Choice[Augment]:
    """Not turned, since the box of a turned object is not known."""
    mirrored = mirror(tasks)
    settings = Augment(
        mirror=mirrored.value, zoom=(0.7, 1.4), rotate=0, shift=0.12, colour=0.3, blur=0.05, erase=0
    )
    if may_stretch(boxes):
        reason = f"{mirrored.reason} Stretched, since the boxes of a class vary in shape."
        return Choice(settings.but(stretch=STRETCH), reason)
    return Choice(settings, mirrored.reason)


def in_int8(survey: Survey, looks_closer: bool) -> bool:
    """A detector is then a third quicker on a CPU. `train` keeps fp32 if it costs accuracy."""
    return survey.photos and not looks_closer and survey.images >= FEWEST_TO_JUDGE_INT8


def detector_training(survey: Survey) -> Training:
    """A small set gains more from many steps than from steady ones."""
    return Training(batch=32 if survey.gpu else 16 if survey.images > LARGE_SET else 8)
