"""Rules for a teacher: whether there is one, of what it is made, and its share of the time."""

from dataclasses import replace

import numpy as np

from manyhead.autoconfig import images
from manyhead.autoconfig.choice import Choice
from manyhead.autoconfig.images import Tasks
from manyhead.autoconfig.pace import Pace
from manyhead.autoconfig.survey import Survey
from manyhead.recipe import Input, Recipe, Teacher, Training

GAPS_PER_LABEL = 2  # from here on, filling a main task's gaps is worth the time
TEACHER_SIDE = 224
ALONE, ALONE_BEFORE_LESSONS = 0.4, 0.15  # of the student's epochs
# Shares of the time that is left for training, at most.
STRONG_SHARE, LESSONS_SHARE, LABELLING_SHARE = 0.15, 0.3, 0.2
MOST_LESSONS, MOST_STRONG_VIEWS, MOST_STRONG_EPOCHS = 32, 4, 30
FEWEST_UNLABELLED, MOST_UNLABELLED = 16, 20_000
MOST_ROUNDS = 3
STUDENT_PASSES = 4  # through the student, for each image that it labels
TRIALS = 2  # the student alone and taught; each round has its teacher's too
LOADING_SECONDS = 3.0


def has_gaps(survey: Survey) -> bool:
    return survey.gaps >= GAPS_PER_LABEL * survey.labelled > 0 and images.few_labels(survey)


def teacher(survey: Survey, tasks: Tasks, shown: Input, imitates: bool) -> Choice[Teacher] | None:
    """A small student imitates the trunk that it would have had without that limit."""
    strong = images.trunk(replace(survey, small=False), tasks).value
    if imitates and strong.frozen and shown.view == "whole":
        sides = np.divide(shown.size, max(shown.size)) * TEACHER_SIDE / images.FOUNDATION_PATCH
        width, height = (
            np.maximum(sides.round(), 2).astype(int) * images.FOUNDATION_PATCH
        ).tolist()
        settings = Teacher(
            alone=ALONE_BEFORE_LESSONS,
            trunk=strong,
            size=(width, height),
            training=images.training(survey, tasks, strong),
            lessons=1,
        )
        reason = "A frozen DINOv2 (an 88 MB download) teaches the student, and is not saved."
        return Choice(settings, reason)
    if survey.unlabelled or has_gaps(survey):
        reason = "The student's mean answers over several warps are its labels where none are."
        return Choice(Teacher(alone=ALONE), reason)
    return None


def scheduled_teacher(
    recipe: Recipe, survey: Survey, student: Pace, strong: Pace | None, seconds: float
) -> tuple[Teacher, Pace]:
    """The teacher's schedule, and the pace of the student with all that teaching adds to it."""
    settings = recipe.teacher
    assert settings is not None
    fit, left = student.images, max(seconds - student.fixed, seconds / 4)
    labelling = STUDENT_PASSES * student.answer + student.decoding
    rounds = 1
    if not (strong or student.view):  # with those, each round would cache features again
        one = labelling * (survey.unlabelled + survey.gaps) + student.validating
        rounds = int(np.clip(LABELLING_SHARE * left // one, 1, MOST_ROUNDS))
        settings, labelling = settings.but(rounds=rounds), rounds * labelling
    fixed = student.fixed + rounds * student.validating + (TRIALS + rounds) * student.trial
    if strong:
        training, spent = _strong_training(settings.training, strong, STRONG_SHARE * left)
        settings, labelling = settings.but(training=training), labelling + strong.answer
        fixed += LOADING_SECONDS + strong.validating + strong.trial + spent
    # Frozen layers see each unlabelled image again, and a lesson is one pass of the teacher.
    each = labelling + student.view / fit + (strong.answer if strong and settings.lessons else 0)
    affordable = int(np.clip(LABELLING_SHARE * left / each, FEWEST_UNLABELLED, MOST_UNLABELLED))
    most = min(survey.unlabelled, affordable)
    settings = settings.but(most=affordable) if survey.unlabelled else settings
    fixed += labelling * (most + survey.gaps)
    if strong and settings.lessons:
        lesson = rounds * strong.answer * (fit + most)
        lessons = int(np.clip(LESSONS_SHARE * left // lesson, 1, MOST_LESSONS))
        settings, fixed = settings.but(lessons=lessons), fixed + lessons * lesson
    rows = 1 + settings.rows * (1 - settings.alone) * bool(most or survey.gaps)
    epochs = tuple(one * rows for one in student.epochs)
    view = student.view * (1 + rounds * (1 + most / fit))
    return settings, replace(student, fixed=fixed, epochs=epochs, view=view)


def _strong_training(settings: Training, pace: Pace, seconds: float) -> tuple[Training, float]:
    """Half of the time is for its cached views, of which it needs one, and half for its heads."""
    views = int(np.clip(seconds / 2 // pace.view, 1, MOST_STRONG_VIEWS))
    epochs = round(np.clip(seconds / 2 / pace.epochs[0], 2, MOST_STRONG_EPOCHS))
    return settings.but(views=views, epochs=epochs), views * pace.view + epochs * pace.epochs[0]
