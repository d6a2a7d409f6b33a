"""The record of a teacher and its student."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np

from manyhead.evaluation.metrics import described
from manyhead.evaluation.wording import figure_text
from manyhead.tasks import Task


@dataclass(frozen=True)
class Trial:
    """How one model did on the validation data."""

    name: str
    networks: str
    metrics: dict[str, float]
    """The `criterion` of each main task that has labels there."""
    megabytes: float
    milliseconds: float
    """For an image, in PyTorch on the device that trained it."""

    def shortfalls(self, tasks: Mapping[str, Task]) -> dict[str, float]:
        """How far each metric is from perfect. One without a value is as far as can be."""
        apart = {n: 1 - v if tasks[n].higher_is_better else v for n, v in self.metrics.items()}
        return {name: one if np.isfinite(one) else np.inf for name, one in apart.items()}

    def is_no_worse_than(self, other: Trial, tasks: Mapping[str, Task]) -> bool:
        """Each task counts by the share of the two's larger shortfall that is gained or lost."""
        own, others = self.shortfalls(tasks), other.shortfalls(tasks)
        gains = (
            1 - own[n] / others[n] if own[n] < others[n] else others[n] / own[n] - 1
            for n in own
            if own[n] != others[n]
        )
        return sum(gains) >= 0


@dataclass
class Teaching:
    trials: list[Trial] = field(default_factory=list)
    kept: str = ""
    labelled: int = 0
    """Images with a label of the teacher's."""
    like_held_out: int = 0
    """Unlabelled images that were left out for it."""

    def table(self, tasks: Mapping[str, Task]) -> tuple[list[str], list[list[str]]]:
        names = list(self.trials[0].metrics)
        metrics = [f"{n}: {described(tasks[n], tasks[n].criterion).label}" for n in names]
        rows = [
            [
                one.name + " (kept)" * (one.name == self.kept),
                one.networks,
                *(figure_text(one.metrics[name]) for name in names),
                *map(figure_text, (one.megabytes, one.milliseconds)),
            ]
            for one in self.trials
        ]
        return ["Model", "Networks", *metrics, "MB", "ms an image"], rows
