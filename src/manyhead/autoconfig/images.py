"""Rules for the tasks of whole images. Each goes from a survey to a setting and its reason."""

from collections.abc import Mapping

import numpy as np

from manyhead.autoconfig.choice import Choice, fitted
from manyhead.autoconfig.survey import Survey
from manyhead.recipe import Augment, Input, Training, Trunk
from manyhead.tasks import Task

FOUNDATION = "vit_small_patch14_dinov2.lvd142m"
FOUNDATION_PATCH = 14
FOUNDATION_SIDE, FOUNDATION_DENSE_SIDE = 280, 392
FINE_TUNED = "resnet18.a1_in1k"
MOBILE = "mobilenetv4_conv_small.e2400_r224_in1k"
DISCERNING = "mobilenetv3_large_100.ra_in1k"  # slower, and better at telling classes apart
FROZEN_STAGES = 3  # they take half of a step, and few photos would not improve them
POINTS_STAGES = 4  # the last one is coarse, and has most of the weights
FROM_SCRATCH = "The small built-in trunk, from scratch: no download."
SMALL_SET = 4000  # images: up to here, frozen features beat fine-tuning in the time
SMALL_IMAGE = 112  # pixels: below it, pretrained trunks see too little
SIDE, POINTS_SIDE_ON_CPU = 224, 96
FEW_POINTS_SIDE_ON_CPU, TAUGHT_SIDE = 128, 288
TILE_SIDES = (32, 160)
NEIGHBOURS = 2
LEAST_WINDOW = 400  # Hounsfield units: the usual one for soft tissue
TIGHT_SPAN = 0.55  # of its image's side: the points of a tightly framed object
CLOSEST_ZOOMS = (1.25, 2.3)
NO_UPRIGHT = 105  # degrees of tilting: faces have 25, perching birds 80, and any heading 162

Tasks = Mapping[str, Task]


def _dense(tasks: Tasks) -> bool:
    return any(task.dense for task in tasks.values())


def _only_points(tasks: Tasks) -> bool:
    return all(task.motion == "points" for task in tasks.values() if task.role == "main")


def _semantic(tasks: Tasks) -> bool:
    return any(hasattr(task, "classes") and task.role == "main" for task in tasks.values())


def suits_pretrained(survey: Survey) -> bool:
    return survey.photos and survey.size.max() >= SMALL_IMAGE


def few_labels(survey: Survey) -> bool:
    return survey.labelled <= SMALL_SET


def _few_points(survey: Survey, tasks: Tasks) -> bool:
    return suits_pretrained(survey) and few_labels(survey) and _only_points(tasks)


def _small_classifier(survey: Survey, tasks: Tasks) -> bool:
    """Of few photos, so that a foundation model teaches it."""
    few = survey.small and suits_pretrained(survey) and survey.images <= SMALL_SET
    return few and not (_dense(tasks) or _only_points(tasks))


def trunk(survey: Survey, tasks: Tasks) -> Choice[Trunk]:
    if _few_points(survey, tasks):
        reason = "Points on few photos: a pretrained MobileNetV4, fine-tuned (a 15 MB download)."
        return Choice(Trunk(name=MOBILE, layers=POINTS_STAGES), reason)
    if _small_classifier(survey, tasks):
        reason = "Small: a pretrained MobileNetV3, fine-tuned (a 22 MB download)."
        return Choice(Trunk(name=DISCERNING, frozen=FROZEN_STAGES), reason)
    if suits_pretrained(survey) and survey.small and not _only_points(tasks):
        settings = (
            Trunk(name=MOBILE, context=True, neck_stride=4) if _dense(tasks) else Trunk(name=MOBILE)
        )
        return Choice(settings, "Small: a pretrained MobileNetV4, fine-tuned (a 15 MB download).")
    if suits_pretrained(survey) and survey.images <= SMALL_SET and not _only_points(tasks):
        return Choice(
            Trunk(name=FOUNDATION, frozen=True, neck=64, context=_dense(tasks)),
            "A small set of photos: light heads on a frozen DINOv2 (an 88 MB download).",
        )
    if suits_pretrained(survey) and not survey.small and (survey.gpu or _semantic(tasks)):
        reason = "Photos: a pretrained ResNet-18, fine-tuned (a 47 MB download)."
        return Choice(Trunk(name=FINE_TUNED), reason)
    return Choice(Trunk(name="small"), FROM_SCRATCH)


def window(low: float, high: float) -> tuple[int, int]:
    """Around the Hounsfield units of what is labelled, with room for what it must be told from."""
    margin = max((high - low) / 4, (LEAST_WINDOW - high + low) / 2)
    return round(low - margin), round(high + margin)


def values(survey: Survey, neighbours: bool = True) -> Choice[Input]:
    """How the files' values are scaled, and which slices are seen. The reason is a clause."""
    if survey.photos:
        return Choice(Input(), "Photos")
    settings = Input(scaling="ct" if survey.ct else "range", channels=survey.channels)
    if survey.slices > 1 and neighbours:
        settings = settings.but(neighbours=NEIGHBOURS)
    if survey.axis != settings.axis:
        settings = settings.but(axis=survey.axis)
    if survey.ct and survey.things:
        settings = settings.but(window=window(*survey.things.values))
    by = (
        "in Hounsfield units" if survey.ct else "each by its own range (for CT, set scaling = 'ct')"
    )
    return Choice(settings, f"Values scaled {by}")


def shown(survey: Survey, tasks: Tasks, chosen: Trunk) -> Choice[Input]:
    """Per-pixel tasks of scans keep their resolution, in tiles. All else is fitted into a size."""
    scaled, located = values(survey), any(task.motion == "points" for task in tasks.values())
    if _dense(tasks) and not survey.photos and not located:
        width, height = np.clip(np.ceil(survey.size / 16) * 16, *TILE_SIDES).astype(int).tolist()
        settings = scaled.value.but(view="tiles", size=(width, height))
        if survey.spacing is not None:
            settings = settings.but(spacing=tuple(float(f"{mm:.4g}") for mm in survey.spacing))
        return Choice(settings, f"{scaled.reason}, in tiles of {width}x{height}.")
    if chosen.name == FOUNDATION and _dense(tasks):
        size = fitted(survey.size, FOUNDATION_DENSE_SIDE, FOUNDATION_PATCH)
    elif chosen.name == FOUNDATION:
        size = FOUNDATION_SIDE, FOUNDATION_SIDE
    elif chosen.name in (MOBILE, DISCERNING):
        few = SIDE if survey.gpu else FEW_POINTS_SIDE_ON_CPU
        side = few if _only_points(tasks) else TAUGHT_SIDE if few_labels(survey) else SIDE
        size = fitted(survey.size, min(survey.size.max(), side), 32)
    else:
        roomy = survey.gpu or _semantic(tasks) or _dense(tasks)
        size = fitted(
            survey.size, min(survey.size.max(), SIDE if roomy else POINTS_SIDE_ON_CPU), 16
        )
    return Choice(scaled.value.but(size=size), f"{scaled.reason}, fitted into {size[0]}x{size[1]}.")


def _has_directions(tasks: Tasks) -> bool:
    """Several channels might be a direction, such as flow, which would have to turn too."""
    return any(task.motion == "linear" and task.shape[0] > 1 for task in tasks.values())


def mirror(tasks: Tasks) -> Choice[bool]:
    located = [task for task in tasks.values() if task.motion != "still"]
    known = all(task.can_mirror and task.survives_mirroring for task in located)
    if located and known and not _has_directions(tasks):
        swaps = any(getattr(task, "mirror", None) for task in tasks.values())
        return Choice(True, "Mirrored, with sides swapped." if swaps else "Mirrored.")
    return Choice(False, "Not mirrored, since sides may matter.")


def faces_every_way(survey: Survey) -> bool:
    return survey.points is not None and survey.points.tilting >= NO_UPRIGHT


def augment(survey: Survey, tasks: Tasks) -> Choice[Augment]:
    mirrored = mirror(tasks)
    if survey.axis == 0:
        mirrored = Choice(False, "Not mirrored, since that would swap front and back.")
    settings, reason = Augment(mirror=mirrored.value), mirrored.reason
    if _dense(tasks):
        rotate = 0 if _has_directions(tasks) else 8
        return Choice(settings.but(zoom=(0.9, 1.2), rotate=rotate, erase=0, blur=0), reason)
    if _small_classifier(survey, tasks):  # the more that crops differ, the more lessons say
        settings = settings.but(zoom=(0.9, 1.6), shift=0.1)
    if _few_points(survey, tasks):
        settings = settings.but(
            stretch=0.15, light=0.3, shade=0.25, colour=0.4, blur=0.15, erase=0.4
        )
        reason += " Changed much, since there are few."
    if survey.points is None or not survey.points.span:
        return Choice(settings, reason)
    tight = TIGHT_SPAN * survey.size.max() / survey.points.span
    closest = round(float(np.clip(tight, *CLOSEST_ZOOMS)), 1)
    reason += f" Zoomed up to {closest} times, since new images may be framed more tightly."
    if faces_every_way(survey):
        reason += " Turned all the way round, as the points are."
    return Choice(
        settings.but(zoom=(0.9, closest), rotate=180 if faces_every_way(survey) else 35), reason
    )


def averages_mirrored(tasks: Tasks) -> bool:
    mapped = all(task.dense or getattr(task, "within", None) for task in tasks.values())
    return mapped and all(task.unsided for task in tasks.values())


def training(survey: Survey, tasks: Tasks, chosen: Trunk) -> Training:
    """Few labels gain more from many steps than from steady ones."""
    tuned = chosen.name in (MOBILE, DISCERNING) and few_labels(survey) and not survey.gpu
    settings = Training(batch=16 if _dense(tasks) or tuned else 32)
    return settings.but(rate=0.002) if chosen.frozen else settings
