"""What numbers and fields share: a value with a conformal interval."""

from typing import Any, Literal

import numpy as np

from manyhead.geometry import Array, Size
from manyhead.tasks.answers import QuantityAnswer
from manyhead.tasks.base import (
    DISAGREEMENT,
    Estimate,
    Tally,
    Task,
    Total,
    deviations,
    thinned,
    widened_deviation,
)
from manyhead.tasks.calibration import Calibration
from manyhead.tasks.tallies import Rows, joined

CHECKED_PERCENTS = np.array([50, 60, 70, 80, 90, 95])
SKETCH_VALUES = 64  # quantiles that stand for a plane's labels


def coverage_tally(scores: Array, deviation: Array, calibration: Calibration) -> Tally:
    """How often the truth, `scores` deviations away, is held at each level."""
    factor = np.nan if calibration.factor is None else calibration.factor
    factors = np.array([calibration.factors.get(p, np.nan) for p in CHECKED_PERCENTS.tolist()])
    counts = np.isfinite(factors) * len(scores)
    return {
        "checked": len(scores) if np.isfinite(factor) else 0,
        "covered": (scores <= factor).sum(),
        "reach": (factor * deviation).sum(),
        "bin_count": counts,
        "bin_promised": counts * CHECKED_PERCENTS / 100,
        "bin_held": (scores[:, None] <= factors).sum(0),
    }


class Quantity(Task):
    noise: Literal["gaussian", "laplace"] = "laplace"
    """The likelihood. Laplace aims at the least absolute error, Gaussian at the least squared."""

    headline = "mae"
    widens = True

    def _labelled(self, estimate: Estimate, truth: Array) -> tuple[Array, Array]:
        """Residuals, and the deviations that were predicted for them."""
        known = ~np.isnan(truth)
        residual, deviation = truth - estimate["value"], widened_deviation(estimate)
        return residual[known].astype(float), deviation[known].astype(float)

    def evidence(self, estimate: Estimate, truth: Array) -> Array:
        residual, deviation = self._labelled(estimate, truth)
        return thinned(np.abs(residual) / deviation)

    def disagreement(self, first: Estimate, second: Estimate) -> Estimate:
        from_mean = (first["value"] - second["value"]) / 2
        return {DISAGREEMENT: from_mean * from_mean}

    def to_arrays(self, estimate: Estimate, calibration: Calibration) -> Estimate:
        spread, value = deviations(estimate), estimate["value"]
        arrays = {"value": value}
        if (factor := calibration.factor) is not None:
            reach = factor * estimate.get("widened", spread["total"])
            arrays |= {"low": value - reach, "high": value + reach}
        arrays |= spread
        return arrays if self.dense else {key: one[..., 0] for key, one in arrays.items()}

    def to_label(self, estimate: Estimate, size: Size) -> Array:
        return estimate["value"].astype(np.float32)

    def to_answer(self, estimate: Estimate, calibration: Calibration) -> QuantityAnswer[Any]:
        arrays = self.to_arrays(estimate, calibration).items()
        given: dict[str, Any] = {key: one if self.dense else one.item() for key, one in arrays}
        return QuantityAnswer(**{"low": None, "high": None} | given)

    def uncertainty(self, estimate: Estimate, calibration: Calibration) -> float:
        return float(widened_deviation(estimate).mean())

    def tally(self, estimate: Estimate, truth: Array, calibration: Calibration) -> Tally:
        residual, deviation = self._labelled(estimate, truth)
        z = residual / deviation
        return coverage_tally(np.abs(z), deviation, calibration) | {
            "count": len(residual),
            "error": np.abs(residual).sum(),
            "uncertainty": deviation.sum(),
            "squared": np.square(residual).sum(),
            "z": z.sum(),
            "z_squared": np.square(z).sum(),
        }

    def details(self, estimate: Estimate, truth: Array, box: Array) -> Tally:
        """Rows of a weight and each channel's value, which are distributed as the labels are."""
        values = truth.reshape(-1, self.shape[0])
        values = values[~np.isnan(values).any(1)]
        count, ordered = min(len(values), SKETCH_VALUES), np.sort(thinned(values), 0)
        middles = ((np.arange(count) + 0.5) * len(ordered) / max(count, 1)).astype(int)
        weights = np.full(count, len(values) / max(count, 1))
        return {"labels": Rows(np.column_stack([weights, ordered[middles]]))}

    def constant(self, tally: Tally, total: Total) -> Array:
        """That of the labels' median."""
        rows, samples = joined(tally["labels"])
        weights, values = rows[:, 0], rows[:, 1:]
        median = np.quantile(values, 0.5, axis=0, weights=weights, method="inverted_cdf")
        errors = weights * np.abs(values - median).sum(1)
        return total(np.bincount(samples, errors, len(tally["count"]))) / total(tally["count"])

    def metrics(self, tally: Tally, total: Total) -> dict[str, Array]:
        count = total(tally["count"])
        z_mean = total(tally["z"]) / count
        return {
            "mae": total(tally["error"]) / count,
            "rmse": np.sqrt(total(tally["squared"]) / count),
            "coverage": total(tally["covered"]) / total(tally["checked"]),
            "interval_width": 2 * total(tally["reach"]) / count,
            "z_mean": z_mean,
            "z_deviation": np.sqrt(total(tally["z_squared"]) / count - z_mean**2),
        }
