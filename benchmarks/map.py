"""How far the map of `recipes/taskonomy.toml` can be trusted, and what its cache saves.

    python benchmarks/map.py DATA OUT

Maps that OUT already holds are not computed again.
"""

import json
import sys
import tempfile
import time
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from scipy import stats

import manyhead
from manyhead.data.dataset import open_dataset
from manyhead.experiments.taxonomy import readouts
from manyhead.experiments.taxonomy.study import UNTOUCHED, Study
from manyhead.experiments.taxonomy.transfers import Target
from manyhead.nets.trunks import build_trunk
from manyhead.recipe import Trunk, read_recipe
from manyhead.training.loop import Loop
from recipes import variant

ADDED = "normals"


def mapped(name, data, out, recipe="taskonomy", **changes):
    """The map's summary, and the seconds that it took."""
    path, start = variant(recipe, out / f"{name}.toml", **changes), time.perf_counter()
    manyhead.map(path, out / name, data=data)
    return json.loads((out / name / "map.json").read_text()), time.perf_counter() - start


def first_order(summary):
    rows = {}
    for row in summary["transfers"]:
        if row["sources"][1:] == [] and row["sources"] != [row["target"]]:
            rows.setdefault(row["target"], {})[row["sources"][0]] = row
    return rows


def agreement(title, first, second):
    first, second = first_order(first), first_order(second)
    correlations = {
        target: stats.spearmanr(
            *([one[target][source]["affinity"] for source in own] for one in (first, second))
        ).statistic
        for target, own in first.items()
    }
    listed = ", ".join(f"{target} {value:.2f}" for target, value in correlations.items())
    print(f"{title}: mean rank correlation {np.mean(list(correlations.values())):.2f} ({listed})")


def ranking(summary, target):
    rows = sorted(first_order(summary)[target].items(), key=lambda pair: -pair[1]["affinity"])
    return ", ".join(
        f"{source} {row['error']:.3f} (gain {row['gain']:.0%})" for source, row in rows
    )


@dataclass
class ThroughEncoders(readouts.Features):
    """The plain way: every batch passes the frozen encoders again."""

    loader: object
    encoders: list

    def batch(self, indices, rng, mine=None):
        pixels = self.loader.pixels(indices, self.loader.changes(indices, rng))
        with torch.no_grad(), self.hardware.autocast():
            maps = [one for encoder in self.encoders for one in encoder.features(pixels)[:2]]
        return super().batch(indices, rng)._replace(front=maps)


def speed_up(folder, name="depth"):
    """Seconds for all of one target's transfers, against a sample of them trained alone."""
    recipe, root = read_recipe(folder / "recipe.toml")
    with (
        tempfile.TemporaryDirectory() as scratch,
        closing(
            Study(recipe, open_dataset(recipe, root, False), folder, Path(scratch, "map"))
        ) as study,
    ):
        study.out.mkdir()
        study.local.mkdir()
        (study.out / "encoders").symlink_to(folder.resolve() / "encoders")
        target, start = Target(study, name), time.perf_counter()
        target.compute()
        together, candidates, alone = time.perf_counter() - start, target.candidates(), {}
        for order, sources in {len(one): one for one in candidates}.items():
            members = (
                Trunk(name="joined", frozen=True, members=(study.sources[s],)) for s in sources
            )
            encoders = [study.hardware.place(build_trunk(m, 3, recipe.input.size)) for m in members]
            blank = torch.zeros(1, 3, *recipe.input.size[::-1], device=study.hardware.device)
            maps = {s: one.features(blank)[:2] for s, one in zip(sources, encoders, strict=True)}
            network = readouts.Readouts(target.loader.network, [sources], maps, 0)
            parts = study.hardware.place(network), study.hardware, [], target.labels
            fit, nothing = (
                ThroughEncoders(*parts, np.arange(count)[None], target.loader, encoders)
                for count in (target.few, 0)
            )
            settings, share = target.settings, 0.2
            loop = Loop(fit, nothing, settings.but(epochs=share * settings.epochs), target.few)
            alone[order] = loop.run(None).seconds / share
    total = sum(alone[len(sources)] for sources in candidates)
    print(
        f"{len(candidates)} transfers to {name}: {together:.0f} s with features and scoring, "
        f"{total:.0f} s to train alone: {total / together:.1f} times"
    )


def main(data, out):
    base, _ = mapped("map", data, out)
    built_in = [
        name for name in base["sources"] if name not in ("depth", "labels", UNTOUCHED, ADDED)
    ]
    again = {"training": {"seed": 1}}
    _, before = mapped("seed", data, out, map={"order": 1, "built_in": built_in}, **again)
    other, after = mapped("seed", data, out, map={"order": 1}, **again)
    print(f"Without {ADDED} {before:.0f} s; adding it {after:.0f} s: {ranking(other, ADDED)}")
    agreement("Another seed", base, other)
    speed_up(out / "map")
    models = {
        name: str((out / "map" / source["weights"]).resolve().parent)
        for name, source in base["sources"].items()
        if name != UNTOUCHED
    }
    birds, _ = mapped(
        "birds",
        data,
        out,
        "birds",
        tasks={"species": {"glimpses": []}},
        input={"size": [128, 96]},
        trunk={"name": "resnet18.a1_in1k", "layers": 4, "frozen": False},
        training={"epochs": 7, "batch": 16, "rate": 0.004},
        map={"models": models, "order": 1, "labels": 240, "epochs": 15},
    )
    print(f"Errors on birds: {ranking(birds, 'species')}")
    small, _ = mapped("small", data, out, map={"order": 1}, trunk={"name": "small"})
    agreement("The small trunk, from scratch", base, small)


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
