"""The latest samples of a stream, in constant memory."""

import numpy as np


class History:
    """Samples are numbered from the stream's first. One that is not held is NaN."""

    def __init__(self, n_channels: int, n_kept: int) -> None:
        self.n_kept, self.count = n_kept, 0
        self._ring = np.full((n_channels, n_kept), np.nan, np.float32)
        self._cuts: list[int] = []

    def append(self, samples: np.ndarray) -> None:
        """At most `n_kept` of them."""
        for held, given in self._spans(self.count, samples.shape[1]):
            self._ring[:, held] = samples[:, given]
        self.count += samples.shape[1]

    def skip(self, n_times: int) -> None:
        """Even if none is lost, what follows does not continue what came before."""
        self._cuts = [*(cut for cut in self._cuts if cut > self.count - self.n_kept), self.count]
        for held, _ in self._spans(self.count, min(n_times, self.n_kept)):
            self._ring[:, held] = np.nan
        self.count += n_times

    def before(self, stop: int, n_times: int) -> np.ndarray:
        samples = np.empty((len(self._ring), n_times), np.float32)
        for held, given in self._spans(stop - n_times, n_times):
            samples[:, given] = self._ring[:, held]
        first = max([self.count - self.n_kept, *(cut for cut in self._cuts if cut < stop)])
        samples[:, : max(first - (stop - n_times), 0)] = np.nan
        return samples

    def _spans(self, first: int, n_times: int) -> list[tuple[slice, slice]]:
        at = first % self.n_kept
        fitting = min(n_times, self.n_kept - at)
        return [
            (slice(at, at + fitting), slice(fitting)),
            (slice(n_times - fitting), slice(fitting, n_times)),
        ]
