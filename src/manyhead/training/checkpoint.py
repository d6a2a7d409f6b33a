"""Saving and restoring a run. Its random choices follow from the step, so they need no saving."""

import json
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path

import safetensors
import safetensors.torch
import torch
from torch import Tensor, nn

from manyhead.errors import InputError
from manyhead.files import replacing
from manyhead.report.history import History


def save_tensors(tensors: Mapping[str, Tensor], path: Path, **notes: str) -> None:
    plain = {key: tensor.detach().cpu().contiguous() for key, tensor in tensors.items()}
    with replacing(path) as scratch:
        scratch.write_bytes(safetensors.torch.save(plain, notes or None))


def changing_state(module: nn.Module) -> dict[str, Tensor]:
    """A copy of the state without its frozen weights, which can be most of it."""
    frozen = {key for key, weight in module.named_parameters() if not weight.requires_grad}
    return {key: value.clone() for key, value in module.state_dict().items() if key not in frozen}


@dataclass
class Checkpoint:
    path: Path
    fingerprint: str
    """Of the stage's settings and data. A run only resumes on the same."""

    def save(
        self,
        module: nn.Module,
        optimizers: Sequence[torch.optim.Optimizer],
        best: Mapping[str, Tensor],
        history: History,
    ) -> None:
        tensors = {f"now/{key}": value for key, value in changing_state(module).items()}
        tensors |= {f"best/{key}": value for key, value in best.items()}
        for number, optimizer in enumerate(optimizers):
            for index, state in optimizer.state_dict()["state"].items():
                tensors |= {f"{number}/{index}/{key}": value for key, value in state.items()}
        notes = {"fingerprint": self.fingerprint, "history": json.dumps(asdict(history))}
        save_tensors(tensors, self.path, **notes)

    def load(
        self, module: nn.Module, optimizers: Sequence[torch.optim.Optimizer]
    ) -> tuple[dict[str, Tensor], History]:
        """Restores the module and the optimisers. Returns the best state, and the history."""
        parts: dict[str, dict[str, Tensor]] = defaultdict(dict)
        with safetensors.safe_open(self.path, "pt") as saved:
            notes = saved.metadata()
            for name in saved.keys():  # noqa: SIM118 - not a dict
                part, key = name.split("/", 1)
                parts[part][key] = saved.get_tensor(name).clone()
        if notes["fingerprint"] != self.fingerprint:
            raise InputError(
                f"{self.path}: the recipe or the data changed since this checkpoint; "
                "use --overwrite to start again"
            )
        module.load_state_dict(module.state_dict() | parts["now"])
        for number, optimizer in enumerate(optimizers):
            weights = [weight for group in optimizer.param_groups for weight in group["params"]]
            state: dict[int, dict[str, Tensor]] = defaultdict(dict)
            for name, value in parts[str(number)].items():
                index, key = name.split("/")
                # Fused optimisers need the state in their weight's own memory layout.
                layout = torch.empty_like(weights[int(index)]) if value.dim() else value
                state[int(index)][key] = layout.copy_(value)
            optimizer.load_state_dict(optimizer.state_dict() | {"state": state})
        return parts["best"], History(**json.loads(notes["history"]))
