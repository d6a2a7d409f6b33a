from types import SimpleNamespace

import numpy as np
import pytest

from manyhead.recipe import Augment, Trunk
from manyhead.runtime.manifest import Stage
from manyhead.tasks import Number
from manyhead.training.crops import Crop, stack
from manyhead.training.loader import Loader, Orders

TASKS = {"main": Number(), "side": Number(role="auxiliary")}


def orders(patterns, tasks):
    stage = Stage(name="main", size=(32, 32), tasks=tuple(tasks), trunk=Trunk())
    rows = [Crop(np.eye(2, 3), np.zeros(1), dict.fromkeys(own, 1.0)) for own in patterns]
    network = SimpleNamespace(tasks=tasks)
    return Orders(Loader(stack(rows, stage, tasks), None, network, Augment(), None).draws, 8, 0)


@pytest.mark.parametrize(("side_only", "on_top"), [(0, 0), (10, 4), (4000, 8)])
def test_a_step_has_the_same_main_rows_with_and_without_side_labels(side_only, on_top):
    patterns = [["main"]] * 35 + [["main", "side"]] * 5 + [["side"]] * side_only + [[]] * 3
    together, alone = orders(patterns, TASKS), orders(patterns, {"main": TASKS["main"]})
    for step in range(12):
        rows = together[step]
        assert rows[rows < 40].tolist() == alone[step].tolist()
        assert len(rows) == 8 + on_top
        assert rows.max() < 40 + side_only
        assert (rows[: len(rows) // 2] < 40).sum() == 4  # as one of two processes has it
