"""The loss of a batch: every head's terms, averaged over its labels and balanced."""

from collections.abc import Sequence
from contextlib import nullcontext
from typing import Any

import torch
from torch import Tensor, nn

from manyhead.balancing import BALANCERS, Losses, TaskCovariance
from manyhead.nets.headed import Headed, Matched
from manyhead.nets.heads import AnyHead
from manyhead.nets.targets import Target
from manyhead.recipe import Training
from manyhead.training.hardware import Hardware
from manyhead.training.lessons import Imitation
from manyhead.training.loader import Batch


def _by_task(values: Tensor, weight: Tensor | None) -> Tensor:
    """The sums of (batch, tasks, ...) values, each counted by its (batch, tasks) `weight`."""
    if weight is not None:
        values = values * weight.reshape(*weight.shape, *[1] * (values.dim() - 2))
    return values.sum([0, *range(2, values.dim())], dtype=torch.float32)


class Objective(nn.Module):
    """Holds everything that training changes."""

    fixed_factors: Tensor
    powers: Tensor

    def __init__(
        self,
        network: Headed,
        settings: Training,
        hardware: Hardware,
        imitation: Imitation | None = None,
    ) -> None:
        super().__init__()
        self.imitation = imitation
        self.network, self.hardware, self.prior_factor = network, hardware, settings.covariance
        tasks = network.tasks.values()
        auxiliary = torch.tensor([task.role == "auxiliary" for task in tasks])
        self.balancer = BALANCERS[settings.balancing](auxiliary)
        self.linear_names = [
            f"{name} {output}".strip()
            for head in network.heads
            for name in head.names
            for output in head.linear_outputs
        ]
        counts = [len(head.linear_outputs) for head in network.heads for _ in head.names]
        self._task_of_column = [task for task, count in enumerate(counts) for _ in range(count)]
        wanted = settings.covariance and self.linear_names
        self.covariance = TaskCovariance(len(self.linear_names)) if wanted else None
        powers = [head.power for head in network.heads for _ in head.names]
        self.register_buffer("powers", torch.tensor(powers))
        self.register_buffer("fixed_factors", torch.tensor([task.weight for task in tasks]))

    def linear_weights(self) -> Tensor:
        """TCDCN's W: a column for each output that is linear in the shared vector."""
        heads = [head for head in self.network.heads if head.linear_outputs]
        return torch.cat([h.weight[:, : len(h.linear_outputs)].flatten(0, 1) for h in heads]).T

    def _weights_under_prior(self) -> Tensor:
        """W, with its gradient scaled by each task's coefficient.

        The prior would otherwise wipe out the head of a task that is turned down.
        """
        weights, scales = self.linear_weights(), self.balancer.coefficients[self._task_of_column]
        return weights.detach().lerp(weights, scales)

    @torch.no_grad()
    def restore_heads(self) -> None:
        """Take the balancer's factors out of the heads' gradients, if it asks for that.

        Adam would take a thousand steps to get over a factor that has fallen.
        """
        if not self.balancer.guides:
            return
        heads = self.network.heads
        by_head = self.balancer.factors().split([len(head.names) for head in heads])
        for head, factors in zip(heads, by_head, strict=True):
            for gradient in (one.grad for one in head.parameters() if one.grad is not None):
                gradient /= factors.view(-1, *[1] * (gradient.dim() - 1))

    def matched(self, batch: Batch) -> list[Matched]:
        with self.hardware.autocast():
            return self.network.matched(batch.front, batch.targets)

    def sums(self, matched: Sequence[Matched]) -> Tensor:
        """Rows of error, likelihood, extra and label count; a column for each task."""
        return torch.cat([self._sums(*one) for one in matched], 1)

    def _sums(self, head: AnyHead, raw: Any, target: Target[Any]) -> Tensor:
        terms, beta = head.terms(head.first_sample(raw), target.values), self.balancer.beta
        joint = beta is not None
        error = _by_task(terms.error, target.weight)
        likelihood = error if joint else torch.zeros_like(error)
        if terms.log_scale is not None and (joint or head.answers_noise):
            fitted = (terms.error if joint else terms.error.detach()) * (-terms.log_scale).exp()
            each = fitted + head.power * terms.log_scale * terms.count
            if beta:
                each = each * (beta * terms.log_scale.detach()).exp()
            likelihood = _by_task(each, target.weight)
        extra = (
            torch.zeros_like(error) if terms.extra is None else _by_task(terms.extra, target.weight)
        )
        return torch.stack([error, likelihood, extra, _by_task(terms.count, target.weight)])

    def forward(self, batch: Batch) -> tuple[Tensor, Tensor]:
        """The loss, and rows of each task's summed error, label count and share of the loss."""
        with self.imitation.watching(self.network) if self.imitation else nullcontext():
            sums = self.sums(self.matched(batch))
        # Dividing by all processes' labels gives the gradient of a single process.
        labels = self.hardware.total(sums[3].detach())
        error, likelihood, extra = sums[:3] * self.hardware.processes / labels.clamp(min=1)
        losses = Losses(error, likelihood, extra, self.powers * (labels > 0))
        shares = self.balancer(losses) * self.fixed_factors
        loss = shares.sum()
        if self.imitation and batch.lesson:
            loss = loss + self.imitation(batch.lesson)
        if self.covariance is not None:
            loss = loss + self.prior_factor * self.covariance(self._weights_under_prior())
        return loss, torch.stack([sums[0], sums[3], shares]).detach()
