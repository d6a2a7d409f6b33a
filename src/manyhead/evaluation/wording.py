"""Metrics as people read them."""

from collections.abc import Mapping
from typing import Any

from rich.console import Console
from rich.table import Table


def figure_text(value: float | None) -> str:
    if value is None:
        return "n/a"
    return f"{value:,.0f}" if abs(value) >= 1000 else f"{value:#.3g}".rstrip(".")


def interval_text(metric: Mapping[str, float | None]) -> str:
    if metric["low"] is None:
        return ""
    return f"{figure_text(metric['low'])} to {figure_text(metric['high'])}"


def print_table(title: str, header: list[str], rows: list[list[str]], caption: str = "") -> None:
    table = Table(*header, box=None, header_style="dim", pad_edge=False)
    for row in rows:
        table.add_row(*row)
    console = Console(markup=False, highlight=False, emoji=False)
    console.print(title, style="bold")
    console.print(table)
    console.print(caption + "\n" if caption else "", style="dim")


def print_evaluation(evaluation: Mapping[str, Any]) -> None:
    for name, task in evaluation["tasks"].items():
        surest, headline = task["surest_80_percent"], task["headline"]
        rows = [
            [key, figure_text(metric["value"]), interval_text(metric), figure_text(sure["value"])]
            for key, metric in task["metrics"].items()
            for sure in [surest.get(key, {"value": None})]
        ]
        for value, part in task.get("by", {}).items():
            metric = part["metrics"][headline]
            label = f"{headline} for {value} ({part['samples']})"
            rows.append([label, figure_text(metric["value"]), interval_text(metric), ""])
        caption = task["note"]
        if bins := task["calibration"]["uncertainty_and_error"]:
            errors = ", ".join(figure_text(error) for _, error in bins)
            caption += f"\nMean error, from the surest answers to the least sure: {errors}."
        for found, curve in task["recall_and_precision"].items():
            levels = ", ".join(f"{precision:.2f}" for _, precision in curve[50:100:10])
            caption += f"\nPrecision of {found} at recall 0.5, 0.6, 0.7, 0.8, 0.9: {levels}."
        if not task["calibration"]["calibrated"]:
            caption += " Not calibrated at this level: too little held-out data."
        print_table(
            f"{name} ({task['kind']}, {task['samples']:,} samples, part: {evaluation['part']})",
            ["metric", "value", "95% interval", "surest 80%"],
            rows,
            caption.strip(),
        )
