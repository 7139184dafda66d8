"""Running a frozen encoder over windows, a cache-sized chunk at a time."""

from collections.abc import Callable, Iterator
from contextlib import nullcontext
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F
from torch.overrides import TorchFunctionMode

from evenband.data.windows import Montage, Windows
from evenband.progress import progress
from evenband.training.runtime import CPU, Runtime, has_native_bf16

_CPU_CHUNK_VALUES = 2**19
_ACCELERATOR_CHUNK_VALUES = 2**23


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
    if any(getattr(part, "needs_cpu", False) for part in module.modules()):
        runtime = CPU
    module.to(runtime.device).eval()
    budget = _CPU_CHUNK_VALUES if runtime.device.type == "cpu" else _ACCELERATOR_CHUNK_VALUES
    size = max(1, budget // (len(windows.ch_names) * windows.n_times)) if len(windows) else 1
    is_cast_often = runtime.precision == "bf16" and len(windows) > size
    weights = _CastOnce(runtime.device) if is_cast_often else nullcontext()
    with progress(title, len(windows)) if title else nullcontext() as advance:
        for rows, montage, values in windows.chunks(size):
            with torch.no_grad(), runtime.autocast(), weights:
                result = call(runtime.tensor(values), montage)
            yield rows, montage, result.float()
            if advance:
                advance(amount=len(rows))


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


class _CastOnce(TorchFunctionMode):
    """Keeps linear layers' bf16 weights from chunk to chunk, where autocast would cast them anew.

    On a CPU they are also kept in oneDNN's own layout, which saves a copy in every product.
    """

    def __init__(self, device: torch.device) -> None:
        super().__init__()
        self.device = device
        self.packs = (
            device.type == "cpu"
            and torch.backends.mkldnn.is_available()
            and has_native_bf16(device)
        )
        self.kept: dict[Tensor, Tensor] = {}  # by identity, as tensors hash

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func is F.linear and len(args) == 3 and self._would_be_cast(*args[:2]):
            return self._linear(*args)
        return func(*args, **kwargs or {})

    def _would_be_cast(self, rows: Tensor, weight: Tensor) -> bool:
        is_a_layers = type(weight) is nn.Parameter and weight.dtype == torch.float32
        return is_a_layers and rows.ndim > 1 and torch.is_autocast_enabled(self.device.type)

    def _linear(self, rows: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        if weight not in self.kept:
            cast, n_rows = weight.bfloat16(), rows.shape[:-1].numel()
            self.kept[weight] = (
                torch.ops.mkldnn._reorder_linear_weight(cast, n_rows) if self.packs else cast
            )
        if not self.packs:
            return F.linear(rows, self.kept[weight], bias)
        bias = None if bias is None else bias.bfloat16()
        return torch.ops.mkldnn._linear_pointwise(
            rows.bfloat16(), self.kept[weight], bias, "none", [], ""
        )
