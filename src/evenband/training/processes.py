"""The processes that `torchrun` starts. Each runs the same code, and only the leader writes."""

import atexit
import os
import sys
from collections.abc import Callable
from dataclasses import dataclass
from datetime import timedelta
from typing import Any, NamedTuple, Self

import numpy as np
import torch
from torch import Tensor, distributed

from evenband.data.batches import balanced
from evenband.errors import EvenbandError

_PATIENCE = timedelta(hours=1)  # the others wait while the leader saves or reports


class MicroBatch[Content](NamedTuple):
    """A micro-batch. One that does not count only keeps a process in step with the others."""

    content: Content
    counts: bool = True


@dataclass(frozen=True)
class ProcessGroup:
    rank: int = 0
    size: int = 1

    @classmethod
    def join(cls, device: torch.device) -> Self:
        if not distributed.is_initialized():
            if os.environ.get("LOCAL_WORLD_SIZE") == os.environ["WORLD_SIZE"]:
                # Processes of one machine need not listen on its network.
                for name in ("GLOO_SOCKET_IFNAME", "NCCL_SOCKET_IFNAME"):
                    os.environ.setdefault(name, "lo0" if sys.platform == "darwin" else "lo")
            backend = "cpu:gloo,cuda:nccl" if device.type == "cuda" else "gloo"
            distributed.init_process_group(backend, timeout=_PATIENCE)
            atexit.register(_leave)
        return cls(distributed.get_rank(), distributed.get_world_size())

    @property
    def is_leader(self) -> bool:
        return self.rank == 0

    def lead[Result](self, action: Callable[..., Result], *arguments: Any) -> Result:
        """The leader alone calls `action`. All wait for it, and get its result or its error."""
        if self.size == 1:
            return action(*arguments)
        outcome: list[Any] = [None, None]
        if self.is_leader:
            try:
                outcome[0] = action(*arguments)
            except (EvenbandError, OSError) as error:
                outcome[1] = error
        distributed.broadcast_object_list(outcome, 0, device=torch.device("cpu"))
        if outcome[1] is not None:
            raise outcome[1]
        return outcome[0]

    def sum(self, values: Tensor) -> Tensor:
        if self.size > 1:
            distributed.all_reduce(values)
        return values

    def max(self, *numbers: int) -> list[int]:
        values = torch.tensor(numbers, dtype=torch.int64)
        if self.size > 1:
            distributed.all_reduce(values, distributed.ReduceOp.MAX)
        return values.tolist()

    def follow(self, tensor: Tensor) -> None:
        """Take the leader's values."""
        if self.size > 1:
            distributed.broadcast(tensor, 0)

    def divide(
        self, items: np.ndarray, costs: np.ndarray, n_parts: int
    ) -> list[MicroBatch[np.ndarray]]:
        """This process's `n_parts` of `items`, when all processes' parts cost about the same."""
        places = balanced(costs, n_parts * self.size)[self.rank :: self.size]
        if self.size == 1:
            return [MicroBatch(items[part]) for part in places if len(part)]
        stand_in = MicroBatch(items[[costs.argmin()]], counts=False)
        return [MicroBatch(items[part]) if len(part) else stand_in for part in places]


def n_launched() -> int:
    """How many processes `torchrun` started, or 1 without it."""
    return int(os.environ.get("WORLD_SIZE", 1)) if "RANK" in os.environ else 1


def _leave() -> None:
    if distributed.is_initialized():
        distributed.destroy_process_group()
