"""Training against the plain loop of `plain.py`, side by side.

    python benchmarks/training.py DATA [speed] [accuracy]

`speed`: the same network, augmentation, batch and steps. `accuracy`: the time to reach the
error at which a plain loop on a pretrained ResNet-18 ends, with the recipe that `init` writes.
"""

import contextlib
import math
import sys
import tempfile
import time
from pathlib import Path

import torch
from plain import train_plainly

import manyhead
from manyhead.console import console
from manyhead.data.dataset import open_dataset
from manyhead.evaluation.scores import score
from manyhead.nets.network import Network
from manyhead.pipelines.single.train import SingleTrainer
from manyhead.recipe import read_recipe
from manyhead.training.crops import stack
from manyhead.training.finishing import describe
from manyhead.training.hardware import choose_hardware
from manyhead.training.loader import Loader
from manyhead.training.loop import Loop
from manyhead.training.trainer import CROPS_TO_CHECK_EXPORT, adapt_heads, example_crops
from manyhead.training.validation import validate
from recipes import variant

ATTRIBUTES = ["gender", "smile", "glasses", "pose"]
RESNET = {"name": "resnet18.a1_in1k", "frozen": False}
JOBS = {  # the data, what to leave out, the changes to `init`'s recipe, and the steps
    "points": ("faces/mtfl", ATTRIBUTES, {}, 100),
    "classes": ("birds", ["parts"], {"trunk": RESNET, "input": {"size": [112, 112]}}, 54),
    "per-pixel": (
        "scenes/scenes.csv",
        [],
        {"trunk": {"name": "small", "frozen": False}, "input": {"size": [128, 96]}},
        80,
    ),
}
PLAIN_EPOCHS = 4


def prepared(data, out, ignore, changes):
    with contextlib.redirect_stdout(None):
        written = manyhead.init(data, out / "init.toml", ignore=ignore, overwrite=True)
    recipe, root = read_recipe(variant(written, out / "recipe.toml", **changes))
    decoded = SingleTrainer.decode(recipe, open_dataset(recipe, root), out)
    return SingleTrainer(recipe, decoded, choose_hardware(recipe.training), out / "plain")


def loaders(trainer):
    """For fitting and for validation, on a new network."""
    torch.manual_seed(0)
    recipe, stage, cache = trainer.recipe, trainer.stage, trainer.decoded.cache
    network = Network(stage, recipe.tasks, 3)
    fit, val = (
        Loader(stack(crops, stage, network.tasks), cache, network, recipe.augment, trainer.hardware)
        for crops in (trainer.crops("fit"), trainer.crops("val"))
    )
    adapt_heads(fit)
    return fit, val


def speed(data, out, jobs=JOBS, workers=2):
    for kind, (path, ignore, changes, steps) in jobs.items():
        trainer = prepared(data / path, out, ignore, changes)
        recipe = trainer.recipe
        count, rates = steps * recipe.training.batch, {}
        for name in ("plain", "plain in bf16", "manyhead"):
            fit, val = loaders(trainer)
            network = fit.hardware.place(fit.network) if name == "manyhead" else fit.network
            loop, start = Loop(fit, val, recipe.training.but(epochs=1), count), time.perf_counter()
            if name == "manyhead":
                loop.objective.train()
                for step in range(steps):
                    loop.step(step)
                seconds = time.perf_counter() - start
            else:
                samples = trainer.decoded.dataset.splits["fit"]
                seconds = train_plainly(network, recipe, samples, steps, name != "plain", workers)
            metrics = validate(loop.objective.eval(), val, recipe.training.batch)[2].tolist()
            figures = (
                f"{task.criterion} {value:.3f}"
                for task, value in zip(network.tasks.values(), metrics, strict=True)
            )
            rates[name] = count / seconds
            print(
                f"{kind}, {name}: {rates[name]:.0f} samples/s, {rates[name] / rates['plain']:.1f} "
                f"times; validation {', '.join(figures)}"
            )


def accuracy(data, out, job=JOBS["points"], trunk=RESNET, schedules=(1, 2, 4, 8), workers=2):
    data, ignore = data / job[0], job[1]
    changes = {"trunk": trunk, "tasks": {"landmarks": {"head": "linear"}}}
    trainer = prepared(data, out, ignore, changes)
    (fit, val), recipe, dataset = loaders(trainer), trainer.recipe, trainer.decoded.dataset
    steps = math.ceil(PLAIN_EPOCHS * len(fit.crops) / recipe.training.batch)
    seconds = train_plainly(fit.network, recipe, dataset.splits["fit"], steps, workers=workers)
    trainer.examples[trainer.stage.name] = example_crops(fit, CROPS_TO_CHECK_EXPORT, photos=True)
    trainer.stages[trainer.stage.name] = trainer.stage.but(trunk=recipe.trunk.without_files())
    trainer._save(trainer.stage, fit, val, recipe.training)
    describe(trainer)
    scores = score(manyhead.load(trainer.folder), dataset.scenes(dataset.splits["test"]))
    metric = recipe.tasks["landmarks"].headline
    goal = scores["landmarks"].values()[metric]
    print(f"Plain, {PLAIN_EPOCHS} epochs: {metric} {goal:.2f} after {seconds:.0f} s of steps")
    for epochs in schedules:
        start = time.perf_counter()
        model = manyhead.train(out / "init.toml", out / f"model{epochs}", epochs=epochs)
        taken, tasks = time.perf_counter() - start, manyhead.evaluate(model, data)
        error = tasks["tasks"]["landmarks"]["metrics"][metric]["value"]
        print(
            f"manyhead, {epochs} epochs: {metric} {error:.2f} after {taken:.0f} s, "
            f"{taken / seconds:.0%}, with decoding, export, calibration and report"
        )
        if error <= goal:
            break


if __name__ == "__main__":
    console.quiet = True
    for part in sys.argv[2:] or ("speed", "accuracy"):
        with tempfile.TemporaryDirectory() as scratch:
            {"speed": speed, "accuracy": accuracy}[part](Path(sys.argv[1]), Path(scratch))
