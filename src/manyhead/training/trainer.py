"""What a pipeline provides for training, and the training of one stage, which all of them share."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
import safetensors.torch
import torch
from torch.utils.flop_counter import FlopCounterMode

from manyhead.console import note, phase
from manyhead.data.dataset import Dataset
from manyhead.data.scenes import Scene
from manyhead.errors import InputError
from manyhead.geometry import Array
from manyhead.nets.distance import Distance
from manyhead.nets.network import Network
from manyhead.nets.trunks import build_trunk
from manyhead.recipe import Augment, Recipe, Training
from manyhead.registry import part_of
from manyhead.report.history import History
from manyhead.runtime.graph import Graph
from manyhead.runtime.manifest import PRIMARY, Manifest, Stage, member, read_manifest
from manyhead.runtime.model import Model
from manyhead.settings import fingerprint
from manyhead.tasks import Task
from manyhead.training.checkpoint import Checkpoint, save_tensors
from manyhead.training.crops import Crop, Crops, stack
from manyhead.training.decoded import DecodedDataset
from manyhead.training.export import export
from manyhead.training.hardware import Hardware
from manyhead.training.lessons import LessonLoader
from manyhead.training.live import LiveGraph
from manyhead.training.loader import CachedLoader, Loader, Order
from manyhead.training.loop import Loop
from manyhead.training.measuring import fit_distance

MOST_VALIDATION_CROPS = 1500
LABELS_TO_ADAPT_TO = 1024
PLANES_TO_ADAPT_TO = 64
OPERATIONS_PER_PIXEL = 12_000  # as slow as loading, normalising and scoring it
CROPS_TO_CHECK_EXPORT = 3
CROPS_TO_QUANTISE_BY, PIXELS_TO_QUANTISE_BY = 256, 8_000_000  # at most


@dataclass
class Trainer[OwnRecipe: Recipe](ABC):
    """One model in the making. `work` holds its checkpoints and its unfinished folder."""

    recipe: OwnRecipe
    decoded: DecodedDataset
    hardware: Hardware
    work: Path
    start: Path | None = None
    exports: bool = True
    stages: dict[str, Stage] = field(default_factory=dict)
    histories: dict[str, History] = field(default_factory=dict)
    examples: dict[str, Array] = field(default_factory=dict)
    """Crops that each stage was trained on."""
    networks: dict[str, Network] = field(default_factory=dict)
    role: str = ""
    """If it is one of several that a run trains: which. It then saves nothing until `choose`."""
    earlier: dict[str, Network] = field(default_factory=dict)
    """By stage: the networks to go on from."""
    teacher: Network | None = None
    """Whose features the primary stage is to imitate."""
    work_after: float = 0
    """Of those that the run trains next, as a multiple of its own."""
    _waiting: list[Callable[[], None]] = field(default_factory=list)

    manifest_type: ClassVar[type[Manifest]]
    caches_features: ClassVar[bool] = True
    """Whether frozen layers run once on a few views of each crop."""
    answers_for_crops: ClassVar[bool] = True
    """Whether the primary stage has one answer for a crop, so that several can be averaged."""

    @classmethod
    @abstractmethod
    def octaves(cls, recipe: OwnRecipe, scene: Scene) -> range:
        """The halvings of a scene that some region of some stage can fall on."""

    @abstractmethod
    def train_stages(self) -> None:
        """Call `train` for each stage."""

    @property
    def works(self) -> list[float]:
        """Roughly how much work each call of `train` is, in any unit, to tell the time left."""
        return [1.0]

    def manifest_settings(self) -> dict[str, Any]:
        """What the pipeline's own manifest says beyond the shared one."""
        return {}

    def tune(self, model: Model) -> None:  # noqa: B027 - most have nothing to set
        """Set on the validation data what the exported stages are run with, before calibration."""

    def conclude(self) -> None:  # noqa: B027 - most have nothing to do
        """Make any last change to the folder, after calibration."""

    def once_chosen(self, job: Callable[[], None]) -> None:
        """Do now or later what only the model that is kept needs."""
        if self.role:
            self._waiting.append(job)
        else:
            job()

    def choose(self) -> None:
        """Make it the model that is kept."""
        while self._waiting:
            self._waiting.pop(0)()

    def graph(self, name: str) -> Graph | None:
        """Of a stage that has been trained, unless nothing is to be run."""
        if self.role:
            return LiveGraph(self.networks[name], self.hardware)
        return Graph(self.folder / f"{name}.onnx", self.stages[name]) if self.exports else None

    @classmethod
    def network(cls, stage: Stage, tasks: dict[str, Task], channels: int) -> Network:
        return Network(stage, tasks, channels)

    def loader(self, crops: Crops, network: Network, augment: Augment) -> Loader:
        return Loader(crops, self.decoded.cache, network, augment, self.hardware)

    @classmethod
    def decode(
        cls,
        recipe: OwnRecipe,
        dataset: Dataset,
        folder: Path,
        splits: Sequence[str] = ("fit", "val"),
    ) -> DecodedDataset:
        return DecodedDataset(dataset, folder, partial(cls.octaves, recipe), splits)

    @property
    def folder(self) -> Path:
        """Each process has its own, since a later stage may need an earlier one's graph."""
        return self.work / f"model-{self.hardware.rank}"

    @property
    def tasks(self) -> dict[str, Task]:
        return self.manifest_type.with_helpers(self.recipe.tasks)

    def primary_stage(self, context: float = 1) -> Stage:
        return primary_stage(self.recipe, context)

    def train(
        self,
        stage: Stage,
        fit: Iterable[Crop],
        val: Iterable[Crop],
        augment: Augment,
        settings: Training,
        parent: Network | None = None,
        only: Collection[str] = (),
    ) -> tuple[Loader, Loader]:
        """Train one stage to its end and export it. An epoch is one draw for each crop.

        It starts from `parent`, or else from the recipe's `start`. With `only`, just those
        tasks' heads learn.
        """
        torch.manual_seed(settings.seed)
        earlier = None if parent else self.earlier.get(stage.name)
        parent = parent or earlier
        parent = parent or (load_network(self.start, stage.name) if self.start else None)
        network = self._new_network(_without_files(stage) if parent else stage, only)
        loader, validation = self._loaders(network, fit, val, augment)
        adapt_heads(loader)
        if parent:
            network.inherit(parent)
        if earlier:  # it learns on as it did
            network.trunk.pretrained = earlier.trunk.pretrained
        count = min(CROPS_TO_QUANTISE_BY, 1 + PIXELS_TO_QUANTISE_BY // math.prod(stage.size))
        count = count if self.recipe.int8 else CROPS_TO_CHECK_EXPORT
        self.examples[stage.name] = example_crops(
            loader, count, self.recipe.input.scaling == "photo"
        )
        if self.teacher and self.recipe.teacher and stage.name == PRIMARY and not only:
            loader = LessonLoader(loader, self.teacher, self.recipe.teacher.lessons, settings.seed)
        elif network.trunk.has_front and self.caches_features and not self.recipe.has_lessons:
            loader = self.cached(loader, settings.views, settings.seed)
            validation = self.cached(validation, 1, 0) if len(validation.crops) else validation
        self.fit(stage, loader, validation, settings)
        self.stages[stage.name], self.networks[stage.name] = _without_files(stage), network
        self.once_chosen(partial(self._save, stage, loader, validation, settings))
        return loader, validation

    def _new_network(self, stage: Stage, only: Collection[str]) -> Network:
        with phase(f"Loading {stage.trunk.name}"):
            network = self.hardware.place(self.network(stage, self.tasks, self.recipe.input.depth))
        if only:
            network.freeze_all_but(only)
        return network

    def _loaders(
        self, network: Network, fit: Iterable[Crop], val: Iterable[Crop], augment: Augment
    ) -> tuple[Loader, Loader]:
        stage, held_out = network.stage, list(val)
        held_out = held_out[:: 1 + len(held_out) // self.most_validated(stage)]
        loader, validation = (
            self.loader(stack(crops, stage, self.tasks, guesses), network, augment)
            for crops, guesses in ((fit, self.decoded.guesses), (held_out, None))
        )
        if not loader.frequencies.any():
            raise InputError(f"no labels are left to train {', '.join(stage.tasks)} on")
        return loader, validation

    def most_validated(self, stage: Stage) -> int:
        """How many crops a round of validation may take."""
        return MOST_VALIDATION_CROPS

    def operations(self, stage: Stage) -> float:
        """For one crop: those of the stage's trunk, and as many as its other work is worth."""
        with torch.random.fork_rng([]), torch.no_grad():
            trunk = build_trunk(stage.trunk.without_files(), self.recipe.input.depth, stage.size)
            with FlopCounterMode(display=False) as counter:
                trunk.eval().features(torch.zeros(1, self.recipe.input.depth, *stage.size[::-1]))
        return float(counter.get_total_flops() + OPERATIONS_PER_PIXEL * math.prod(stage.size))

    def cached(self, loader: Loader, views: int, seed: int) -> Loader:
        return CachedLoader(loader, views, seed)

    def fit(self, stage: Stage, loader: Loader, validation: Loader, settings: Training) -> None:
        network, crops = loader.network, len(loader.crops)
        if loader.crops.taught and self.recipe.teacher:
            crops -= loader.crops.taught.unlabelled
            loader.taught_rows = self.recipe.teacher.rows
        name = f"{stage.name}-heads" if stage.name in self.histories else stage.name
        loop = Loop(loader, validation, settings, crops)
        done, works = len(self.histories), self.works
        loop.title = f"Stage {done + 1} of {len(works)} ({name})" if len(works) > 1 else "Training"
        loop.title += f" of the {self.role}" if self.role else ""
        loop.work_after = (sum(works[done + 1 :]) + self.work_after * sum(works)) / works[done]
        if self.hardware.rank == 0:
            size = sum(weight.numel() for weight in network.parameters())
            note(
                f"{loop.title} for {', '.join(stage.tasks[:6])}: {stage.trunk.name}, {size:,} "
                f"weights, {loop.steps:,} steps of {settings.batch} on {self.hardware}"
            )
        decisive = (stage, loader.settings, settings, self.recipe.input, *network.tasks.values())
        teaching = [self.recipe] if self.role else []  # it rests on all that was trained before
        identity = fingerprint(*decisive, *teaching, self.decoded.checksum, crops)
        path = self.work / "-".join([*self.role.split(), f"{name}.checkpoint"])
        self.histories[name] = loop.run(Checkpoint(path, identity))

    def _save(self, stage: Stage, loader: Loader, validation: Loader, settings: Training) -> None:
        network = loader.network
        weights = network.state_dict()
        if self.recipe.int8:  # such a model is meant to be small
            weights = {key: v.half() if v.dim() > 1 else v for key, v in weights.items()}
        save_tensors(weights, self.folder / f"{stage.name}.safetensors")
        if self.exports:
            pixels = self.examples[stage.name][:CROPS_TO_CHECK_EXPORT]
            with phase(f"Exporting {stage.name}"):
                path, samples = self.folder / f"{stage.name}.onnx", self.recipe.uncertainty.samples
                export(
                    network,
                    pixels,
                    samples,
                    path,
                    self.distance(stage, loader, validation, settings),
                )

    def distance(
        self, stage: Stage, loader: Loader, validation: Loader, settings: Training
    ) -> Distance | None:
        """By which the stage's graph tells unfamiliar inputs."""
        if stage.name != PRIMARY:
            return None
        return fit_distance(loader, validation, settings, self.recipe.uncertainty.samples)


def primary_stage(recipe: Recipe, context: float = 1) -> Stage:
    return Stage(
        name=PRIMARY,
        view=recipe.input.view,
        size=recipe.input.size,
        context=context,
        tasks=tuple(recipe.tasks),
        trunk=recipe.trunk,
    )


def trainer_for(pipeline: str) -> type[Trainer[Any]]:
    trainer: type[Trainer[Any]] = part_of(pipeline, "train").TRAINER
    return trainer


def _without_files(stage: Stage) -> Stage:
    return stage.but(trunk=stage.trunk.without_files())


def load_network(folder: Path, name: str = PRIMARY) -> Network | None:
    """A model folder's trained stage, if it has one of this name."""
    manifest = read_manifest(folder)
    tasks, channels = manifest.with_helpers(manifest.tasks), manifest.input.depth
    for stage in (_without_files(stage) for stage in manifest.stages if stage.name == name):
        network = trainer_for(manifest.pipeline).network(stage, tasks, channels)
        network.load_state_dict(safetensors.torch.load_file(member(folder, f"{name}.safetensors")))
        return network.eval()
    return None


@torch.no_grad()
def adapt_heads(loader: Loader) -> None:
    dense = any(task.dense for task in loader.network.tasks.values())
    indices = Order(loader.frequencies, PLANES_TO_ADAPT_TO if dense else LABELS_TO_ADAPT_TO, 0)[0]
    changes = loader.changes(indices, np.random.default_rng(0))
    loader.network.adapt(loader.targets(indices, changes))


def example_crops(loader: Loader, count: int, photos: bool) -> Array:
    """Crops as the exported graph takes them."""
    indices = Order(loader.frequencies, count, 0)[0]
    pixels = loader.pixels(indices, loader.changes(indices, None)).permute(0, 2, 3, 1).cpu().numpy()
    return np.asarray((pixels * 255).round().astype(np.uint8) if photos else pixels)
