"""Calibrating an exported model on held-out data, through the path that users will run."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from itertools import chain, islice

import numpy as np

from manyhead.data.dataset import Dataset
from manyhead.data.samples import Sample
from manyhead.data.scenes import Scene, by_image
from manyhead.data.splits import group_of
from manyhead.evaluation.scores import Scores, Tallies
from manyhead.geometry import Array
from manyhead.runtime.model import Model
from manyhead.runtime.predictor import Pair
from manyhead.tasks import Calibration, Task
from manyhead.tasks.base import thinned
from manyhead.tasks.calibration import DEFAULT_THRESHOLD, FEWEST_GROUPS
from manyhead.tasks.drift import (
    FLOOR_QUANTILE,
    Familiarity,
    Misses,
    Widening,
    fit_familiarity,
    fit_widening,
)
from manyhead.training.harder import CHANGES, Change, harder

MOST_KEPT_BYTES = 500_000_000
MOST_HARDER_SLICES = 100  # for each kind of change
GROUPS_FOR_LIMIT, MOST_FITTED_SLICES = 100, 300

Evidence = Mapping[tuple[int, str], Array]
"""One task's rows, by source and group."""


class Pairs:
    """Some samples' pairs, with the error bars that the model has when they are asked for.

    The model runs once if they fit in memory, and otherwise on each pass.
    """

    def __init__(self, model: Model, dataset: Dataset, samples: Sequence[Sample]) -> None:
        self.model, self.dataset, self.samples = model, dataset, samples
        self._kept: list[Pair] | None = None
        self._image_boxes: dict[str, Array] = {}

    def __iter__(self) -> Iterator[Pair]:
        return self._run() if self._kept is None else map(self.model.widened_pair, self._kept)

    def _run(self) -> Iterator[Pair]:
        kept, size = [], 0
        for scene in self.dataset.scenes(self.samples, "Calibrating"):
            self._image_boxes[scene.samples[0].image] = scene.picture.box
            for pair in self.model.pairs(scene):
                arrays = pair.truth, *pair.parts.values(), *(pair.estimate or {}).values()
                size += sum(np.asarray(array).nbytes for array in arrays)
                if size <= MOST_KEPT_BYTES:
                    kept.append(pair)
                yield pair
        self._kept = kept if size <= MOST_KEPT_BYTES else None

    def scores(self, details: bool = False) -> dict[str, Scores]:
        tallies = Tallies(self.model.tasks, self.model.calibration)
        for pair in self:
            box = self._image_boxes[pair.sample.image]
            box = box if pair.sample.box is None else pair.sample.box
            tallies.add(pair, box if details else None)
        return tallies.scores()


def calibrate(model: Model, dataset: Dataset, refits: bool = False) -> dict[str, Scores]:
    """Updates the model and its manifest. Returns its scores on the validation data.

    Where data is scarce, as it is if training `refits`, the calibration data helps to set
    thresholds. A refit has fewer false alarms, so they then move only half way from the default.
    """
    # Tuning comes first, since a threshold decides which objects are answered.
    scarce = refits or len(set(map(group_of, dataset.splits["val"]))) < FEWEST_GROUPS
    tuning = dataset.splits["val"] + (dataset.splits["calibration"] if scarce else [])
    tune(model, evidence(model, Pairs(model, dataset, tuning), tuned_tasks(model)))
    for name in tuned_tasks(model) if refits else ():
        tuned = model.calibration[name]
        halfway = ((tuned.threshold or DEFAULT_THRESHOLD) + DEFAULT_THRESHOLD) / 2
        model.calibration[name] = tuned.but(threshold=halfway)
    val, held_out = (Pairs(model, dataset, dataset.splits[n]) for n in ("val", "calibration"))
    familiarity = familiarity_of(model, dataset, distances_by_group(chain(val, held_out)))
    model.manifest = model.manifest.but(familiarity=familiarity)
    _widen(model, val, familiarity)
    for name, own in evidence(model, held_out, model.tasks).items():
        model.calibration[name] = calibrated(model.tasks[name], model.calibration[name], own)
    scores, more = val.scores(details=True), held_out.scores()
    bound_risks(model, more | {n: found.joined(more.get(n)) for n, found in scores.items()})
    model.manifest = model.manifest.but(calibration=model.calibration)
    model.manifest.save(model.folder)
    return scores


def evidence(model: Model, pairs: Iterable[Pair], names: Collection[str]) -> dict[str, Evidence]:
    """For each of these tasks."""
    found: dict[str, dict[tuple[int, str], list[Array]]] = {n: defaultdict(list) for n in names}
    for pair in pairs if names else ():
        if pair.name not in names or pair.estimate is None:
            continue
        if len(rows := model.tasks[pair.name].evidence(pair.estimate, pair.truth)):
            found[pair.name][pair.sample.source, group_of(pair.sample)].append(rows)
    return {
        name: {key: np.concatenate(some) for key, some in groups.items()}
        for name, groups in found.items()
    }


def tuned_tasks(model: Model) -> list[str]:
    return [name for name, task in model.tasks.items() if task.tuned]


def tune(model: Model, by_task: Mapping[str, Evidence]) -> None:
    for name, own in by_task.items():
        model.calibration[name] = tuned(model.tasks[name], model.calibration[name], own)


def tuned(task: Task, before: Calibration, own: Evidence) -> Calibration:
    """With the thresholds that suit this evidence."""
    found = task.tune(list(own.values()))
    return before.but(**{key: getattr(found, key) for key in ("platt", "threshold", "thresholds")})


def calibrated(task: Task, before: Calibration, own: Evidence) -> Calibration:
    """With the error bars or the temperature that suit this evidence, and each of its sources."""
    found, by_source = task.calibrate(list(own.values())), defaultdict(list)
    for (source, _), rows in own.items():
        by_source[source].append(rows)
    if found.factors and len(by_source) > 1:
        found = found.widened_to([task.calibrate(groups) for groups in by_source.values()])
    return before.but(groups=len(own), factors=found.factors, temperature=found.temperature)


def bound_risks(model: Model, scores: Mapping[str, Scores]) -> None:
    """Set what `keep` and `max_error` go by."""
    for name, own in scores.items():
        if len(own.per_sample()[0]) >= FEWEST_GROUPS:
            risks = tuple(map(tuple, own.risks().tolist()))
            model.calibration[name] = model.calibration[name].but(risks=risks, bounds=own.bounds())


def distances_by_group(pairs: Iterable[Pair]) -> list[Array]:
    # A volume's last pair has the distance of the whole.
    latest = {(id(pair.sample), pair.name): (pair.sample, pair.distances) for pair in pairs}
    groups: dict[str, set[tuple[float, ...]]] = defaultdict(set)
    for sample, distances in latest.values():
        groups[group_of(sample)].update(own for own in distances if np.isfinite(own).all())
    return [np.array(sorted(group)) for group in groups.values() if group]


def familiarity_of(model: Model, dataset: Dataset, held_out: list[Array]) -> Familiarity:
    """A few held-out groups miss the rare poses and corners, which fitted images then show.

    Those are no stranger than new images like them, so they may only raise the limit.
    """
    scenes = _some_scenes(dataset, dataset.splits["fit"], MOST_FITTED_SLICES, "Calibrating")
    wanted = islice(scenes, max(GROUPS_FOR_LIMIT - len(held_out), 0))
    fitted = distances_by_group(pair for scene in wanted for pair in model.pairs(scene))
    return max(map(fit_familiarity, (held_out, held_out + fitted)), key=lambda one: one.limit)


def _widen(model: Model, val: Pairs, familiarity: Familiarity) -> None:
    """It never sees the calibration split, whose factors therefore still hold on like data."""
    for name in (name for name, task in model.tasks.items() if task.widens):
        # With no growth yet, but with the disagreement between views.
        model.calibration[name] = model.calibration[name].but(widening=Widening())
    if not (like := _misses(model, val)):
        return
    hard = [_misses(model, _harder_pairs(val, change)) for change in CHANGES]
    deviations, groups = defaultdict(list), len(set(map(group_of, val.samples)))
    for pair in val:
        if pair.name in like and pair.estimate is not None:
            relative = model.tasks[pair.name].relative_deviations(pair.estimate)
            deviations[pair.name].append(thinned(relative.ravel()))
    for name, own in like.items():
        kinds = [kind[name] for kind in hard if name in kind]
        widening = fit_widening(own, kinds, familiarity, model.manifest.level, groups)
        floor = float(np.quantile(np.concatenate(deviations[name]), FLOOR_QUANTILE))
        model.calibration[name] = model.calibration[name].but(widening=widening.but(floor=floor))


def _harder_pairs(val: Pairs, change: Change) -> Iterator[Pair]:
    rng, dataset = np.random.default_rng(seed := CHANGES.index(change)), val.dataset
    scenes = _some_scenes(dataset, val.samples, MOST_HARDER_SLICES, "Making images harder", seed)
    for scene in scenes:
        yield from val.model.pairs(harder(scene, dataset.tasks, change, rng))


def _some_scenes(
    dataset: Dataset, samples: Sequence[Sample], slices: int, doing: str, seed: int = 0
) -> Iterator[Scene]:
    """Drawn at random, until they have so many slices."""
    images = by_image(samples)
    drawn = np.random.default_rng(seed).permutation(len(images))[:slices]
    for scene in dataset.scenes([sample for index in drawn for sample in images[index]], doing):
        yield scene
        if (slices := slices - len(scene.picture.planes)) <= 0:
            return


def _misses(model: Model, pairs: Iterable[Pair]) -> dict[str, Misses]:
    """For the tasks that have error bars."""
    rows = defaultdict(list)
    for pair in pairs:
        if model.tasks[pair.name].widens and pair.estimate is not None and pair.distances:
            errors = model.tasks[pair.name].misses(pair.estimate, pair.truth)
            if len(errors):
                rows[pair.name].append((errors, np.tile(pair.distance, (len(errors), 1))))
    return {
        name: Misses(*map(np.concatenate, zip(*own, strict=True))) for name, own in rows.items()
    }
