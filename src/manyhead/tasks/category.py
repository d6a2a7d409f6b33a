"""One class for an image or object."""

from functools import cached_property
from typing import Annotated, Any, ClassVar, Literal, Self

import numpy as np
from pydantic import Field, model_validator

from manyhead.errors import suggestion
from manyhead.geometry import Array, Size, determinant
from manyhead.namespaces import namespace_of
from manyhead.tasks.answers import CategoryAnswer
from manyhead.tasks.base import Estimate, Tally, Total, unmirrored
from manyhead.tasks.calibration import Calibration
from manyhead.tasks.classes import Classes, tempered
from manyhead.tasks.spelling import class_key


class Category(Classes):
    kind: Literal["category"] = "category"

    within: str | None = None
    """A mask task: the class is read from the pixels that are not its first class."""
    clean: str | None = None
    """With `within`: the class of the images whose mask is empty."""
    glimpses: tuple[Annotated[float, Field(ge=0.05, le=1)], ...] = ()
    """Sizes of second looks, as shares of the image's side: `[0.5]`, or `[0.25, 0.5]`."""
    attention: Literal["learned", "centre", "random"] = "learned"
    """Where the glimpses go. The others are baselines."""
    reward: Literal["greedy", "final", "exact"] = "greedy"
    """FCAN's reward; one for the final answer only; or the greedy one's exact expectation."""

    headline = "accuracy"
    worst_error = 1.0
    when_all_missed: ClassVar = {"accuracy": 0.0}

    @model_validator(mode="after")
    def _clean_is_a_class(self) -> Self:
        if self.clean is not None and not (self.within and self.clean in self.classes):
            raise ValueError("`clean` must be one of the classes, and needs `within`")
        if self.within and self.glimpses:
            raise ValueError("`within` and `glimpses` are two ways to do one job; remove one")
        return self

    @cached_property
    def _indices(self) -> dict[str, int]:
        loose = {class_key(name): index for index, name in enumerate(self.classes)}
        return loose | {name: index for index, name in enumerate(self.classes)}

    def index_of(self, text: str) -> int | None:
        """Of the class that a text spells, if any."""
        return self._indices.get(text, self._indices.get(class_key(text)))

    def encode(self, raw: Any) -> Array:
        if (index := self.index_of(text := str(raw))) is None:
            raise ValueError(f"{text!r} is not a class; {suggestion(text, self.classes)}")
        return np.array([index], np.float32)

    def is_clean(self, label: Array) -> bool:
        return self.classes[int(label[0])] == self.clean

    def to_image(self, estimates: Estimate, regions: Array, size: Size) -> Estimate:
        if (order := self.mirror_order) is None:
            return estimates
        return unmirrored(estimates, ["probabilities"], determinant(regions) < 0, order)

    def stratum(self, label: Array) -> int:
        return int(label[0])

    def to_arrays(self, estimate: Estimate, calibration: Calibration) -> Estimate:
        probabilities = tempered(estimate["probabilities"], calibration.temperature)
        xp = namespace_of(probabilities)
        label, allowed = xp.argmax(probabilities, axis=-1), probabilities
        if "chosen" in estimate:
            label = xp.asarray(estimate["chosen"])
            allowed = xp.where(label[..., None] == np.arange(len(self.classes)), probabilities, 0)
        return {
            "label": label,
            "probability": allowed.max(-1),
            "probabilities": probabilities,
            "intrinsic": estimate["intrinsic"][..., 0],
            "parameter": estimate["parameter"][..., 0],
        } | {key: estimate[key] for key in estimate.keys() & {"glimpses"}}

    def to_label(self, estimate: Estimate, size: Size) -> Array:
        return np.array([estimate.get("chosen", estimate["probabilities"].argmax())], np.float32)

    def to_answer(self, estimate: Estimate, calibration: Calibration) -> CategoryAnswer:
        arrays = self.to_arrays(estimate, calibration)
        return CategoryAnswer(
            label=self.classes[int(arrays["label"])],
            probability=arrays["probability"].item(),
            probabilities=dict(zip(self.classes, arrays["probabilities"].tolist(), strict=True)),
            intrinsic=arrays["intrinsic"].item(),
            parameter=arrays["parameter"].item(),
            glimpses=arrays.get("glimpses"),
            attention=[(policy, estimate["seen"]) for policy in estimate.get("policy", ())],
        )

    def tally(self, estimate: Estimate, truth: Array, calibration: Calibration) -> Tally:
        looked = len(estimate.get("glimpses", ())) > 0
        # Data may have classes after those that the model knows, to which it gives no chance.
        chances = estimate["probabilities"]
        if unknown := len(self.classes) - chances.shape[-1]:
            estimate = estimate | {"probabilities": np.append(chances, np.zeros(unknown))}
        return super().tally(estimate, truth, calibration) | {"looked": looked}

    def unanswered(self, truth: Array) -> Tally:
        return {"actual": np.bincount(truth.astype(int), minlength=len(self.classes))}

    def constant(self, tally: Tally, total: Total) -> Array:
        """It misses the objects that the model misses, or a detector could never beat it."""
        found = tally["actual"] * (tally["missed"] == 0)[:, None]
        return np.asarray(total(found)[:, found.sum(0).argmax()] / total(tally["actual"]).sum(-1))

    def metrics(self, tally: Tally, total: Total) -> dict[str, Array]:
        actual, right = total(tally["actual"]), total(tally["right"])
        recalls, metrics = right / np.maximum(actual, 1), super().metrics(tally, total)
        if tally["missed"].any():
            metrics["accuracy_when_found"] = metrics["accuracy"]
        metrics |= {
            "accuracy": right.sum(-1) / actual.sum(-1),
            "balanced_accuracy": recalls.sum(-1) / (actual > 0).sum(-1),
            "majority_class": self.constant(tally, total),
        }
        looked = total(tally["looked"]) / actual.sum(-1)
        return metrics | {"looked_closer": looked} if self.glimpses else metrics
