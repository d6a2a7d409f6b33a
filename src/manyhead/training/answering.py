"""Models that answer while they are still in training, and how well they do on validation data."""

import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from typing import Any

import numpy as np
import torch
from torch import nn

from manyhead.evaluation.scores import Tallies
from manyhead.nets.network import Network
from manyhead.registry import part_of
from manyhead.report.teaching import Trial
from manyhead.runtime.graph import Graph
from manyhead.runtime.manifest import PRIMARY
from manyhead.runtime.predictor import Options, Pair, Predictor
from manyhead.tasks import OBJECTS, Calibration
from manyhead.training.finishing import manifest_of
from manyhead.training.live import Committee, LiveGraph, Member
from manyhead.training.trainer import Trainer

BYTES_PER_WEIGHT = 4


def predictor_of(trainer: Trainer[Any], members: Sequence[Member] = ()) -> Predictor[Any]:
    """With `members`, their mean takes the place of its primary stage."""
    graphs: dict[str, Graph] = {
        name: LiveGraph(network, trainer.hardware) for name, network in trainer.networks.items()
    }
    if members:
        graphs[PRIMARY] = Committee(members, trainer.recipe.augment)
    manifest = manifest_of(trainer)
    kind: type[Predictor[Any]] = part_of(manifest.pipeline, "predict").PREDICTOR
    predictor = kind(trainer.folder, manifest, Options(threads=1, graphs=graphs))
    predictor.calibration = {name: Calibration() for name in manifest.tasks}
    return predictor


def tried(
    name: str, trainer: Trainer[Any], members: Sequence[Member] = ()
) -> tuple[Predictor[Any], Trial]:
    """Its predictor, with thresholds for any objects, and its figures, in all processes."""
    predictor = predictor_of(trainer, members)
    networks = [one.graph.network for one in members] or [trainer.networks[PRIMARY]]
    others = [network for stage, network in trainer.networks.items() if stage != PRIMARY]
    own = [_validated(predictor, trainer)] if trainer.hardware.rank == 0 else []
    ((predictor.calibration, metrics, seconds),) = trainer.hardware.gathered(own)
    weights = sum(_weights_in_use(one, trainer.recipe.input.depth) for one in networks + others)
    trunks = " + ".join(network.stage.trunk.name.partition(".")[0] for network in networks)
    return predictor, Trial(name, trunks, metrics, BYTES_PER_WEIGHT * weights / 1e6, 1e3 * seconds)


@torch.no_grad()
def _weights_in_use(network: Network, channels: int) -> int:
    """A trunk that is cut short still holds its later stages, which no graph has."""
    used: set[nn.Module] = set()
    with ExitStack() as hooks:
        for module in network.trunk.modules():
            hooks.enter_context(module.register_forward_pre_hook(lambda own, _: used.add(own)))
        blank = next(network.parameters()).new_zeros(1, channels, *network.stage.size[::-1])
        network.trunk.eval().features(blank)
    idle = (module for module in network.trunk.modules() if module not in used)
    unused = sum(one.numel() for module in idle for one in module.parameters(recurse=False))
    return sum(one.numel() for one in network.parameters()) - unused


def _validated(
    predictor: Predictor[Any], trainer: Trainer[Any]
) -> tuple[dict[str, Calibration], dict[str, float], float]:
    """The calibration, the main tasks' criteria, and the median seconds for an image."""
    dataset, calibration, seconds = trainer.decoded.dataset, dict(predictor.calibration), []
    tasks = {name: task for name, task in predictor.manifest.tasks.items() if task.answer}

    def pairs() -> Iterator[Pair]:
        for scene in dataset.scenes(dataset.splits["val"], "Validating"):
            spent, own = 0.0, predictor.pairs(scene, calibration)
            while True:
                started, pair = time.perf_counter(), next(own, None)
                spent += time.perf_counter() - started
                if pair is None:
                    break
                yield pair
            seconds.append(spent)

    if OBJECTS in tasks:
        found = (pair for pair in pairs() if pair.name == OBJECTS and pair.estimate is not None)
        evidence = [tasks[OBJECTS].evidence(pair.estimate, pair.truth) for pair in found]
        calibration[OBJECTS] = tasks[OBJECTS].tune([rows for rows in evidence if len(rows)])
    tallies = Tallies(tasks, calibration)
    for pair in pairs():
        tallies.add(pair)
    metrics = {
        name: float(scores.metrics().get(scores.task.criterion, [np.nan])[0])
        for name, scores in tallies.scores().items()
        if scores.task.role == "main"
    }
    return calibration, metrics, float(np.median(seconds))
