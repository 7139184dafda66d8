"""A batch: windows grouped by montage, so that no channel is ever padded."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

import numpy as np

from evenband.data.windows import Montage

Array = TypeVar("Array")
Other = TypeVar("Other")


@dataclass(frozen=True)
class Group(Generic[Array]):
    """Windows of one dataset that share a montage."""

    signal: Array  # (n_windows, n_channels, n_times), microvolts
    montage: Montage
    bandwidth: Array  # (n_windows,), the highest usable frequency of each
    highpass: float = 0.0
    process: str = "other"
    dataset: int = 0
    labels: Array | None = None  # (n_windows,) class numbers, when fine-tuning

    def converted(self, convert: Callable[[Any], Other]) -> "Group[Other]":
        return Group(
            convert(self.signal),
            self.montage,
            convert(self.bandwidth),
            self.highpass,
            self.process,
            self.dataset,
            None if self.labels is None else convert(self.labels),
        )


class Shuffler:
    """Which items each step takes: a fresh order every epoch, from the seed and step alone."""

    def __init__(self, n_items: int, batch_size: int, seed: int) -> None:
        self.n_items = n_items
        self.batch_size = min(batch_size, n_items)
        self.seed = seed
        self._order: tuple[int, np.ndarray] | None = None

    def steps_in(self, epochs: float) -> int:
        return max(1, int(np.ceil(epochs * self.n_items / self.batch_size)))

    def __call__(self, step: int) -> np.ndarray:
        """Batches run on across the end of an epoch, so that all have the same size."""
        places = np.arange(step * self.batch_size, (step + 1) * self.batch_size)
        epochs, offsets = np.divmod(places, self.n_items)
        return np.concatenate(
            [self._permutation(int(epoch))[offsets[epochs == epoch]] for epoch in np.unique(epochs)]
        )

    def _permutation(self, epoch: int) -> np.ndarray:
        if self._order is None or self._order[0] != epoch:
            self._order = epoch, np.random.default_rng([self.seed, epoch]).permutation(self.n_items)
        return self._order[1]
