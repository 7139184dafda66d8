"""A batch: windows grouped by montage, so that no channel is ever padded."""

import heapq
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from evenband.data.windows import Montage


@dataclass(frozen=True)
class SubBatch[Array]:
    """Windows of one dataset that share a montage."""

    signal: Array  # (n_windows, n_channels, n_times), microvolts
    montage: Montage
    bandwidth: Array  # (n_windows,), the highest usable frequency of each
    highpass: float = 0.0
    process: str = "other"
    dataset: int = 0
    seeds: Array | None = None  # (n_windows,) 32 random bits each, from which its mask follows
    labels: Array | None = None  # (n_windows,) for an objective that uses them
    people: Array | None = None  # (n_windows,) numbered over all datasets

    def converted[Other](self, convert: Callable[[Any], Other]) -> "SubBatch[Other]":
        return SubBatch(
            convert(self.signal),
            self.montage,
            convert(self.bandwidth),
            self.highpass,
            self.process,
            self.dataset,
            *(None if x is None else convert(x) for x in (self.seeds, self.labels, self.people)),
        )


class Shuffler:
    """Which items each step takes: a fresh order every epoch, from the seed and step alone.

    With `sizes`, `batch_size` is a budget of their sum. An item goes to the step in which it
    starts, so steps meet the budget on average, and each to within one item.
    """

    def __init__(
        self, n_items: int, batch_size: int, seed: int, sizes: np.ndarray | None = None
    ) -> None:
        self.n_items, self.seed, self.sizes = n_items, seed, sizes
        self._total = n_items if sizes is None else int(sizes.sum())
        self._budget = min(batch_size, self._total)
        self.batch_size = max(1, round(self._budget * n_items / self._total))  # items, on average
        self._epoch: tuple[int, np.ndarray, np.ndarray | None] | None = None

    def steps_in(self, epochs: float) -> int:
        return max(1, int(np.ceil(epochs * self._total / self._budget)))

    def __call__(self, step: int) -> np.ndarray:
        """Batches run on across the end of an epoch, so that all have the same size."""
        epoch, start = divmod(step * self._budget, self._total)
        stop = start + self._budget
        items = self._between(epoch, start, stop)
        if stop <= self._total:
            return items
        return np.concatenate([items, self._between(epoch + 1, 0, stop - self._total)])

    def _between(self, epoch: int, start: int, stop: int) -> np.ndarray:
        if self._epoch is None or self._epoch[0] != epoch:
            order = np.random.default_rng([self.seed, epoch]).permutation(self.n_items)
            starts = None if self.sizes is None else self.sizes[order].cumsum() - self.sizes[order]
            self._epoch = epoch, order, starts
        _, order, starts = self._epoch
        first, last = (start, stop) if starts is None else starts.searchsorted([start, stop])
        return order[first:last].copy()


def balanced(costs: np.ndarray, n_parts: int) -> list[np.ndarray]:
    """The places of `costs` in `n_parts` whose sums differ by no more than the largest cost."""
    owners = np.zeros(len(costs), int)
    loads = [(0, part) for part in range(n_parts)]
    for place in np.argsort(-costs.astype(int), kind="stable"):
        load, owners[place] = loads[0]
        heapq.heapreplace(loads, (load + int(costs[place]), loads[0][1]))
    return [np.flatnonzero(owners == part) for part in range(n_parts)]
