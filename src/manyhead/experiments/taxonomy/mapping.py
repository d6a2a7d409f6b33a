"""`map`: encoders, transfers, the tournament, and what follows from them."""

import json
import tempfile
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from manyhead.console import note, phase
from manyhead.data.dataset import open_dataset
from manyhead.data.pretext import changes_image
from manyhead.errors import InputError
from manyhead.experiments.folders import working_in, write_recipe
from manyhead.experiments.jobs import run_jobs
from manyhead.experiments.taxonomy.advice import advice, better_from_scratch, in_full, judged
from manyhead.experiments.taxonomy.affinities import (
    Transfer,
    beats,
    resampled,
    tournament,
    write_affinities,
)
from manyhead.experiments.taxonomy.chains import chains
from manyhead.experiments.taxonomy.planning import AFFINITIES, SUMMARY, solve
from manyhead.experiments.taxonomy.report import write_map_report
from manyhead.experiments.taxonomy.study import Study, unlit, with_built_in_tasks
from manyhead.experiments.taxonomy.transfers import FULL, SCRATCH, Target
from manyhead.files import examples_page, local_folder
from manyhead.ledger import write_output
from manyhead.paths import PathLike
from manyhead.recipe import Member, Trunk, read_recipe
from manyhead.tasks import Task
from manyhead.text import read_text
from manyhead.training.preparing import portable, prepare
from manyhead.training.run import train

MOST_BUDGETS = 8
RESULTS = (AFFINITIES, SUMMARY, "recipe.toml", "report.html")
OUTSIDE_SOURCES = "sources.json"


def map(
    recipe: PathLike,
    out: PathLike,
    *,
    data: PathLike | None = None,
    epochs: float | None = None,
    seed: int | None = None,
) -> Path:
    """Measure how well each task transfers to each other. Returns the table of affinities.

    `out` also gets `map.json` and `report.html`. Run again, it computes only what is missing.
    Paths, cached features and the page of examples go to `OUT.local`.
    """
    own, root, start = prepare(recipe, data, epochs, seed)
    if start:
        raise InputError(f"{recipe}: start: a map takes trained models as map.models")
    full, out = with_built_in_tasks(own), Path(out)
    results = [*(out / name for name in RESULTS), examples_page(out)]
    with phase("Mapping"), working_in(out, "a map", results):
        dataset = open_dataset(full, root, together=False)
        with closing(Study(full, dataset, Path(recipe).parent, out)) as study:
            encoders = study.encoder_jobs().items()
            run_jobs({path: partial(study.train_encoder, *job) for path, job in encoders})
            targets = [Target(study, name) for name in study.targets]
            if run_jobs({target.marker: target.compute for target in targets}):
                _write_results(study, root)
    return out / AFFINITIES


def _write_results(study: Study, root: Path) -> None:
    targets = [Target(study, name) for name in study.targets]  # with other processes' results
    summary = _summarise(study, targets) | {"sources": _write_sources(study)}
    recipe = study.recipe.but(map=study.recipe.map.but(built_in=()))
    write_recipe(portable(recipe, root, None), study.out / "recipe.toml")
    write_output(study.out / SUMMARY, json.dumps(summary, indent=1))
    write_map_report(study, targets, summary)
    note(f"{summary['advice']}\nThe report is {study.out / 'report.html'}")


def _write_sources(study: Study) -> dict[str, Any]:
    """Each source as `map.json` gives it. One with files outside the map is kept locally."""
    shown, outside, folder = {}, {}, study.out.resolve()
    for name, one in study.sources.items():
        if one.weights and Path(one.weights).is_relative_to(folder):
            weights = Path(one.weights).relative_to(folder).as_posix()
            one = one.but(weights=weights, trunk=one.trunk.without_files())
        elif one.weights or one.trunk.file or one.trunk.members:
            outside[name] = one.model_dump(mode="json", exclude_none=True)
        shown[name] = one.model_dump(mode="json", exclude_none=True)
    write_output(study.local / OUTSIDE_SOURCES, json.dumps(outside, indent=1))
    return shown | dict.fromkeys(outside)


def _read_source(folder: Path, name: str) -> Member:
    path = folder / SUMMARY
    if (source := json.loads(read_text(path))["sources"][name]) is None:
        source = json.loads(read_text(path := local_folder(folder) / OUTSIDE_SOURCES))[name]
    member = Member.checked(source, path)
    return member.but(weights=member.weights and str(folder.resolve() / member.weights))


def _summarise(study: Study, targets: list[Target]) -> dict[str, Any]:
    rows: list[dict[str, Any]] = []
    for target in targets:
        candidates = target.candidates()
        losses = np.stack([target.losses(sources) for sources in candidates])
        draws = resampled(losses)
        rivals = [len(sources) == 1 and sources != (target.name,) for sources in candidates]
        leads = np.bincount((draws * rivals).argmax(1), minlength=len(candidates)) / len(draws)
        columns = tournament(losses), *np.percentile(draws, (2.5, 97.5), 0), leads
        for sources, affinity, low, high, lead in zip(
            candidates, *(c.tolist() for c in columns), strict=True
        ):
            misses = target.misses(sources)
            rows.append(
                {"target": target.name, "sources": list(sources), "affinity": affinity}
                | {"low": low, "high": high, "leads": lead, "error": float(misses.mean())}
                | {
                    name: float(beats(misses, target.misses(baseline)).mean())
                    for name, baseline in (("gain", SCRATCH), ("quality", FULL))
                }
            )
    transfers = [Transfer(row["target"], tuple(row["sources"]), row["affinity"]) for row in rows]
    write_affinities(study.out / AFFINITIES, transfers)
    by_name = {target.name: target for target in targets if study.recipe.map.transitive}
    plans = []
    labelled = sum(not task.made for task in study.recipe.tasks.values())
    for budget in range(min(labelled, MOST_BUDGETS) + 1):
        if found := solve(transfers, budget, {}, {}, study.needs):
            found["from_scratch"] = better_from_scratch(found, rows)
            plans.append({"budget": budget} | found | judged(found, rows))
    return {
        "advice": advice(plans, rows, study.recipe.tasks, study.recipe.map.labels),
        "plans": plans,
        "needs": study.needs,
        "chains": [row for one in targets for row in chains(one, by_name)] if by_name else [],
        "transfers": rows,
    }


def train_plan(
    folder: PathLike,
    plan: dict[str, Any],
    out: PathLike,
    *,
    fine_tune: bool = False,
    resume: bool = False,
) -> Path:
    """Train a plan of the map in `folder` into one model: its sources under its targets.

    The sources stay frozen, unless they are to be fine-tuned. Targets that the plan does not label
    in full learn from as few labels as their readouts had.
    """
    folder = Path(folder) if Path(folder).is_dir() else Path(folder).parent
    recipe, root = read_recipe(folder / "recipe.toml")
    dataset = open_dataset(recipe, root, together=False)

    def afforded(name: str) -> Task:
        task = recipe.tasks[name]
        origin = task.made_from if task.made else name  # of its labels
        if origin is None or origin in in_full(plan):
            return task
        return task.but(share=min(recipe.map.labels / dataset.label_count(origin, "fit"), 1))

    tasks = {}
    for name in plan["transfers"]:
        if changes_image(recipe.tasks[name]):
            note(f"{name} is left out, since it needs images of its own")
        else:
            tasks[name] = afforded(name)
    if (losing := plan.get("from_scratch")) and not fine_tune:
        note(f"For {', '.join(losing)}, frozen sources do worse than none; try --fine-tune")
    sources = sorted({source for name in tasks for source in plan["transfers"][name]})
    members = tuple(_read_source(folder, name) for name in sources)
    needed = {task.made_from for task in tasks.values() if task.made_from} - tasks.keys()
    tasks |= {name: afforded(name).but(answer=False, role="auxiliary") for name in needed}
    made = any(task.made for task in tasks.values())
    planned = recipe.but(
        tasks=tasks,
        trunk=Trunk(name="joined", members=members, frozen=not fine_tune, neck=64, context=True),
        augment=unlit(recipe.augment) if made else recipe.augment,
        training=recipe.training.but(epochs=recipe.map.epochs / 2, views=2),
        map=type(recipe.map)(),
    )
    with tempfile.TemporaryDirectory() as scratch:  # it has paths, so it stays out of the map
        path = Path(scratch, "plan.toml")
        path.write_text(portable(planned, root, None).to_toml(), encoding="utf-8")
        return train(path, out, resume=resume)
