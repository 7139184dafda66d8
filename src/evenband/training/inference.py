"""Running a frozen encoder over windows, a cache-sized chunk at a time."""

from collections.abc import Callable, Iterator
from contextlib import nullcontext

import numpy as np
import torch
from torch import Tensor, nn

from evenband.data.windows import Montage, Windows
from evenband.models.kernels import Linear, in_int8
from evenband.models.transformer import Block
from evenband.progress import progress
from evenband.training.runtime import CPU, Runtime

_CPU_CHUNK_VALUES = 2**19
_ACCELERATOR_CHUNK_VALUES = 2**23


def needs_cpu(module: nn.Module) -> bool:
    return any(getattr(part, "needs_cpu", False) for part in module.modules())


def infer(
    module: nn.Module,
    call: Callable[[Tensor, Montage], Tensor],
    windows: Windows,
    runtime: Runtime,
    title: str = "",
) -> Iterator[tuple[np.ndarray, Montage, Tensor]]:
    """`(rows, montage, call(signal, montage))` for every window, in fp32 and without dropout.

    Progress is shown under `title`, if there is one.
    """
    if needs_cpu(module):
        runtime = CPU
    module.to(runtime.device).eval()
    budget = _CPU_CHUNK_VALUES if runtime.device.type == "cpu" else _ACCELERATOR_CHUNK_VALUES
    size = max(1, budget // (len(windows.ch_names) * windows.n_times)) if len(windows) else 1
    with (
        in_int8(_layers_of_blocks(module)) if runtime.precision == "int8" else nullcontext(),
        progress(title, len(windows)) if title else nullcontext() as advance,
    ):
        for rows, montage, values in windows.chunks(size):
            with torch.no_grad(), runtime.autocast():
                result = call(runtime.tensor(values), montage)
            yield rows, montage, result.float()
            if advance:
                advance(amount=len(rows))


def _layers_of_blocks(module: nn.Module) -> list[Linear]:
    blocks = [part for part in module.modules() if isinstance(part, Block)]
    return [part for block in blocks for part in block.children() if isinstance(part, Linear)]


def inferred(
    module: nn.Module,
    call: Callable[[Tensor, Montage], Tensor],
    windows: Windows,
    runtime: Runtime,
    title: str = "",
) -> np.ndarray:
    """What `infer` yields, as one array with a row for each window."""
    result = np.empty((0, 0), np.float32)
    for rows, _, values in infer(module, call, windows, runtime, title):
        if not result.size:
            result = np.empty((len(windows), *values.shape[1:]), np.float32)
        result[rows] = values.cpu().numpy()
    return result
