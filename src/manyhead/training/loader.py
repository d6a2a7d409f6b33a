"""Batches for a network: augmented pixels, or the cached features of its frozen layers."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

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

UNCHANGED = Augment(shift=0)
ALTERED_SHARE = 0.5  # of a batch, where a task's labels do not survive augmentation


class Batch(NamedTuple):
    front: list[Tensor]
    targets: list[Target[Any]]
    """One for each head."""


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
        main, side = (self.frequencies * own for own in (~self.crops.side, self.crops.side))
        return [Draw(main), Draw(side, side.sum() / main.sum())] if side.any() else [Draw(main)]

    def batch(self, indices: Array, rng: np.random.Generator | None, mine: slice = ALL) -> Batch:
        changes = self.changes(indices, rng)[mine]
        pixels = self.pixels(indices[mine], changes)
        with torch.no_grad(), self.hardware.autocast():
            front = self.network.front(pixels)
        return Batch(front, self.targets(indices[mine], changes))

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
        labels = {name: self.crops.labels[name][indices] for name in head.names}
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
                for front, targets in loader.in_order(8, rng):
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
        return Batch(front, [Target(labels) for labels in tensors[self._front_count :]])


class Order:
    """Which crops each step draws. It is a function of the step, so there is nothing to save."""

    def __init__(self, frequencies: Array, batch: int, seed: int) -> None:
        self._edges = np.cumsum(frequencies) / frequencies.sum()
        self._batch, self._seed = batch, seed
        self._length = max(np.count_nonzero(frequencies) // batch, 1) * batch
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
