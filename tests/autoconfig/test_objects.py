"""`init`'s rules for objects, each from a survey that is made up to suit it."""

from dataclasses import replace

import numpy as np
import pytest

from manyhead.autoconfig import objects
from manyhead.autoconfig.configuration import configure
from manyhead.autoconfig.survey import BoxSurvey, PointSurvey, Survey, _boxes, _tilting
from manyhead.data.samples import Sample
from manyhead.recipe import Source, Training
from manyhead.tasks import Category, Outline, Points

POINTS = Points(names=("nose", "tail"), mirror=())
VGA = np.array([640, 480])


def recipe(survey, **tasks):
    return configure(survey, Source(path="."), tasks).recipe()


@pytest.mark.parametrize(
    ("tasks", "awkward", "pipeline"),
    [
        ({}, 0, "detect"),
        ({"landmarks": POINTS}, 0, "cascade"),
        ({"landmarks": POINTS}, 0.5, "detect"),
        ({"landmarks": POINTS.but(role="auxiliary")}, 0, "detect"),
        ({"landmarks": POINTS, "outline": Outline()}, 0, "detect"),
    ],
)
def test_the_cascade_is_for_the_points_of_plain_shapes(tasks, awkward, pipeline):
    survey = Survey(200, VGA, boxes=BoxSurvey(900, small=30, usual=60, awkward=awkward))
    assert recipe(survey, **tasks).pipeline == pipeline


@pytest.mark.parametrize(
    ("span", "roaming", "pipeline"),
    [(100, 200, "cascade"), (50, 0, "cascade"), (100, 10, "single"), (400, 200, "single")],
)
def test_points_get_boxes_where_they_are_tiny_or_small_and_roam(span, roaming, pipeline):
    survey = Survey(80, VGA, points=PointSurvey(span, roaming))
    assert recipe(survey, landmarks=POINTS).pipeline == pipeline


@pytest.mark.parametrize(
    ("headings", "all_the_way"),
    [
        (np.linspace(0, 360, 100), True),
        (np.linspace(100, 260, 100), True),  # it has not yet been seen walking to the right
        (np.linspace(70, 110, 100), False),
        (np.r_[np.linspace(-25, 25, 50), np.linspace(155, 205, 50)], False),  # seen from the side
    ],
)
def test_crops_turn_all_the_way_where_nothing_is_upright(headings, all_the_way):
    noses = 50 * np.exp(1j * np.radians(headings))
    points = PointSurvey(100, 200, _tilting(np.column_stack([noses, -noses])))
    chosen = recipe(Survey(80, VGA, points=points), landmarks=POINTS)
    assert (chosen.augment.rotate == 180) == (chosen.finder.augment.rotate == 180) == all_the_way


@pytest.mark.parametrize("side", [100, 448, 1920, 6000])
@pytest.mark.parametrize("small", [6, 20, 60, 300])
def test_small_objects_stay_large_enough_to_find(side, small):
    boxes = BoxSurvey(900, small=min(small, side / 2), usual=small)
    shown, detector = objects.detector_input(Survey(200, np.array([side, side * 0.6])), boxes)
    tiled = shown.value.view == "tiles"
    scale = detector.tile_scale if tiled else side / max(shown.value.size)
    assert boxes.small / scale >= min(objects.LEAST_OBJECT_SHOWN, boxes.small)
    assert max(shown.value.size) <= objects.MOST_SIDE_ON_CPU
    assert not tiled or side > objects.MOST_SIDE_ON_CPU


@pytest.mark.parametrize(
    ("classes", "pairs", "mirrored"),
    [
        (("cat", "dog"), None, True),
        (("left_door", "right_door"), (("left_door", "right_door"),), True),
        (("turn left", "stop"), None, False),
        (("2", "5", "b", "d"), None, False),
    ],
)
def test_objects_are_mirrored_unless_a_class_would_change(classes, pairs, mirrored):
    survey = Survey(200, VGA, boxes=BoxSurvey(900, small=30, usual=60))
    chosen = recipe(survey, category=Category(classes=classes, mirror=pairs or ()))
    assert chosen.augment.mirror == mirrored


@pytest.mark.parametrize(("spread", "stretched"), [(0.02, False), (0.6, True)])
def test_images_are_stretched_unless_a_class_keeps_its_shape(spread, stretched):
    rng = np.random.default_rng(0)

    def image(name, spread):
        box = np.array([0, 0, 50 * np.exp(rng.normal(0, spread)), 50])
        return [Sample("a.jpg", "row", box=box, raw={"category": name})]

    images = [image(*kind) for kind in [("coin", spread), ("nail", 0.6)] * 30]
    chosen = recipe(Survey(60, VGA, boxes=_boxes(images, 60)))
    assert (chosen.detector.stretch > 1) == stretched
    assert chosen.detector.stretch <= np.exp(2 * chosen.augment.stretch) + 0.01


@pytest.mark.parametrize(
    ("epochs", "own", "small", "side"),
    [
        (100, 640, 40, 320),
        (220, 640, 40, 384),
        (5000, 640, 40, 448),
        (5000, 352, 40, 352),  # the images have no more pixels
        (10, 640, 20, 416),
        (10, 640, 12, 640),  # the objects would be too small
        (10, 128, 40, 128),
    ],
)
def test_a_detector_s_input_suits_the_time(epochs, own, small, side):
    survey = Survey(200, np.array([own, own]), boxes=BoxSurvey(900, small=small, usual=90))
    detail = objects.affordable_detail(survey, Training(epochs=epochs, batch=8))
    assert recipe(replace(survey, detail=detail)).input.size == (side, side)
