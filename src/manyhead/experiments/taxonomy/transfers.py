"""All transfers to one target: their loss on each held-out image, and the two baselines'."""

import zlib
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path

import numpy as np
import safetensors.torch
import torch
from torch import Tensor

from manyhead.console import note
from manyhead.experiments.taxonomy.affinities import higher_orders, tournament
from manyhead.experiments.taxonomy.readouts import Features, Maps, Sources, train_readouts
from manyhead.experiments.taxonomy.study import Study
from manyhead.files import write_text
from manyhead.geometry import Array
from manyhead.nets.network import Network
from manyhead.recipe import Training
from manyhead.settings import fingerprint
from manyhead.training.augment import Changes
from manyhead.training.checkpoint import save_tensors
from manyhead.training.loader import Batches, Loader
from manyhead.training.trainer import load_network

READOUTS_AT_A_TIME = 20
SHOWN = 2
CROPS_PER_RUN = 32
FULL, SCRATCH = "full supervision", "from scratch"


class Target:
    """Rows of its images are the few to train on, those to rank on, then those to report on.

    Among features and labels, augmented views of the few follow.
    """

    def __init__(self, study: Study, name: str) -> None:
        self.study, self.name, self.task = study, name, study.recipe.tasks[name]
        self.few, self.ranked = (len(study.crops(name, split)) for split in ("few", "val"))
        settings = study.recipe.map
        self.folder = (
            study.local
            / "transfers"
            / fingerprint(study.identity(name), settings.labels, settings.epochs)
        )
        self._results: dict[str, Tensor] = {}
        for path in sorted(self.folder.glob("[!.]*.safetensors")):
            self._results |= safetensors.torch.load_file(path)

    @property
    def marker(self) -> Path:
        """Exists once every transfer that the recipe asks for is there."""
        sources = sorted(map(self.study.source_identity, self.study.sources))
        return self.folder / f"{fingerprint(*sources, self.study.recipe.map.order)}.done"

    def _key(self, sources: Sources | str) -> str:
        return (
            sources
            if isinstance(sources, str)
            else fingerprint(*map(self.study.source_identity, sources))
        )

    def losses(self, sources: Sources) -> Array:
        """On the images to rank on."""
        return self._results[f"{self._key(sources)}/losses"][: self.ranked].numpy()

    def misses(self, sources: Sources | str) -> Array:
        """On the images to report on, in the metric's units, which all networks share."""
        return self._results[f"{self._key(sources)}/misses"][self.ranked :].numpy()

    def estimates(self, sources: Sources | str, row: int) -> dict[str, Array]:
        prefix = f"{self._key(sources)}/shown/"
        shown = {key: value for key, value in self._results.items() if key.startswith(prefix)}
        return {key.removeprefix(prefix): value[row].numpy() for key, value in shown.items()}

    def first_order(self) -> list[Sources]:
        return [(source,) for source in self.study.sources]

    def ranked_sources(self) -> list[str]:
        """Best first, without the target's own encoder."""
        others = [source for source in self.study.sources if source != self.name]
        affinities = tournament(np.stack([self.losses((source,)) for source in others]))
        return [others[index] for index in np.argsort(-affinities, kind="stable")]

    def candidates(self) -> list[Sources]:
        return self.first_order() + higher_orders(
            self.ranked_sources(), self.study.recipe.map.order
        )

    def has(self, sources: Sources | str) -> bool:
        return f"{self._key(sources)}/losses" in self._results

    def network(self, few: bool = False) -> Network:
        network = load_network(self.study.encoder_folder(self.name, few))
        assert network is not None
        return self.study.hardware.place(network)

    @cached_property
    def loader(self) -> Loader:
        return self.study.loader(self.name, self.network(), "few", "val", "test")

    @cached_property
    def _views(self) -> list[tuple[Array, Changes]]:
        """Some crops at a time, with how they are changed."""
        loader, settings = self.loader, self.study.recipe.training
        rng = np.random.default_rng(settings.seed)
        few = np.array_split(np.arange(self.few), 1 + self.few // CROPS_PER_RUN)
        plain = [(some, loader.changes(some, None)) for some in loader.chunks(CROPS_PER_RUN)]
        return plain + [(some, loader.changes(some, rng)) for some in few * (settings.views - 1)]

    @cached_property
    def labels(self) -> Tensor:
        return torch.cat([self.loader.targets(*view)[0].values.cpu() for view in self._views])

    def features(self, source: str) -> Maps:
        decoded, crops = self.study.decoded(self.name), self.loader.crops
        numbers = np.searchsorted(
            [image.planes[0, 0] for split in decoded.splits.values() for image in split],
            crops.planes[:, 0],
        )
        regions = np.concatenate([changes.regions for _, changes in self._views])
        images = fingerprint(
            decoded.checksums[None], zlib.crc32(numbers.tobytes() + regions.tobytes())
        )
        pixels = (self.loader.pixels(*view) for view in self._views)
        return self.study.features(source, pixels, images, self.few)

    def compute(self) -> None:
        for key, few in ((FULL, False), (SCRATCH, True)):
            if not self.has(key):
                self.record(
                    [key], self.study.loader(self.name, self.network(few), "few", "val", "test")
                )
        self._train(self.first_order())
        self._train(self.candidates())
        write_text(self.marker, "")

    def _train(self, transfers: Sequence[Sources]) -> None:
        missing = [one for one in transfers if not self.has(one)]
        for start in range(0, len(missing), READOUTS_AT_A_TIME):
            some = missing[start : start + READOUTS_AT_A_TIME]
            note(f"{self.name}: {len(some)} readouts of order {len(some[0])} to {len(some[-1])}")
            self.record([self._key(one) for one in some], self.train(some))

    @property
    def settings(self) -> Training:
        """Of each readout."""
        recipe = self.study.recipe
        fixed = {"batch": 16, "rate": 0.004, "decay": 0.5, "balancing": "equal", "covariance": 0}
        return recipe.training.but(epochs=recipe.map.epochs, **fixed)

    def train(
        self, transfers: Sequence[Sources], features: dict[str, Maps] | None = None
    ) -> Features:
        features = features or {
            source: self.features(source) for source in {s for own in transfers for s in own}
        }
        like, hardware, settings = self.loader.network, self.study.hardware, self.settings
        plain = np.arange(len(self.loader.crops))
        augmented = np.arange(len(plain), len(self.labels)).reshape(-1, self.few)
        views = np.vstack([plain[: self.few], augmented])
        fit = train_readouts(like, transfers, features, self.labels, views, settings, hardware)
        return replace(fit, rows=plain[None])

    @torch.no_grad()
    def record(self, keys: Sequence[str], batches: Batches) -> None:
        """Measure a network whose head has a task for each key."""
        (head,), rows = batches.network.heads, []

        def outputs(indices: Array) -> tuple[Tensor, Tensor]:
            batch = batches.batch(indices, None)
            with batches.hardware.autocast():
                return batches.network(batch.front)[0], batch.targets[0].values

        for indices in batches.chunks(CROPS_PER_RUN, start=self.few):
            raw, targets = outputs(indices)
            terms = head.terms(raw[:, 0], targets)
            parts = (terms.error, head.misses(raw[:, 0], targets, terms), terms.count)
            rows.append(torch.stack([part.reshape(*part.shape[:2], -1).sum(-1) for part in parts]))
        errors, misses, counts = torch.cat(rows, 1).cpu()
        shown = head.decode(outputs(self.shown_rows)[0])
        results: dict[str, Tensor] = {}
        for column, key in enumerate(keys):
            labels = counts[:, column].clamp(min=1)
            results |= {
                f"{key}/losses": errors[:, column] / labels,
                f"{key}/misses": misses[:, column] / labels,
            }
            results |= {
                f"{key}/shown/{name}": value[:, column].cpu().clone()
                for name, value in shown.items()
            }
        save_tensors(results, self.folder / f"{fingerprint(*keys)}.safetensors")
        self._results |= results

    @property
    def shown_rows(self) -> Array:
        first = self.few + self.ranked
        return np.linspace(first, len(self.loader.crops) - 1, SHOWN + 2)[1:-1].astype(int)
