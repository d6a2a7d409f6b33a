"""A student imitates a teacher's features for the very crops that it is shown.

Labels say one thing about an image, and features say all that the teacher sees in it. Both
networks get the same crop (Beyer et al. 2022); only the student's is relit, blurred or covered.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from manyhead.console import progress
from manyhead.errors import InputError
from manyhead.geometry import Array
from manyhead.nets.network import Network
from manyhead.nets.targets import ALL
from manyhead.training import augment
from manyhead.training.live import resized
from manyhead.training.loader import Batch, Loader

LESSON_SHARE = 0.8  # of the rows; the others are warped afresh, and have only their labels
VECTOR_FACTOR, CELLS_FACTOR = 4.0, 4.0  # against a cross-entropy
CROPS_PER_RUN = 16


class Imitation(nn.Module):
    """Linear maps from the student's vector and last map to the teacher's, and their loss."""

    def __init__(self, student: list[int], vector: Tensor, cell: Tensor) -> None:
        """`student` are its widths. The teacher's mean `vector` and `cell` tell nothing."""
        super().__init__()
        self.of_vector = nn.Linear(student[-1], len(vector))
        self.of_cells = nn.Linear(student[-2], len(cell))
        self.means = vector, cell
        self._features: list[Tensor] = []

    @contextmanager
    def watching(self, network: nn.Module) -> Iterator[None]:
        """Note the features of the forward pass within."""

        def note(module: nn.Module, inputs: object, features: list[Tensor]) -> None:
            self._features = features

        with network.get_submodule("tap").register_forward_hook(note):
            yield

    def forward(self, lesson: list[Tensor]) -> Tensor:
        """From (batch, channels) and (batch, rows, columns, channels), NaN without a lesson."""
        *_, cells, vector = (one.float() for one in self._features)
        self._features = []
        own = self.of_vector(vector), self.of_cells(cells.permute(0, 2, 3, 1))
        of_vector, of_cells = (
            (1 - functional.cosine_similarity(mine, (theirs - mean).nan_to_num(), -1)).mean()
            for mine, theirs, mean in zip(own, lesson, self.means, strict=True)
        )
        return VECTOR_FACTOR * of_vector + CELLS_FACTOR * of_cells


class LessonLoader(Loader):
    """Runs the teacher once on a few views of each crop, and shows the student those views."""

    def __init__(self, loader: Loader, teacher: Network, views: int, seed: int) -> None:
        super().__init__(
            loader.crops, loader.cache, loader.network, loader.settings, loader.hardware
        )
        if min(len(teacher.trunk_widths), len(self.network.trunk_widths)) < 2:
            raise InputError("teacher.lessons: both trunks must give maps")
        self._teacher, every = teacher.eval(), np.arange(len(self.crops))
        with torch.no_grad():
            one = self.pixels(every[:1], self.changes(every[:1], None))
            self._cells = self.network.trunk.features(one)[-2].shape[2:]
        self._views = [self.changes(every, np.random.default_rng([seed, v])) for v in range(views)]
        self._places = np.empty((views, len(every), 2), int)
        means = []
        with progress() as bar:
            task = bar.add_task("Preparing lessons", total=views * len(every))
            for places, changes in zip(self._places, self._views, strict=True):
                for indices in self.chunks(CROPS_PER_RUN):
                    vectors, cells = self._features(indices, changes.regions[indices])
                    means.append((vectors.mean(0), cells.mean((0, 1, 2))))
                    for part, rows in enumerate((vectors, cells)):
                        places[indices, part] = list(map(self.cache.put, rows.half().cpu().numpy()))
                    bar.advance(task, len(indices))
        vector, cell = (torch.stack(own).mean(0) for own in zip(*means, strict=True))
        self.imitation = Imitation(self.network.trunk_widths, vector, cell)

    @torch.no_grad()
    def _features(self, indices: Array, regions: Array) -> tuple[Tensor, Tensor]:
        pixels = self.pixels(indices, replace(self.changes(indices, None), regions=regions))
        with self.hardware.autocast():
            *_, cells, vector = self._teacher.trunk.features(
                resized(pixels, self._teacher.stage.size)
            )
        cells = resized(cells.float(), (self._cells[1], self._cells[0]))
        return vector.float(), cells.permute(0, 2, 3, 1)

    def batch(self, indices: Array, rng: np.random.Generator | None, mine: slice = ALL) -> Batch:
        if rng is None:
            return super().batch(indices, rng, mine)
        changes = self.changes(indices, rng)
        views = rng.integers(len(self._views), size=len(indices))
        taught = rng.random(len(indices)) < LESSON_SHARE
        for row in np.flatnonzero(taught).tolist():
            self._show(changes, row, self._views[views[row]], indices[row])
        lesson = [
            self._on_device(np.stack([self.cache.get(at) for at in column])).float()
            for column in self._places[views, indices][mine].T.tolist()
        ]
        for part in lesson:
            part[~self._on_device(taught[mine])] = torch.nan
        return self.changed(indices[mine], changes[mine])._replace(lesson=lesson)

    @staticmethod
    def _show(changes: augment.Changes, row: int, view: augment.Changes, crop: int) -> None:
        changes.regions[row] = view.regions[crop]
        changes.altered[row] |= view.altered[crop]
