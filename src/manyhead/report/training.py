"""The report in a model folder. It holds figures, and nothing of any one sample."""

from collections.abc import Mapping

from manyhead.console import note
from manyhead.data.dataset import Dataset
from manyhead.evaluation.scores import Scores
from manyhead.evaluation.summary import summarise
from manyhead.evaluation.wording import class_table, shown_metrics
from manyhead.report.charts import (
    MOST_TASKS_DRAWN,
    confusion_charts,
    training_charts,
    uncertainty_charts,
)
from manyhead.report.history import History
from manyhead.report.page import write_page
from manyhead.report.teaching import Teaching
from manyhead.runtime.model import Model
from manyhead.tasks import OBJECTS


def in_order(scores: Mapping[str, Scores]) -> list[str]:
    """Main tasks first, and among them the objects, on which the others depend."""
    return sorted(scores, key=lambda name: (scores[name].task.role != "main", name != OBJECTS))


def write_report(
    model: Model,
    title: str,
    dataset: Dataset,
    histories: Mapping[str, History],
    scores: Mapping[str, Scores],
    part: str,
    teaching: Teaching | None = None,
) -> None:
    """Also prints each task's result. `part` names the data that was scored."""
    tasks = {name: summarise(model, name, scores[name]) for name in in_order(scores)}
    drawn = list(tasks)[:MOST_TASKS_DRAWN]
    for name, task in tasks.items():
        note(f"{name}, on the {part} data: {task['summary']}")
        task["shown"] = shown_metrics(task)
        task["classes"] = class_table(task)
        task["confusion_charts"] = confusion_charts(task)
        task["charts"] = uncertainty_charts(scores[name]) if name in drawn else []
    learned = model.manifest.with_helpers(model.manifest.tasks)
    write_page(
        model.folder / "report.html",
        "training.html",
        title=title,
        part=part,
        tasks=tasks,
        manifest=model.manifest,
        splits={name: len(samples) for name, samples in dataset.splits.items()},
        minutes=sum(history.seconds for history in histories.values()) / 60,
        megabytes=sum(file.stat().st_size for file in model.folder.glob("*.onnx")) / 1e6,
        stages={name: training_charts(history, learned) for name, history in histories.items()},
        teaching=teaching,
        trials=teaching and teaching.table(model.tasks),
        recipe=(model.folder / "recipe.toml").read_text("utf-8"),
    )
