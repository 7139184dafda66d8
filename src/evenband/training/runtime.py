"""Where and in what precision tensors are computed, and with which random numbers."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np
import torch
from torch import Tensor

from evenband.data.batches import SubBatch
from evenband.errors import EvenbandError
from evenband.models.kernels import has_int8, moved
from evenband.training.processes import ProcessGroup, n_launched


@dataclass(frozen=True)
class Runtime:
    """Weights and losses are always fp32; `precision` is that of the matrix products."""

    device: torch.device
    precision: str
    processes: ProcessGroup = field(default_factory=ProcessGroup)

    @classmethod
    def choose(cls, device: str = "auto", precision: str = "auto") -> Self:
        if precision not in ("auto", "bf16", "fp32", "int8"):
            raise EvenbandError(f"`precision` is {precision!r}. Use auto, bf16, fp32 or int8.")
        chosen = _device("cpu" if (device, precision) == ("auto", "int8") else device)
        if precision == "int8" and not (chosen.type == "cpu" and has_int8()):
            raise EvenbandError(f"This torch has no int8 on {chosen}. Leave --precision out.")
        if precision == "auto":
            precision = "bf16" if has_native_bf16(chosen) else "fp32"
        return cls(chosen, precision)

    def joined(self) -> Self:
        """Under `torchrun`, together with the other processes, and with a GPU of its own."""
        if n_launched() == 1:
            return self
        device = self.device
        if device.type == "cuda":
            index, count = int(os.environ.get("LOCAL_RANK", 0)), torch.cuda.device_count()
            if device.index is not None or int(os.environ.get("LOCAL_WORLD_SIZE", 1)) > count:
                raise EvenbandError(
                    f"Each process needs a GPU of its own, and this machine has {count}. Give "
                    f"--device cuda, and torchrun at most --nproc-per-node {count}."
                )
            device = torch.device("cuda", index)
            torch.cuda.set_device(device)
        elif device.type != "cpu":
            raise EvenbandError(
                f"Several processes cannot train on {device}. Leave torchrun out, or give "
                "--device cpu."
            )
        return replace(self, device=device, processes=ProcessGroup.join(device))

    def alone(self) -> Self:
        return replace(self, processes=ProcessGroup())

    def autocast(self) -> torch.autocast:
        return torch.autocast(self.device.type, torch.bfloat16, enabled=self.precision == "bf16")

    def tensor(self, values: np.ndarray) -> Tensor:
        return self.moved(torch.from_numpy(values))

    def staged(self, values: np.ndarray) -> Tensor:
        """Still on the host, but pinned if a GPU is to fetch it."""
        tensor = torch.from_numpy(values)
        return tensor.pin_memory() if self.device.type == "cuda" and values.size else tensor

    def moved(self, tensor: Tensor) -> Tensor:
        return moved(tensor, self.device)

    def batch(self, groups: Sequence[SubBatch[np.ndarray]]) -> list[SubBatch[Tensor]]:
        return [group.converted(self.tensor) for group in groups]

    @contextmanager
    def seeded(self, *entropy: int) -> Iterator[None]:
        """Random numbers that follow from `entropy` alone. The caller's own are untouched."""
        seed = int(np.random.SeedSequence(entropy).generate_state(1)[0])
        accelerators = [] if self.device.type == "cpu" else [self.device]
        with torch.random.fork_rng(accelerators, device_type=self.device.type):
            torch.default_generator.manual_seed(seed)
            if accelerators:
                with torch.accelerator.device_index(self.device.index):
                    torch.get_device_module(self.device).manual_seed(seed)
            yield


CPU = Runtime(torch.device("cpu"), "fp32")


def has_native_bf16(device: torch.device) -> bool:
    """Emulated bf16 is many times slower than fp32, so only real instructions count."""
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    capabilities = torch.cpu.get_capabilities() if device.type == "cpu" else {}
    return any(capabilities.get(name) for name in ("avx512_bf16", "amx_bf16"))


def _device(name: str) -> torch.device:
    accelerator = torch.accelerator.current_accelerator(check_available=True)
    if name in ("auto", "cpu"):
        return accelerator if accelerator and name == "auto" else torch.device("cpu")
    count = torch.accelerator.device_count() if accelerator else 0
    present = [f"{accelerator}:{index}" for index in range(count)]
    if name not in present and f"{name}:0" not in present:
        choices = ", ".join(["auto", "cpu", *present])
        raise EvenbandError(f"This machine has no device {name!r}. Use one of {choices}.")
    return torch.device(name)
