"""What the default balancing is for: side labels help where they can, and do no harm elsewhere."""

import numpy as np
import pytest
from tiny import TRUNK

from manyhead.data.dataset import open_dataset
from manyhead.data.kites import CORNERS, write_kites
from manyhead.pipelines.single.train import SingleTrainer
from manyhead.recipe import parse_recipe
from manyhead.training.hardware import choose_hardware

SIDE = {"role": "auxiliary"}
COINS = {f"coin{i}": {"kind": "category", "classes": ["a", "b"]} | SIDE for i in range(8)}
LINEAR = {"kind": "points", "head": "linear"}
WINGS = LINEAR | {"names": [name for name in CORNERS if "wing" in name]}
ENDS = LINEAR | {"names": [name for name in CORNERS if "wing" not in name]}


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    """Gives the history of a short training of these tasks."""
    folder, rng = tmp_path_factory.mktemp("sides"), np.random.default_rng(0)
    table = write_kites(folder, 500, missing=0, side=32)
    header, *rows = table.read_text().splitlines()
    for name in CORNERS:
        header = header.replace(name, f"{'wings' if 'wing' in name else 'ends'}.{name}")
    rows = [",".join([row, *rng.choice(["a", "b"], len(COINS))]) for row in rows]
    table.write_text("\n".join([",".join([header, *COINS]), *rows]))
    settings = {
        "sources": [{"path": str(table)}],
        "tasks": {"wings": WINGS, "ends": ENDS} | COINS,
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


def test_other_points_on_all_kites_stand_in_for_most_of_the_main_ones(trained):
    few = {"wings": WINGS | {"share": 0.02}}
    alone, helped = trained(few), trained(few | {"ends": ENDS | SIDE})
    assert helped.labels[0] == alone.labels[0]
    assert error(helped) < 0.85 * error(alone)


def test_random_side_labels_are_turned_off_and_cost_far_less_than_at_equal_weights(trained):
    tasks = {"wings": WINGS} | COINS
    guided, equal = trained(tasks), trained(tasks, balancing="equal")
    assert np.median(guided.factors[4:12], 0)[1:].mean() < 0.02
    assert error(guided) < 0.85 * error(equal)
