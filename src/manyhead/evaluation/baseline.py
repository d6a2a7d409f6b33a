"""Whether a model does better than an answer that ignores the image."""

from typing import Literal, NamedTuple

import numpy as np

from manyhead.evaluation.intervals import interval, resamplings
from manyhead.evaluation.scores import Scores

LEAST_GAIN = 0.01
"""As a share of the constant's distance from perfect. Less is no gain worth the name."""


class Baseline(NamedTuple):
    value: float
    """The headline of the best constant answer to these very labels."""
    verdict: Literal["better", "not clearly better", "no better"]


def baseline(scores: Scores) -> Baseline | None:
    """None if nothing was answered, or if the labels are all alike and so cannot tell."""
    task = scores.task
    if not scores.tally["count"].any():
        return None
    counts = np.vstack([np.ones(len(scores.samples)), resamplings(scores.groups)])
    with np.errstate(all="ignore"):
        constants = task.constant(scores.tally, scores.total(counts))
    room = 1 - constants[0] if task.higher_is_better else constants[0]
    own = scores.metrics(counts)[task.headline]
    gains = own - constants if task.higher_is_better else constants - own
    if not (room > 0 and np.isfinite(gains[0])):
        return None
    constant, groups = float(constants[0]), scores.groups.max() + 1
    if gains[0] <= LEAST_GAIN * room:
        return Baseline(constant, "no better")
    if not task.higher_is_better:  # a few large errors of the constant are no reason for doubt
        gains = gains / np.where(constants > 0, constants, np.nan)
    if groups > 1 and interval(gains[0], gains[1:], groups, "signed")[0] <= 0:
        return Baseline(constant, "not clearly better")
    return Baseline(constant, "better")
