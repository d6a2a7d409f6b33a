"""`plan`: the Boolean program that picks the tasks to label."""

import json
import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from scipy import optimize, sparse

from manyhead.errors import InputError, suggestion
from manyhead.experiments.taxonomy.advice import better_from_scratch
from manyhead.experiments.taxonomy.affinities import Transfer, read_affinities
from manyhead.paths import PathLike
from manyhead.text import read_text

AFFINITIES, SUMMARY = "affinities.csv", "map.json"

Needs = Mapping[str, str | None]
"""For each source that has no labels of its own: the task that it is made from, if any."""


def plan(
    affinities: PathLike,
    budget: float,
    *,
    costs: Mapping[str, float] | None = None,
    importance: Mapping[str, float] | None = None,
    order: int | None = None,
) -> dict[str, Any]:
    """The sources within the budget that give the highest total affinity, and each target's own.

    `affinities` is a table of `target,sources,affinity`, or a map's folder. Each source costs 1
    and each target has importance 1, unless given. `order` limits the sources of one transfer.

    In a map's own folder, sources that need no labels cost nothing. Its plan also lists the tasks
    to be `labelled` in full, and the targets that are better trained `from_scratch`.
    """
    path = Path(affinities)
    table = path / AFFINITIES if path.is_dir() else path
    transfers, summary = read_affinities(table), _summary_of(table)
    needs = summary.get("needs")
    sources = sorted({source for one in transfers for source in _needed(one, needs or {})})
    targets = sorted({one.target for one in transfers})
    for option, given, known in (("cost", costs, sources), ("importance", importance, targets)):
        for name, value in (given or {}).items():
            if name not in known:
                raise InputError(f"{option}: {path} has no {name!r}; {suggestion(name, known)}")
            if not 0 <= value < math.inf:
                raise InputError(f"{option}: {name}: expected 0 or more, found {value}")
    allowed = [one for one in transfers if order is None or len(one.sources) <= order]
    found = None
    if {one.target for one in allowed} == set(targets) and budget >= 0:
        found = solve(allowed, budget, costs or {}, importance or {}, needs)
    if found is None:
        limit = "" if order is None else f" at order {order}"
        raise InputError(
            f"{path}: a budget of {budget:g} is infeasible{limit}: it cannot reach every target"
        )
    if needs is not None:
        found["from_scratch"] = better_from_scratch(found, summary["transfers"])
    return found


def _summary_of(table: Path) -> dict[str, Any]:
    """Of the map that wrote the table; empty for any other."""
    path = table.with_name(SUMMARY)
    if table.name != AFFINITIES or not path.is_file():
        return {}
    try:
        return dict(json.loads(read_text(path)))
    except (ValueError, TypeError) as error:
        raise InputError(f"{path}: expected a map's summary: {error}") from None


def _needed(transfer: Transfer, needs: Needs) -> set[str]:
    return {*transfer.sources, *filter(None, map(needs.get, transfer.sources))}


def solve(
    transfers: Sequence[Transfer],
    budget: float,
    costs: Mapping[str, float],
    importance: Mapping[str, float],
    needs: Needs | None = None,
) -> dict[str, Any] | None:
    """The exact optimum, or None if there is no way to reach every target."""
    costs = dict.fromkeys(needs or (), 0.0) | dict(costs)
    needed = {one: _needed(one, needs or {}) for one in transfers}
    edges = _undominated(
        [t for t in transfers if sum(costs.get(s, 1) for s in needed[t]) <= budget + 1e-9]
    )
    targets = list(dict.fromkeys(one.target for one in transfers))
    if {edge.target for edge in edges} != set(targets):
        return None
    sources = sorted({source for edge in edges for source in needed[edge]})
    column = {source: len(edges) + index for index, source in enumerate(sources)}
    # A target takes one edge, so all its edges that need a source can share one row. The integer
    # solutions are the paper's, and the relaxation is much tighter.
    rows: dict[Any, dict[int, float]] = {target: {} for target in targets}
    for index, edge in enumerate(edges):
        rows[edge.target][index] = 1
        for source in sorted(needed[edge]):
            rows.setdefault((edge.target, source), {column[source]: -1})[index] = 1
    rows[None] = {column[source]: costs.get(source, 1) for source in sources}
    matrix = sparse.dok_array((len(rows), len(edges) + len(sources)))
    for number, row in enumerate(rows.values()):
        matrix[number, list(row)] = list(row.values())
    links = len(rows) - len(targets) - 1
    lower = [1] * len(targets) + [-np.inf] * (links + 1)
    upper = [1] * len(targets) + [0] * links + [budget]
    gains = np.array([importance.get(edge.target, 1) * edge.affinity for edge in edges])
    scale = 1e4 / max(np.abs(gains).max(), 1e-300)  # HiGHS stops at an absolute gap of 1e-6
    solution = optimize.milp(
        np.append(-gains * scale, np.zeros(len(sources))),
        constraints=optimize.LinearConstraint(matrix, lower, upper),
        integrality=[0] * len(edges) + [1] * len(sources),  # given the sources, edges follow
        bounds=(0, 1),
        options={"mip_rel_gap": 0},
    )
    if not solution.success:
        return None
    labelled = {source for source in sources if solution.x[column[source]] > 0.5}
    usable = sorted((e for e in edges if labelled.issuperset(needed[e])), key=lambda e: e.affinity)
    best = {edge.target: edge for edge in usable}
    found: dict[str, Any] = {
        "sources": sorted({source for edge in best.values() for source in edge.sources}),
        "transfers": {target: list(best[target].sources) for target in targets},
        "score": sum(importance.get(target, 1) * best[target].affinity for target in targets),
    }
    if needs is not None:
        found["labelled"] = sorted({s for one in best.values() for s in needed[one]} - needs.keys())
    return found


def _undominated(transfers: Sequence[Transfer]) -> list[Transfer]:
    """A transfer is never needed if some of its own sources do as well."""
    kept: dict[str, list[Transfer]] = defaultdict(list)
    for one in sorted(transfers, key=lambda one: (-one.affinity, len(one.sources))):
        own = set(one.sources)
        if not any(own.issuperset(better.sources) for better in kept[one.target]):
            kept[one.target].append(one)
    return [one for edges in kept.values() for one in edges]
