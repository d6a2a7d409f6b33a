"""The verbs that train many models: `compare`, `map` and `plan`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option, Typer

import manyhead
from manyhead.cli.options import (
    AsJson,
    Data,
    Epochs,
    RecipePath,
    Resume,
    Seed,
    Threads,
    numbers_by_task,
    print_json,
)

app = Typer()


@app.command()
def compare(
    recipe: RecipePath,
    out: Annotated[Path, Option(help="A folder for the runs; finished ones are kept.")],
    data: Data = None,
    epochs: Epochs = None,
    seeds: Annotated[int, Option(min=1, help="Runs of each variant.")] = 3,
    method: Annotated[
        list[str] | None, Option(help="Such as `kendall` or `dynamic+covariance`; repeatable.")
    ] = None,
    leave_out: Annotated[
        bool, Option("--leave-out", help="Also train without each auxiliary task.")
    ] = False,
    threads: Threads = None,
) -> None:
    """Find out whether training together helped, and which balancing is best."""
    from manyhead.experiments.comparison.verdicts import print_comparison

    print_comparison(
        manyhead.compare(
            recipe, out, data=data, epochs=epochs, seeds=seeds, methods=method, leave_out=leave_out
        )
    )


@app.command(name="map")
def transfer_map(
    recipe: RecipePath,
    out: Annotated[Path, Option(help="The map's folder; what it holds is not computed again.")],
    data: Data = None,
    epochs: Epochs = None,
    seed: Seed = None,
    threads: Threads = None,
) -> None:
    """Measure which tasks transfer to which."""
    manyhead.map(recipe, out, data=data, epochs=epochs, seed=seed)


@app.command()
def plan(
    affinities: Annotated[Path, Argument(metavar="AFFINITIES", help="A table, or a map's folder.")],
    budget: Annotated[float, Option(help="The most that the sources may cost together.")],
    cost: Annotated[list[str] | None, Option(metavar="TASK=N", help="In place of 1 or 0.")] = None,
    importance: Annotated[list[str] | None, Option(metavar="TASK=N", help="In place of 1.")] = None,
    order: Annotated[int | None, Option(help="The most sources in one transfer.")] = None,
    train: Annotated[Path | None, Option(metavar="MODEL", help="Train the plan into here.")] = None,
    fine_tune: Annotated[
        bool, Option("--fine-tune", help="With --train: let the sources learn too.")
    ] = False,
    resume: Resume = False,
    as_json: AsJson = False,
    threads: Threads = None,
) -> None:
    """Pick the best tasks to label within a budget."""
    from manyhead.evaluation.wording import print_table

    chosen = manyhead.plan(
        affinities,
        budget,
        costs=numbers_by_task("--cost", cost),
        importance=numbers_by_task("--importance", importance),
        order=order,
    )
    if as_json:
        print_json(chosen)
    else:
        ways = {target: " + ".join(sources) for target, sources in chosen["transfers"].items()}
        for target in chosen.get("from_scratch", ()):
            ways[target] = f"scratch, which beats {ways[target]}"
        rows = [list(row) for row in ways.items()]
        title = f"Label {', '.join(chosen.get('labelled', chosen['sources'])) or 'nothing'} in full"
        print_table(title, ["target", "from"], rows, f"Total affinity {chosen['score']:.6f}")
    if train:
        manyhead.train_plan(affinities, chosen, train, fine_tune=fine_tune, resume=resume)
