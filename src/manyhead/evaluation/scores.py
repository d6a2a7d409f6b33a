"""Per-sample tallies, and the metrics and intervals that follow from them."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from manyhead.data.samples import Sample
from manyhead.data.scenes import Scene
from manyhead.data.splits import group_of
from manyhead.evaluation.intervals import buckets, interval, resamplings, supporting
from manyhead.evaluation.metrics import PART_ERROR, described
from manyhead.geometry import Array
from manyhead.runtime.interest import summed_uncertainty
from manyhead.runtime.model import Model
from manyhead.runtime.predictor import Pair
from manyhead.tasks import Calibration, Tally, Task
from manyhead.tasks.ranking import RECALLS, precisions, ranked_metrics
from manyhead.tasks.risks import error_bounds, risk_curve
from manyhead.tasks.tallies import Total, add_to, joined, stacked

PART, LANDMARKS = "part/", "landmarks/"

Figure = dict[str, float | None]
"""A metric's `value`, and the `low` and `high` of its 95% interval."""


@dataclass
class Scores:
    """One task's tallies, with a row for each sample."""

    task: Task
    samples: list[Sample]
    tally: dict[str, Array]

    @cached_property
    def groups(self) -> Array:
        """The number of each sample's group."""
        return np.unique([group_of(sample) for sample in self.samples], return_inverse=True)[1]

    @property
    def missed(self) -> int:
        """How many of the samples are objects that the model did not find."""
        return int(self.tally["missed"].sum())

    def subset(self, rows: Sequence[int]) -> Scores:
        tally = {key: values[list(rows)] for key, values in self.tally.items()}
        return Scores(self.task, [self.samples[row] for row in rows], tally)

    def joined(self, other: Scores | None) -> Scores:
        """With another's samples, in the tallies that both have."""
        if other is None:
            return self
        keys = self.tally.keys() & other.tally.keys()
        tally = {key: np.concatenate([self.tally[key], other.tally[key]]) for key in keys}
        return Scores(self.task, self.samples + other.samples, tally)

    def total(self, counts: Array | None = None) -> Total:
        return Total(np.ones((1, len(self.samples))) if counts is None else counts.astype(float))

    def metrics(self, counts: Array | None = None) -> dict[str, Array]:
        """A value for each row of (resamplings, samples) counts; NaN where it has no meaning."""
        total, task = self.total(counts), self.task
        with np.errstate(all="ignore"):
            if self.missed == len(self.samples):
                values = {task.headline: np.nan, **task.when_all_missed}
                metrics = {key: np.full(len(total.counts), v) for key, v in values.items()}
            else:
                metrics = task.metrics(self.tally, total)
            for key, errors_and_counts in self.tally.items():
                if key.startswith(PART):
                    errors, pixels = total(errors_and_counts).T
                    metrics[PART_ERROR + key.removeprefix(PART)] = errors / pixels
            for name, tally in self._landmarks().items():
                metrics |= {f"{name} {k}": v for k, v in ranked_metrics(tally, total).items()}
            if self.missed:
                metrics["found"] = 1 - total(self.tally["missed"]) / total.counts.sum(1)
        return metrics

    def _landmarks(self) -> dict[str, Tally]:
        """Of each task of points that has labels."""
        tallies: dict[str, Tally] = defaultdict(dict)
        for key, values in self.tally.items():
            if key.startswith(LANDMARKS):
                name, _, own = key.removeprefix(LANDMARKS).rpartition("/")
                tallies[name][own] = values
        return {name: tally for name, tally in tallies.items() if tally["actual"].any()}

    def curves(self) -> dict[str, Array]:
        """For boxes and for landmarks: rows of recall and the best precision at it."""
        ranked = {"boxes": self.tally} | self._landmarks() if "ranked" in self.tally else {}
        return {
            name: np.column_stack([RECALLS, precisions(tally)]) for name, tally in ranked.items()
        }

    def confusion(self) -> Array | None:
        """Of objects: counts by true and answered class, with background last."""
        if "confusion" not in self.tally:
            return None
        side = self.tally["actual"].shape[1] + 1
        true, answered = joined(self.tally["confusion"])[0].astype(int).T
        return np.bincount(true * side + answered, minlength=side**2).reshape(side, side)

    def values(self) -> dict[str, float | None]:
        return {k: float(v[0]) if np.isfinite(v[0]) else None for k, v in self.metrics().items()}

    def intervals(self) -> dict[str, Figure]:
        """Each metric with its 95% interval, for which it needs two groups."""
        resampled, apart = (
            self.metrics(resamplings(self.groups)),
            self.metrics(buckets(self.groups)),
        )
        figures = {}
        for key, value in self.values().items():
            groups, low, high = supporting(apart[key], self.groups.max() + 1), None, None
            if value is not None and groups > 1:
                low, high = interval(value, resampled[key], groups, described(self.task, key).range)
            figures[key] = {"value": value, "low": low, "high": high}
        return figures

    def per_sample(self) -> tuple[Array, Array, Array]:
        """The rows that were scored, with their mean uncertainty and error."""
        rows = np.flatnonzero(self.tally["count"])
        counts = self.tally["count"][rows]
        uncertainties = self.tally["uncertainty"][rows] / counts
        if "uncertainty_inside" in self.tally:
            sums, pixels = self.tally["uncertainty_inside"][rows].T
            uncertainties = np.where(pixels > 0, sums / np.maximum(pixels, 1), np.inf)
        return rows, uncertainties, self.tally["error"][rows] / counts

    def clearly_worse_than(self, other: Scores, margin: float) -> bool:
        """By more than this share and two standard errors, on the samples that both scored."""
        both = (self.tally["count"] > 0) & (other.tally["count"] > 0)
        own, others = (s.tally["error"][both] / s.tally["count"][both] for s in (self, other))
        noise = 2 * (own - others).std() / np.sqrt(len(own))
        return not (own - others).mean() <= max(margin * others.mean(), noise)

    def risks(self) -> Array:
        _, uncertainties, errors = self.per_sample()
        known = np.isfinite(uncertainties)
        return risk_curve(uncertainties[known], errors[known]) if known.any() else np.empty((0, 3))

    def bounds(self) -> tuple[tuple[float, float], ...]:
        """Uncertainties, and the mean error that can be promised within each."""
        rows, uncertainties, errors = self.per_sample()
        if not (known := np.isfinite(uncertainties + errors)).any():
            return ()
        groups = self.groups[rows][known]
        return tuple(
            error_bounds(uncertainties[known], errors[known], groups, self.task.worst_error)
        )

    def error_by_uncertainty(self, bins: int) -> Array:
        """Rows of mean uncertainty and mean error, from the surest samples to the least sure."""
        _, uncertainties, errors = self.per_sample()
        order = np.argsort(uncertainties)[: np.isfinite(uncertainties).sum()]
        parts = [rows for rows in np.array_split(order, bins) if len(rows)]
        return np.reshape(
            [(uncertainties[rows].mean(), errors[rows].mean()) for rows in parts], (-1, 2)
        )

    def surest(self, share: float) -> Scores:
        rows, uncertainties, _ = self.per_sample()
        return self.subset(
            rows[np.argsort(uncertainties)[: int(np.ceil(share * len(rows)))]].tolist()
        )

    def by_mark(self) -> dict[str, Scores]:
        """The familiar and the unfamiliar samples. A cascade's missed object is neither."""
        parts = {key: np.flatnonzero(self.tally.get(key, 0)) for key in ("familiar", "unfamiliar")}
        return {key: self.subset(rows.tolist()) for key, rows in parts.items() if len(rows)}

    def reliability(self) -> Array:
        """Rows of how often the truth was promised, how often it was held, and of how many."""
        if "bin_count" not in self.tally:
            return np.empty((0, 3))
        counts, promised, held = (
            self.tally[f"bin_{k}"].sum(0) for k in ("count", "promised", "held")
        )
        used = counts > 0
        return np.column_stack(
            [promised[used] / counts[used], held[used] / counts[used], counts[used]]
        )


class Tallies:
    """Collects pairs into scores."""

    def __init__(self, tasks: Mapping[str, Task], calibration: Mapping[str, Calibration]) -> None:
        self.tasks, self.calibration = tasks, calibration
        self._rows: dict[str, dict[int, tuple[Sample, Tally]]] = defaultdict(dict)

    def add(self, pair: Pair, box: Array | None = None) -> None:
        """With the `box` of its object or image, the task's `details` are tallied too."""
        _, sums = self._rows[pair.name].setdefault(id(pair.sample), (pair.sample, {}))
        add_to(sums, self._tally(pair, box))
        if pair.unfamiliar is not None:  # a volume's last slice has the mark of the whole
            sums |= {"familiar": not pair.unfamiliar, "unfamiliar": pair.unfamiliar}

    def _tally(self, pair: Pair, box: Array | None) -> Tally:
        task, calibration = self.tasks[pair.name], self.calibration[pair.name]
        if (estimate := pair.estimate) is None:
            return {"missed": 1, "count": 0, "error": 0, "uncertainty": 0} | task.unanswered(
                pair.truth
            )
        tally = task.tally(estimate, pair.truth, calibration) | {"missed": 0}
        if task.dense:  # as `keep` and `max_error` measure it, without the labels
            tally["uncertainty_inside"] = summed_uncertainty(
                task, estimate, calibration, pair.inside
            )
        if box is None:
            return tally
        tally |= task.details(estimate, pair.truth, box)
        for name, inside in pair.parts.items():
            part = task.tally(estimate, np.where(inside, pair.truth, np.nan), calibration)
            tally[PART + name] = np.array([part["error"], part["count"]])
        for name, own in pair.landmarks.items():
            tally |= {f"{LANDMARKS}{name}/{key}": value for key, value in own.items()}
        return tally

    def scores(self) -> dict[str, Scores]:
        scores = {}
        for name in filter(self._rows.__contains__, self.tasks):
            samples, tallies = zip(*self._rows[name].values(), strict=True)
            columns = stacked(tallies)
            if all(sample.box is None for sample in samples):
                columns.pop("oks", None)  # it is relative to an object's size
            scores[name] = Scores(self.tasks[name], list(samples), columns)
        return scores


def score(
    model: Model, scenes: Iterable[Scene], tasks: Mapping[str, Task] | None = None
) -> dict[str, Scores]:
    """The scores of each task that has labels. `tasks` may have more classes than the model's."""
    tallies = Tallies(tasks or model.tasks, model.calibration)
    for scene in scenes:
        for pair in model.pairs(scene):
            tallies.add(pair, scene.picture.box if pair.sample.box is None else pair.sample.box)
    return tallies.scores()
