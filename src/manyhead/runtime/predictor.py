"""What a pipeline provides at prediction. The layers below the pipelines know only this."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal, NamedTuple

import numpy as np

from manyhead.data.images import Picture
from manyhead.data.samples import Sample
from manyhead.data.scenes import Scene
from manyhead.geometry import Array
from manyhead.runtime.graph import Graph
from manyhead.runtime.manifest import Manifest, member
from manyhead.runtime.runner import Runner
from manyhead.tasks import FAMILIARITY, Calibration, Estimate, Estimates, Tally
from manyhead.tasks.boxes import Instances

Distances = tuple[tuple[float, ...], ...]


@dataclass
class Prediction:
    """What a model makes of one slice. Tasks of the whole picture come with its last slice.

    `FAMILIARITY` is among the tasks of the slice, or of each object, that it is about.
    """

    plane: int = 0
    tasks: Estimates = field(default_factory=dict)
    instances: Instances | None = None
    """The objects that were found or given; None if none were looked for."""
    inside: Array | None = None
    """(height, width): the region of interest, if the model has learned one."""


class Pair(NamedTuple):
    """An estimate beside the label that it answers."""

    sample: Sample
    name: str
    estimate: Estimate | None
    """None if the model did not find the sample's object."""
    truth: Array
    parts: Mapping[str, Array] = {}
    """The sets of pixels that the task's `by` asks for."""
    landmarks: Mapping[str, Tally] = {}
    """With the objects of an image: their points' precision and recall, by task."""
    inside: Array | None = None
    """As in `Prediction`: the region of interest that the model sees, not the true one."""
    distances: Distances = ()
    """From the training data: of the slice, the picture, the object or all objects."""
    unfamiliar: bool | None = None

    @property
    def distance(self) -> Array:
        return np.asarray(np.median(self.distances, 0))


def distances_of(*rows: Estimates) -> Distances:
    found = (row[FAMILIARITY]["distance"] for row in rows if FAMILIARITY in row)
    return tuple(tuple(distance.tolist()) for distance in found)


@dataclass(frozen=True)
class Options:
    """As `Model` describes them."""

    threads: int | None = None
    threshold: float | None = None
    thorough: bool = False
    graphs: Mapping[str, Graph] = field(default_factory=dict)
    """By stage: what to run in the place of the folder's graph."""


class Predictor[OwnManifest: Manifest](ABC):
    """Runs a model's stages. It is safe to call from several threads."""

    pictures_per_run = 1
    """How many pictures `predict_all` takes through a graph at once."""

    def __init__(self, folder: Path, manifest: OwnManifest, options: Options) -> None:
        self.folder, self.manifest, self.options = folder, manifest, options
        self.calibration: Mapping[str, Calibration] = manifest.calibration
        """The model's own once it has one, in which options and calibrating show at once."""

    def load(self, name: str) -> Runner:
        """One of its stages, ready to run."""
        stage, tasks = self.manifest.stage(name), self.manifest.with_helpers(self.manifest.tasks)
        if name in self.options.graphs:
            return Runner(self.options.graphs[name], tasks)
        graph = Graph(member(self.folder, f"{name}.onnx"), stage, self.options.threads)
        return Runner(graph, tasks)

    @property
    @abstractmethod
    def boxes_are(self) -> Literal["find", "crop", "ignore"]:
        """What it does with the boxes of labelled data."""

    @property
    def outside(self) -> Mapping[str, Sequence[float]]:
        """By task: the answer outside the region of interest."""
        return {}

    @abstractmethod
    def predict(self, picture: Picture, boxes: Array | None = None) -> Iterator[Prediction]:
        """One prediction for each slice. With (N, 4) `boxes`, those are the objects."""

    def predict_all(self, pictures: Sequence[Picture]) -> Iterator[Iterable[Prediction]]:
        return map(self.predict, pictures)

    def boxes_to_give(self, scene: Scene) -> Array | None:
        """The boxes that it must be told, to answer a scene's samples."""
        return None

    @abstractmethod
    def pairs(self, scene: Scene, calibration: Mapping[str, Calibration]) -> Iterator[Pair]:
        """One for each answered label of each sample, and of each slice if it is per-pixel."""
