"""`init`'s rules for whole images, each from a survey that is made up to suit it."""

import numpy as np
import pytest

from manyhead.autoconfig import images
from manyhead.autoconfig.choice import fitted
from manyhead.autoconfig.configuration import configure
from manyhead.autoconfig.survey import BoxSurvey, PointSurvey, Survey
from manyhead.recipe import Source
from manyhead.tasks import Category, Field, Mask, Number, Outline, Points

CLASS, NUMBER, DEPTH = Category(classes=("cat", "dog")), Number(), Field()
POINTS = Points(names=("left", "right"), mirror=(("left", "right"),))
ROOMS = Mask(classes=("wall", "floor"))
VGA = np.array([640, 480])


def recipe(survey, **tasks):
    return configure(survey, Source(path="."), tasks).recipe()


@pytest.mark.parametrize(
    ("survey", "task", "trunk", "size"),
    [
        (Survey(500, VGA), CLASS, images.FOUNDATION, (280, 280)),
        (Survey(500, VGA), NUMBER, images.FOUNDATION, (280, 280)),
        (Survey(500, VGA), DEPTH, images.FOUNDATION, (392, 294)),
        (Survey(9000, VGA), CLASS, images.FINE_TUNED, (224, 160)),
        (Survey(9000, VGA), DEPTH, "small", (224, 160)),
        (Survey(500, VGA), POINTS, images.MOBILE, (128, 96)),
        (Survey(9000, VGA), POINTS, "small", (96, 64)),
        (Survey(9000, VGA, gpu=True), POINTS, images.FINE_TUNED, (224, 160)),
        (Survey(500, np.array([64, 64])), CLASS, "small", (64, 64)),
        (Survey(500, VGA, photos=False, channels=1), CLASS, "small", (224, 160)),
    ],
)
def test_the_trunk_and_its_input_follow_the_data_and_the_machine(survey, task, trunk, size):
    found = recipe(survey, y=task)
    assert (found.trunk.name, found.input.size, found.input.view) == (trunk, size, "whole")
    assert found.trunk.frozen == (trunk == images.FOUNDATION)


@pytest.mark.parametrize(
    ("size", "expected"),
    [((500, 450), (224, 224)), ((300, 600), (112, 224)), ((4000, 100), (224, 64))],
)
def test_an_input_is_square_if_nearly_so_and_never_a_sliver(size, expected):
    assert fitted(np.array(size), 224, 16) == expected


def test_per_pixel_tasks_take_smaller_batches_and_frozen_trunks_a_lower_rate():
    frozen, tuned = recipe(Survey(500, VGA), y=DEPTH), recipe(Survey(9000, VGA), y=CLASS)
    assert (frozen.training.batch, tuned.training.batch) == (16, 32)
    assert frozen.training.rate < tuned.training.rate
    assert frozen.trunk.context


@pytest.mark.parametrize(("ct", "scaling"), [(True, "ct"), (False, "range")])
def test_scans_keep_their_values_and_their_resolution(ct, scaling):
    survey = Survey(50, np.array([500, 70]), False, 2, 8, np.array([0.5, 0.5, 1]), ct)
    shown = recipe(survey, y=DEPTH).input
    assert (shown.scaling, shown.channels, shown.neighbours) == (scaling, 2, 2)
    assert (shown.view, shown.size, shown.spacing) == ("tiles", (160, 80), (0.5, 0.5, 1))


def test_points_need_the_whole_scan():
    assert recipe(Survey(50, VGA, False, 1), y=DEPTH, z=POINTS).input.view == "whole"


@pytest.mark.parametrize(
    ("task", "mirrored", "averaged"),
    [
        (CLASS, False, False),
        (POINTS, True, False),
        (POINTS.but(mirror=None), False, False),
        (ROOMS, True, True),
        (ROOMS.but(sided=True), False, False),
        (Mask(classes=("left", "right"), mirror=(("left", "right"),)), True, False),
        (Field(channels=2), False, False),
    ],
)
def test_images_are_mirrored_only_where_the_labels_are_known_to_follow(task, mirrored, averaged):
    found = recipe(Survey(500, VGA), y=task)
    assert (found.augment.mirror, found.input.average_mirrored) == (mirrored, averaged)


def test_a_field_that_may_be_a_direction_is_not_turned():
    assert recipe(Survey(500, VGA), y=DEPTH).augment.rotate
    assert not recipe(Survey(500, VGA), y=Field(channels=2)).augment.rotate


@pytest.mark.parametrize(("span", "closest"), [(600, 1.2), (176, 2), (20, 2.3)])
def test_points_are_zoomed_until_they_are_tightly_framed(span, closest):
    survey = Survey(500, VGA, points=PointSurvey(span))
    assert images.augment(survey, {"y": POINTS}).value.zoom == (0.9, closest)


@pytest.mark.parametrize(("tilting", "degrees"), [(25, 35), (160, 180)])
def test_points_are_turned_all_the_way_if_they_face_every_way(tilting, degrees):
    survey = Survey(500, VGA, points=PointSurvey(300, tilting=tilting))
    assert images.augment(survey, {"y": POINTS}).value.rotate == degrees


def test_a_per_pixel_task_leaves_boxes_and_their_outlines_aside():
    survey = Survey(500, VGA, boxes=BoxSurvey(900, 20, 40))
    chosen = configure(survey, Source(path="."), {"y": ROOMS, "outline": Outline()})
    assert list(chosen.tasks) == ["y"]
    assert "boxes: not used" in chosen.notes[0]
