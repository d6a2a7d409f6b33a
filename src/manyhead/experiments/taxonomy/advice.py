"""What a map's plans gain, and which of them to follow."""

from collections.abc import Collection, Mapping, Sequence
from statistics import fmean
from typing import Any

NEAR_THE_BEST = 0.9
EVEN = 0.5

Plan = Mapping[str, Any]
Row = Mapping[str, Any]
"""A transfer, as in `map.json`."""


def _chosen(plan: Plan, rows: Sequence[Row]) -> list[Row]:
    return [r for r in rows if set(r["sources"]) == set(plan["transfers"].get(r["target"], ()))]


def in_full(plan: Plan) -> set[str]:
    return {*plan["sources"], *plan.get("labelled", ())}


def _transferred(plan: Plan, rows: Sequence[Row]) -> list[Row]:
    """A target that is also a source has all its labels, so its wins are none of transfer's."""
    return [row for row in _chosen(plan, rows) if row["target"] not in in_full(plan)]


def better_from_scratch(plan: Plan, rows: Sequence[Row]) -> list[str]:
    """The targets with few labels whose transfer loses to a network of their own on most images."""
    return [row["target"] for row in _transferred(plan, rows) if row["gain"] < EVEN]


def judged(plan: Plan, rows: Sequence[Row]) -> dict[str, float | None]:
    """The mean gain and quality of the targets that get few labels, if there are any."""
    own = _transferred(plan, rows)
    return {key: fmean(row[key] for row in own) if own else None for key in ("gain", "quality")}


def advice(plans: Sequence[Plan], rows: Sequence[Row], tasks: Collection[str], labels: int) -> str:
    """For the smallest budget whose quality, over all targets, is near the largest's."""
    qualities = [fmean(row["quality"] for row in _chosen(plan, rows)) for plan in plans]
    plan = next(
        p for p, q in zip(plans, qualities, strict=True) if q >= NEAR_THE_BEST * qualities[-1]
    )
    labelled, scratch = plan["labelled"], better_from_scratch(plan, rows)
    others = [source for source in plan["sources"] if source not in labelled]
    steps = [
        f"Label {', '.join(labelled)} in full." if labelled else "No task needs labels in full."
    ]
    if made := [source for source in others if source in tasks]:
        steps.append(f"Train on {', '.join(made)}, whose labels are made.")
    if ready := [source for source in others if source not in tasks]:
        steps.append(f"Use {', '.join(ready)} with no further training.")
    if not (own := _transferred(plan, rows)):
        steps.append("With fewer labels, transfer falls well short of that.")
    for row in own:
        target, gain = row["target"], row["gain"]
        steps.append(
            f"Train {target} from scratch on {labels} labels: transfer wins on only {gain:.0%} of "
            "images."
            if target in scratch
            else f"Get {target} from {' + '.join(row['sources'])} and {labels} labels: that beats "
            f"training from scratch on {gain:.0%} of images, and full supervision on "
            f"{row['quality']:.0%}."
        )
    return " ".join(steps)
