"""`unfamiliar`, from the graph to each output."""

import csv
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from helpers import metric
from PIL import Image

import manyhead
from manyhead.data.dataset import open_dataset
from manyhead.data.images import read_picture
from manyhead.data.kites import write_table
from manyhead.evaluation.scores import score
from manyhead.recipe import read_recipe
from manyhead.tasks.base import DISAGREEMENT
from manyhead.tasks.drift import STRANGENESS, fit_familiarity
from manyhead.training.calibrating import Pairs, distances_by_group, familiarity_of

NOISE = list(np.random.default_rng(0).integers(0, 256, (10, 48, 48, 3), np.uint8))


@pytest.fixture(scope="module")
def real(kites, kite_model):
    return manyhead.load(kite_model).predict(sorted((kites.parent / "test").iterdir()))


def test_odd_inputs_are_marked_and_few_real_ones(kite_model, real):
    stripes = np.tile(np.uint8([[0] * 3, [255] * 3]), (48, 24, 1))
    odd = manyhead.load(kite_model).predict([*NOISE, stripes, np.zeros_like(stripes)])
    assert all(one.unfamiliar is one["unfamiliar"] is True for one in odd)
    assert np.mean([one.to_dict()["unfamiliar"] for one in real]) < 0.08


def test_no_error_bar_on_noise_is_narrower_than_a_usual_one(kite_model, real):
    def reaches(results):
        return np.array(
            [[*r["landmarks"]["radius"], r["length"]["high"] - r["length"]["low"]] for r in results]
        )

    assert (reaches(manyhead.load(kite_model).predict(NOISE)) > np.median(reaches(real), 0)).all()


def test_error_bars_grow_by_the_variance_between_two_views(tiny_of):
    tiny = tiny_of("single in tiles")
    model = manyhead.load(tiny.model)
    picture = read_picture(tiny.image, model.manifest.input)
    picture = replace(picture, planes=picture.planes[:, :32, :16])  # one tile
    both = next(model.predictor.predict(picture)).tasks["density"]
    predictor = model.predictor
    predictor.manifest = model.manifest.but(input=model.manifest.input.but(average_mirrored=False))
    plain, mirrored = (
        next(predictor.predict(replace(picture, planes=planes.copy()))).tasks["density"]["value"]
        for planes in (picture.planes, picture.planes[:, :, ::-1])
    )
    between = np.var([plain, mirrored[:, ::-1]], axis=0)
    widened = model.tasks["density"].widened(both, 1.0, 0.0)["widened"]
    assert between.max() > 0
    assert both[DISAGREEMENT] == pytest.approx(between, rel=0.01, abs=float(between.max()) / 1000)
    assert widened**2 == pytest.approx(both["intrinsic"] + both["parameter"] + between, rel=1e-4)


def test_fitted_images_show_what_few_held_out_ones_miss(tiny_of):
    tiny = tiny_of("single")
    model, dataset = manyhead.load(tiny.model), open_dataset(*read_recipe(tiny.recipe))
    fitted = distances_by_group(Pairs(model, dataset, dataset.splits["fit"]))
    plainest = sorted(fitted, key=lambda group: group[0, STRANGENESS])[:8]
    alone, helped = fit_familiarity(plainest), familiarity_of(model, dataset, plainest)
    assert alone.marks(np.concatenate(fitted)).mean() > 0.25
    assert helped.marks(np.concatenate(fitted)).mean() <= 0.06


def test_every_pipeline_marks_its_answers_or_their_objects(tiny):
    model = manyhead.load(tiny.model, threshold=0.001)
    boxes = [[10, 20, 40, 60]] if "objects" in model.tasks else None
    line = model.predict(tiny.image, boxes).to_dict()
    (holder,) = line.get("objects", [line])
    assert isinstance(holder["unfamiliar"], bool)


def test_tables_drawings_and_the_count_show_the_mark(kite_model, real, tmp_path, capsys):
    usual = next(one for one in real if not one.unfamiliar)
    Image.fromarray(NOISE[0]).save(noise := tmp_path / "noise.png")
    manyhead.predict(kite_model, [usual.picture.name, noise]).write(tmp_path / "answers.csv")
    with (tmp_path / "answers.csv").open() as file:
        assert [row["unfamiliar"] for row in csv.DictReader(file)] == ["no", "yes"]
    assert "Unfamiliar: 1 of 2 images" in capsys.readouterr().err
    result = manyhead.load(kite_model).predict(noise)
    marked, result.unfamiliar = result.draw(), False
    assert marked.size == result.draw().size
    assert marked != result.draw()


def test_evaluate_tells_the_marked_apart(kite_model, kites, real, tmp_path):
    with kites.open() as file:
        rows = [row for row in csv.DictReader(file) if row["split"] == "test"]
    for row in rows:
        row["image"] = kites.parent / row["image"]
    for index, pixels in enumerate(NOISE):
        Image.fromarray(pixels).save(path := tmp_path / f"{index}.png")
        rows.append(rows[index] | {"image": path})
    evaluation = manyhead.evaluate(kite_model, write_table(tmp_path / "mixed.csv", rows))
    parts = evaluation["tasks"]["landmarks"]["by_mark"]
    assert parts["unfamiliar"]["samples"] == len(NOISE) + sum(one.unfamiliar for one in real)
    usual, odd = (parts[mark]["metrics"]["nme"]["value"] for mark in ("familiar", "unfamiliar"))
    assert usual < metric(evaluation, "landmarks", "nme") < odd


def test_a_detector_s_image_counts_with_its_mark_though_nothing_is_found(tiny_of):
    tiny = tiny_of("detect")
    model, dataset = manyhead.load(tiny.model, threshold=1), open_dataset(*read_recipe(tiny.recipe))
    assert not model.predict(tiny.image).objects
    scores = score(model, dataset.scenes(dataset.splits["val"]))
    for own in (scores["objects"], scores["category"]):
        assert sum(len(part.samples) for part in own.by_mark().values()) == len(own.samples) > 0


def test_a_folder_of_format_1_says_that_it_cannot_tell(capsys):
    folder = Path(__file__).parents[1] / "format1"
    result = manyhead.load(folder / "model").predict(folder / "sky.png")
    assert {one["unfamiliar"] for one in result.to_dict()["objects"]} == {None}
    manyhead.predict(folder / "model", folder / "sky.png").write()
    assert "cannot tell" in capsys.readouterr().err
