"""Reading pretraining batches ahead of the step that needs them."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from itertools import islice
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from evenband.data.batches import SubBatch
from evenband.data.tiles import Tiles
from evenband.objectives.objective import Objective
from evenband.training.processes import MicroBatch
from evenband.training.runtime import Runtime

_STEPS_AHEAD = 4


class PretrainingBatch(NamedTuple):
    """A micro-batch in the host's memory, with the outline of the batch that it is a part of."""

    batch: list[SubBatch[Tensor]]
    whole: list[SubBatch[Tensor]] | None
    progress: float

    def losses(self, objective: Objective, runtime: Runtime) -> dict[str, Tensor]:
        batch = [group.converted(runtime.moved) for group in self.batch]
        if self.whole is None:
            return objective.loss(batch, self.progress)
        whole = [group.converted(runtime.moved) for group in self.whole]
        return objective.loss(batch, self.progress, whole)


def read_parts(
    tiles: Tiles,
    numbers: np.ndarray,
    entropy: tuple[int, ...],
    progress: float,
    n_parts: int,
    runtime: Runtime,
) -> list[MicroBatch[PretrainingBatch]]:
    """This process's parts of the batch `numbers`. A window's seed does not depend on its part."""

    def staged(groups: list[SubBatch[np.ndarray]]) -> list[SubBatch[Tensor]]:
        return [group.converted(runtime.staged) for group in groups]

    seeds = np.random.default_rng(entropy).integers(2**32, size=len(numbers))
    whole = staged(tiles.outline(numbers, seeds)) if n_parts * runtime.processes.size > 1 else None
    parts = runtime.processes.divide(np.arange(len(numbers)), tiles.n_channels(numbers), n_parts)
    return [
        MicroBatch(
            PretrainingBatch(staged(tiles.batch(numbers[places], seeds[places])), whole, progress),
            counts,
        )
        for places, counts in parts
    ]


@contextmanager
def prefetched[Order, Result](
    read: Callable[[Order], Result], orders: Iterable[Order], runtime: Runtime
) -> Iterator[Iterator[Result]]:
    """`map(read, orders)`, kept a fixed few items ahead by threads."""
    device, waiting = runtime.device, iter(orders)

    def use_device() -> None:
        if device.type == "cuda" and device.index is not None:
            torch.cuda.set_device(device)  # a new thread would pin memory through GPU 0

    def results() -> Iterator[Result]:
        queue: deque[Future[Result]] = deque()
        while True:
            queue += [pool.submit(read, o) for o in islice(waiting, _STEPS_AHEAD - len(queue))]
            if not queue:
                return
            yield queue.popleft().result()

    pool = ThreadPoolExecutor(1 if device.type == "cpu" else _STEPS_AHEAD, initializer=use_device)
    try:
        yield results()
    finally:
        pool.shutdown(cancel_futures=True)
