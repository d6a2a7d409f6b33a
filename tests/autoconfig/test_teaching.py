"""`init`'s rules for few labels, small models and teachers."""

import numpy as np
import pytest
from typer.testing import CliRunner

import manyhead
from manyhead.autoconfig import images
from manyhead.autoconfig.configuration import configure
from manyhead.autoconfig.pace import Pace
from manyhead.autoconfig.schedule import fill
from manyhead.autoconfig.survey import BoxSurvey, Survey
from manyhead.autoconfig.teaching import scheduled_teacher
from manyhead.cli import app
from manyhead.data.kites import write_kites
from manyhead.recipe import Source, read_recipe
from manyhead.tasks import Category, Field, Mask, Points
from manyhead.training.trainer import primary_stage, trainer_for

CLASS, POINTS, MASK = (
    Category(classes=("cat", "dog")),
    Points(names=("nose", "tail")),
    Mask(classes=("wall", "floor")),
)
VGA = np.array([640, 480])
SCAN = {"photos": False, "channels": 1}


def recipe(task, count=500, size=VGA, **facts):
    tasks = {"y": task} if task else {}
    return configure(Survey(count, size, **facts), Source(path="."), tasks).recipe()


@pytest.mark.parametrize("gpu", [False, True])
@pytest.mark.parametrize(
    ("task", "facts"),
    [
        (CLASS, {}),
        (CLASS, {"count": 90_000}),
        (POINTS, {"count": 90_000}),
        (Field(), {}),
        (None, {"boxes": BoxSurvey(900, 20, 40)}),
        (MASK, SCAN | {"size": np.array([256, 256]), "slices": 200, "spacing": np.ones(3)}),
    ],
)
def test_a_small_model_has_weights_of_under_25_megabytes(task, facts, gpu):
    found = recipe(task, small=True, gpu=gpu, **facts)
    stage = primary_stage(found).but(trunk=found.trunk.without_files(), slices=found.input.slices)
    stage = stage.but(size=(32, 32), slices=min(stage.slices, 32))
    network = trainer_for(found.pipeline).network(
        stage, found.tasks, stage.slices * found.input.channels
    )
    assert 4 * sum(weight.numel() for weight in network.parameters()) < 22e6


def test_a_small_classifier_imitates_the_trunk_that_it_would_have_had():
    large, small = recipe(CLASS), recipe(CLASS, small=True)
    assert large.teacher is None
    assert small.teacher.trunk == large.trunk
    assert small.teacher.lessons
    assert np.divide(*small.teacher.size) == pytest.approx(np.divide(*small.input.size), rel=0.05)


@pytest.mark.parametrize("count", [50, 200, 1000])
def test_few_points_start_from_a_pretrained_trunk(count):
    found, many = recipe(POINTS, count), recipe(POINTS, 9000)
    assert (found.trunk.name, found.trunk.frozen, found.teacher) == (images.MOBILE, False, None)
    assert found.augment.erase > many.augment.erase
    assert recipe(POINTS, 9000, gaps=9000 - count).trunk == found.trunk


@pytest.mark.parametrize(
    ("facts", "taught"), [({"gaps": 100}, False), ({"gaps": 400}, True), ({"unlabelled": 9}, True)]
)
def test_there_is_a_teacher_where_most_labels_are_missing(facts, taught):
    assert bool(recipe(CLASS, **facts).teacher) == taught


@pytest.mark.parametrize("seconds", [600, 900, 7200])
@pytest.mark.parametrize("unlabelled", [0, 3000, 10**7])
def test_the_teacher_and_its_labels_are_within_the_time(seconds, unlabelled):
    student = Pace(60, (8,), images=400, answer=0.006, decoding=0.004, validating=5, trial=1)
    strong = Pace(90, (0.1,), 20, images=400, answer=0.05, validating=3, trial=3)
    survey = Survey(500, VGA, small=True, unlabelled=unlabelled)
    found = recipe(CLASS, small=True, unlabelled=unlabelled)
    teacher, pace = scheduled_teacher(found, survey, student, strong, seconds)
    (epochs,), _, _ = fill(pace, seconds, dense=False)
    used = min(teacher.most, unlabelled)
    passes = 400 * teacher.training.views + used * teacher.views + (400 + used) * teacher.lessons
    rows = epochs * 400 * (1 + (1 - teacher.alone) * teacher.rows * bool(used))
    spent = 60 + 0.05 * passes + 0.02 * rows + used * (4 * 0.006 + 0.004)
    assert 0.9 * seconds < spent < 1.02 * seconds


def test_the_shell_and_python_write_the_same_recipe(few_kites, tmp_path):
    more = write_kites(tmp_path / "more", 5).parent
    folders = [more / "train", more / "test"]
    options = ["--size", "small", *(word for one in folders for word in ("--unlabelled", str(one)))]
    done = CliRunner().invoke(
        app, ["init", str(few_kites), "--out", str(tmp_path / "a.toml"), *options]
    )
    assert done.exit_code == 0, done.output
    path = manyhead.init(few_kites, tmp_path / "b.toml", size="small", unlabelled=folders)
    assert path.read_text() == (tmp_path / "a.toml").read_text()
    assert read_recipe(path)[0].teacher.unlabelled == ("more/train", "more/test")


@pytest.mark.parametrize(
    ("options", "cause"),
    [({"size": "tiny"}, "size: expected auto or small"), ({"unlabelled": "lost"}, "lost: no such")],
)
def test_wrong_options_are_refused(options, cause, few_kites, tmp_path):
    with pytest.raises(manyhead.InputError, match=cause):
        manyhead.init(few_kites, tmp_path / "r.toml", **options)
