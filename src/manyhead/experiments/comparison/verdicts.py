"""Paired differences over seeds, and what they do and do not show."""

from collections.abc import Mapping, Sequence
from statistics import fmean
from typing import Any

import numpy as np
from scipy import stats

from manyhead.evaluation.wording import figure_text, interval_text, print_table
from manyhead.experiments.comparison.variants import alone, main_tasks
from manyhead.recipe import Recipe

Outcome = Mapping[str, Any]
"""One run's `cost`, and its metrics by part of the data and task."""
COSTS = ("labels", "seconds", "weights")
MOST_HARM = 0.01  # of a main task's metric, against training alone


def paired(values: Sequence[float], baseline: Sequence[float]) -> dict[str, float | None]:
    """The mean difference, with Student's 95% interval if there are several seeds."""
    differences = np.subtract(values, baseline)
    mean, count = float(differences.mean()), len(differences)
    if count < 2:
        return {"value": mean, "low": None, "high": None}
    reach = float(stats.t.ppf(0.975, count - 1) * stats.sem(differences))
    return {"value": mean, "low": mean - reach, "high": mean + reach}


def verdict(difference: Mapping[str, Any], higher_is_better: bool) -> str:
    if difference["low"] is None:
        return "one seed cannot tell"
    if difference["low"] <= 0 <= difference["high"]:
        return "noise"
    return "better" if (difference["low"] > 0) == higher_is_better else "worse"


def judge(recipe: Recipe, outcomes: Mapping[str, Sequence[Outcome]]) -> dict[str, Any]:
    """Rows for each main task, and the variant with all of them that did best on validation."""
    mains, tasks = main_tasks(recipe), {}
    part = "test" if all(n in outcomes[alone(n)][0]["test"] for n in mains) else "validation"
    gains: dict[str, list[float]] = {variant: [] for variant in outcomes}
    for name in mains:
        task = recipe.tasks[name]
        values: dict[str, dict[str, Any]] = {
            at: {
                variant: [run[at][name][task.headline] for run in runs]
                for variant, runs in outcomes.items()
                if name in runs[0][at]
            }
            for at in {part, "validation"}
        }
        rows = []
        for variant, own in values[part].items():
            row = {"variant": variant, "values": own, "mean": float(np.mean(own))}
            row["deviation"] = float(np.std(own, ddof=1)) if len(own) > 1 else None
            row |= _costs(name, [run["cost"] for run in outcomes[variant]])
            if variant != alone(name):
                row["difference"] = difference = paired(own, values[part][alone(name)])
                row["verdict"] = verdict(difference, task.higher_is_better)
            rows.append(row)
        tasks[name] = {"metric": task.headline, "rows": rows}
        for variant, own in values["validation"].items():
            ratio = np.mean(own) / max(np.mean(values["validation"][alone(name)]), 1e-12)
            gains[variant].append(ratio - 1 if task.higher_is_better else 1 - ratio)
    # No gain on one main task makes up for harm to another.
    whole = {
        variant: (min(some) >= -MOST_HARM, sum(some))
        for variant, some in gains.items()
        if len(some) == len(mains)
    }
    return {"part": part, "tasks": tasks, "best": max(whole, key=whole.__getitem__, default=None)}


def _costs(task: str, costs: Sequence[Mapping[str, Any]]) -> dict[str, float]:
    """Means over the seeds. `labels` are those of this task that training drew."""
    means = {key: fmean(cost[key] for cost in costs) for key in ("seconds", "weights")}
    return means | {"labels": fmean(cost["labels"].get(task, 0) for cost in costs)}


def conclusion(name: str, task: Mapping[str, Any]) -> str:
    verdicts = {row["variant"]: row["verdict"] for row in task["rows"] if "verdict" in row}
    if any(len(row["values"]) < 2 for row in task["rows"]):
        return "One seed cannot tell a difference from noise."
    said = [
        f"{name} is {word} than alone with {', '.join(variants)}."
        for word in ("better", "worse")
        if (variants := [variant for variant, found in verdicts.items() if found == word])
    ]
    return " ".join(said) or f"For {name}, no difference from training alone stands out from noise."


def table_rows(task: Mapping[str, Any]) -> list[list[str]]:
    rows = []
    for row in task["rows"]:
        cells = [
            row["variant"],
            figure_text(row["mean"]),
            figure_text(row["deviation"]),
            "",
            "",
            "",
        ]
        if difference := row.get("difference"):
            cells[3:] = figure_text(difference["value"]), interval_text(difference), row["verdict"]
        rows.append([*cells, *(f"{row[key]:,.0f}" for key in COSTS)])
    return rows


def table_header(task: Mapping[str, Any]) -> list[str]:
    return ["variant", task["metric"], "s.d.", "less alone", "95% interval", "verdict", *COSTS]


def print_comparison(comparison: Mapping[str, Any]) -> None:
    for name, task in comparison["tasks"].items():
        title = f"{name}, on the {comparison['part']} data"
        print_table(title, table_header(task), table_rows(task), conclusion(name, task))
    if comparison["best"]:
        print(f"Best on the validation data: {comparison['best']}, written as best.toml")
