"""The main task with side labels against the main task alone, where labels say more or less.

As `compare`, but for many runs: nothing is exported, and the network itself is scored, on crops.

    python benchmarks/side_tasks.py DATA CASE --steps N [--scarce] [--method NAME]...
"""

import tempfile
import tomllib
from contextlib import closing
from itertools import product
from pathlib import Path

import numpy as np
import typer

from manyhead.data.dataset import open_dataset
from manyhead.evaluation.wording import interval_text
from manyhead.experiments.comparison.variants import alone, main_tasks, variants
from manyhead.experiments.comparison.verdicts import paired
from manyhead.pipelines.single.train import SingleTrainer
from manyhead.recipe import Training, parse_recipe
from manyhead.runtime.manifest import PRIMARY
from manyhead.training.crops import stack
from manyhead.training.hardware import choose_hardware
from manyhead.training.objective import Objective
from manyhead.training.validation import validate
from recipes import SHIPPED, merged

SIDE = {"role": "auxiliary"}
MOBILE = {"name": "mobilenetv4_conv_small.e2400_r224_in1k", "frozen": False, "neck": 32}
COARSE = {
    "input": {"size": [48, 48], "scale": 3},
    "trunk": {"width": 0.4, "neck": 16},
    "training": {"batch": 8},
}
MOST_VALIDATED = 96  # crops in a round
SHUFFLED = "gender"


def shipped(name, **changes):
    document = tomllib.loads((SHIPPED / f"{name}.toml").read_text())
    return merged(document, changes)


def cases():
    """By name: a recipe's tables, and the share of the main labels that counts as scarce."""
    mtfl = shipped(
        "tcdcn",
        input={"size": [44, 44]},
        trunk={"width": 0.5},
        training={"batch": 16, "covariance": 0},
    )
    five, dense = mtfl["tasks"]["landmarks"], shipped("tcdcn68")
    faces = [
        *dense["sources"],
        {"path": "faces/mtfl/training.txt", "rename": {"landmarks": "five"}},
    ]
    points, near = dense["tasks"] | {"five": five | SIDE}, dense["augment"] | {"zoom": [0.9, 1.6]}
    birds = shipped("birds", input={"size": [128, 128]}, trunk=MOBILE, augment={"mirror": False})
    parts = ("back", "beak", "belly", "breast", "crown", "forehead", "nape", "tail", "throat")
    birds["tasks"] = {
        "species": birds["tasks"]["species"] | {"glimpses": []},
        "parts": {"kind": "points", "names": parts} | SIDE,
    }
    return {
        "mtfl": (mtfl, 0.022),
        "random": (mtfl | {"tasks": {"landmarks": five, SHUFFLED: mtfl["tasks"][SHUFFLED]}}, 0.022),
        "300w": (mtfl | {"sources": faces, "tasks": points, "augment": near}, 0.035),
        "scenes": (
            shipped(
                "scenes",
                tasks={"depth": SIDE | {"noise": "laplace"}},
                input={"size": [128, 96]},
                trunk=MOBILE | {"neck_stride": 4},
                augment={"zoom": [1, 1.4], "shift": 0.08},
            ),
            0.06,
        ),
        "birds": (birds | {"training": {"batch": 16, "rate": 0.002}}, 0.25),
        "mr_ct": (shipped("mr_ct", tasks={"tissue": SIDE}, **COARSE), 0.02),
    }


class Unexported(SingleTrainer):
    """Its recipe's epochs are steps. With `shuffles`, one side task's labels are a coin's."""

    shuffles = False

    def crops(self, split):
        crops = super().crops(split)
        if not (self.shuffles and SHUFFLED in self.tasks):
            return crops
        coins = np.random.default_rng(len(crops)).integers(2, size=(len(crops), 1))
        pairs = zip(crops, coins, strict=True)
        return [crop._replace(labels=crop.labels | {SHUFFLED: coin}) for crop, coin in pairs]

    def most_validated(self, stage):
        return MOST_VALIDATED

    def fit(self, stage, loader, validation, settings):
        epochs = settings.epochs * settings.batch / len(loader.crops)
        super().fit(stage, loader, validation, settings.but(epochs=epochs))

    def scores(self, split):
        network = self.networks[PRIMARY]
        crops = stack(self.crops(split), network.stage, self.tasks)
        objective = Objective(network, Training(), self.hardware).to(self.hardware.device).eval()
        metrics = validate(objective, self.loader(crops, network, self.recipe.augment), 32)[2]
        return dict(zip(network.tasks, metrics.tolist(), strict=True))


def measure(recipe, data, split, seeds, methods, shuffles=False):
    """Prints each method's change from the main task alone, in percent of that one's mean."""
    (task,), hardware, found = main_tasks(recipe), choose_hardware(recipe.training), {}
    with tempfile.TemporaryDirectory() as scratch:
        splits = list(dict.fromkeys(["fit", "val", split]))
        decoded = Unexported.decode(recipe, open_dataset(recipe, data), Path(scratch), splits)
        with closing(decoded.cache):
            for seed, (name, own) in product(seeds, variants(recipe, methods, False).items()):
                work = Path(tempfile.mkdtemp(dir=scratch))
                trainer = Unexported(
                    own.with_training(seed=seed), decoded, hardware, work, None, False
                )
                trainer.shuffles = shuffles
                trainer.train_stages()
                found.setdefault(name, []).append(score := trainer.scores(split)[task])
                history = trainer.histories[PRIMARY]
                losses = dict(zip(history.tasks, history.validation[history.chosen], strict=True))
                listed = ", ".join(f"{one} {loss:.3f}" for one, loss in losses.items())
                print(f"{name}, seed {seed}: {score:.4f}. Validation losses: {listed}", flush=True)
    baseline = np.array(found.pop(alone(task)))
    for name, scores in found.items():
        change = paired(*(100 * np.divide(own, baseline.mean()) for own in (scores, baseline)))
        print(
            f"{name}: {np.mean(scores):.4f} against {baseline.mean():.4f} alone, "
            f"{change['value']:+.1f}% {interval_text(change)}"
        )


def main(
    data: Path,
    case: str,
    steps: int = 3000,
    scarce: bool = False,
    split: str = "test",
    seed: list[int] = (0, 1, 2),
    method: list[str] = ("guided",),
):
    document, share = cases()[case]
    recipe = parse_recipe(document, case).with_training(epochs=steps)
    (task,) = main_tasks(recipe)
    kept = {task: recipe.tasks[task].but(share=share if scarce else 1)}
    measure(recipe.with_tasks(recipe.tasks | kept), data, split, seed, method, case == "random")


if __name__ == "__main__":
    typer.run(main)
