"""Batches for a network: augmented pixels, or the cached features of its frozen layers."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from manyhead import geometry
from manyhead.console import progress
from manyhead.data.cache import Cache
from manyhead.geometry import Array, Size
from manyhead.nets.headed import Headed
from manyhead.nets.heads import AnyHead
from manyhead.nets.network import Network
from manyhead.nets.targets import ALL, BoxLabels, Target
from manyhead.recipe import Augment
from manyhead.tasks import Task
from manyhead.tasks.boxes import Boxes
from manyhead.training import augment
from manyhead.training.crops import Crops
from manyhead.training.hardware import Hardware

if TYPE_CHECKING:
    from manyhead.training.lessons import Imitation

UNCHANGED = Augment(shift=0)
ALTERED_SHARE = 0.5  # of a batch, where a task's labels do not survive augmentation


class Batch(NamedTuple):
    front: list[Tensor]
    targets: list[Target[Any]]
    """One for each head."""
    lesson: list[Tensor] | None = None
    """A teacher's features for the same crops."""


class Draw(NamedTuple):
    """One part of each batch."""

    frequencies: Array
    """How often each crop is to be drawn for it."""
    share: float = 1.0
    """Its rows, as a multiple of `training.batch`."""


class Batches(ABC):
    """What the training loop draws from."""

    network: Headed
    hardware: Hardware
    imitation: Imitation | None = None
    """If its batches have lessons: what learns them."""

    @property
    @abstractmethod
    def frequencies(self) -> Array:
        """How often each crop is to be drawn."""

    @property
    def draws(self) -> list[Draw]:
        """The main rows, then any that come on top of them."""
        return [Draw(self.frequencies)]

    @abstractmethod
    def batch(self, indices: Array, rng: np.random.Generator | None, mine: slice = ALL) -> Batch:
        """Rows `mine` of a batch, the same whichever process asks. No `rng`, no augmentation."""

    def chunks(self, count: int, start: int = 0) -> Iterator[Array]:
        indices = np.arange(start, len(self.frequencies))
        return (indices[at : at + count] for at in range(0, len(indices), count))

    def in_order(self, count: int, rng: np.random.Generator | None = None) -> Iterator[Batch]:
        return (self.batch(indices, rng) for indices in self.chunks(count))


class Loader(Batches):
    network: Network
    taught_rows = 1.0
    """Those that only a teacher has labelled, as a multiple of the batch."""

    def __init__(
        self, crops: Crops, cache: Cache, network: Network, settings: Augment, hardware: Hardware
    ) -> None:
        self.crops, self.cache, self.network = crops, cache, network
        self.settings, self.hardware = settings, hardware
        fragile = not all(task.survives_augmentation for task in network.tasks.values())
        self._altered_share = ALTERED_SHARE if fragile else 1.0

    @property
    def frequencies(self) -> Array:
        return self.crops.frequencies

    @property
    def draws(self) -> list[Draw]:
        crops = self.crops
        further = crops.taught.further if crops.taught else np.zeros_like(crops.side)
        main, side, taught = (
            self.frequencies * own for own in (~crops.side & ~further, crops.side, further)
        )
        draws = Draw(main), Draw(side, side.sum() / main.sum()), Draw(taught, self.taught_rows)
        return [draw for draw in draws if draw.frequencies.any()]

    def batch(self, indices: Array, rng: np.random.Generator | None, mine: slice = ALL) -> Batch:
        return self.changed(indices[mine], self.changes(indices, rng)[mine])

    def changed(self, indices: Array, changes: augment.Changes) -> Batch:
        pixels = self.pixels(indices, changes)
        with torch.no_grad(), self.hardware.autocast():
            front = self.network.front(pixels)
        return Batch(front, self.marked(self.targets(indices, changes), indices))

    def marked(self, targets: list[Target[Any]], indices: Array) -> list[Target[Any]]:
        """With the weights of a teacher's labels. The targets are those of the first heads."""
        if (taught := self.crops.taught) is None:
            return targets
        marked = []
        for head, target in zip(self.network.heads, targets, strict=False):
            own = self._on_device(np.stack([taught.weights[n][indices] for n in head.names], 1))
            marked.append(replace(target, weight=own.nan_to_num(1), from_teacher=~own.isnan()))
        return marked

    def changes(self, indices: Array, rng: np.random.Generator | None) -> augment.Changes:
        settings, share = (self.settings, self._altered_share) if rng else (UNCHANGED, 0)
        rng = rng or np.random.default_rng(0)
        regions, anchors = self.crops.regions[indices], self.crops.anchors[indices]
        altered = rng.random(len(indices)) < share
        return augment.draw_changes(
            regions, anchors, self.network.stage.size, settings, altered, rng
        )

    def _on_device(self, array: Array) -> Tensor:
        return torch.from_numpy(array).to(self.hardware.device, non_blocking=True)

    def pixels(self, indices: Array, changes: augment.Changes) -> Tensor:
        size = self.network.stage.size
        planes, shown = self.crops.planes[indices], self.crops.shown[indices]
        windows, regions = self.cache.windows(planes, changes.regions, size, shown)
        pixels = augment.resample(self._on_device(windows), regions, size)
        pixels = augment.relight(pixels, changes, photo=windows.dtype == np.uint8)
        return pixels.contiguous(memory_format=torch.channels_last)

    def targets(self, indices: Array, changes: augment.Changes) -> list[Target[Any]]:
        return [Target(self._labels(head, indices, changes)) for head in self.network.heads]

    def _labels(
        self, head: AnyHead, indices: Array, changes: augment.Changes
    ) -> Tensor | BoxLabels:
        tasks, size = self.crops.tasks, self.network.stage.size
        every = self.crops.labels | (self.crops.taught.chances if self.crops.taught else {})
        labels = {name: every[name][indices] for name in head.names}
        if head.task.motion == "boxes":
            return self.padded(augment.move_boxes(list(*labels.values()), tasks, changes, size))
        if head.task.dense:
            out, shown = self.network.label_size(head), self.crops.shown[indices]
            regions = geometry.rescaled(changes.regions, size, out)
            planes = [self._planes(tasks[n], at, regions, out, shown) for n, at in labels.items()]
            return torch.stack(planes, 1)
        moved = [augment.move_label(tasks[name], some, changes) for name, some in labels.items()]
        return self._on_device(np.stack(moved, 1))

    def _planes(
        self, task: Task, places: Array, regions: Array, size: Size, shown: Array
    ) -> Tensor:
        """(batch, channels, height, width) labels, from their places in the cache."""
        if places.max() < 0:
            blank = np.full((len(places), *task.shape, *size[::-1]), np.nan, np.float32)
            return self._on_device(blank)
        windows, regions = self.cache.windows(places[:, None], regions, size, shown, np.nan)
        return augment.move_planes(task, self._on_device(windows), regions, size)

    def padded(self, labels: Sequence[Boxes]) -> BoxLabels:
        longest = max(1, *map(len, labels))

        def pad(parts: list[Array], fill: float, dtype: type = np.float32) -> Tensor:
            shape = np.max([part.shape[1:] for part in parts], 0).astype(int)
            padded: Array = np.full((len(parts), longest, *shape), fill, dtype)
            for row, part in zip(padded, parts, strict=True):
                row[tuple(map(slice, part.shape))] = part
            return self._on_device(padded)

        return BoxLabels(
            xyxy=pad([boxes.xyxy for boxes in labels], 0),
            single=pad([~boxes.crowd for boxes in labels], False, bool),
            drawn=pad([boxes.drawn for boxes in labels], False, bool),
            crowd=pad([boxes.crowd for boxes in labels], False, bool),
            complete=self._on_device(np.array([boxes.complete for boxes in labels])),
            labels={n: pad([one.labels[n] for one in labels], np.nan) for n in labels[0].labels},
        )


class CachedLoader(Loader):
    """Runs the frozen layers once on a few views of each crop. The first view is unchanged."""

    def __init__(self, loader: Loader, views: int, seed: int) -> None:
        super().__init__(
            loader.crops, loader.cache, loader.network, loader.settings, loader.hardware
        )
        places = []
        with progress() as bar:
            task = bar.add_task("Caching features", total=views * len(loader.crops))
            for view in range(views):
                rng = np.random.default_rng([seed, view]) if view else None
                for front, targets, _ in loader.in_order(8, rng):
                    self._front_count = len(front)
                    arrays = [
                        one.cpu().numpy()
                        for one in [f.half() for f in front] + [t.values for t in targets]
                    ]
                    places += [
                        [self.cache.put(row) for row in rows] for rows in zip(*arrays, strict=True)
                    ]
                    bar.advance(task, len(arrays[0]))
        self._places = np.reshape(places, (views, len(loader.crops), -1))

    def batch(self, indices: Array, rng: np.random.Generator | None, mine: slice = ALL) -> Batch:
        views = rng.integers(len(self._places), size=len(indices)) if rng else 0
        columns = self._places[views, indices][mine].T.tolist()
        tensors = [self._on_device(np.stack([self.cache.get(at) for at in c])) for c in columns]
        front = [tensor.float() for tensor in tensors[: self._front_count]]
        targets = [Target(labels) for labels in tensors[self._front_count :]]
        return Batch(front, self.marked(targets, indices[mine]))


class Order:
    """Which crops each step draws. It is a function of the step, so there is nothing to save."""

    def __init__(self, frequencies: Array, batch: int, seed: int) -> None:
        self._edges = np.cumsum(frequencies) / frequencies.sum()
        self._batch, self._seed = batch, seed
        self._length = max(int(np.count_nonzero(frequencies)) // batch, 1) * batch
        self._drawn: tuple[int, Array] = (-1, np.empty(0))

    def __getitem__(self, step: int) -> Array:
        sweep, start = divmod(step * self._batch, self._length)
        if sweep != self._drawn[0]:
            # Evenly spaced draws give each crop its share, and equal frequencies a plain shuffle.
            rng = np.random.default_rng([self._seed, sweep, 1])
            positions = (np.arange(self._length) + rng.random()) / self._length
            self._drawn = sweep, rng.permutation(np.searchsorted(self._edges, positions, "right"))
        return self._drawn[1][start : start + self._batch]


class Orders:
    """An `Order` for each draw. The main rows of a step are the same whatever comes on top."""

    def __init__(self, draws: Sequence[Draw], batch: int, seed: int) -> None:
        counts = [max(1, round(draw.share * batch)) for draw in draws]
        self._orders = [
            Order(draw.frequencies, count, seed) for draw, count in zip(draws, counts, strict=True)
        ]
        # Interleaved, so that each process has the same mixture in its batch statistics.
        places = np.concatenate([(np.arange(count) + 0.5) / count for count in counts])
        self._interleaving = places.argsort(kind="stable")

    def __getitem__(self, step: int) -> Array:
        return np.concatenate([order[step] for order in self._orders])[self._interleaving]
