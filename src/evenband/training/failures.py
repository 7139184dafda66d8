"""What can end a run early: a signal, a lack of memory, a full disk."""

import errno
import os
import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NoReturn

import torch

from evenband.errors import EvenbandError
from evenband.training.runtime import Runtime

# fp32 weights, gradients and AdamW's two moments.
_BYTES_PER_PARAMETER = 16
_OUT_OF_MEMORY = ("DefaultCPUAllocator", "out of memory", "ALLOC_FAILED")
_RESUMES = "the same command resumes (without --overwrite)"


class StopRequest:
    """Holds back SIGINT and SIGTERM, so that a run can finish its step and save."""

    def __init__(self) -> None:
        self.signal = 0
        self._earlier: dict[signal.Signals, Any] = {}

    def __enter__(self) -> "StopRequest":
        if threading.current_thread() is threading.main_thread():
            for number in (signal.SIGINT, signal.SIGTERM):
                if signal.getsignal(number) not in (signal.SIG_IGN, None):
                    self._earlier[number] = signal.signal(number, self._note)
        return self

    def __exit__(self, *_: object) -> None:
        for number, handler in self._earlier.items():
            signal.signal(number, handler)

    def _note(self, number: int, _: object) -> None:
        # A second Ctrl-C means now. SIGTERM may come twice unasked, from SLURM and from torchrun.
        if number == self.signal == signal.SIGINT:
            raise KeyboardInterrupt
        self.signal = number


def obey(number: int) -> NoReturn:
    """End as the signal that was held back would have."""
    raise KeyboardInterrupt if number == signal.SIGINT else SystemExit(128 + number)


def check_memory(n_parameters: int, runtime: Runtime, sharded: bool) -> None:
    """Refuse a model that no batch size can fit. On a CPU the system would kill it unexplained."""
    device = runtime.device
    needed = _BYTES_PER_PARAMETER * n_parameters / (runtime.processes.size if sharded else 1)
    if device.type == "cuda":
        present = torch.cuda.get_device_properties(device).total_memory
    elif hasattr(os, "sysconf"):
        present = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
    else:
        return
    if needed > present:
        raise EvenbandError(
            f"Training {n_parameters:,} parameters takes {needed / 1e9:.1f} GB before any data, "
            f"and {device} has {present / 1e9:.1f} GB. Choose a smaller --model, or spread it over "
            "more GPUs with torchrun and `shard = true` under [training]."
        )


@contextmanager
def explaining_failures(accumulate: int, runtime: Runtime) -> Iterator[None]:
    try:
        yield
    except (RuntimeError, MemoryError) as error:
        if isinstance(error, MemoryError) or any(text in str(error) for text in _OUT_OF_MEMORY):
            raise EvenbandError(
                f"Training ran out of memory on {runtime.device}. In the --config file, under "
                f"[training] (or [finetune]), set `accumulate = {2 * accumulate}` to take each "
                "batch in smaller parts, or `recompute = true`. Neither changes what is learned, "
                f"and {_RESUMES}. A smaller --batch-size or --window also helps."
            ) from None
        if type(error).__module__.startswith(("torch._dynamo", "torch._inductor")):
            raise RuntimeError(
                "torch.compile failed. Your data and settings are not at fault. Set `compile = "
                f"false` under [training] (or [finetune]), and {_RESUMES}."
            ) from error
        raise


@contextmanager
def explaining_full_disk(folder: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        if error.errno not in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            raise
        raise EvenbandError(
            f"{folder} has no room left ({error.strerror}); the last checkpoint is intact. "
            f"Free some space, and {_RESUMES}."
        ) from None
