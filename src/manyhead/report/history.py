"""The record of one stage's training."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np

from manyhead.geometry import Array
from manyhead.tasks import Task


@dataclass
class History:
    """Lists have a row for each round of validation, and a column for each task."""

    tasks: list[str]
    step: int = 0
    seconds: float = 0
    chosen: int = 0
    """The round whose weights were kept."""
    epochs: list[float] = field(default_factory=list)
    training: list[list[float]] = field(default_factory=list)
    validation: list[list[float]] = field(default_factory=list)
    """Mean errors: NaN for a task without labels, and infinite if the network gave no number."""
    metrics: list[list[float]] = field(default_factory=list)
    """Each task's `criterion` on the validation data; NaN where it has none."""
    factors: list[list[float]] = field(default_factory=list)
    """By which the balancer multiplied each task's loss."""
    labels: list[float] = field(default_factory=list)
    """How many labels of each task all steps so far have had; for a per-pixel task, pixels."""
    outputs: list[str] = field(default_factory=list)
    correlation: list[list[float]] = field(default_factory=list)
    """Between the `outputs`, under the task covariance prior."""

    def shortfalls(self, tasks: Mapping[str, Task]) -> Array:
        """(rounds, tasks): how far the metric is from perfect, or else the validation error."""
        columns = [self.tasks.index(name) for name in tasks]
        metrics, errors = np.array(self.metrics)[:, columns], np.array(self.validation)[:, columns]
        higher_is_better = [task.higher_is_better for task in tasks.values()]
        apart = np.where(higher_is_better, 1 - metrics, metrics)
        return np.where(np.isnan(metrics) | np.isinf(errors), errors, apart)
