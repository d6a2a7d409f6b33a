"""A round of validation: each task's loss, and the metric that users will read."""

from collections import defaultdict

import numpy as np
import torch
from torch import Tensor

from manyhead.geometry import Array
from manyhead.tasks import Tally, Task
from manyhead.tasks.tallies import Total, stacked
from manyhead.training.loader import Batches
from manyhead.training.objective import Objective


@torch.no_grad()
def validate(
    objective: Objective, batches: Batches, size: int, crops: Array | None = None
) -> Tensor:
    """Rows of summed error, label count and metric; a column for each task.

    The metric is the task's `criterion`, and NaN but for main tasks that a head answers.
    It is of these `crops`, or else of all.
    """
    tasks, tallies = objective.network.tasks, defaultdict(list)
    sums = torch.zeros(4, len(tasks), device=objective.hardware.device)
    crops = np.arange(len(batches.frequencies)) if crops is None else crops
    for start in range(0, len(crops), size):
        batch = batches.batch(crops[start : start + size], None)
        batch = batch._replace(targets=[target.without_teacher() for target in batch.targets])
        matched = objective.matched(batch)
        sums += objective.sums(matched)
        for name, tally in objective.network.tallies(matched):
            tallies[name].append(tally | {"missed": 0})
    metrics = [_metric(task, tallies[name]) for name, task in tasks.items()]
    return torch.stack([sums[0], sums[3], sums.new_tensor(metrics)])


def _metric(task: Task, tallies: list[Tally]) -> float:
    if not tallies:
        return np.nan
    with np.errstate(all="ignore"):
        metrics = task.metrics(stacked(tallies), Total(np.ones((1, len(tallies)))))
    return float(metrics[task.criterion][0])
