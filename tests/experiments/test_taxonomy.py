import itertools
import json
from collections import Counter

import numpy as np
import pytest
from helpers import SHARED, metric, needs_shared, recipe_for, run, write_shapes
from hypothesis import given
from hypothesis import strategies as st

import manyhead
from manyhead import InputError
from manyhead.data.pretext import PRETEXT_TASKS
from manyhead.experiments.taxonomy import affinities
from manyhead.experiments.taxonomy.affinities import Transfer
from manyhead.experiments.taxonomy.planning import solve

NAMES = "abcde"
tables = st.dictionaries(
    st.tuples(
        st.sampled_from("abx"), st.frozensets(st.sampled_from(NAMES), min_size=1, max_size=3)
    ),
    st.floats(0.001, 1),
    min_size=1,
    max_size=25,
)


def test_consistent_win_rates_give_back_their_strengths():
    strengths = np.array([1.0, 2, 5, 8])
    assert affinities.principal(
        strengths[:, None] / (strengths[:, None] + strengths)
    ) == pytest.approx(strengths / 16)


@pytest.mark.parametrize(
    ("losses", "expected"),
    [
        ([[1, 1, 1, 3], [2, 2, 2, 2]], [0.75, 0.25]),
        ([[1, 1], [2, 2]], [0.999, 0.001]),
        ([[1, 1], [1, 1]], [0.5, 0.5]),
        ([[1, 2, 3], [2, 3, 1], [3, 1, 2]], [1 / 3] * 3),
    ],
)
def test_the_tournament_ranks_by_wins_alone(losses, expected):
    for version in (np.array(losses, float), np.exp(losses)):
        assert affinities.tournament(version) == pytest.approx(expected)


def test_the_beam():
    orders = Counter(map(len, affinities.higher_orders(list("abcdefg"), 6)))
    assert orders == {2: 10, 3: 10, 4: 5, 5: 1, 6: 1}


@given(tables, st.lists(st.integers(0, 3), min_size=5, max_size=5), st.integers(0, 7))
def test_the_plan_matches_brute_force(table, prices, budget):
    transfers = [
        Transfer(target, tuple(sources), value) for (target, sources), value in table.items()
    ]
    costs, importance = dict(zip(NAMES, prices, strict=True)), {"x": 2.5}
    targets, totals = {one.target for one in transfers}, []
    for chosen in (set(s) for k in range(6) for s in itertools.combinations(NAMES, k)):
        usable = sorted(
            (t for t in transfers if chosen >= set(t.sources)), key=lambda t: t.affinity
        )
        best = {t.target: t.affinity * importance.get(t.target, 1) for t in usable}
        if sum(map(costs.get, chosen)) <= budget and best.keys() == targets:
            totals.append(sum(best.values()))
    found = solve(transfers, budget, costs, importance)
    assert (found and found["score"]) == (pytest.approx(max(totals)) if totals else None)
    assert not found or sum(map(costs.get, found["sources"])) <= budget


@needs_shared
@pytest.mark.parametrize(("budget", "score"), [(1, 0.936660), (2, 1.534773), (3, 1.799127)])
def test_the_published_optima(budget, score):
    done = run("plan", SHARED / "taskonomy/affinities_16k.csv", "--budget", budget, "--json")
    assert json.loads(done.stdout)["score"] == pytest.approx(score, abs=1e-6)


def test_an_infeasible_budget_is_said_to_be(tmp_path):
    (path := tmp_path / "a.csv").write_text("Target;Sources;Affinity\na;a;0,9\nb;b + c;0,5\n")
    assert manyhead.plan(path, 3) == {
        "sources": ["a", "b", "c"],
        "transfers": {"a": ["a"], "b": ["b", "c"]},
        "score": pytest.approx(1.4),
    }
    for budget, order in ((2, None), (9, 1)):
        with pytest.raises(InputError, match="infeasible"):
            manyhead.plan(path, budget, order=order)


def test_a_source_costs_only_the_labels_that_it_needs():
    affinity = {"edges": 0.2, "normals": 0.5, "classes": 0.4}
    transfers = [Transfer("x", (source,), value) for source, value in affinity.items()]
    transfers += [Transfer("y", ("edges",), 0.1), Transfer("y", ("depth", "edges"), 0.2)]
    needs = {"edges": None, "normals": "depth"}
    free, one = (solve(transfers, budget, {}, {}, needs) for budget in (0, 1))
    assert (free["sources"], free["labelled"]) == (["edges"], [])
    assert (one["sources"], one["labelled"]) == (["depth", "edges", "normals"], ["depth"])
    assert solve(transfers, 1, {"depth": 2}, {}, needs)["labelled"] == ["classes"]


def test_normals_of_a_tilted_plane():
    focal = 32 / np.tan(np.radians(30))
    depth = np.tile(2 / (1 - 0.5 * (np.arange(64) - 31.5) / focal), (48, 1))  # z = 2 + x / 2
    _, normals = PRETEXT_TASKS["normals"].make(depth[..., None], None)
    assert normals[24, 32] == pytest.approx(np.array([0.5, 0, -1]) / 1.25**0.5, abs=1e-3)


@pytest.mark.parametrize("name", PRETEXT_TASKS)
def test_a_made_label_has_its_tasks_shape(name):
    made, rng = PRETEXT_TASKS[name], np.random.default_rng(0)
    plane = (
        rng.uniform(1, 2, (30, 40, 1))
        if made.needs_depth
        else rng.integers(0, 255, (30, 40, 3), np.uint8)
    )
    shown, label = made.make(plane, rng)
    assert label.shape == ((30, 40) if made.task.dense else ()) + made.task.shape
    assert np.nanstd(label) > 0 or not made.task.dense
    assert (shown != plane).any() == made.changes_image


def test_a_map_recovers_a_known_relation_grows_and_trains_its_plan(tmp_path):
    table, out = write_shapes(tmp_path, 200), tmp_path / "map"
    settings = {
        "trunk": {"width": 0.3, "layers": 4, "neck": 16},
        "training": {"epochs": 12},
        "map": {"labels": 24, "epochs": 30, "order": 2, "source_only": ["discs"]},
    }
    first = affinities.read_affinities(
        manyhead.map(recipe_for(table, tmp_path / "r.toml", **settings), out)
    )
    others = [
        t for t in first if t.target == "halos" and len(t.sources) == 1 and t.sources != ("halos",)
    ]
    assert max(others, key=lambda transfer: transfer.affinity).sources == ("discs",)
    assert sum(t.affinity for t in first if t.target == "halos") == pytest.approx(1)

    rows = json.loads((out / "map.json").read_text())["transfers"]
    assert (
        next(r for r in rows if (r["target"], r["sources"]) == ("halos", ["discs"]))["gain"] > 0.5
    )

    computed = {path: path.stat().st_mtime_ns for path in out.rglob("*.safetensors")}
    settings["map"] |= {
        "built_in": ["jigsaw"],
        "source_only": ["discs", "jigsaw"],
        "transitive": True,
    }
    grown = affinities.read_affinities(
        manyhead.map(recipe_for(table, tmp_path / "more.toml", **settings), out)
    )
    assert ("jigsaw",) in {transfer.sources for transfer in grown}
    assert all(path.stat().st_mtime_ns == written for path, written in computed.items())
    assert len(list((out / "encoders").iterdir())) == 6
    chains = json.loads((out / "map.json").read_text())["chains"]
    assert {(one["through"], one["target"]) for one in chains} == {
        ("bars", "halos"),
        ("halos", "bars"),
    }

    model = manyhead.train_plan(out, manyhead.plan(out, 1), tmp_path / "model", fine_tune=True)
    found = manyhead.evaluate(model, table)
    assert min(metric(found, name, "dice") for name in ("halos", "bars")) > 0.6
