"""What teaching gains, against the same steps on the true labels alone."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from courses import course_of
from helpers import write_shapes
from PIL import Image
from signs import SHAPES, write_signs
from tiny import COLOUR, POINTS, TRUNK

from manyhead.data.dataset import open_dataset
from manyhead.data.kites import write_kites
from manyhead.data.scenes import by_image
from manyhead.recipe import parse_recipe
from manyhead.training.answering import tried
from manyhead.training.teaching import TEACHER

STILL = {"rotate": 0, "zoom": [1, 1], "shift": 0, "light": 0, "blur": 0, "erase": 0}


def shapes(folder):
    table = write_shapes(folder, 100)
    header, *rows = table.read_text().splitlines()
    for index in range(len(rows)):
        bars = np.array(Image.open(folder / f"{index}_bars.png"), np.float32)
        np.save(folder / f"{index}.npy", 5 * bars)
    table.write_text("\n".join([f"{header},height", *(f"{r},{i}.npy" for i, r in enumerate(rows))]))
    return table


KINDS = {
    "category, number and points": (
        lambda folder: write_kites(folder, 120, side=32),
        {"colour": COLOUR, "length": {"kind": "number"}, "landmarks": POINTS},
        {},
    ),
    "mask and field": (
        shapes,
        {"discs": {"kind": "mask", "classes": ["none", "disc"]}, "height": {"kind": "field"}},
        {},
    ),
    "objects and outlines": (
        lambda folder: write_signs(folder, 80) / "train.json",
        {
            "objects": {"kind": "objects"},
            "category": {"kind": "category", "classes": list(SHAPES)},
            "outline": {"kind": "outline"},
        },
        {"input": {"size": [48, 32]}, "detector": {"mosaic": 0, "candidates": 20}},
    ),
}


@pytest.mark.parametrize("kinds", KINDS)
def test_a_teacher_that_knows_more_improves_each_kind(kinds, tmp_path):
    """As a pretrained one does. Tests download none, so this one has seen the hidden labels."""
    write, tasks, settings = KINDS[kinds]
    document = {
        "sources": [{"path": str(write(tmp_path))}],
        "tasks": tasks,
        "input": {"size": [32, 32]},
        "trunk": TRUNK | {"width": 0.4},
        "augment": STILL,
        "training": {"epochs": 1, "batch": 8, "rate": 0.01, "precision": "fp32"},
        "teacher": {"alone": 0.1, "rows": 2, "trunk": TRUNK},
    }
    recipe, steps = parse_recipe(document | settings, kinds), 120 if "height" in tasks else 80
    dataset = open_dataset(recipe, Path())
    images = by_image(dataset.splits["fit"])
    few = replace(dataset, splits=dataset.splits | {"fit": [s for i in images[:2] for s in i]})
    others = recipe.teacher.but(unlabelled=tuple(image[0].image for image in images[2:]))

    def for_steps(count):
        return recipe.with_training(epochs=steps * 8 / count).but(teacher=others)

    with (
        course_of(for_steps(len(images)), tmp_path / "all", dataset) as knowing,
        course_of(for_steps(2), tmp_path / "few", few) as course,
    ):
        teacher, plain = (replace(one.plain, role=TEACHER) for one in (knowing, course))
        teacher.train_stages()
        plain.train_stages()
        course._strong = lambda _: teacher
        course.run()
        before = tried("", plain)[1].shortfalls(recipe.tasks)
    after = course.record.trials[-1].shortfalls(recipe.tasks)
    assert course.record.kept == "student taught"
    assert before.keys() == tasks.keys()
    assert all(after[name] < 0.85 * before[name] for name in tasks), (before, after)
