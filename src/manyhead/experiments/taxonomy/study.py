"""The data and the encoders of a map. Whatever was computed before is read from its folder."""

import shutil
from collections.abc import Iterable
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

import safetensors.torch
import torch
from torch import Tensor

from manyhead.data.dataset import Dataset
from manyhead.data.pretext import PRETEXT_TASKS, changes_image
from manyhead.errors import InputError, suggestion
from manyhead.experiments.taxonomy.readouts import Maps, principal_channels, standardised
from manyhead.files import local_folder, move_folder
from manyhead.nets.network import Network
from manyhead.nets.trunks import build_trunk
from manyhead.nets.trunks.joined import FINE_STRIDE
from manyhead.paths import locate
from manyhead.pipelines.single.settings import SingleRecipe
from manyhead.pipelines.single.train import SingleTrainer
from manyhead.recipe import Augment, Member, Recipe, Trunk
from manyhead.runtime.manifest import MANIFEST, Stage, member, model_folder, read_manifest
from manyhead.settings import fingerprint
from manyhead.tasks import Category
from manyhead.training.checkpoint import save_tensors
from manyhead.training.crops import Crop, plain_crops, stack
from manyhead.training.decoded import DecodedDataset
from manyhead.training.finishing import describe
from manyhead.training.hardware import choose_hardware
from manyhead.training.loader import Loader

UNTOUCHED = "untouched"
MOST_JUDGED = 500
FINE_CHANNELS = 64  # that are kept of a source's fine map, which has four times the cells


def unlit(augment: Augment) -> Augment:
    """Only the changes of geometry, since a made label holds for the image's own light."""
    return augment.but(light=0, shade=0, colour=0, blur=0, erase=0)


def with_built_in_tasks(recipe: Recipe) -> Recipe:
    tasks, settings = dict(recipe.tasks), recipe.map
    for name in settings.built_in:
        if name not in PRETEXT_TASKS:
            raise InputError(
                f"map.built_in: no task {name!r}; {suggestion(name, list(PRETEXT_TASKS))}"
            )
        if name in tasks:
            raise InputError(f"map.built_in: the recipe has its own task {name!r}")
        depth = settings.depth if PRETEXT_TASKS[name].needs_depth else None
        tasks[name] = PRETEXT_TASKS[name].task.but(made=name, made_from=depth)  # type: ignore[assignment]
    if not isinstance(recipe, SingleRecipe) or recipe.input.view != "whole":
        raise InputError("map works on whole images or crops, not on tiles or objects to find")
    for name in (*tasks, *settings.trunks, *settings.models):
        if "+" in name or name == UNTOUCHED or not name[:1].isalnum():
            raise InputError(f"{name!r} cannot stand in affinities.csv; give it a plainer name")
    if any(getattr(task, "head", None) == "discs" for task in tasks.values()):
        raise InputError("map: a readout has no pixels for head = 'discs'; use another head")
    for name in (*settings.source_only, *settings.target_only):
        if name not in tasks:
            raise InputError(f"map: no task {name!r}; {suggestion(name, list(tasks))}")
    plain = {name: task.but(role="main", by=None) for name, task in tasks.items()}
    plain |= {n: task.but(glimpses=()) for n, task in plain.items() if isinstance(task, Category)}
    return recipe.but(input=recipe.input.but(average_mirrored=False)).with_tasks(plain)


class Study:
    def __init__(self, recipe: Recipe, dataset: Dataset, recipe_folder: Path, out: Path) -> None:
        self.recipe, self.dataset, self.out = recipe, dataset, out
        self.local = local_folder(out)  # features and readouts' answers show the user's images
        self.hardware = choose_hardware(recipe.training, together=False)
        self._decoded: dict[str | None, DecodedDataset] = {}
        self._recipe_folder = recipe_folder
        self.targets = [name for name in recipe.tasks if name not in recipe.map.source_only]

    def close(self) -> None:
        for decoded in self._decoded.values():
            decoded.cache.close()

    def decoded(self, task: str) -> DecodedDataset:
        """Tasks that change the image each need a copy of the data. The others share one."""
        key = task if changes_image(self.recipe.tasks[task]) else None
        if key not in self._decoded:
            tasks = {
                name: one
                for name, one in self.recipe.tasks.items()
                if name == key or (key is None and not changes_image(one))
            }
            splits = dict(self.dataset.splits)
            # Transfers are ranked on one set, and reported on another.
            if splits["test"]:
                splits["val"] = splits["val"] + splits["calibration"]
            splits["test"], splits["calibration"] = splits["test"] or splits["calibration"], []
            splits |= {
                name: splits[name][:: 1 + len(splits[name]) // MOST_JUDGED]
                for name in ("val", "test")
            }
            dataset = replace(self.dataset, tasks=tasks, splits=splits)
            self._decoded[key] = SingleTrainer[Any].decode(
                self.recipe, dataset, self.local, ("fit", "val", "test")
            )
        return self._decoded[key]

    def task_recipe(self, task: str) -> Recipe:
        """One task, under a neck that reads as much of the encoder as a readout does."""
        recipe = self.recipe
        augment = unlit(recipe.augment) if recipe.tasks[task].made else recipe.augment
        if recipe.tasks[task].made == "jigsaw":
            augment = augment.but(mirror=False)
        trunk = recipe.trunk.but(
            skips=True, context=True, neck_stride=FINE_STRIDE, frozen=False, dropout=0, branches=0
        )
        return recipe.but(tasks={task: recipe.tasks[task]}, trunk=trunk, augment=augment)

    def identity(self, task: str) -> str:
        recipe, decoded = self.task_recipe(task), self.decoded(task)
        parts = (recipe.tasks[task], recipe.input, recipe.trunk, recipe.augment, recipe.training)
        return fingerprint(*parts, decoded.checksums[None], decoded.checksums[task])

    def stage(self, task: str) -> Stage:
        return SingleTrainer[Any](
            self.task_recipe(task), self.decoded(task), self.hardware, self.out
        ).stage

    def crops(self, task: str, split: str) -> list[Crop]:
        """The task's labelled samples. `few` is the part of `fit` that readouts learn from."""
        images = self.decoded(task).splits["fit" if split == "few" else split]
        rows = plain_crops(
            images, self.stage(task), {task: self.recipe.tasks[task]}, split == "fit"
        )
        crops = [crop for crop in rows if crop.labels]
        if not crops:
            raise InputError(f"{task}: has no labelled samples in the {split} part of the data")
        if split == "few" and len(crops) > (wanted := self.recipe.map.labels):
            return [crops[index * len(crops) // wanted] for index in range(wanted)]
        return crops

    def loader(self, task: str, network: Network, *splits: str) -> Loader:
        crops = stack(
            (i for split in splits for i in self.crops(task, split)), network.stage, network.tasks
        )
        augment = unlit(self.task_recipe(task).augment)  # so that all targets share their views
        return Loader(crops, self.decoded(task).cache, network, augment, self.hardware)

    def encoder_folder(self, task: str, few: bool = False) -> Path:
        name = f"scratch-{self.recipe.map.labels}" if few else "full"
        return self.out / "encoders" / f"{self.identity(task)}-{name}"

    def train_encoder(self, task: str, few: bool = False) -> None:
        """On all its labels; or, as the baseline of gain, on the few that readouts get."""
        folder, recipe = self.encoder_folder(task, few), self.task_recipe(task)
        settings = recipe.training
        if few:
            recipe = recipe.but(trunk=recipe.trunk.but(pretrained=False, file=None))
            settings = settings.but(epochs=recipe.map.epochs)
        trainer = SingleTrainer[Any](
            recipe, self.decoded(task), self.hardware, folder.with_suffix(".partial"), exports=False
        )
        fit = self.crops(task, "few" if few else "fit")
        trainer.train(self.stage(task), fit, [], recipe.augment, settings)
        describe(trainer)
        move_folder(trainer.folder, folder)
        shutil.rmtree(trainer.work)

    def encoder_jobs(self) -> dict[Path, tuple[str, bool]]:
        wanted = [(task, False) for task in self.recipe.tasks] + [(t, True) for t in self.targets]
        return {self.encoder_folder(*job) / MANIFEST: job for job in wanted}

    @cached_property
    def sources(self) -> dict[str, Member]:
        recipe = self.recipe
        tasks = [name for name in recipe.tasks if name not in recipe.map.target_only]
        folders = {name: self.encoder_folder(name) for name in tasks}
        for name, path in recipe.map.models.items():
            folders[name] = model_folder(
                path if path == "faces" else locate(self._recipe_folder, path)
            )
        sources = {}
        for name, folder in folders.items():
            stage = read_manifest(folder).primary
            weights = str(member(folder, f"{stage.name}.safetensors").resolve())
            sources[name] = Member(trunk=stage.trunk, size=stage.size, weights=weights, finer=True)
        trunks = {UNTOUCHED: recipe.trunk} | {name: Trunk(name=name) for name in recipe.map.trunks}
        return sources | {
            name: Member(trunk=t, size=recipe.input.size, finer=True) for name, t in trunks.items()
        }

    def source_identity(self, source: str) -> str:
        one = self.sources[source]
        if source in self.recipe.tasks:
            return self.identity(source)
        written = Path(one.weights).stat().st_mtime_ns if one.weights else self.recipe.training.seed
        return fingerprint(one, written)

    @property
    def needs(self) -> dict[str, str | None]:
        """For each source without labels of its own: the task that it is made from, if any."""
        tasks = self.recipe.tasks
        return {
            name: tasks[name].made_from if name in tasks else None
            for name in self.sources
            if name not in tasks or tasks[name].made
        }

    @torch.no_grad()
    def features(self, source: str, batches: Iterable[Tensor], images: str, few: int) -> Maps:
        """For batches of pixels, which `images` identifies. The first `few` set the scales."""
        name = fingerprint(self.source_identity(source), images, few)
        if not (path := self.local / "features" / f"{name}.safetensors").exists():
            torch.manual_seed(self.recipe.training.seed)
            joined = Trunk(name="joined", members=(self.sources[source],))
            trunk = build_trunk(joined, self.recipe.input.depth, self.recipe.input.size)
            self.hardware.place(trunk)
            maps = []
            for pixels in batches:
                with self.hardware.autocast():
                    maps.append([one.half().cpu() for one in trunk.features(pixels)[:2]])
            fine, last = map(torch.cat, zip(*maps, strict=True))
            kept = {"fine": principal_channels(fine, few, FINE_CHANNELS), "last": last}
            save_tensors({key: standardised(one, few) for key, one in kept.items()}, path)
        saved = safetensors.torch.load_file(path)
        return saved["fine"], saved["last"]
