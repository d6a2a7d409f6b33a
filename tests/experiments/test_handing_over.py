"""What a map says, and what the folders of maps and comparisons keep to themselves."""

import shutil
from pathlib import Path

import pytest
from helpers import recipe_for, write_shapes

import manyhead
from manyhead import InputError
from manyhead.experiments.taxonomy.advice import advice, judged
from manyhead.recipe import read_recipe


def test_advice_counts_only_transferred_targets_and_names_those_better_from_scratch():
    gains = {"edges": 1.0, "depth": 0.35, "normals": 0.85}
    rows = [
        {"target": t, "sources": ["edges"], "gain": g, "quality": g / 2} for t, g in gains.items()
    ]
    plan = {"sources": ["edges"], "transfers": {target: ["edges"] for target in gains}}
    plan["labelled"] = []
    assert judged(plan, rows) == pytest.approx({"gain": 0.6, "quality": 0.3})
    text = advice([plan], rows, gains, 128)
    assert "Get normals from edges and 128 labels: that beats training from scratch on 85%" in text
    assert "Train depth from scratch on 128 labels: transfer wins on only 35%" in text
    assert "Get depth" not in text
    assert "%" not in advice([plan | {"transfers": {"edges": ["edges"]}}], rows, gains, 128)


@pytest.fixture
def recipe(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("clinic").mkdir()
    return recipe_for(
        write_shapes(tmp_path / "clinic", 20).rename("clinic/patients.csv"),
        Path("r.toml"),
        tasks={"halos": None},
        input={"size": [32, 32]},
        trunk={"width": 0.1, "layers": 3, "neck": 16},
        training={"epochs": 1},
        map={"labels": 8, "epochs": 1, "order": 1},
    )


def assert_names_nothing(folder):
    for path in (path for path in Path(folder).rglob("*") if path.is_file()):
        for secret in (
            "clinic",
            "patients",
            "_image.png",
            str(Path.cwd()),
            "image/webp",
            "/shown/",
        ):
            assert secret.encode() not in path.read_bytes(), path


@pytest.mark.parametrize(("verb", "own"), [("map", "encoders"), ("compare", "runs")])
def test_a_folder_is_not_taken_for_the_names_in_it(recipe, verb, own):
    Path(own).mkdir()
    with pytest.raises(InputError, match="holds other files"):
        getattr(manyhead, verb)(recipe, ".")


def test_a_map_names_nothing_can_be_moved_and_keeps_the_users_files(recipe):
    manyhead.map(recipe, "first/map")
    shutil.move("first", "second")
    assert "image/webp" in Path("second/map.local/examples.html").read_text()
    assert_names_nothing("second/map")
    for name in ("plan.toml", "report.html"):
        Path("second/map", name).write_text("mine")
    with pytest.raises(InputError, match=r"report\.html: may hold your data"):
        manyhead.map(recipe, "second/map")
    model = manyhead.train_plan("second/map", manyhead.plan("second/map", 1), "model")
    assert set(manyhead.load(model).tasks) == {"discs", "bars"}
    assert Path("second/map/plan.toml").read_text() == "mine"
    shutil.rmtree("second/map.local")
    with pytest.raises(InputError, match=r"map\.local"):
        read_recipe("second/map/recipe.toml")
