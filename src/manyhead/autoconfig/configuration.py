"""All of `init`'s choices, put together from its rules."""

from dataclasses import dataclass, field, replace
from typing import Any

from manyhead.autoconfig import images, masks, objects, teaching, volumes
from manyhead.autoconfig.choice import Choice
from manyhead.autoconfig.survey import BoxSurvey, Survey
from manyhead.pipelines.cascade.settings import FINDER
from manyhead.pipelines.detect.settings import DETECTOR
from manyhead.recipe import Augment, Input, Recipe, Source, Training, Trunk, parse_recipe
from manyhead.settings import Settings
from manyhead.tasks import CATEGORY, OBJECTS, Category, Objects, Outline, Task

LEAST_DETECTED = 4  # pixels

Sections = tuple[Choice[Input], Choice[Trunk], Choice[Augment], Training]


@dataclass(frozen=True)
class Configuration:
    source: Source
    tasks: dict[str, Task]
    sections: dict[str, Choice[Settings]]
    """By the recipe's table. Only the settings that a rule has set are written."""
    notes: list[str] = field(default_factory=list)
    int8: bool = False

    def document(self) -> dict[str, Any]:
        tasks = {
            name: {"kind": task.kind} | task.model_dump(mode="json", exclude_defaults=True)
            for name, task in self.tasks.items()
        }
        sections = {
            name: choice.value.model_dump(mode="json", exclude_unset=True)
            for name, choice in self.sections.items()
        }
        source = self.source.model_dump(mode="json", exclude_unset=True)
        opening = {"format": 1, "int8": True} if self.int8 else {"format": 1}
        return {**opening, "sources": [source], "tasks": tasks, **sections}

    def recipe(self) -> Recipe:
        return parse_recipe(self.document(), self.source.path)


def configure(survey: Survey, source: Source, tasks: dict[str, Task]) -> Configuration:
    """All but the schedule, which is measured on the result."""
    chosen = _student(survey, source, tasks)
    recipe = chosen.recipe()
    takes_lessons = survey.small and recipe.takes_lessons
    teacher = teaching.teacher(survey, chosen.tasks, recipe.input, takes_lessons)
    return replace(chosen, sections=chosen.sections | {"teacher": teacher}) if teacher else chosen


def _student(survey: Survey, source: Source, tasks: dict[str, Task]) -> Configuration:
    dense = any(task.dense for task in tasks.values())
    if survey.boxes and not dense:
        note = f"boxes: {survey.boxes.count:,} objects to learn from"
        advice = "To only crop them, remove the task `objects`"
        return replace(_objects(survey, survey.boxes, source, tasks), notes=[f"{note}. {advice}"])
    tasks = {name: task for name, task in tasks.items() if not isinstance(task, Outline)}
    if not dense and (made := objects.boxes_around_points(survey)):
        found = _objects(survey, made.value, source.but(boxes="find", complete=True), tasks)
        return replace(found, notes=[f"boxes: {made.reason}"])
    unused = ["boxes: not used, since per-pixel tasks take whole images"] if survey.boxes else []
    tasks, notes = masks.with_overlap(survey, tasks), unused
    in_blocks = volumes.suits_blocks(survey, tasks)
    in_tiles = masks.are_thin(survey, tasks)
    tasks = masks.without_sides(tasks) if in_tiles else tasks
    for name, task in tasks.items() if in_tiles or not survey.photos else ():
        if isinstance(task, Category) and (rests := masks.resting(survey, name, task)):
            tasks[name], notes = rests.value, [*notes, rests.reason]
    rule = _blocks if in_blocks else _thin_things if in_tiles else _whole_images
    shown, trunk, augment, training = rule(survey, tasks)
    if augment.value.mirror and images.averages_mirrored(tasks):
        shown = replace(shown, value=shown.value.but(average_mirrored=True))
    sections: dict[str, Choice[Settings]] = {"input": shown, "trunk": trunk, "augment": augment}
    if survey.slices > 1 and dense:
        sections["uncertainty"] = volumes.uncertainty()
    return Configuration(source, tasks, sections | {"training": Choice(training, "")}, notes)


def _whole_images(survey: Survey, tasks: dict[str, Task]) -> Sections:
    survey = volumes.along_thick_axis(survey)
    trunk, augment = images.trunk(survey, tasks), images.augment(survey, tasks)
    shown, training = (
        images.shown(survey, tasks, trunk.value),
        images.training(survey, tasks, trunk.value),
    )
    if shown.value.view == "tiles" and masks.on_background(survey):
        augment = replace(augment, value=augment.value.but(focus=masks.FOCUS))
        training = masks.refit(survey, tasks, training)
    return shown, trunk, augment, training


def _thin_things(survey: Survey, tasks: dict[str, Task]) -> Sections:
    training = masks.refit(survey, tasks, Training(batch=16 if survey.gpu else 8))
    return masks.tiles(survey, tasks), masks.trunk(survey, tasks), masks.augment(tasks), training


def _blocks(survey: Survey, tasks: dict[str, Task]) -> Sections:
    shown, trunk = volumes.network(survey, tasks)
    return shown, trunk, volumes.augment(survey, tasks), volumes.training(survey, tasks)


def _objects(
    survey: Survey, boxes: BoxSurvey, source: Source, tasks: dict[str, Task]
) -> Configuration:
    if isinstance(category := tasks.get(CATEGORY), Category):
        tasks = tasks | {CATEGORY: objects.object_classes(category)}
    closer = objects.looks_closer(boxes, tasks)
    found = objects.finder_task(boxes) if closer.value else Objects(smallest=LEAST_DETECTED)
    tasks = tasks | {OBJECTS: found.but(name=boxes.name)}
    sections: dict[str, Choice[Settings]]
    if closer.value:
        augment = objects.crop_augment(survey, tasks)
        sections = {
            "input": objects.crop(survey, boxes),
            "trunk": Choice(Trunk(name="small"), images.FROM_SCRATCH),
            "augment": augment,
            "training": Choice(
                Training(batch=64 if boxes.count > objects.MANY_OBJECTS else 32), ""
            ),
            FINDER: Choice(objects.finder(augment.value), closer.reason),
        }
    else:
        shown, detector = objects.detector_input(survey, boxes)
        sections = {
            "input": shown,
            "trunk": objects.detector_trunk(survey),
            "augment": objects.detector_augment(boxes, tasks),
            "training": Choice(objects.detector_training(survey), ""),
            DETECTOR: Choice(detector, closer.reason),
        }
    return Configuration(source, tasks, sections, int8=objects.in_int8(survey, closer.value))
