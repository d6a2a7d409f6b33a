"""The head for categories."""

from collections.abc import Hashable

import torch
from torch import Tensor

from manyhead.nets.heads.base import Head, Terms, floored, moments
from manyhead.tasks.classes import Classes

VARIANCE_FLOOR = 0.05  # as in Bragman et al.'s code


def _hard(labels: Tensor, axis: int) -> Tensor:
    """The likeliest class, where labels are probabilities."""
    if labels.shape[axis] == 1:
        return labels
    chance, chosen = labels.max(axis, keepdim=True)
    return chosen.to(labels.dtype).where(~chance.isnan(), torch.nan)


class CategoryHead(Head[Classes]):
    """Logits, then the variance that weighs the loss. Two classes share one logit."""

    answers_noise = False

    @classmethod
    def signature(cls, task: Classes) -> Hashable:
        return len(task.classes)

    @property
    def binary(self) -> bool:
        return len(self.task.classes) == 2

    @property
    def outputs(self) -> int:
        return 2 if self.binary else len(self.task.classes) + 1

    @property
    def linear_outputs(self) -> list[str]:
        return [""] if self.binary else [str(index + 1) for index in range(self.outputs - 1)]

    def adapt(self, targets: Tensor) -> None:
        """Rare classes start as rare, so that no training is spent on learning that."""
        for bias, labels in zip(self.bias, targets.transpose(0, 1), strict=True):
            labels = _hard(labels, 1)
            known = labels[~labels.isnan()].long()
            prior = (torch.bincount(known, minlength=len(self.task.classes)) + 1).log()
            logits = prior[1:] - prior[0] if self.binary else prior - prior.mean()
            bias.view(self.outputs, -1)[:-1] = logits[:, None]

    def _logits(self, raw: Tensor, axis: int) -> Tensor:
        logits = raw.narrow(axis, 0, self.outputs - 1)
        return torch.cat([torch.zeros_like(logits), logits], axis) if self.binary else logits

    def terms(self, raw: Tensor, targets: Tensor) -> Terms:
        """A label is a class, or else a probability for each class."""
        hard = self.stacked(_hard(targets, 2))
        known = ~hard.isnan()
        logs, classes = self._logits(raw, 2).log_softmax(2), hard.nan_to_num().long()
        if targets.shape[2] > 1:
            surprise = -(logs * targets.nan_to_num()).sum(2, keepdim=True)
        else:
            surprise = -logs.gather(2, classes)
        terms = Terms(surprise * known, known, floored(raw[:, :, -1:], VARIANCE_FLOOR))
        return self.completed(terms, logs, classes)

    def completed(self, terms: Terms, logs: Tensor, classes: Tensor) -> Terms:
        """The cross-entropy's terms with any others, from log-probabilities and labels."""
        return terms

    def misses(self, raw: Tensor, targets: Tensor, terms: Terms) -> Tensor:
        _, chosen = self._logits(raw, 2).max(2, keepdim=True)  # argmax is slow across a map
        return (chosen != self.stacked(targets)) * terms.count

    def decode(self, raw: Tensor) -> dict[str, Tensor]:
        """The label's variance, 1 - sum(p^2), splits exactly into the two uncertainties."""
        logits = self._logits(raw, 3)  # (batch, samples, tasks, classes, ...)
        odds = (logits - logits.amax(3, keepdim=True)).exp()  # softmax would transpose a map
        probabilities, variances = moments(odds / odds.sum(3, keepdim=True))
        parameter = variances.sum(2, keepdim=True)
        intrinsic = (1 - probabilities.square().sum(2, keepdim=True) - parameter).clamp(min=0)
        estimate = {"probabilities": probabilities, "intrinsic": intrinsic, "parameter": parameter}
        return {key: self.interleaved(value).movedim(2, -1) for key, value in estimate.items()}
