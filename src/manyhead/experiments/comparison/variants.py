"""The recipes that are compared. They differ only in their tasks, balancing or sharing."""

from collections.abc import Collection, Mapping, Sequence

import numpy as np

from manyhead.balancing import BALANCERS
from manyhead.errors import InputError, suggestion
from manyhead.recipe import Recipe
from manyhead.tasks import OBJECTS
from manyhead.tasks.objects import Ranked
from manyhead.training.crops import plain_crops, stack
from manyhead.training.decoded import DecodedDataset
from manyhead.training.trainer import primary_stage

COVARIANCE = 1e-4
ADDITIONS = ("covariance", "unshared")


def alone(task: str) -> str:
    return f"{task} alone"


def main_tasks(recipe: Recipe) -> list[str]:
    tasks = recipe.tasks.items()
    return [
        n
        for n, task in tasks
        if task.role == "main" and task.answer and not isinstance(task, Ranked)
    ]


def variants(recipe: Recipe, methods: Sequence[str] | None, leave_out: bool) -> dict[str, Recipe]:
    if len(recipe.tasks.keys() - {OBJECTS}) < 2 or not main_tasks(recipe):
        raise InputError("compare needs a main task and at least one other task")
    auxiliary = [name for name, task in recipe.tasks.items() if task.role == "auxiliary"]
    if not methods:
        methods = ["equal", "kendall"]
        if auxiliary:  # these methods only weigh auxiliary tasks
            methods = ["guided", *methods, "stopping", "dynamic", "dynamic+covariance"]
        if any(task.dense for task in recipe.tasks.values()):
            methods += ["bragman"]
        if recipe.trunk.shared_neck and sum(recipe.tasks[n].dense for n in main_tasks(recipe)) > 1:
            methods += [f"{methods[0]}+unshared"]
    found = {alone(name): _only(_balanced(recipe, "equal"), {name}) for name in main_tasks(recipe)}
    found |= {method: _balanced(recipe, method) for method in methods}
    for name in auxiliary if leave_out else ():
        others = recipe.tasks.keys() - {name}
        found[f"{methods[0]} without {name}"] = _only(found[methods[0]], others)
    return found


def _balanced(recipe: Recipe, method: str) -> Recipe:
    name, *added = method.split("+")
    for word, known in ((name, list(BALANCERS)), *((word, list(ADDITIONS)) for word in added)):
        if word not in known:
            raise InputError(f"--method: unknown method {word!r}; {suggestion(word, known)}")
    covariance = (recipe.training.covariance or COVARIANCE) if "covariance" in added else 0.0
    return recipe.but(
        training=recipe.training.but(balancing=name, covariance=covariance),
        trunk=recipe.trunk.but(shared_neck=False) if "unshared" in added else recipe.trunk,
    )


def with_equal_labels(
    recipes: Mapping[str, Recipe], base: Recipe, decoded: DecodedDataset
) -> dict[str, Recipe]:
    """Alone, a main task gets as many of its labels in a step as it does among the others.

    Where main tasks are labelled on different images, they divide a batch between them.
    """
    found, stage = dict(recipes), primary_stage(base)
    if OBJECTS in base.tasks:  # every image is drawn for its objects
        return found
    rows = list(plain_crops(decoded.splits["fit"], stage, base.tasks, fitting=True))
    crops = stack(rows, stage, base.tasks)
    drawn = crops.frequencies * ~crops.side
    for name in main_tasks(base) if drawn.any() else ():
        labelled = [name in row.labels for row in rows]
        share = np.average(labelled, weights=drawn)
        settings = found[alone(name)].training
        batch = max(2, round(share * settings.batch))
        settings = settings.but(batch=batch, epochs=settings.epochs * (batch / settings.batch))
        found[alone(name)] = found[alone(name)].but(training=settings)
    return found


def _only(recipe: Recipe, names: Collection[str]) -> Recipe:
    tasks = {
        name: task if task.by in names else task.but(by=None)
        for name, task in recipe.tasks.items()
        if name in names or task.motion == "boxes"
    }
    return recipe.with_tasks(tasks)
