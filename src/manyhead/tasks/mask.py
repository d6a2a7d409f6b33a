"""A class at every pixel."""

from collections.abc import Sequence
from typing import Annotated, Any, Literal, Self

import numpy as np
from pydantic import Field, NonNegativeFloat, model_validator

from manyhead.geometry import Array, Size
from manyhead.namespaces import namespace_of
from manyhead.tasks.answers import MaskAnswer
from manyhead.tasks.base import Estimate, Motion, Tally, Total
from manyhead.tasks.boundaries import boundary_distances
from manyhead.tasks.calibration import Calibration
from manyhead.tasks.classes import Classes, tempered
from manyhead.tasks.sensitivity import best_threshold, stratified

LEAST_TAUGHT = 0.6  # the probability below which a teacher leaves a pixel without a label

Colour = Annotated[str, Field(pattern="^#[0-9a-fA-F]{6}$")]


class Mask(Classes):
    kind: Literal["mask"] = "mask"
    values: tuple[Annotated[int, Field(ge=0, lt=2**16)], ...] | None = None
    """Each class's value in the files; 0, 1, 2 and so on when left out."""
    ignore: tuple[int, ...] = ()
    """Values that mean "not labelled"."""
    colours: tuple[Colour, ...] | None = None
    """Each class's colour in the files, as `#rrggbb`, where they hold colours and not values."""
    ignore_colours: tuple[Colour, ...] = ()
    """Colours that mean "not labelled"."""
    threshold: float | None = None
    """With two classes, the second is this value and above, unless a file holds only `values`."""
    soft: bool = False
    """The files have blurred edges or JPEG noise, so each pixel takes the nearest class."""
    alpha: bool = False
    """Opacity is the files' value. With `colours`, what is transparent is the first class."""
    drawn_on: Literal["upright", "stored"] | None = None
    """For photos with an EXIF rotation. Left out, sizes and edges tell for each file."""
    dice: NonNegativeFloat = 0
    """The weight of a Dice term beside the cross-entropy, for all classes but the first."""

    dense = True
    headline = "miou"

    @model_validator(mode="after")
    def _one_value_a_class(self) -> Self:
        if self.values and not len(self.values) == len(set(self.values)) == len(self.classes):
            raise ValueError(f"expected {len(self.classes)} different values, one for each class")
        colours = {colour.lower() for colour in self.colours or ()}
        if self.colours is not None and not len(self.colours) == len(colours) == len(self.classes):
            raise ValueError(f"expected {len(self.classes)} different colours, one for each class")
        if self.threshold is not None and (len(self.classes) != 2 or self.colours):
            raise ValueError("a threshold needs two classes and no `colours`")
        return self

    @property
    def motion(self) -> Motion:
        return "nearest"

    @property
    def tuned(self) -> bool:  # type: ignore[override]
        return bool(self.dice)

    @property
    def criterion(self) -> str:
        return "dice" if self.dice else self.headline

    @property
    def _values(self) -> Array:
        values = np.array(self.values or range(len(self.classes)))
        return values.astype(np.min_scalar_type(values.max()))

    def encode(self, raw: Any) -> Array:
        if raw.shape[-1] > 1 and (raw != raw[..., :1]).any():
            raise ValueError("expected one value a pixel, found colours; list them in `colours`")
        raw = raw[..., :1]
        indices = np.full(raw.shape, np.nan, np.float32)
        for index, value in enumerate(self._values):
            indices[raw == value] = index
        ignored = np.isin(raw, self.ignore) | np.isnan(raw)
        if (unknown := raw[np.isnan(indices) & ~ignored]).size:
            raise ValueError(f"holds {unknown[0]:g}, which is in neither `values` nor `ignore`")
        indices[ignored] = np.nan
        return indices

    def parts(self, label: Array) -> dict[str, Array]:
        return {name: label == index for index, name in enumerate(self.classes)}

    def evidence(self, estimate: Estimate, truth: Array) -> Array:
        return stratified(estimate["probabilities"], truth)

    def calibrate(self, groups: Sequence[Array]) -> Calibration:
        return super().calibrate([rows[:, 1:] for rows in groups])  # without the scores

    def tune(self, groups: Sequence[Array]) -> Calibration:
        return Calibration(threshold=best_threshold(groups))

    def to_arrays(self, estimate: Estimate, calibration: Calibration) -> Estimate:
        probabilities = tempered(estimate["probabilities"], calibration.temperature)
        xp = namespace_of(probabilities)
        chosen = _chosen(estimate)
        return {
            "label": xp.asarray(self._values)[(chosen,)],
            "probability": xp.take_along_axis(probabilities, chosen, axis=-1),
            "intrinsic": estimate["intrinsic"],
            "parameter": estimate["parameter"],
            "total": estimate["intrinsic"] + estimate["parameter"],
        }

    def to_label(self, estimate: Estimate, size: Size) -> Array:
        chances = estimate["probabilities"]
        classes = chances.argmax(-1, keepdims=True).astype(np.float32)
        return np.where(chances.max(-1, keepdims=True) >= LEAST_TAUGHT, classes, np.float32(np.nan))

    def to_answer(self, estimate: Estimate, calibration: Calibration) -> MaskAnswer:
        maps = self.to_arrays(estimate, calibration)
        halved: dict[str, Any] = {
            key: maps[key].astype(np.float16) for key in maps.keys() - {"label"}
        }
        return MaskAnswer(maps["label"], **halved)

    @property
    def _things(self) -> Array:
        """By class. With a Dice term, the first is the background whatever its name."""
        things = np.array([name.lower() != "background" for name in self.classes])
        things[0] &= not self.dice
        return things

    def details(self, estimate: Estimate, truth: Array, box: Array) -> Tally:
        chosen = _chosen(estimate)[..., 0]
        sums, counts = boundary_distances(truth[..., 0], chosen, self._things)
        return {"boundary": sums, "boundary_pixels": counts}

    def constant(self, tally: Tally, total: Total) -> Array:
        """That of the commonest class at every pixel."""
        actual = total(tally["actual"])
        return np.asarray(actual.max(-1) / actual.sum(-1) / (actual > 0).sum(-1))

    def metrics(self, tally: Tally, total: Total) -> dict[str, Array]:
        both = tally["actual"] + tally["chosen"]
        union = total(both - tally["right"])
        ious = total(tally["right"]) / np.maximum(union, 1)
        dice, seen = total(2 * tally["right"] / np.maximum(both, 1)), total(both > 0)
        things, held = self._things, total(tally["actual"] > 0)
        metrics = {
            "miou": ious.sum(-1) / (union > 0).sum(-1),
            "dice": dice[:, things].sum(-1) / seen[:, things].sum(-1),
            "dice_present": dice[:, things].sum(-1) / held[:, things].sum(-1),
        }
        if (clean := (tally["count"] > 0) & ~tally["actual"][:, things].any(1)).any():
            alarms = clean & tally["chosen"][:, things].any(1)
            metrics["false_alarms"] = total(alarms) / total(clean)
        if "boundary" in tally:
            means = tally["boundary"] / np.maximum(tally["boundary_pixels"], 1)
            metrics["boundary_px"] = total(means.sum(1)) / total(
                (tally["boundary_pixels"] > 0).sum(1)
            )
        metrics |= super().metrics(tally, total)
        for key, images in (("dice", seen), ("dice_present", held)):
            metrics |= {f"{key} {n}": dice[:, c] / images[:, c] for c, n in enumerate(self.classes)}
        return metrics

    def metrics_note(self) -> str:
        return (
            "IoU pools all pixels. Dice is the mean over images and classes but the background. "
            "The boundary distance is the mean over those whose label and answer both have one."
        )


def _chosen(estimate: Estimate) -> Array:
    """(height, width, 1) classes: the likeliest, unless a threshold has chosen."""
    if "chosen" in estimate:
        return estimate["chosen"]
    chances = estimate["probabilities"]
    return namespace_of(chances).argmax(chances, axis=-1, keepdims=True)
