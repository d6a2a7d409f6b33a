"""One class for an image or object."""

from functools import cached_property
from typing import Any, Literal

import numpy as np

from manyhead.canvas import Canvas
from manyhead.errors import suggestion
from manyhead.geometry import Array
from manyhead.kinds.base import Answer, Estimate, Tally, Total
from manyhead.kinds.calibration import Calibration
from manyhead.kinds.classes import Classes, tempered


def class_key(text: str) -> str:
    """Equal for spellings of one class: `Yes` and `yes`, `2` and `2.0`, but not `a` and `A`."""
    whole, _, fraction = text.partition(".")
    if whole.lstrip("-").isdigit() and not fraction.strip("0"):
        return whole
    return text.casefold() if len(text) > 1 else text


class Category(Classes):
    kind: Literal["category"] = "category"

    headline = "accuracy"

    @cached_property
    def _indices(self) -> dict[str, int]:
        loose = {class_key(name): index for index, name in enumerate(self.classes)}
        return loose | {name: index for index, name in enumerate(self.classes)}

    def encode(self, raw: Any) -> Array:
        text = str(raw)
        index = self._indices.get(text, self._indices.get(class_key(text)))
        if index is None:
            raise ValueError(f"{text!r} is not a class; {suggestion(text, self.classes)}")
        return np.array([index], np.float32)

    def stratum(self, label: Array) -> int:
        return int(label[0])

    def to_answer(self, estimate: Estimate, calibration: Calibration) -> Answer:
        probabilities = tempered(estimate["probabilities"], calibration.temperature).tolist()
        best = max(probabilities)
        return {
            "label": self.classes[probabilities.index(best)],
            "probability": best,
            "probabilities": dict(zip(self.classes, probabilities, strict=True)),
            "intrinsic": estimate["intrinsic"].item(),
            "parameter": estimate["parameter"].item(),
        }

    def label_to_answer(self, truth: Array) -> Answer:
        return {"label": self.classes[int(truth[0])]}

    def metrics(self, tally: Tally, total: Total) -> dict[str, Array]:
        actual = total(tally["actual"])
        recalls = total(tally["right"]) / np.maximum(actual, 1)
        return super().metrics(tally, total) | {
            "balanced_accuracy": recalls.sum(-1) / (actual > 0).sum(-1),
            "majority_class": actual.max(-1) / actual.sum(-1),
        }

    def draw(self, canvas: Canvas, name: str, answer: Answer) -> None:
        sure = f" {answer['probability']:.0%}" if "probability" in answer else ""
        canvas.caption(f"{name}: {answer['label']}{sure}")
