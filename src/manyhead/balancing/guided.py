"""The default: auxiliary tasks count as far as the main tasks are short of labels."""

from collections.abc import Callable

import torch
from torch import Tensor

from manyhead.balancing.base import Balancer, Progress

# A *share* is the size of the auxiliary gradient at the shared layers, over that of the main one.
LEAST_SHARE = 0.15  # at right angles, it lengthens the gradient by 1%
MOST_SHARE = 0.6
GAPS = (0.1, 0.4)  # of the validation shortfall: from what luck gives, to what earns the most
FADE = (0.7, 0.9)  # of all steps
FADED = 1e-4  # nothing to the shared layers, but still a gradient for the heads
TRIAL_ROUNDS = 2  # in which every auxiliary task counts
LEAST_PROGRESS = 0.03  # of its validation error since the first round, for it to count afterwards
STEPS_PER_PROBE = 40  # each takes nearly two steps' time
FIRST_PROBES = (5, 10, 20)  # gradients change fastest while the heads are new


class Guided(Balancer):
    """Side labels can stand in for main labels, but not for steps, which they only disturb.

    So their share follows the gap between the main metric on validation and on training data.
    It fades before the end, and the last steps are the main tasks' alone.
    """

    share: Tensor
    size: Tensor
    """Of the auxiliary gradient at a factor of 1, as a share. NaN while no layer is shared."""
    stalled: Tensor
    """For each task: what it learns does not carry over to validation data."""

    def __init__(self, auxiliary: Tensor) -> None:
        super().__init__(auxiliary)
        self.guides = bool(auxiliary.any() and not auxiliary.all())
        self.register_buffer("share", torch.tensor(LEAST_SHARE))
        self.register_buffer("size", torch.tensor(torch.nan))
        self.register_buffer("stalled", torch.zeros_like(auxiliary))

    def steer(self, step: int, steps: int, probe: Callable[[], Tensor]) -> None:
        if not self.guides:
            return
        fade = min(1.0, (FADE[1] - step / steps) / (FADE[1] - FADE[0]))
        if fade > 0 and (step % STEPS_PER_PROBE == 0 or step in FIRST_PROBES):
            self.size.copy_(torch.stack([self.size, probe()]).nanmean())
        factors = (self.share / self.size.nan_to_num(1)).clamp(max=1) * fade * ~self.stalled
        self.coefficients.copy_(factors.clamp(min=FADED).where(self.auxiliary, 1))

    def review(self, progress: Progress) -> None:
        if progress.fitted is None:
            return
        gap = (1 - progress.fitted / progress.shortfalls[-1])[~self.auxiliary].nanmean()
        need = ((gap - GAPS[0]) / (GAPS[1] - GAPS[0])).nan_to_num().clamp(0, 1)
        self.share.lerp_(LEAST_SHARE + (MOST_SHARE - LEAST_SHARE) * need, 0.5)
        if len(errors := progress.validation) > TRIAL_ROUNDS:
            self.stalled.copy_(errors[-1] > (1 - LEAST_PROGRESS) * errors[0])
