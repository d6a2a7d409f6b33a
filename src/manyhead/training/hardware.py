"""Where training runs: the device, its precision, and this process's place under `torchrun`."""

import ctypes
import os
import platform
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor, distributed, nn

from manyhead.console import progress
from manyhead.errors import InputError
from manyhead.recipe import Training


@dataclass(frozen=True)
class Hardware:
    device: torch.device
    bf16: bool
    rank: int = 0
    processes: int = 1

    def __str__(self) -> str:
        many = f", {self.processes} processes" if self.processes > 1 else ""
        return f"{self.device.type} in {'bf16' if self.bf16 else 'fp32'}{many}"

    def place[Placed: nn.Module](self, network: Placed) -> Placed:
        """On the device and channels last, which is the faster layout on CPUs and GPUs alike."""
        layout = torch.contiguous_format if self.device.type == "mps" else torch.channels_last
        for weight in network.to(self.device).parameters():
            if weight.dim() == 4:
                weight.data = weight.data.to(memory_format=layout)
        return network.eval()

    def autocast(self) -> torch.autocast:
        return torch.autocast(self.device.type, torch.bfloat16, enabled=self.bf16)

    def share(self, count: int) -> slice:
        """This process's part of a batch."""
        return slice(count * self.rank // self.processes, count * (self.rank + 1) // self.processes)

    def wait(self) -> None:
        if self.processes > 1:
            distributed.barrier()

    def share_buffers(self, module: nn.Module) -> None:
        """Give every process the first one's buffers."""
        for buffer in module.buffers() if self.processes > 1 else ():
            distributed.broadcast(buffer, 0)

    def divided[Job, Outcome](
        self, work: Callable[[Job], Outcome], jobs: Sequence[Job], doing: str
    ) -> list[Outcome]:
        """Each process does its share of the jobs, and all get the same outcomes, in order."""
        with progress() as bar:
            own = [work(job) for job in bar.track(jobs[self.share(len(jobs))], description=doing)]
        return self.gathered(own)

    def gathered[Outcome](self, own: list[Outcome]) -> list[Outcome]:
        """The lists of all processes, one after another."""
        shares = [own] * self.processes
        if self.processes > 1:
            distributed.all_gather_object(shares, own)
        return [outcome for share in shares for outcome in share]

    def total(self, values: Tensor) -> Tensor:
        """The sum over all processes."""
        if self.processes > 1:
            values = values.clone()
            distributed.all_reduce(values)
        return values


def _keep_freed_memory() -> None:
    """By default glibc maps every large tensor afresh, and each step pays for the page faults."""
    if platform.libc_ver()[0] == "glibc":
        trim_threshold, mmap_threshold = -1, -3
        ctypes.CDLL(None).mallopt(trim_threshold, 2**29)
        ctypes.CDLL(None).mallopt(mmap_threshold, 2**25)


def choose_hardware(settings: Training, together: bool = True) -> Hardware:
    """With `together`, the processes that `torchrun` started train one model."""
    present = {"cuda": torch.cuda.is_available(), "mps": torch.mps.is_available(), "cpu": True}
    kind = next(filter(present.get, present)) if settings.device == "auto" else settings.device
    if not present.get(kind):
        raise InputError(f"training.device: this machine has no {kind!r}")
    device = torch.device(kind)
    if kind == "cuda":
        torch.cuda.set_device(device := torch.device(kind, int(os.environ.get("LOCAL_RANK", 0))))
        native = torch.cuda.is_bf16_supported(including_emulation=False)
    else:
        # Emulated bf16 is slower than fp32.
        features = torch.cpu.get_capabilities()
        native = kind == "cpu" and bool(features.get("avx512_bf16") or features.get("amx_bf16"))
    _keep_freed_memory()
    bf16 = native if settings.precision == "auto" else settings.precision == "bf16"
    if not together or int(os.environ.get("WORLD_SIZE", 1)) == 1:
        return Hardware(device, bf16)
    if not distributed.is_initialized():
        if os.environ.get("WORLD_SIZE") == os.environ.get("LOCAL_WORLD_SIZE"):
            loopback = "lo0" if os.uname().sysname == "Darwin" else "lo"
            os.environ.setdefault("GLOO_SOCKET_IFNAME", loopback)
            os.environ.setdefault("NCCL_SOCKET_IFNAME", loopback)
        distributed.init_process_group("nccl" if kind == "cuda" else "gloo")
    return Hardware(device, bf16, distributed.get_rank(), distributed.get_world_size())
