"""What the default balancing is for: side labels help where they can, and do no harm elsewhere."""

import numpy as np
import pytest
from tiny import POINTS, TRUNK

from manyhead.data.dataset import open_dataset
from manyhead.data.kites import write_kites
from manyhead.pipelines.single.train import SingleTrainer
from manyhead.recipe import parse_recipe
from manyhead.training.hardware import choose_hardware

SIDE = {"role": "auxiliary"}
COINS = {f"coin{i}": {"kind": "category", "classes": ["a", "b"]} | SIDE for i in range(8)}
LENGTH = {"kind": "number"}


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    """Gives the history of a short training of these tasks."""
    folder, rng = tmp_path_factory.mktemp("sides"), np.random.default_rng(0)
    table = write_kites(folder, 500, missing=0, side=32)
    header, *rows = table.read_text().splitlines()
    rows = [",".join([row, *rng.choice(["a", "b"], len(COINS))]) for row in rows]
    table.write_text("\n".join([",".join([header, *COINS]), *rows]))
    settings = {
        "sources": [{"path": str(table)}],
        "tasks": {"length": LENGTH, "landmarks": POINTS} | COINS,
        "input": {"size": [32, 32]},
        "trunk": TRUNK,
        "augment": {"zoom": [1, 1], "rotate": 0, "blur": 0, "erase": 0},
        "training": {"epochs": 6, "batch": 8, "precision": "fp32"},
    }
    everything = parse_recipe(settings, "")
    decoded = SingleTrainer.decode(everything, open_dataset(everything, folder), folder)

    def train(tasks, **training):
        recipe = parse_recipe(settings | {"tasks": tasks}, "").with_training(**training)
        hardware, work = choose_hardware(recipe.training), tmp_path_factory.mktemp("work")
        (trainer := SingleTrainer(recipe, decoded, hardware, work, exports=False)).train_stages()
        return trainer.histories["main"]

    return train


def error(history):
    return history.metrics[history.chosen][0]


def test_points_on_all_kites_stand_in_for_most_of_their_lengths(trained):
    few = {"length": LENGTH | {"share": 0.03}}
    alone, helped = trained(few), trained(few | {"landmarks": POINTS | SIDE})
    print(error(alone), error(helped), np.round(helped.factors, 2)[:, 1])
    assert helped.labels[0] == alone.labels[0]
    assert error(helped) < 0.85 * error(alone)


def test_random_side_labels_cost_next_to_nothing(trained):
    points = {"landmarks": POINTS | {"head": "linear"}}
    alone, guided = trained(points), trained(points | COINS)
    equal = trained(points | COINS, balancing="equal")
    print(error(alone), error(guided), error(equal), np.round(guided.factors, 2)[:, 1])
    assert error(guided) < 1.05 * error(alone) < 0.9 * error(equal)
