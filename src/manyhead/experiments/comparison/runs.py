"""Training every variant over every seed, on data that is decoded once."""

import json
import shutil
from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import Any

from manyhead.console import note, phase
from manyhead.data.dataset import open_dataset
from manyhead.evaluation.scores import score
from manyhead.experiments.comparison.variants import variants, with_equal_labels
from manyhead.experiments.comparison.verdicts import conclusion, judge, table_header, table_rows
from manyhead.experiments.folders import working_in, write_recipe
from manyhead.experiments.jobs import run_jobs
from manyhead.files import local_folder, write_text
from manyhead.ledger import write_output
from manyhead.paths import PathLike
from manyhead.recipe import Recipe
from manyhead.report.page import Charts, render
from manyhead.runtime.manifest import MANIFEST
from manyhead.settings import fingerprint
from manyhead.text import read_text
from manyhead.training.decoded import DecodedDataset
from manyhead.training.finishing import finish
from manyhead.training.hardware import choose_hardware
from manyhead.training.preparing import portable, prepare
from manyhead.training.trainer import Trainer, trainer_for


def compare(
    recipe: PathLike,
    out: PathLike,
    *,
    data: PathLike | None = None,
    epochs: float | None = None,
    seeds: int = 3,
    methods: Sequence[str] | None = None,
    leave_out: bool = False,
) -> dict[str, Any]:
    """Train each main task alone, and all tasks under each method, on the same labels as often.

    Writes `comparison.json`, `report.html` and `best.toml` into `out`. Finished runs are kept.
    The paths that `best.toml` needs go to `OUT.local`.
    """
    base, root, start = prepare(recipe, data, epochs, None)
    recipes, out = variants(base, methods, leave_out), Path(out)
    results = [out / name for name in ("comparison.json", "report.html", "best.toml")]
    with phase("Comparing"), working_in(out, "a comparison", results):
        outcomes, first = _run_all(base, recipes, seeds, root, start, out)
        comparison = judge(base, outcomes)
        if first:
            write_output(out / "comparison.json", json.dumps(comparison, indent=1))
            if comparison["best"]:
                write_recipe(portable(recipes[comparison["best"]], root, start), out / "best.toml")
            _write_report(out, comparison, seeds)
    return comparison


def _run_all(
    base: Recipe,
    recipes: Mapping[str, Recipe],
    seeds: int,
    root: Path,
    start: Path | None,
    out: Path,
) -> tuple[dict[str, list[Any]], bool]:
    """Each variant's outcome for each seed, and whether this is the first process."""
    decoded = trainer_for(base.pipeline).decode(base, open_dataset(base, root), local_folder(out))
    results: dict[str, list[Path]] = {name: [] for name in recipes}
    recipes, jobs = with_equal_labels(recipes, base, decoded), {}
    parent = [(start / MANIFEST).stat().st_mtime_ns] if start else []  # it may be trained again
    for seed in range(base.training.seed, base.training.seed + seeds):
        for name, variant in recipes.items():
            seeded = variant.with_training(seed=seed)
            path = out / "runs" / f"{fingerprint(seeded, decoded.checksum, *parent)}.json"
            results[name].append(path)
            jobs[path] = partial(_run, f"{name}, seed {seed}", seeded, decoded, start, path)
    with closing(decoded.cache):
        first = run_jobs(jobs)
    outcomes = {name: [json.loads(read_text(p)) for p in paths] for name, paths in results.items()}
    return outcomes, first


def _run(
    title: str, recipe: Recipe, decoded: DecodedDataset, start: Path | None, path: Path
) -> None:
    note(title)
    hardware = choose_hardware(recipe.training, together=False)
    trainer = trainer_for(recipe.pipeline)(
        recipe, decoded, hardware, path.with_suffix(".partial"), start
    )
    trainer.train_stages()
    model, validation = finish(trainer)
    test = score(model, decoded.dataset.scenes(decoded.dataset.splits["test"], "Testing"))
    outcome = {
        part: {name: found.values() for name, found in scores.items()}
        for part, scores in (("validation", validation), ("test", test))
    }
    write_text(path, json.dumps({"run": title, "cost": _cost(trainer)} | outcome, indent=1))
    shutil.rmtree(trainer.work)


def _cost(trainer: Trainer[Any]) -> dict[str, Any]:
    """Of all stages: the seconds of training, the weights, and the labels of each task drawn."""
    labels: Counter[str] = Counter()
    for history in trainer.histories.values():
        labels.update(dict(zip(history.tasks, map(round, history.labels), strict=True)))
    networks = trainer.networks.values()
    return {
        "seconds": sum(history.seconds for history in trainer.histories.values()),
        "weights": sum(weight.numel() for network in networks for weight in network.parameters()),
        "labels": labels,
    }


def _write_report(out: Path, comparison: dict[str, Any], seeds: int) -> None:
    sections = []
    for name, task in comparison["tasks"].items():
        charts, rows = Charts(), task["rows"][::-1]
        with charts.new("Each seed", task["metric"], size=(6, 1 + 0.3 * len(rows))) as axes:
            for height, row in enumerate(rows):
                axes.plot(row["values"], [height] * len(row["values"]), "o", color="C0", alpha=0.6)
            axes.axvline(rows[-1]["mean"], color="#aab1bb", ls=":")
            axes.set_yticks(range(len(rows)), [row["variant"] for row in rows])
        sections.append(
            (name, conclusion(name, task), table_header(task), table_rows(task), charts)
        )
    page = {"title": out.name, "sections": sections, "seeds": seeds}
    write_output(out / "report.html", render("comparison.html", **comparison, **page))
