"""A teacher and its student, in every pipeline."""

from unittest import mock

import numpy as np
import pytest
import tiny
from courses import course_of
from PIL import Image

from manyhead.data.images import read_values
from manyhead.recipe import Teacher, Trunk, read_recipe
from manyhead.tasks import Calibration, Objects
from manyhead.training.loop import Loop

STRONGER = {"trunk": Trunk(**tiny.TRUNK), "training": {"epochs": 0.5, "batch": 8}}


def write_others(like, folder, count=4):
    """Unlabelled images of the same kind as this one."""
    folder.mkdir()
    if like.name.endswith(".nii.gz"):
        import nibabel as nib

        volume = nib.load(like)
        for index in range(count):
            voxels = np.roll(volume.get_fdata(dtype=np.float32), 7 + index, 0)
            nib.save(nib.Nifti1Image(voxels, volume.affine), folder / f"{index}.nii.gz")
        return folder
    for index in range(count):
        pixels = np.roll(read_values(str(like), colours=True).planes[0], 9 + 3 * index, 0)
        Image.fromarray(pixels).save(folder / f"{index}.png")
    return folder


@pytest.mark.parametrize("case", tiny.CASES)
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
    if case != "cascade of BB-FCN":  # its first steps find no group of landmarks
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
