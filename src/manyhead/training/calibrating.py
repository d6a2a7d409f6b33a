"""Calibrating an exported model on held-out data, through the path that users will run."""

from collections import defaultdict
from collections.abc import Collection

import numpy as np

from manyhead.data.cuts import group_of
from manyhead.data.dataset import Dataset
from manyhead.evaluation.pairing import pairs
from manyhead.evaluation.scores import Scores, score
from manyhead.geometry import Array
from manyhead.inference.model import Model
from manyhead.kinds import OBJECTS
from manyhead.kinds.calibration import FEWEST_GROUPS

PLENTY = 30  # with fewer validation samples, abstention also learns from the calibration ones


def calibrate(model: Model, dataset: Dataset) -> dict[str, Scores]:
    """Updates the model and its manifest. Returns its scores on the validation data."""
    if OBJECTS in model.tasks:  # first, since the threshold decides which objects are answered
        _calibrate_tasks(model, dataset, "val", {OBJECTS})
    _calibrate_tasks(model, dataset, "calibration", model.tasks.keys() - {OBJECTS})
    scores = score(model, dataset.scenes(dataset.cuts["val"], "Validating"))
    held_out = scores
    if any(len(found.samples) < PLENTY for found in scores.values()):
        held_out = score(model, dataset.scenes(dataset.cuts["val"] + dataset.cuts["calibration"]))
    for name, found in held_out.items():
        if len(found.samples) >= FEWEST_GROUPS:
            risks = tuple(map(tuple, found.risks().tolist()))
            model.calibration[name] = model.calibration[name].but(risks=risks)
    model.manifest = model.manifest.but(calibration=model.calibration)
    model.manifest.save(model.folder)
    return scores


def _calibrate_tasks(model: Model, dataset: Dataset, cut: str, names: Collection[str]) -> None:
    evidence: dict[str, dict[str, list[Array]]] = {name: defaultdict(list) for name in names}
    for scene in dataset.scenes(dataset.cuts[cut], "Calibrating"):
        for pair in pairs(model, scene):
            if pair.name not in names or pair.estimate is None:
                continue
            if len(rows := model.tasks[pair.name].evidence(pair.estimate, pair.truth)):
                evidence[pair.name][group_of(pair.sample)].append(rows)
    for name, groups in evidence.items():
        found = model.tasks[name].calibrate([np.concatenate(rows) for rows in groups.values()])
        model.calibration[name] = found.but(level=model.manifest.level)
