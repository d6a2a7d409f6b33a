import json

import pytest
from helpers import recipe_for, run
from scipy import stats

import manyhead
from manyhead import InputError
from manyhead.data.dataset import open_dataset
from manyhead.experiments.comparison import runs
from manyhead.experiments.comparison.variants import variants, with_equal_labels
from manyhead.experiments.comparison.verdicts import judge, paired, verdict
from manyhead.pipelines.single.train import SingleTrainer
from manyhead.recipe import Recipe, read_recipe
from manyhead.training.hardware import choose_hardware


def test_paired_intervals_agree_with_scipy():
    values, baseline = [5.0, 6.1, 7.3], [5.5, 6.5, 7.9]
    found = paired(values, baseline)
    assert (found["low"], found["high"]) == pytest.approx(
        stats.ttest_rel(values, baseline).confidence_interval()
    )
    assert [verdict(found, higher) for higher in (False, True)] == ["better", "worse"]
    assert verdict(paired(values, [6.0, 6.0, 6.0]), False) == "noise"


def outcome(**metrics):
    """Each task's is its error on the validation data, then on the test data."""
    parts = {
        part: {name: {"mae": errors[at]} for name, errors in metrics.items()}
        for at, part in enumerate(("validation", "test"))
    }
    return [parts | {"cost": {"seconds": 1, "weights": 1, "labels": {}}}]


def numbers(*names):
    return Recipe(sources=[{"path": "."}], tasks={name: {"kind": "number"} for name in names})


def test_the_winner_is_chosen_on_validation_data():
    runs = {"y alone": outcome(y=(3, 3)), "equal": outcome(y=(2, 9)), "kendall": outcome(y=(4, 1))}
    found = judge(numbers("y"), runs)
    assert (found["best"], found["part"]) == ("equal", "test")


def test_the_winner_harms_no_main_task_if_any_variant_manages_that():
    runs = {"x alone": outcome(x=(4, 4)), "y alone": outcome(y=(4, 4))}
    runs |= {"equal": outcome(x=(1, 1), y=(5, 5)), "equal+unshared": outcome(x=(4, 4), y=(4, 4))}
    assert judge(numbers("x", "y"), runs)["best"] == "equal+unshared"


def test_a_main_task_alone_gets_only_its_part_of_a_batch(tmp_path, few_kites):
    path = recipe_for(few_kites, tmp_path / "r.toml", tasks={"length": {"share": 0.2}})
    recipe, root = read_recipe(path)
    decoded = SingleTrainer.decode(recipe, open_dataset(recipe, root), tmp_path)
    recipes = with_equal_labels(variants(recipe, ["equal"], False), recipe, decoded)
    drawn = {}
    for name in ("length alone", "equal"):
        own = recipes[name].but(trunk=recipe.trunk.but(width=0.1))
        own = own.with_training(epochs=4 * own.training.epochs)
        (work := tmp_path / name).mkdir()
        hardware = choose_hardware(own.training)
        (trainer := SingleTrainer(own, decoded, hardware, work, exports=False)).train_stages()
        drawn[name] = trainer.histories["main"].step, runs._cost(trainer)["labels"]["length"]
    assert recipes["length alone"].training.batch < 0.7 * recipe.training.batch
    assert drawn["length alone"] == pytest.approx(drawn["equal"], rel=0.1)


def test_compare_trains_each_variant_once_and_writes_the_winner(tmp_path, few_kites, monkeypatch):
    recipe = recipe_for(
        few_kites,
        tmp_path / "r.toml",
        tasks={"colour": {"role": "auxiliary"}, "length": {"role": "auxiliary"}},
        trunk={"width": 0.2},
    )
    options = {"epochs": 1, "seeds": 1, "methods": ["dynamic+covariance"], "leave_out": True}
    found = manyhead.compare(recipe, tmp_path / "out", **options)
    assert [row["variant"] for row in found["tasks"]["landmarks"]["rows"]] == [
        "landmarks alone",
        "dynamic+covariance",
        "dynamic+covariance without colour",
        "dynamic+covariance without length",
    ]
    rows = found["tasks"]["landmarks"]["rows"]
    assert len({row["labels"] for row in rows}) == 1
    assert min(row[key] for row in rows for key in ("labels", "seconds", "weights")) > 0
    assert json.loads((tmp_path / "out/comparison.json").read_text()) == found
    assert "landmarks" in read_recipe(tmp_path / "out/best.toml")[0].tasks
    for path in (path for path in (tmp_path / "out").rglob("*") if path.is_file()):
        assert not any(name in path.read_text() for name in ("kites.csv", few_kites.parent.name))
    assert run("check", "out/best.toml", cwd=tmp_path).returncode == 0
    monkeypatch.setattr(runs, "_run", lambda *_: pytest.fail("a finished run was repeated"))
    assert manyhead.compare(recipe, tmp_path / "out", **options) == found
    (tmp_path / "out/best.toml").write_text("# mine")
    with pytest.raises(InputError, match="may hold your data"):
        manyhead.compare(recipe, tmp_path / "out", **options)
