"""A teacher and its student, in every pipeline."""

import shutil
import tomllib
from types import SimpleNamespace
from unittest import mock

import nibabel as nib
import numpy as np
import pytest
import tiny
import tomlkit
import torch
from courses import course_of
from helpers import torchrun
from PIL import Image

from manyhead.data.images import read_values
from manyhead.nets.heads.classes import CategoryHead
from manyhead.recipe import Teacher, Trunk, read_recipe
from manyhead.report.teaching import Trial
from manyhead.runtime.manifest import Stage
from manyhead.tasks import Calibration, Category, Number, Objects, Points
from manyhead.training.answering import tried
from manyhead.training.augment import move_label
from manyhead.training.gaps import weights_of
from manyhead.training.loop import Loop

STRONGER = {"trunk": Trunk(**tiny.TRUNK), "training": {"epochs": 0.5, "batch": 8}}


def write_others(like, folder, count=4):
    """Unlabelled images of the same kind as this one."""
    folder.mkdir()
    if like.name.endswith(".nii.gz"):
        volume = nib.load(like)
        for index in range(count):
            voxels = np.roll(volume.get_fdata(dtype=np.float32), 7 + index, 0)
            nib.save(nib.Nifti1Image(voxels, volume.affine), folder / f"{index}.nii.gz")
        return folder
    for index in range(count):
        pixels = np.roll(read_values(str(like), colours=True).planes[0], 9 + 3 * index, 0)
        Image.fromarray(pixels).save(folder / f"{index}.png")
    return folder


@pytest.mark.parametrize(
    "case", sorted(tiny.CASES.keys() - {"single in tiles", "cascade of BB-FCN"})
)
def test_a_teachers_labels_are_marked_and_never_held_out(case, tmp_path):
    path, _, image = tiny.write_case(case, tmp_path)
    unlabelled = [str(write_others(image, tmp_path / "more"))]
    own = {"single": STRONGER | {"size": [48, 48], "lessons": 1, "views": 2}, "volumes": STRONGER}
    teacher = Teacher(unlabelled=unlabelled, rounds=1 + (case == "single"), **own.get(case, {}))
    recipe, loops, run = read_recipe(path)[0].but(teacher=teacher), [], Loop.run

    def noted(loop, checkpoint):
        loops.append(loop)
        return run(loop, checkpoint)

    # A barely trained model is sure of no object.
    credulous = mock.patch.object(Objects, "tune", return_value=Calibration(threshold=0.001))
    with course_of(recipe, tmp_path) as course, mock.patch.object(Loop, "run", noted), credulous:
        before = course.plain.decoded
        kept = course.run()
        taught = [loop for loop in loops if "taught" in loop.title]
        marks = [
            target.from_teacher
            for target in taught[-1].loader.batch(taught[-1].order[0], np.random.default_rng(0))[1]
        ]
    assert course.record.labelled >= 4
    assert any(own.any() for own in marks)
    assert not all(own.all() for own in marks)
    assert [one.name for one in course.record.trials] == [
        "teacher",
        "student alone",
        "student taught",
    ]
    assert all(loop.validation.crops.taught is None for loop in loops)
    assert kept.decoded.dataset is before.dataset
    for name in before.splits.keys() - {"fit"}:
        assert kept.decoded.splits[name] is before.splits[name]
        assert not any(image.guesses for image in before.splits[name])
    samples = [sample for split in before.dataset.splits.values() for sample in split]
    assert not any("more" in sample.image for sample in samples)


@pytest.fixture
def taught_kites(tmp_path):
    path, _, image = tiny.write_case("single", tmp_path)
    shutil.copy(image, write_others(image, tmp_path / "more") / "copy of a test image.png")
    teacher = {"unlabelled": ["more"], "trunk": tiny.TRUNK, "training": tiny.TRAINING, "lessons": 2}
    document = tomllib.loads(path.read_text()) | {"teacher": teacher}
    path.write_text(tomlkit.dumps(document | {"training": tiny.TRAINING | {"epochs": 10}}))
    return path


def test_a_killed_run_resumes_to_the_same_student(taught_kites, tmp_path):
    recipe = read_recipe(taught_kites)[0]
    recipe = recipe.but(teacher=recipe.teacher.but(unlabelled=(str(tmp_path / "more"),)))
    step, taken = Loop.step, []

    def noted(loop, number):
        taken.append((loop.title, number))
        if taken[-1] == fatal:
            raise KeyboardInterrupt
        return step(loop, number)

    def weights(name):
        with (
            course_of(recipe, tmp_path / name) as course,
            mock.patch.object(Loop, "step", noted),
            mock.patch.object(Trial, "is_no_worse_than", return_value=True),
        ):
            return course.run().networks["main"].state_dict()

    fatal = None
    whole = weights("whole")
    fatal = ("Training of the student taught", 11)
    with pytest.raises(KeyboardInterrupt):
        weights("killed")
    fatal = None
    taken.clear()
    torch.testing.assert_close(weights("killed"), whole, rtol=0, atol=0)
    assert taken[0] == ("Training of the student taught", 10)


def test_two_processes_teach_and_the_folder_reports_it_without_paths(taught_kites, tmp_path):
    torchrun("-m", "manyhead", "train", taught_kites, "--out", tmp_path / "model")
    report = (tmp_path / "model/report.html").read_text("utf-8")
    for words in ("<td>teacher<", "<td>student alone", "<td>student taught", "(kept)", ">MB<"):
        assert words in report
    assert "1 unlabelled images were left out" in report
    assert read_recipe(tmp_path / "model/recipe.toml")[0].teacher.unlabelled == ("(withheld)",)
    local = read_recipe(tmp_path / "model.local/recipe.toml")[0]
    assert (local.teacher.unlabelled, local.training.epochs) == ((str(tmp_path / "more"),), 10)
    assert [path.name for path in (tmp_path / "model").glob("*.onnx")] == ["main.onnx"]
    assert not (tmp_path / "model.partial").exists()


def test_a_student_that_was_misled_is_not_kept(taught_kites, tmp_path):
    recipe = read_recipe(taught_kites)[0]
    copies = shutil.copytree(tmp_path / "data/train", tmp_path / "copies")
    teacher = Teacher(unlabelled=[str(copies)], rows=3)
    recipe = recipe.but(tasks={"landmarks": recipe.tasks["landmarks"]}, teacher=teacher)
    wrong = mock.patch.object(Points, "to_label", return_value=np.ones((4, 3), np.float32))
    with course_of(recipe.with_training(rate=0.01, epochs=40), tmp_path) as course, wrong:
        kept = course.run()
    _, alone, taught = course.record.trials
    assert alone.metrics["landmarks"] < taught.metrics["landmarks"]
    assert kept.role == course.record.kept == "student alone"
    assert tried("", kept)[1].metrics == alone.metrics


def test_labels_count_by_how_sure_the_teacher_is():
    tasks = {"kind": Category(classes=("a", "b")), "age": Number()}
    given = [{"kind": 0.1, "age": 1.0}, {"kind": 0.4, "age": 2.0}, {"age": 8.0}]
    assert weights_of(given, tasks) == [
        {"kind": 0.9, "age": 1},
        {"kind": 0.6, "age": 1},
        {"age": 0.25},
    ]


@pytest.mark.parametrize("classes", [2, 3])
def test_a_soft_label_costs_its_cross_entropy_and_swaps_sides_in_a_mirror(classes):
    task = Category(classes=("left", "right", "ahead")[:classes], mirror=(("left", "right"),))
    stage = Stage(name="main", size=(32, 32), tasks=("y",), trunk=Trunk())
    head, soft = CategoryHead({"y": task}, 4, stage), torch.rand(5, classes).softmax(1)
    raw = torch.randn(5, 1, head.outputs)
    logits = head.decode(raw[:, None])["probabilities"][:, 0].log()
    expected = torch.nn.functional.cross_entropy(logits, soft, reduction="none")
    torch.testing.assert_close(head.terms(raw, soft[:, None]).error.ravel(), expected)
    mirrors = SimpleNamespace(regions=np.tile([[-1.0, 0, 0], [0, 1, 0]], (5, 1, 1)))
    moved = move_label(task, soft.numpy().copy(), mirrors)
    np.testing.assert_array_equal(moved, soft[:, [1, 0, 2][:classes]])
