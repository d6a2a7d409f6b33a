"""The default: auxiliary tasks count as far as the main tasks are short of labels."""

from collections.abc import Callable

import torch
from torch import Tensor

from manyhead.balancing.base import Balancer, Progress

# A *share* is the size of the auxiliary gradient at the shared layers, over that of the main one.
LEAST_SHARE = 0.15  # at right angles, it lengthens the gradient by 1%
MOST_SHARE = 0.6
WIDE_GAP = 0.4  # of the validation shortfall: from here on, auxiliary tasks have the most
FADE = (0.7, 0.9)  # of all steps
FADED = 1e-4  # nothing to the shared layers, but still a gradient for the heads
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

    def __init__(self, auxiliary: Tensor) -> None:
        super().__init__(auxiliary)
        self.guides = bool(auxiliary.any() and not auxiliary.all())
        self.register_buffer("share", torch.tensor(LEAST_SHARE))
        self.register_buffer("size", torch.tensor(torch.nan))

    def steer(self, step: int, steps: int, probe: Callable[[], Tensor]) -> None:
        if not self.guides:
            return
        fade = min(1.0, (FADE[1] - step / steps) / (FADE[1] - FADE[0]))
        if fade > 0 and (step % STEPS_PER_PROBE == 0 or step in FIRST_PROBES):
            self.size.copy_(torch.stack([self.size, probe()]).nanmean())
        factor = (self.share / self.size.nan_to_num(1)).clamp(max=1) * fade
        self.coefficients.copy_(torch.where(self.auxiliary, factor.clamp(min=FADED), 1))

    def review(self, progress: Progress) -> None:
        if progress.fitted is None:
            return
        gaps = (1 - progress.fitted / progress.shortfalls[-1])[~self.auxiliary]
        need = gaps.nanmean().nan_to_num() / WIDE_GAP  # none, without validation labels
        self.share.copy_(LEAST_SHARE + (MOST_SHARE - LEAST_SHARE) * need.clamp(0, 1))
