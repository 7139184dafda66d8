"""Gaps in a live signal, from time stamps that may jitter."""

from collections import deque
from collections.abc import Iterator
from itertools import pairwise
from statistics import median

import numpy as np

from evenband.streaming.feed import Chunk

_LEAST_GAP_SECONDS = 0.25  # among stamps that jitter
_CHUNKS_AVERAGED = 101


class StampedClock:
    """Counts samples at the nominal rate, and follows where that count lies on LSL's clock."""

    def __init__(self, sfreq: float) -> None:
        self.sfreq, self._count, self._jitter = sfreq, 0, 0.0
        self._last: float | None = None
        self._origins: deque[float] = deque(maxlen=_CHUNKS_AVERAGED)

    def chunks(self, samples: np.ndarray, stamps: np.ndarray, is_new: bool) -> Iterator[Chunk]:
        """`samples`, cut at each gap. The first from a sender that `is_new` follow one."""
        period = 1 / self.sfreq
        last = stamps[0] - period if self._last is None else self._last
        delays = np.diff(stamps, prepend=last) - period
        # Lost samples only delay a stamp. Jitter shows in the stamps that come early.
        is_exact = self._jitter < period / 2 and self._count > self.sfreq
        least = 0.6 * period if is_exact else max(_LEAST_GAP_SECONDS, 2 * self._jitter)
        is_gap = np.abs(delays) > np.where(delays > 0, least, max(least, 1.0))
        is_gap[0] |= is_new and self._last is not None
        self._jitter = np.abs(delays[~is_gap]).max(initial=self._jitter)
        self._last = stamps[-1]
        for start, stop in pairwise(sorted({0, *np.flatnonzero(is_gap).tolist(), len(stamps)})):
            n_lost = max(round(delays[start] * self.sfreq), 1) if is_gap[start] else 0
            if n_lost:
                self._origins.clear()
            self._count += n_lost + stop - start
            self._origins.append(stamps[stop - 1] - (self._count - 1) * period)
            yield Chunk(samples[:, start:stop], n_lost * period, (), median(self._origins))
