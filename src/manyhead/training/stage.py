"""Training and exporting the stages of one model."""

import hashlib
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import safetensors.torch
import torch

from manyhead.console import note
from manyhead.errors import InputError
from manyhead.geometry import Array
from manyhead.inference.manifest import Stage, member, read_manifest
from manyhead.nets.network import Network
from manyhead.recipe import Augment, Recipe, Training
from manyhead.report.history import History
from manyhead.training.checkpoint import Checkpoint, save_tensors
from manyhead.training.export import export
from manyhead.training.feed import Feed, FrozenFeed, Order
from manyhead.training.hardware import Hardware
from manyhead.training.items import Item, stack
from manyhead.training.loop import Loop
from manyhead.training.store import Store

MOST_VALIDATION_ITEMS = 1500
LABELS_TO_ADAPT_TO = 1024


def load_network(folder: Path, name: str) -> Network | None:
    """A model folder's trained stage, if it has one of this name."""
    manifest = read_manifest(folder)
    for stage in (stage for stage in manifest.stages if stage.name == name):
        trunk = stage.trunk.but(pretrained=False, file=None)
        network = Network(stage.but(trunk=trunk), manifest.tasks, manifest.input.depth)
        network.load_state_dict(safetensors.torch.load_file(member(folder, f"{name}.safetensors")))
        return network.eval()
    return None


@dataclass
class Run:
    """One model in the making. `work` holds its checkpoints and its unfinished folder."""

    recipe: Recipe
    store: Store
    hardware: Hardware
    work: Path
    start: Path | None = None
    stages: list[Stage] = field(default_factory=list)
    histories: dict[str, History] = field(default_factory=dict)

    @property
    def folder(self) -> Path:
        """Each process has its own, since a later stage may need an earlier one's graph."""
        return self.work / f"model-{self.hardware.rank}"

    def train(
        self,
        stage: Stage,
        fit: Iterable[Item],
        val: Iterable[Item],
        augment: Augment,
        settings: Training,
    ) -> Network:
        """Train one stage to its end and export it. An epoch is one draw for each item."""
        torch.manual_seed(settings.seed)
        parent = load_network(self.start, stage.name) if self.start else None
        trunk = stage.trunk.but(pretrained=False, file=None) if parent else stage.trunk
        network = Network(stage.but(trunk=trunk), self.recipe.tasks, self.recipe.input.depth)
        network.to(self.hardware.device, memory_format=torch.channels_last).eval()
        held_out = list(val)
        held_out = held_out[:: 1 + len(held_out) // MOST_VALIDATION_ITEMS]
        feed, validation = (
            Feed(
                stack(rows, stage, network.tasks), self.store.cache, network, augment, self.hardware
            )
            for rows in (fit, held_out)
        )
        if not feed.items.weights.any():
            raise InputError(f"no labels are left to train {', '.join(stage.tasks)} on")
        _adapt_heads(feed)
        if parent:
            network.inherit(parent)
        examples = _examples(
            feed, 256 if self.recipe.int8 else 3, self.recipe.input.scaling == "photo"
        )
        if network.trunk.has_front and not any(t.motion == "boxes" for t in network.tasks.values()):
            feed = FrozenFeed(feed, settings.views, settings.seed)
            validation = FrozenFeed(validation, 1, 0) if held_out else validation
        decisive = (stage, augment, settings, self.recipe.input, *network.tasks.values())
        described = " ".join(part.model_dump_json(exclude_defaults=True) for part in decisive)
        described += f" {self.store.checksum} {len(feed.items)}"
        checkpoint = Checkpoint(
            self.work / f"{stage.name}.checkpoint", hashlib.sha256(described.encode()).hexdigest()
        )
        loop = Loop(feed, validation, settings, len(feed.items))
        if self.hardware.rank == 0:
            size = sum(weight.numel() for weight in network.parameters())
            note(
                f"Training {stage.name}: {stage.trunk.name}, {size:,} weights, "
                f"{loop.steps:,} steps of {settings.batch} on {self.hardware}"
            )
        self.histories[stage.name] = loop.run(checkpoint)
        self.stages.append(stage.but(trunk=stage.trunk.but(file=None)))
        self.folder.mkdir(parents=True, exist_ok=True)
        save_tensors(network.state_dict(), self.folder / f"{stage.name}.safetensors")
        export(
            network, examples, self.recipe.uncertainty.samples, self.folder / f"{stage.name}.onnx"
        )
        return network


@torch.no_grad()
def _adapt_heads(feed: Feed) -> None:
    dense = any(task.dense for task in feed.network.tasks.values())
    indices = Order(feed.items.weights, LABELS_TO_ADAPT_TO // (16 if dense else 1), 0)[0]
    targets = feed.targets(indices, feed.changes(indices, np.random.default_rng(0)))
    for head, labels in zip(feed.network.heads, targets, strict=True):
        head.adapt(labels)


def _examples(feed: Feed, count: int, photos: bool) -> Array:
    """Crops as the exported graph takes them."""
    indices = Order(feed.items.weights, count, 0)[0]
    pixels = feed.pixels(indices, feed.changes(indices, None)).permute(0, 2, 3, 1).cpu().numpy()
    return np.asarray((pixels * 255).round().astype(np.uint8) if photos else pixels)
