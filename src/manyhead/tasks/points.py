"""Named landmarks, each with a radius that holds the truth."""

from collections.abc import Mapping
from typing import Any, ClassVar, Literal, NamedTuple, Self

import numpy as np
from pydantic import Field, model_validator

from manyhead import geometry
from manyhead.geometry import Array, Size
from manyhead.namespaces import namespace_of
from manyhead.tasks.answers import Answer, PointsAnswer
from manyhead.tasks.base import (
    DISAGREEMENT,
    Estimate,
    Estimates,
    Motion,
    Pairs,
    Tally,
    Task,
    Total,
    check_names,
    deviations,
    swap_order,
    unmirrored,
    widened_deviation,
)
from manyhead.tasks.calibration import Calibration
from manyhead.tasks.category import Category
from manyhead.tasks.names import matched_names
from manyhead.tasks.objects import CATEGORY, Negatives
from manyhead.tasks.quantity import coverage_tally

FAILURE_NME = 10.0
OKS_SIGMA = 0.05  # COCO's run from 0.025 for eyes to 0.107 for hips
PER_POINT = ("xy", "intrinsic", "parameter", "visible", "coarse")
DISC_SHARPENING = 4
"""The centre of a disc on a map weighs each cell by this power of its response."""
CUT_OFF_SHARE = 0.25  # of the image's side: how far outside a cut-off object's point may lie
AT_EDGE_SHARE = 0.05  # likewise, for the nearest of its points


class Marks(NamedTuple):
    """Points as a format gives them: rows of x, y, visible (1 or 0), NaN where unknown."""

    names: tuple[str, ...]
    rows: Array


class Points(Task):
    kind: Literal["points"] = "points"
    names: tuple[str, ...] = Field(min_length=1)
    """The points, in the order of the answers."""
    mirror: Pairs | None = None
    """Points that become each other in a mirror. Left out, images cannot be mirrored."""
    normaliser: tuple[str, str] | None = None
    """Errors are a percentage of the distance between these two; else of the image's long side."""
    skeleton: Pairs = ()
    """Points that pictures join with a line."""
    of: dict[str, tuple[str, ...]] = Field(default_factory=dict)
    """By class of the task `category`: the points that its objects have, if not all of them."""
    visibility: bool = False
    """Whether the labels say which points are visible."""
    head: Literal["heatmap", "linear", "discs"] = "heatmap"
    """Votes from a map of the image; TCDCN's regression; or the peaks of BB-FCN's coarse maps."""
    branches: bool = True
    """With `discs`: a branch for each landmark refines it on a patch."""
    negatives: Negatives = "hard"
    """With `discs`: as many as positives, the highest once validation stalls; random; or all."""

    headline = "nme"
    widens = True
    when_all_missed: ClassVar = {"failure_rate": 1.0}

    @model_validator(mode="after")
    def _names_exist(self) -> Self:
        check_names(self.names, *self.mirror or (), *[self.normaliser] if self.normaliser else ())
        check_names(self.names, *self.skeleton, *self.of.values())
        return self

    @property
    def motion(self) -> Motion:
        return "points"

    @property
    def shape(self) -> tuple[int, ...]:
        return (len(self.names), 3)

    @property
    def can_mirror(self) -> bool:
        return self.mirror is not None

    @property
    def mirror_order(self) -> Array | None:
        return swap_order(self.names, self.mirror)

    def encode(self, raw: Any) -> Array:
        if not isinstance(raw, Marks):
            raise ValueError(f"expected points, found {raw!r}")
        if raw.names == self.names:
            return raw.rows
        own = matched_names(raw.names, self.names)
        given = {own.get(name, name): row for name, row in zip(*raw, strict=True)}
        wanted = self.names
        numbered = all(name.isdigit() for name in given)
        if given.keys().isdisjoint(wanted) or (numbered and len(given) != len(wanted)):
            raise ValueError(
                f"expected {len(wanted)} points ({self.names[0]}, ...), "
                f"found {len(given)} ({raw.names[0]}, ...)"
            )
        return np.array([given.get(name, np.full(3, np.nan)) for name in wanted], np.float32)

    def to_image(self, estimates: Estimate, regions: Array, size: Size) -> Estimate:
        signed = geometry.determinant(regions)
        areas = abs(signed)
        moved = estimates | {
            "xy": geometry.apply(regions, estimates["xy"]),
            "intrinsic": estimates["intrinsic"] * areas[:, None],
            "parameter": estimates["parameter"] * areas[:, None],
            "extent": namespace_of(areas).sqrt(areas) * max(size),
        }
        if "coarse" in estimates:
            moved["coarse"] = geometry.apply(regions, estimates["coarse"])
            moved["seen"] = geometry.extents(regions, size)
        if (order := self.mirror_order) is not None:
            return unmirrored(moved, PER_POINT, signed < 0, order)
        return moved

    def misplaced(self, label: Array, size: Size) -> tuple[str, bool] | None:
        beyond = np.maximum(-label[:, :2] / size, label[:, :2] / size - 1).max(-1)
        if not (beyond > 0).any():
            return None
        worst = int(np.nanargmax(beyond))
        x, y = label[worst, :2]
        cause = f"{self.names[worst]} at ({x:g}, {y:g}) is outside the {size[0]}x{size[1]} image"
        return cause, bool(beyond[worst] > CUT_OFF_SHARE or not (beyond <= AT_EDGE_SHARE).any())

    def unit(self, xy: Array, extent: Array) -> float:
        """One percent of the normaliser; NaN if it is not labelled."""
        if self.normaliser is None:
            return float(extent) / 100
        first, second = (xy[self.names.index(name)] for name in self.normaliser)
        return float(np.linalg.norm(first - second)) / 100 or np.nan

    def _labelled(self, estimate: Estimate, truth: Array) -> tuple[Array, Array]:
        distances = np.linalg.norm(estimate["xy"] - truth[:, :2], axis=-1)
        known = ~np.isnan(distances)
        return distances[known], widened_deviation(estimate)[known]

    def evidence(self, estimate: Estimate, truth: Array) -> Array:
        distances, deviation = self._labelled(estimate, truth)
        return np.asarray(distances / deviation)

    def disagreement(self, first: Estimate, second: Estimate) -> Estimate:
        from_mean = (first["xy"] - second["xy"]) / 2
        return {DISAGREEMENT: (from_mean * from_mean).sum(-1)}

    def widened(self, estimate: Estimate, factor: Array, floor: Array) -> Estimate:
        return super().widened(estimate, factor, floor * estimate["extent"])

    def relative_deviations(self, estimate: Estimate) -> Array:
        return np.asarray(super().relative_deviations(estimate) / estimate["extent"])

    def to_arrays(self, estimate: Estimate, calibration: Calibration) -> Estimate:
        spread, arrays = deviations(estimate), {"xy": estimate["xy"]}
        if (factor := calibration.factor) is not None:
            arrays["radius"] = factor * estimate.get("widened", spread["total"])
        arrays |= {"intrinsic": spread["intrinsic"], "parameter": spread["parameter"]}
        return arrays | {key: estimate[key] for key in ("coarse", "visible") if key in estimate}

    def to_answer(self, estimate: Estimate, calibration: Calibration) -> PointsAnswer:
        given: dict[str, Any] = {"radius": None, **self.to_arrays(estimate, calibration)}
        heat = (estimate["heat"], estimate["seen"]) if "heat" in estimate else None
        return PointsAnswer(self.names, heat=heat, **given)

    def beside(self, answer: Answer, others: Mapping[str, Answer]) -> Answer:
        if self.of and CATEGORY in others and isinstance(answer, PointsAnswer):
            return answer.only(self.of.get(others[CATEGORY]["label"], self.names))
        return answer

    def to_label(self, estimate: Estimate, size: Size) -> Array:
        xy = estimate["xy"]
        label = np.column_stack([xy, estimate.get("visible", np.full(len(xy), np.nan))])
        label[((xy < 0) | (xy > size)).any(1)] = np.nan
        return label.astype(np.float32)

    def label_beside(
        self, label: Array, others: Mapping[str, Array], tasks: Mapping[str, Task]
    ) -> Array:
        if CATEGORY not in others:
            return label
        chosen = {CATEGORY: {"label": others[CATEGORY][0]}}
        return self.arrays_beside({"rows": label}, chosen, tasks)["rows"].astype(np.float32)

    def arrays_beside(
        self, arrays: Estimate, others: Estimates, tasks: Mapping[str, Task]
    ) -> Estimate:
        """The points that the class does not have are NaN."""
        if not self.of or not isinstance(category := tasks.get(CATEGORY), Category):
            return arrays
        owned = [np.isin(self.names, self.of.get(name, self.names)) for name in category.classes]
        xp, label = namespace_of(arrays["xy"]), others[CATEGORY]["label"]
        chosen = label[..., None, None] == np.arange(len(owned))[:, None]
        blanks = xp.where(xp.any(chosen & np.array(owned), axis=-2), xp.asarray(0.0), np.nan)
        return {
            key: one + (blanks if one.ndim == blanks.ndim else blanks[..., None])
            for key, one in arrays.items()
        }

    def uncertainty(self, estimate: Estimate, calibration: Calibration) -> float:
        unit = self.unit(estimate["xy"], estimate["extent"])
        return float(widened_deviation(estimate).mean()) / unit

    def tally(self, estimate: Estimate, truth: Array, calibration: Calibration) -> Tally:
        distances, deviation = self._labelled(estimate, truth)
        unit = self.unit(truth[:, :2], estimate["extent"])
        scored = bool(len(distances) and np.isfinite(unit))
        error = distances.mean() / unit if scored else 0.0
        return coverage_tally(distances / deviation, deviation, calibration) | {
            "count": scored,
            "error": error,
            "uncertainty": self.uncertainty(estimate, calibration) * scored,
            "failed": error > FAILURE_NME,
            "points": len(distances),
            "pixels": distances.sum(),
        }

    def details(self, estimate: Estimate, truth: Array, box: Array) -> Tally:
        sides, unit = geometry.box_sides(box), self.unit(truth[:, :2], estimate["extent"])
        distances, _ = self._labelled(estimate, truth)
        similarities = np.exp(-(distances**2) / (2 * sides.prod() * (2 * OKS_SIGMA) ** 2))
        return {
            "places": (truth[:, :2] - box[:2]) / sides,
            "sides": sides / unit,
            "oks": similarities.mean() if len(distances) else 0.0,
        }

    def constant(self, tally: Tally, total: Total) -> Array:
        """That of each point's median place in the box or image."""
        scored, errors = tally["count"] > 0, np.zeros(len(tally["count"]))
        places, sides = tally["places"][scored], tally["sides"][scored]
        places = places[:, ~np.isnan(places).all((0, 2))]
        offsets = (places - np.nanmedian(places, 0)) * sides[:, None]
        errors[scored] = np.nanmean(np.linalg.norm(offsets, axis=-1), -1)
        return total(errors) / total(tally["count"])

    def metrics(self, tally: Tally, total: Total) -> dict[str, Array]:
        count, missed = total(tally["count"]), total(tally["missed"])
        metrics = {
            "nme": total(tally["error"]) / count,
            "failure_rate": (total(tally["failed"]) + missed) / (count + missed),
            "error_px": total(tally["pixels"]) / total(tally["points"]),
            "coverage": total(tally["covered"]) / total(tally["checked"]),
            "radius_px": total(tally["reach"]) / total(tally["points"]),
        }
        if "oks" in tally:
            metrics["oks"] = total(tally["oks"]) / (total(tally["points"] > 0) + missed)
        return metrics

    def metrics_note(self) -> str:
        unit = "the long side of the image or crop"
        if self.normaliser:
            unit = "the distance from {} to {}".format(*self.normaliser)
        return (
            f"NME is in percent of {unit}; a failure is over {FAILURE_NME:g}, or a missed object."
        )
