"""What every kind of task provides."""

from abc import abstractmethod
from collections.abc import Collection, Mapping, Sequence
from functools import cache
from typing import Annotated, Any, ClassVar, Literal

import numpy as np
from pydantic import Field, PositiveFloat

from manyhead.geometry import Array, Size
from manyhead.namespaces import namespace_of
from manyhead.settings import Settings
from manyhead.tasks.answers import Answer as Answer
from manyhead.tasks.calibration import Calibration, conformal
from manyhead.tasks.drift import as_column
from manyhead.tasks.tallies import Tally as Tally
from manyhead.tasks.tallies import Total as Total

Estimate = dict[str, Array]
"""A head's outputs for one image or object, in the image's coordinates."""
Estimates = dict[str, Estimate]
"""By task."""
Motion = Literal["still", "points", "boxes", "nearest", "linear", "vectors"]
Pairs = tuple[tuple[str, str], ...]

EVIDENCE_PER_PLANE = 2000
DISAGREEMENT = "disagreement"
"""In an estimate that is the mean of two views: the variance between them."""


class Task(Settings):
    """One thing to predict. An encoded label is a float array, NaN where it is missing."""

    kind: str
    role: Literal["main", "auxiliary"] = "main"
    """Main tasks choose the checkpoint; auxiliary ones are there to help them."""
    weight: PositiveFloat = 1.0
    """A fixed factor on the loss, under any balancing method."""
    answer: bool = True
    """Whether the model outputs this task."""
    share: Annotated[float, Field(gt=0, le=1)] = 1.0
    """Fit on only this share of the labels, to see what fewer would give."""
    by: str | None = None
    """For per-pixel tasks: a mask task whose classes break the error down."""
    made: str | None = None
    """A built-in task whose labels are made, not read: `edges`, `denoising`, `normals`, ..."""
    made_from: str | None = None
    """The depth task that they are made from, if not from the image."""

    dense: ClassVar[bool] = False
    """Labels are files with a value for each pixel."""
    headline: ClassVar[str]
    higher_is_better: ClassVar[bool] = False
    """Of the headline, which then runs from 0 to 1."""
    worst_error: ClassVar[float | None] = None
    """The error of an answer that is plainly wrong, if answers are right or wrong."""
    when_all_missed: ClassVar[Mapping[str, float]] = {}
    """The metrics that still have a value if none of the labelled objects was found."""
    calibrated: ClassVar[bool] = True
    """Whether held-out data has any say in its answers."""
    tuned: ClassVar[bool] = False
    """Whether `tune` has anything to choose."""
    widens: ClassVar[bool] = False
    """Whether it has error bars, which grow with an input's distance from the training data."""

    @property
    def motion(self) -> Motion:
        """How the label moves with the image."""
        return "still"

    @property
    def shape(self) -> tuple[int, ...]:
        """Of an encoded label, or of one pixel of it."""
        return (1,)

    @property
    def criterion(self) -> str:
        """The metric that chooses the checkpoint."""
        return self.headline

    @property
    def meaning(self) -> dict[str, Any]:
        """The settings that say what the outputs are, as opposed to how they are trained."""
        return self.model_dump(include={"kind", "classes", "names", "channels", "noise"})

    @property
    def can_mirror(self) -> bool:
        return True

    @property
    def mirror_order(self) -> Array | None:
        """What each class or point becomes in a mirror; None if nothing changes."""
        return None

    @property
    def survives_mirroring(self) -> bool:
        """If not, the label is only used on samples that were not mirrored."""
        return True

    @property
    def unsided(self) -> bool:
        return self.mirror_order is None and self.motion != "vectors" and self.survives_mirroring

    @property
    def survives_augmentation(self) -> bool:
        """If not, the label is only used on samples that were at most shifted."""
        return True

    @abstractmethod
    def encode(self, raw: Any) -> Array:
        """Turn a format's label into numbers, or raise `ValueError` with the cause."""

    def stacked(self, labels: Sequence[Array | None]) -> Array:
        """Encoded labels along a new first axis, with NaN for each that is missing."""
        rows = np.full((len(labels), *self.shape), np.nan, np.float32)
        for row, label in zip(rows, labels, strict=True):
            if label is not None:
                row[:] = label
        return rows

    def to_image(self, estimates: Estimate, regions: Array, size: Size) -> Estimate:
        """Take the estimates of a batch of crops of `size` back through their (N, 2, 3) regions."""
        return estimates

    def misplaced(self, label: Array, size: Size) -> tuple[str, bool] | None:
        """Why the label does not fit an image of this size, and whether that is fatal."""
        return None

    def stratum(self, label: Array) -> int:
        """Labels of one stratum are spread evenly over the splits of the data."""
        return 0

    def parts(self, label: Array) -> dict[str, Array]:
        """Named sets of pixels within which other tasks can be scored."""
        return {}

    @abstractmethod
    def evidence(self, estimate: Estimate, truth: Array) -> Array:
        """The rows that `tune` and `calibrate` need from one held-out sample."""

    def tune(self, groups: Sequence[Array]) -> Calibration:
        """Choose what decides the answers, such as a threshold, on validation groups."""
        return Calibration()

    def calibrate(self, groups: Sequence[Array]) -> Calibration:
        """Calibrate on the evidence of each held-out group."""
        return conformal(groups)

    def disagreement(self, first: Estimate, second: Estimate) -> Estimate:
        """What the mean of two views' estimates gains, if the task has error bars."""
        return {}

    def widened(self, estimate: Estimate, factor: Array, floor: Array) -> Estimate:
        """With the deviations for its error bars: its own or else `floor`, times `factor`.

        Both have a value for each estimate of a batch.
        """
        xp = namespace_of(variance := estimate["intrinsic"] + estimate["parameter"])
        if DISAGREEMENT in estimate:
            variance = variance + estimate[DISAGREEMENT]
        raised = xp.maximum(xp.sqrt(variance), as_column(floor))
        return estimate | {"widened": raised * as_column(factor)}

    def relative_deviations(self, estimate: Estimate) -> Array:
        """In the units of the `floor` of `widened`."""
        return deviations(estimate)["total"]

    def misses(self, estimate: Estimate, truth: Array) -> Array:
        """Its errors, in the deviations that its error bars are made of."""
        return self.evidence(estimate, truth)

    def to_arrays(self, estimate: Estimate, calibration: Calibration) -> Estimate:
        """The numbers of its answer by their keys, for one estimate or for a batch.

        An exported graph is traced through this and `to_image`: see `manyhead.namespaces`.
        """
        return estimate

    @abstractmethod
    def to_answer(self, estimate: Estimate, calibration: Calibration) -> Answer: ...

    def beside(self, answer: Answer, others: Mapping[str, Answer]) -> Answer:
        """Its answer, as the other tasks' answers for the same image or object leave it."""
        return answer

    def arrays_beside(
        self, arrays: Estimate, others: Estimates, tasks: Mapping[str, Task]
    ) -> Estimate:
        """As `beside`, for what `to_arrays` gives."""
        return arrays

    def to_label(self, estimate: Estimate, size: Size) -> Array:
        """The encoded label that a teacher gives by this estimate, in an image of `size`."""
        raise NotImplementedError

    def label_beside(
        self, label: Array, others: Mapping[str, Array], tasks: Mapping[str, Task]
    ) -> Array:
        """As `beside`, for what `to_label` gives."""
        return label

    @abstractmethod
    def uncertainty(self, estimate: Estimate, calibration: Calibration) -> float:
        """Grows with the error to expect. Abstention puts its threshold on this."""

    @abstractmethod
    def tally(self, estimate: Estimate, truth: Array, calibration: Calibration) -> Tally: ...

    def details(self, estimate: Estimate, truth: Array, box: Array) -> Tally:
        """More tallies, which training's rounds of validation do without.

        `box` is that of the labelled object, or else of the image.
        """
        return {}

    def unanswered(self, truth: Array) -> Tally:
        """The tally of a label whose object was not found."""
        return {}

    def constant(self, tally: Tally, total: Total) -> Array:
        """The headline of the best answer that ignores the image. Finding nothing scores zero."""
        return np.full(len(total.counts), 0.0 if self.higher_is_better else np.nan)

    @abstractmethod
    def metrics(self, tally: Tally, total: Total) -> dict[str, Array]:
        """Metrics from the tallies of all samples, stacked along the first axis."""

    def metrics_note(self) -> str:
        """What a reader must know to compare the metrics with others'."""
        return ""


@cache
def swap_order(names: tuple[str, ...], pairs: Pairs | None) -> Array | None:
    """The permutation of `names` that swaps each pair."""
    if not pairs:
        return None
    order = np.arange(len(names))
    for left, right in pairs:
        order[[names.index(left), names.index(right)]] = names.index(right), names.index(left)
    return order


def unmirrored(
    estimates: Estimate, keys: Collection[str], mirrored: Array, order: Array
) -> Estimate:
    """With the names of these (regions, names, ...) values swapped back where a region mirrors."""
    if isinstance(mirrored, np.ndarray) and not mirrored.any():  # a graph cannot know
        return estimates
    xp = namespace_of(mirrored)

    def restored(values: Array) -> Array:
        swapped = xp.take(values, xp.asarray(order), axis=1)
        return xp.where(mirrored[(..., *[None] * (values.ndim - 1))], swapped, values)

    return estimates | {key: restored(estimates[key]) for key in keys if key in estimates}


def check_names(names: Sequence[str], *subsets: Sequence[str]) -> None:
    if len(set(names)) < len(names):
        raise ValueError("a name is listed twice")
    for name in (name for subset in subsets for name in subset):
        if name not in names:
            raise ValueError(f"{name!r} is not one of this task's names")


def thinned(rows: Array) -> Array:
    """An even sample of a plane's pixels, which is plenty to calibrate on."""
    if len(rows) <= EVIDENCE_PER_PLANE:
        return rows
    return rows[np.random.default_rng(0).choice(len(rows), EVIDENCE_PER_PLANE, replace=False)]


def widened_deviation(estimate: Estimate) -> Array:
    """What an error bar is a multiple of."""
    return estimate["widened"] if "widened" in estimate else deviations(estimate)["total"]


def deviations(estimate: Estimate) -> Estimate:
    """The intrinsic, parameter and total standard deviations. It is variances that add."""
    intrinsic, parameter = estimate["intrinsic"], estimate["parameter"]
    sqrt = namespace_of(intrinsic).sqrt
    total = sqrt(intrinsic + parameter)
    return {"intrinsic": sqrt(intrinsic), "parameter": sqrt(parameter), "total": total}
