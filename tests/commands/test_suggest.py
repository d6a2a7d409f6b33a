"""`suggest`, and the loop from its folder back into training."""

import csv
import json
import shutil

import numpy as np
import pytest
import tomlkit
from helpers import run
from PIL import Image

import manyhead
from manyhead.commands.prelabel import Prelabeller
from manyhead.data.sources import read_sources
from manyhead.data.video import read_frame, video_writer
from manyhead.errors import InputError
from manyhead.recipe import Source
from manyhead.runtime.manifest import read_manifest
from manyhead.runtime.shortlist import FEWEST_KEPT, Appraisal, Shortlist
from manyhead.tasks import Objects


def test_the_shortlist_stays_small_and_takes_the_best_of_each_scene():
    rng, shortlist, longest = np.random.default_rng(0), Shortlist(4), 0
    scenes = rng.normal(size=(4, 16))
    for frame in range(4000):
        scene, peak = frame // 1000, frame % 1000 == 300
        doubt = (3 if scene == 0 else 1) * (1.3 if peak else rng.uniform(0.9, 1.1))
        embedding = scenes[scene] + rng.normal(0, 0.02, 16)
        shortlist.add(frame, Appraisal({"y": doubt}, 0, embedding))
        longest = max(longest, len(shortlist))
    assert sorted(frame for frame, _ in shortlist.picks()) == [300, 1300, 2300, 3300]
    assert shortlist.picks()[0] == (300, "uncertain about y")
    assert longest < 2 * FEWEST_KEPT


def test_frames_in_which_nothing_was_found_are_told_apart():
    rng, shortlist = np.random.default_rng(0), Shortlist(4)
    scenes = rng.uniform(0, 255, (3, 64))
    for frame in range(400):
        described = frame >= 300
        embedding = np.ones(16) if described else scenes[frame // 100] + rng.normal(size=64)
        shortlist.add(frame, Appraisal({"objects": 1}, 0, embedding, described))
    assert sorted(frame // 100 for frame, _ in shortlist.picks()) == [0, 1, 2, 3]


def test_it_picks_the_odd_one_once_and_nothing_that_was_learned(kite_model, kites, tmp_path):
    pool = shutil.copytree(kites.parent / "test", tmp_path / "pool")
    for name in ("odd.png", "odd again.png"):
        Image.fromarray(np.random.default_rng(0).integers(0, 256, (48, 48, 3), np.uint8)).save(
            pool / name
        )
    (pool / "broken.png").write_text("no image")
    with kites.open() as file:
        rows = [row for row in csv.DictReader(file) if row["split"] == "train" and row["colour"]]
    arguments = "suggest", kite_model, pool, *(kites.parent / r["image"] for r in rows), "--count=8"
    done = run(*arguments, prelude="import sys; sys.modules['torch'] = None")
    *picks, failure = map(json.loads, done.stdout.splitlines())
    assert done.returncode == 1
    assert failure.keys() == {"image", "error"}
    assert len(picks) == 8
    assert all(pick["image"].startswith(str(pool)) for pick in picks)
    (odd,) = (pick for pick in picks if pick["image"].startswith(str(pool / "odd")))
    assert "unfamiliar" in odd["reason"]


@pytest.fixture(scope="module")
def film(kites, tmp_path_factory):
    with video_writer(path := tmp_path_factory.mktemp("film") / "film.mp4", 10) as write:
        for photo in sorted((kites.parent / "test").iterdir())[:12]:
            write(np.asarray(Image.open(photo).convert("RGB")))
    return path


@pytest.mark.parametrize("format", [None, "coco", "deeplabcut", "yolo", "labelme"])
def test_frames_and_their_answers_read_back_as_labels(kite_model, film, format, tmp_path):
    picks = manyhead.suggest(kite_model, film, 3, out=tmp_path / "round", format=format)
    (tmp_path / "round").rename(tmp_path / "moved")
    model = manyhead.load(kite_model)
    samples, problems = read_sources([Source(path="moved")], tmp_path, model.tasks)
    assert not [problem for problem in problems if problem.fatal]
    frames = sorted(pick["frame"] for pick in picks)
    for frame, sample in zip(frames, sorted(samples, key=lambda s: s.image), strict=True):
        pixels = read_frame(str(film), frame)
        assert np.array_equal(Image.open(sample.image), pixels)
        answered = model.predict(pixels).points("landmarks").xy
        assert sample.labels["landmarks"][:, :2] == pytest.approx(answered, abs=0.01)
    with pytest.raises(InputError, match="not empty"):
        manyhead.suggest(kite_model, film, 3, out=tmp_path / "moved")


def test_every_pipeline_writes_a_source_for_its_recipe(tiny, tmp_path):
    shutil.copytree(tiny.model, model := tmp_path / "model")
    (model / "seen.npz").unlink()  # so that its own data counts as new
    picks = manyhead.suggest(model, tiny.data, 3, out=tmp_path / "round")
    tasks = manyhead.load(model).tasks
    samples, problems = read_sources([Source(path="round")], tmp_path, tasks)
    assert len({pick["image"] for pick in picks}) == len({s.image for s in samples}) == 3
    assert not [problem for problem in problems if problem.fatal]


def test_a_project_of_one_animal_gets_a_table_of_one(tiny_of, tmp_path):
    tiny = tiny_of("cascade")
    for solitary in (False, True):
        shutil.copytree(tiny.model, folder := tmp_path / f"model-{solitary}")
        read_manifest(folder).but(solitary=solitary).save(folder)
        model, out = manyhead.load(folder, threshold=0.001), tmp_path / f"round-{solitary}"
        Prelabeller(model, out, "deeplabcut").write([{"image": str(tiny.image)}])
        assert ("individuals" not in next(out.rglob("*.csv")).read_text()) == solitary


def test_a_round_of_points_teaches_the_finder_as_the_first_source_does(kite_model, film, tmp_path):
    manyhead.suggest(kite_model, film, 3, out=tmp_path / "round", format="deeplabcut")
    tasks = {"landmarks": manyhead.load(kite_model).tasks["landmarks"], "objects": Objects()}
    first = Source(path="round", boxes="find", complete=True, margin=0.5)
    sources = [first, Source(path="round"), Source(path="round", complete=False)]
    samples, _ = read_sources(sources, tmp_path, tasks)
    assert [s.complete and not s.from_points for s in samples] == [True] * 6 + [False] * 3
    assert samples[3].box == pytest.approx(samples[0].box)


def test_classes_go_into_folders(tiny_of, tmp_path):
    tiny = tiny_of("glimpses")
    manyhead.suggest(tiny.model, tiny.data / "test", 4, out=tmp_path / "out", format="folders")
    model, images = manyhead.load(tiny.model), list(tmp_path.glob("out/*/*.png"))
    assert len(images) == 4
    assert all(model.predict(one)["class"]["label"] == one.parent.name for one in images)


def test_a_format_that_cannot_hold_the_answers_is_refused(kite_model, film, tmp_path):
    with pytest.raises(InputError, match="no points"):
        manyhead.suggest(kite_model, film, 3, out=tmp_path / "out", format="voc")
    assert not list(tmp_path.iterdir())


def test_training_goes_on_with_the_folder(tiny_of, tmp_path):
    tiny = tiny_of("single")
    manyhead.suggest(tiny.model, tiny.data.parent / "test", 4, out=tmp_path / "round")
    recipe = tomlkit.parse(tiny.recipe.read_text()).unwrap()
    recipe |= {"start": str(tiny.model), "sources": [*recipe["sources"], {"path": "round"}]}
    recipe["sources"][0]["split"] = "train"  # which the suggested copies are no longer tested in
    (tmp_path / "recipe.toml").write_text(tomlkit.dumps(recipe))
    model = manyhead.train(tmp_path / "recipe.toml", tmp_path / "model")
    assert manyhead.suggest(model, tmp_path / "round/images", 4) == []
