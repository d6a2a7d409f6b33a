"""Choosing the inputs that are most worth labelling, from a stream of any length."""

from collections import defaultdict
from collections.abc import Mapping
from typing import NamedTuple

import cv2
import numpy as np

from manyhead.data.images import Picture
from manyhead.geometry import Array
from manyhead.runtime.interest import summed_uncertainty
from manyhead.runtime.model import Model
from manyhead.tasks import FAMILIARITY, OBJECTS, Estimates, Ranked
from manyhead.tasks.drift import STRANGENESS

KEPT_PER_PICK, FEWEST_KEPT = 4, 200
MOST_UNCERTAINTY = 4.0  # times the mean: beyond it an input is more likely junk than a lesson
MOST_NOVELTY = 2.0  # where 1 is the limit of the familiar
NOVELTY_WEIGHT = 0.5
UNLIKE = 1.0  # spreads of the embeddings, from which on two inputs teach different things
NOTABLY_UNCERTAIN = 1.2  # times the mean
THUMBNAIL = (8, 8)


class Appraisal(NamedTuple):
    """What a model makes of an input that has no labels."""

    uncertainties: Mapping[str, float]
    """By main task."""
    novelty: float
    """Its strangeness over the limit: above 1, it is marked as unfamiliar."""
    embedding: Array
    described: bool = True
    """Whether the embedding is the model's. If it found nothing to describe, it is a thumbnail."""


def appraise(model: Model, picture: Picture) -> Appraisal:
    tasks = {name: task for name, task in model.tasks.items() if task.role == "main"}
    found: dict[str, list[float]] = defaultdict(list)
    described: list[Estimates] = []
    for prediction in model.predictor.predict(picture):
        rows = [prediction.tasks]
        if (objects := prediction.instances) is not None:
            calibration = model.calibration[OBJECTS]
            doubt = model.tasks[OBJECTS].uncertainty({"scores": objects.scores}, calibration)
            found[OBJECTS].append(doubt)
            rows += objects[
                np.flatnonzero(calibration.reports(objects.scores, objects.classes))
            ].tasks
        described = [row for row in rows if FAMILIARITY in row]
        for row in rows:
            for name in (n for n in tasks if n in row and not isinstance(tasks[n], Ranked)):
                given = tasks[name], row[name], model.calibration[name]
                if tasks[name].dense:
                    total, pixels = summed_uncertainty(*given, prediction.inside)
                    found[name].append(total / max(pixels, 1))
                else:
                    found[name].append(tasks[name].uncertainty(*given[1:]))
    uncertainties = {name: float(np.mean(own)) for name, own in found.items()}
    if (familiarity := model.manifest.familiarity) is None or not described:
        return Appraisal(uncertainties, 0, _thumbnail(picture), described=False)
    farthest = max(row[FAMILIARITY]["distance"][STRANGENESS] for row in described)
    novelty = farthest / familiarity.limit
    embedding = np.mean([row[FAMILIARITY]["embedding"] for row in described], 0)
    return Appraisal(uncertainties, float(np.nan_to_num(novelty)), np.nan_to_num(embedding))


def _thumbnail(picture: Picture) -> Array:
    plane = picture.planes[len(picture.planes) // 2, ..., 0]
    return cv2.resize(plane, THUMBNAIL, interpolation=cv2.INTER_AREA).ravel().astype(np.float32)


class Shortlist[Place]:
    """It holds a few times `count` inputs. Whenever it is full, it keeps its own best half."""

    def __init__(self, count: int) -> None:
        self.count, self.seen = count, 0
        self._kept = max(KEPT_PER_PICK * count, FEWEST_KEPT)
        self._inputs: list[tuple[Place, Appraisal]] = []
        self._sums: dict[str, Array] = defaultdict(lambda: np.zeros(2))

    def __len__(self) -> int:
        return len(self._inputs)

    def add(self, place: Place, appraisal: Appraisal) -> None:
        self.seen += 1
        for name, uncertainty in appraisal.uncertainties.items():
            if np.isfinite(uncertainty):
                self._sums[name] += uncertainty, 1
        self._inputs.append((place, appraisal))
        if len(self._inputs) >= 2 * self._kept:
            self._inputs = self._best(self._kept)

    def picks(self) -> list[tuple[Place, str]]:
        """The best first, each with its reason."""
        return [(place, self._reason(own)) for place, own in self._best(self.count)]

    def _relative(self, appraisal: Appraisal) -> dict[str, float]:
        """Each task's uncertainty over its mean in the stream."""
        return {
            name: float(np.fmin(own * self._sums[name][1] / total, MOST_UNCERTAINTY))
            for name, own in appraisal.uncertainties.items()
            if (total := self._sums[name][0]) > 0
        }

    def _worth(self, appraisal: Appraisal) -> float:
        relative = list(self._relative(appraisal).values()) or [1]
        return float(np.mean(relative)) + NOVELTY_WEIGHT * min(appraisal.novelty, MOST_NOVELTY)

    def _best(self, count: int) -> list[tuple[Place, Appraisal]]:
        """One by one: the input of most worth, discounted as far as it is like an earlier pick."""
        if not self._inputs:
            return []
        worths = np.array([self._worth(own) for _, own in self._inputs]) + 1e-6
        places = _places([own for _, own in self._inputs])
        apart, chosen = np.full(len(worths), UNLIKE), list[int]()
        for _ in range(min(count, len(worths))):
            gains = worths * apart
            gains[chosen] = -1
            chosen.append(best := int(gains.argmax()))
            apart = np.minimum(apart, np.linalg.norm(places - places[best], axis=1))
        return [self._inputs[index] for index in chosen]

    def _reason(self, appraisal: Appraisal) -> str:
        reasons = ["unfamiliar"] * (appraisal.novelty > 1)
        unsure = [n for n, own in self._relative(appraisal).items() if own >= NOTABLY_UNCERTAIN]
        reasons += [f"uncertain about {', '.join(unsure)}"] * bool(unsure)
        return "; ".join(reasons) or "unlike the other picks"


def _places(appraisals: list[Appraisal]) -> Array:
    """In units of their own spread, so that the frames of one video can be told apart too.

    Embeddings and thumbnails each have their own columns, and a first one sets them apart.
    """
    described = np.array([own.described for own in appraisals])
    columns = [UNLIKE * described[:, None]]
    for kind in np.unique(described):
        rows = np.array([own.embedding for own in appraisals if own.described == kind])
        columns.append(places := np.zeros((len(appraisals), rows.shape[1])))
        places[described == kind] = rows / (np.sqrt(rows.var(0).sum()) or 1)
    return np.hstack(columns, dtype=np.float32)
