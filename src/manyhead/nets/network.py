"""One stage's network: a trunk, a neck if any head needs it, and the heads."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from itertools import product, repeat
from typing import Any, ClassVar, Self

import torch
from torch import Tensor, nn
from torch.nn import functional

from manyhead.errors import InputError
from manyhead.geometry import Size
from manyhead.nets.branches import Branches, read_branches
from manyhead.nets.headed import Headed
from manyhead.nets.heads import AnyHead, head_for
from manyhead.nets.neck import Neck
from manyhead.nets.targets import ALL, Rows
from manyhead.nets.trunks import Trunk, build_trunk
from manyhead.runtime.manifest import Stage
from manyhead.tasks import Task


class Network(Headed):
    alignment: ClassVar[int | None] = None
    """If it runs on images of any size: the multiple that their sides must be."""

    def __init__(self, stage: Stage, tasks: Mapping[str, Task], channels: int) -> None:
        super().__init__()
        self.stage = stage
        self.trunk = self.new_trunk(channels)
        self.tap = nn.Identity()
        """A hook on it sees the trunk's features."""
        kinds = [self.head_for(tasks[name]) for name in stage.tasks]
        self._reads = {kind.reads for kind in kinds}
        self._reads_pixels = any(kind.reads_pixels for kind in kinds)
        features = self._try_out(channels)
        if len(features) == 1 and self._reads != {"vector"}:
            raise InputError(
                f"trunk: {stage.trunk.name} gives no maps, which per-pixel tasks, objects and "
                "glimpses need, and points unless their head is 'linear'"
            )
        self.trunk_widths = widths = [one.shape[1] for one in features]
        self.neck: nn.Module | None = None
        if strides := [
            max(kind.stride, stage.trunk.neck_stride) if tasks[name].dense else kind.stride
            for name, kind in zip(stage.tasks, kinds, strict=True)
            if kind.stride
        ]:
            self.neck = self.new_neck(min(strides))
            self.map_size = self.neck.eval()(features).shape[:1:-1]
        self.widths = {
            "vector": widths[-1],
            "map": stage.trunk.neck,
            "features": sum(widths[-2:-1]),
        }
        self._heads, self.tasks = nn.ModuleList(), {}
        self.add_heads({name: tasks[name] for name in stage.tasks}, stage)
        on_map = {str(at): head for at, head in enumerate(self.heads) if head.reads == "map"}
        unshared = [] if stage.trunk.shared_neck else list(on_map)[1:]
        self.own_necks = nn.ModuleDict({at: self.new_neck(min(strides)) for at in unshared})
        self.branches = nn.ModuleDict(
            {
                at: Branches(stage.trunk.neck, stage.trunk.branches)
                for at, head in on_map.items()
                if stage.trunk.branches and head.task.dense
            }
        )
        """As `own_necks`, by the head's place."""

    def new_trunk(self, channels: int) -> Trunk:
        return build_trunk(self.stage.trunk, channels, self.stage.size)

    def new_neck(self, stride: int) -> nn.Module:
        return Neck(self.stage.trunk, self.trunk_widths, self.trunk.strides, stride)

    def add_heads(self, tasks: Mapping[str, Task], stage: Stage) -> None:
        """One for all tasks of the same shape, which answers in crops of the stage's size."""
        groups: dict[Any, dict[str, Task]] = defaultdict(dict)
        for name, task in tasks.items():
            kind = self.head_for(task)
            apart = kind.reads == "map" and not stage.trunk.shared_neck
            groups[kind, name if apart else kind.signature(task)][name] = task
        for (kind, _), group in groups.items():
            self._heads.append(kind(group, self.widths[kind.reads], stage))
            self.tasks |= group

    def head_for(self, task: Task) -> type[AnyHead]:
        return head_for(task)

    @torch.no_grad()
    def _try_out(self, channels: int) -> list[Tensor]:
        try:
            return self.trunk.eval().features(torch.zeros(1, channels, *self.stage.size[::-1]))
        except (RuntimeError, AssertionError) as error:
            cause = f"{self.stage.trunk.name} cannot take {self.stage.size}: {error}"
            raise InputError(f"input.size: {cause}") from None

    def trained_before(self) -> set[nn.Parameter]:
        return set(self.trunk.parameters()) if self.trunk.pretrained else set()

    def label_size(self, head: AnyHead) -> Size:
        """The resolution at which a per-pixel head answers."""
        return self.map_size[0] * head.subpixels, self.map_size[1] * head.subpixels

    def train(self, mode: bool = True) -> Self:
        """Frozen layers keep their statistics too."""
        super().train(mode)
        for module in self.modules():
            weights = list(module.parameters())
            if weights and not any(weight.requires_grad for weight in weights):
                nn.Module.train(module, False)  # `eval` would come back here for the whole network
        return self

    def front(self, pixels: Tensor) -> list[Tensor]:
        """What the frozen layers give, then any pixels read.

        Of the maps that no head reads only the means are kept, which tell unfamiliar inputs.
        """
        front = self.trunk.front(pixels)
        if self.trunk.frozen and self.neck is None:
            read = 2 if "features" in self._reads else 1
            return [*(one.mean((2, 3)) for one in front[:-read]), *front[-read:]]
        return [*front, pixels] if self._reads_pixels else front

    def forward(self, front: list[Tensor], rows: Sequence[Rows] = ()) -> list[Any]:
        return self.outputs(self.features(front), front[-1], {}, rows)

    def features(self, front: list[Tensor]) -> list[Tensor]:
        features: list[Tensor] = self.tap(
            self.trunk.back(front[:-1] if self._reads_pixels else front)
        )
        return features

    def outputs(
        self,
        features: list[Tensor],
        pixels: Tensor,
        keep: Mapping[str, Tensor],
        rows: Sequence[Rows] = (),
    ) -> list[Any]:
        """Each head's raw outputs, for its `rows` of the batch or else for all.

        `keep` holds dropout samples for each shared feature.
        """
        *maps, vector = features
        shared = {"vector": self._dropped(vector).float()}
        if self.neck is not None:
            shared["map"] = self._dropped(first_map := self.neck(features)).float()
        if "features" in self._reads:
            shared["features"] = maps[-1].float()
        outputs = []
        for place, (head, own) in enumerate(zip(self.heads, rows or repeat(ALL), strict=False)):
            at, read, kept = str(place), shared[head.reads], keep.get(head.reads)
            if at in self.own_necks or at in self.branches:
                read = self.own_necks[at](features) if at in self.own_necks else first_map
                read = self._dropped(self.branches[at](read) if at in self.branches else read)
            # bf16 has too few digits for coordinates.
            with torch.autocast(vector.device.type, enabled=False):
                if at in self.branches:
                    outputs.append(read_branches(head, read[own].float(), kept))
                else:
                    seen = [pixels[own]] if head.reads_pixels else []
                    outputs.append(head(read[own].float(), kept, *seen))
        return outputs

    def estimates(
        self, features: list[Tensor], pixels: Tensor, keep: Mapping[str, Tensor]
    ) -> Iterator[tuple[str, str, Tensor]]:
        """What the exported graph gives: a task, a key of its estimate, and the batch's values."""
        for head, raw in zip(self.heads, self.outputs(features, pixels, keep), strict=True):
            yield from head.estimates(raw)

    @property
    def sampled(self) -> list[str]:
        """The shared features whose dropout is sampled at prediction."""
        answered = [h for h in self.heads if any(self.tasks[name].answer for name in h.names)]
        read = {head.reads for head in answered} - {"features"}
        return sorted(read) if self.stage.trunk.dropout else []

    def _dropped(self, feature: Tensor) -> Tensor:
        drop = functional.dropout if feature.dim() < 4 else functional.dropout2d
        return drop(feature, self.stage.trunk.dropout) if self.training else feature

    def freeze_all_but(self, tasks: Collection[str]) -> None:
        self.requires_grad_(False)
        for head in self.heads:
            head.requires_grad_(any(name in tasks for name in head.names))

    def inherit(self, other: Network) -> None:
        """Copy the shared layers that fit, and the head of each task whose labels are the same."""
        own = self.state_dict()
        for key, value in other.state_dict().items():
            if not key.startswith("_heads") and key in own and own[key].shape == value.shape:
                own[key].copy_(value)
        if not other.own_necks and self.neck is not None:
            for neck in self.own_necks.values():
                neck.load_state_dict(self.neck.state_dict())
        self.trunk.pretrained = True
        for head, old in product(self.heads, other.heads):
            if type(old) is not type(head) or old.weight.shape[1:] != head.weight.shape[1:]:
                continue
            for name in set(head.names) & set(old.names):
                if self.tasks[name].meaning != other.tasks[name].meaning:
                    continue
                if len(head.names) == len(old.names) == 1:  # it may have layers of its own
                    head.load_state_dict(old.state_dict(), strict=False)
                    continue
                for key, value in head.state_dict().items():
                    value[head.names.index(name)] = old.state_dict()[key][old.names.index(name)]
