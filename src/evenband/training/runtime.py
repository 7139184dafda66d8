"""Where and in what precision tensors are computed, and with which random numbers."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Self

import numpy as np
import torch
from torch import Tensor

from evenband.data.batches import Group
from evenband.errors import EvenbandError


@dataclass(frozen=True)
class Runtime:
    """Weights and losses are always fp32; `precision` is that of the matrix products."""

    device: torch.device
    precision: str

    @classmethod
    def choose(cls, device: str = "auto", precision: str = "auto") -> Self:
        if precision not in ("auto", "bf16", "fp32"):
            raise EvenbandError(f"`precision` is {precision!r}. Use auto, bf16 or fp32.")
        chosen = _device(device)
        if precision == "auto":
            precision = "bf16" if has_native_bf16(chosen) else "fp32"
        return cls(chosen, precision)

    def autocast(self) -> torch.autocast:
        return torch.autocast(self.device.type, torch.bfloat16, enabled=self.precision == "bf16")

    def tensor(self, values: np.ndarray) -> Tensor:
        return torch.from_numpy(values).to(self.device)

    def batch(self, groups: Sequence[Group[np.ndarray]]) -> list[Group[Tensor]]:
        return [group.converted(self.tensor) for group in groups]

    @contextmanager
    def seeded(self, *entropy: int) -> Iterator[None]:
        """Random numbers that follow from `entropy` alone. The caller's own are untouched."""
        seed = int(np.random.SeedSequence(entropy).generate_state(1)[0])
        accelerators = [] if self.device.type == "cpu" else [self.device]
        with torch.random.fork_rng(accelerators, device_type=self.device.type):
            torch.default_generator.manual_seed(seed)
            if accelerators:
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
