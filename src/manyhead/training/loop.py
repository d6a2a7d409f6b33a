"""The one training loop."""

import math
import time
from collections.abc import Callable, Mapping
from contextlib import nullcontext
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn.parallel import DistributedDataParallel

from manyhead.balancing import Progress
from manyhead.balancing.covariance import correlation
from manyhead.console import duration_text, note, progress
from manyhead.errors import InputError
from manyhead.evaluation.wording import figure_text
from manyhead.geometry import Array
from manyhead.recipe import Training
from manyhead.report.history import History
from manyhead.tasks import Task
from manyhead.training.averaging import WeightAverage
from manyhead.training.checkpoint import Checkpoint, changing_state
from manyhead.training.crops import leading
from manyhead.training.loader import Batch, Batches, Orders
from manyhead.training.objective import Objective
from manyhead.training.optimizers import build_optimizers, schedule
from manyhead.training.probing import side_gradient_size
from manyhead.training.validation import validate

ROUNDS = 20
MOST_FIGURES = 6
SAVING_SHARE = 0.05  # of the time, at most, goes into checkpoints
STEPS_PER_ROUND = (10, 2000)
STEPS_PER_COVARIANCE = 10
MOST_GRADIENT_NORM = 5.0
MOST_FITTED_CROPS = 128
CLEARLY_BETTER = 1.1  # late weights are steadier than a small validation set is


class Loop:
    def __init__(
        self, loader: Batches, validation: Batches, settings: Training, epoch: int
    ) -> None:
        """An epoch is `epoch` samples."""
        self.loader, self.validation, self.settings = loader, validation, settings
        self.network, self.hardware = loader.network, loader.hardware
        self.objective = Objective(self.network, settings, self.hardware, loader.imitation)
        self.objective.to(self.hardware.device)
        self.optimizers = build_optimizers(self.objective, settings, self.hardware)
        self.average = WeightAverage(self.network, settings.average) if settings.average else None
        self._peaks = [group["lr"] for group in self._groups()]
        self._weights = [weight for group in self._groups() for weight in group["params"]]
        self._loss: Callable[[Batch], tuple[Tensor, Tensor]] = self.objective
        self.order = Orders(loader.draws, settings.batch, settings.seed)
        self.steps = math.ceil(settings.epochs * epoch / settings.batch)
        self.history = History(list(self.network.tasks))
        self.title = self.network.stage.name
        self.work_after = 0.0
        """Of the stages after this one, as a multiple of its own."""

    def _groups(self) -> list[dict[str, Any]]:
        return [group for optimizer in self.optimizers for group in optimizer.param_groups]

    def run(self, checkpoint: Checkpoint | None) -> History:
        """Train, going on from the checkpoint if there is one, and keep the best weights."""
        best: dict[str, Tensor] = {}
        saved = [*self.optimizers, self.average] if self.average else self.optimizers
        if checkpoint and checkpoint.path.exists():
            best, self.history = checkpoint.load(self.objective, saved)
        if self.hardware.processes > 1:
            self._loss = DistributedDataParallel(self.objective, find_unused_parameters=True)
        history, save_after = self.history, 0.0
        length = int(np.clip(math.ceil(self.steps / ROUNDS), *STEPS_PER_ROUND))
        with progress() as bar:
            task = bar.add_task(self.title, total=self.steps, completed=history.step)
            while history.step < self.steps:
                started, sums = time.monotonic(), []
                self.objective.train()
                for step in range(history.step, min(history.step + length, self.steps)):
                    sums.append(self.step(step))
                    bar.advance(task)
                history.step += len(sums)
                best = self._end_round(torch.stack(sums)) or best
                history.seconds += time.monotonic() - started
                if checkpoint and self.hardware.rank == 0:
                    note(self._summary())
                    if (now := time.monotonic()) >= save_after or history.step == self.steps:
                        checkpoint.save(self.objective, saved, best, history)
                        save_after = now + (time.monotonic() - now) / SAVING_SHARE
        if not best and history.epochs:
            raise InputError(
                f"{self.title}: the validation error was never finite. Look for extreme images "
                "or labels, or lower training.rate"
            )
        self.objective.load_state_dict(self.objective.state_dict() | best)
        self.objective.eval()
        if self.objective.covariance is not None:
            history.outputs = self.objective.linear_names
            history.correlation = correlation(self.objective.linear_weights()).tolist()
        return history

    def step(self, step: int) -> Tensor:
        rng, indices = np.random.default_rng([self.settings.seed, step, 2]), self.order[step]
        dropout_seed = int(rng.integers(2**62)) + self.hardware.rank
        batch = self.loader.batch(indices, rng, self.hardware.share(len(indices)))
        self._seed_dropout(dropout_seed)
        probe = partial(side_gradient_size, self.objective, batch)
        self.objective.balancer.steer(step, self.steps, probe)
        self._seed_dropout(dropout_seed)  # a probe has drawn from it
        self.objective.zero_grad()
        loss, sums = self._loss(batch)
        loss.backward()
        # On a CPU it must be asked for, and MPS has no kernels for it.
        together = self.hardware.device.type != "mps"
        torch.nn.utils.clip_grad_norm_(self._weights, MOST_GRADIENT_NORM, foreach=together)
        self.objective.restore_heads()
        for group, peak in zip(self._groups(), self._peaks, strict=True):
            group["lr"] = peak * schedule((step + 0.5) / self.steps)
        for optimizer in self.optimizers:
            optimizer.step()
        if self.average:
            self.average.update(step + 1)
        if self.objective.covariance is not None and (step + 1) % STEPS_PER_COVARIANCE == 0:
            self.objective.covariance.update(self.objective.linear_weights().nan_to_num(1))
        return sums

    def _seed_dropout(self, seed: int) -> None:
        if self.hardware.device.type == "cpu":
            torch.default_generator.manual_seed(seed)  # 100 times quicker than for all
        else:
            torch.manual_seed(seed)

    def _end_round(self, sums: Tensor) -> dict[str, Tensor] | None:
        """The state to keep, if this round's is the best."""
        deciding = {name: self.network.tasks[name] for name in self.network.deciding}
        with self.average.applied() if self.average else nullcontext():
            self._review(sums)
            if not is_best(self.history, deciding):
                return None
            self.history.chosen = len(self.history.epochs) - 1
            return changing_state(self.objective)

    def _review(self, sums: Tensor) -> None:
        """Validate, and let the balancer and the heads see how training goes."""
        history, sums = self.history, self.hardware.total(sums)
        if len(broken := (~sums[:, 2].isfinite()).nonzero()):
            raise InputError(
                f"the loss of {history.tasks[broken[0, 1]]!r} is not finite at step "
                f"{history.step - len(sums) + int(broken[0, 0])}. The last good checkpoint is "
                "kept. Look for extreme labels, or lower training.rate"
            )
        self.objective.eval()
        self.hardware.share_buffers(self.objective)  # each process has its own batch statistics
        history.epochs.append(history.step / self.steps * self.settings.epochs)
        errors, labels = sums[:, :2].sum(0)
        history.training.append((errors / labels).tolist())
        history.labels = np.add(history.labels or 0, labels.tolist()).tolist()
        self._validate(self.validation, None, history)
        history.factors.append(self.objective.balancer.factors().tolist())
        curves = history.training, history.validation, history.shortfalls(self.network.tasks)
        training, validation, shortfalls = map(sums.new_tensor, curves)
        done, balancer = history.step / self.steps, self.objective.balancer
        fitted = sums.new_tensor(self._fitted()) if balancer.guides else None
        balancer.review(Progress(training, validation, shortfalls, done, fitted))
        for head in self.network.heads:
            head.review(validation[:, [history.tasks.index(name) for name in head.names]])

    def _validate(self, batches: Batches, crops: Array | None, history: History) -> None:
        """Add a row of errors and one of metrics to the history."""
        measured = torch.zeros(3, len(history.tasks), device=self.hardware.device)
        if self.hardware.rank == 0:
            measured = validate(self.objective, batches, self.settings.batch, crops)
        errors, labels, metrics = self.hardware.total(measured)
        # NaN stands for a task without labels, so an error that is NaN must not.
        # Images without objects have errors too, but no labels to divide them by.
        errors = (errors / labels).nan_to_num(math.inf, math.inf)
        history.validation.append(errors.where(labels != 0, math.nan).tolist())
        history.metrics.append(metrics.tolist())

    def _fitted(self) -> Array:
        """The leading tasks' shortfalls on some main rows, measured as on validation data."""
        crops = np.flatnonzero(self.loader.draws[0].frequencies)
        scores = History(self.history.tasks)
        count = min(len(crops), len(self.validation.frequencies), MOST_FITTED_CROPS)
        self._validate(self.loader, np.random.default_rng(0).choice(crops, count, False), scores)
        judged = leading(tasks := self.network.tasks).intersection(self.network.deciding)
        return np.where([name in judged for name in tasks], scores.shortfalls(tasks)[0], np.nan)

    def _summary(self) -> str:
        history, figures = self.history, []
        latest = zip(history.metrics[-1], history.validation[-1], strict=True)
        for (name, task), (metric, error) in zip(self.network.tasks.items(), latest, strict=True):
            if math.isfinite(metric):
                figures.append(f" {name} {task.criterion} {figure_text(metric)}")
            elif name in self.network.deciding and math.isfinite(error):
                figures.append(f" {name} loss {figure_text(error)}")
        left = history.seconds * ((1 + self.work_after) * self.steps / history.step - 1)
        validation = f" Validation:{','.join(figures[:MOST_FIGURES])}" if figures else ""
        done = history.step / self.steps
        return f"{self.title} {done:4.0%}, {duration_text(left)} left.{validation}"


def is_best(history: History, tasks: Mapping[str, Task]) -> bool:
    """Whether the last round is nearly the best, by these tasks' shortfalls.

    Each counts relative to its own mean so far. A round whose error is not finite is never best.
    """
    shortfalls = history.shortfalls(tasks)
    shortfalls = shortfalls[:, ~np.isnan(shortfalls).all(0)]  # without validation labels
    sound = np.asarray(np.isfinite(shortfalls).all(1))
    if not sound[-1]:
        return False
    scores = (shortfalls[sound] / np.maximum(shortfalls[sound].mean(0), 1e-12)).sum(1)
    return bool(scores[-1] <= CLEARLY_BETTER * scores.min())
