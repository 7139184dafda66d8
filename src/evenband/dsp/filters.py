"""Zero-phase FIR filtering, of whole signals or block by block."""

import math
from collections.abc import Iterable, Iterator
from functools import lru_cache

import numpy as np
from scipy import fft

_NOTCH_HALF_WIDTH = 0.25  # Hz that are removed on each side of the mains frequency
_NOTCH_TRANSITION = 0.75
FAST_LENGTH = 16_000  # fits the processor's cache; rows of a power of two would collide in it


class ZeroPhaseFilter:
    """A band-pass with notches, from Hamming-windowed sincs: 0.05 dB of ripple, 50 dB down.

    `band` is passed in full; the transitions lie outside it. The lower one is a quarter of its
    edge wide and the upper one a tenth, but at least 2 Hz where that fits. The signal's ends are
    reflected.
    """

    def __init__(self, sfreq: float, band: tuple[float, float], notches: Iterable[float] = ()):
        self.sfreq, self.notches = sfreq, tuple(notches)
        self._design = (sfreq, band, self.notches)
        self.kernel = _kernel(*self._design)
        self.reach = len(self.kernel) // 2

    def __call__(self, x: np.ndarray) -> np.ndarray:
        """Filter along the last axis.

        A cosine transform treats a signal as mirrored at both ends for ever. Scaling its terms
        is therefore the convolution with reflected ends, even if the kernel is the longer one.
        """
        n_times, reach = x.shape[-1], self.reach
        if n_times > reach and n_times != fft.next_fast_len(n_times, real=True):
            # A length with a large prime factor is slow, and mirroring by hand changes nothing.
            extra = fft.next_fast_len(n_times + reach, real=True) - n_times
            x = np.pad(x, [(0, 0)] * (x.ndim - 1) + [(0, extra)], "symmetric")
        terms = fft.dct(x)
        terms *= self.gain(2 * x.shape[-1])[:-1]
        return fft.idct(terms, overwrite_x=True)[..., :n_times]

    def blocks(self, blocks: Iterable[np.ndarray]) -> Iterator[np.ndarray]:
        """Filter one signal that arrives as `(n_channels, n)` blocks."""
        reach = self.reach
        length = max(FAST_LENGTH, fft.next_fast_len(4 * reach, real=True))
        pending, done = None, 0  # the first `done` samples of `pending` are only context
        for block in blocks:
            pending = block if pending is None else np.hstack([pending, block])
            while pending.shape[1] > length:
                yield self(pending[:, :length])[:, done : length - reach]
                pending, done = pending[:, length - 2 * reach :], reach
        if pending is not None:
            yield self(pending)[:, done:]

    def gain(self, n_times: int) -> np.ndarray:
        """The gain at each frequency of a real Fourier transform of `n_times` samples."""
        return _gain(self._design, n_times)


@lru_cache(maxsize=8)
def _gain(design: tuple[float, tuple[float, float], tuple[float, ...]], n_times: int) -> np.ndarray:
    kernel = _kernel(*design)
    lags = np.arange(len(kernel)) - len(kernel) // 2
    return fft.rfft(np.bincount(lags % n_times, kernel, n_times)).real.astype(np.float32)


@lru_cache
def _kernel(sfreq: float, band: tuple[float, float], notches: tuple[float, ...]) -> np.ndarray:
    low, high = band
    kernel = everything = np.ones(1)
    if (width := min(max(0.1 * high, 2.0), sfreq / 2 - high)) >= 1:
        kernel = _low_pass(sfreq, high + width / 2, width)
    for notch in notches:
        edge = _NOTCH_HALF_WIDTH + _NOTCH_TRANSITION / 2
        if notch - edge > low:
            below, up_to = (_low_pass(sfreq, notch + e, _NOTCH_TRANSITION) for e in (-edge, edge))
            kernel = np.convolve(kernel, _minus(everything, up_to - below))
    if low > 0:
        width = min(max(0.25 * low, 2.0), low)
        kernel = _minus(kernel / kernel.sum(), _low_pass(sfreq, low - width / 2, width))
    return kernel


def _low_pass(sfreq: float, cutoff: float, transition: float) -> np.ndarray:
    reach = math.ceil(1.75 * sfreq / transition)
    kernel = np.sinc(2 * cutoff / sfreq * np.arange(-reach, reach + 1)) * np.hamming(2 * reach + 1)
    return kernel / kernel.sum()


def _minus(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """The difference of two kernels, centre on centre."""
    length = max(len(first), len(second))
    return np.pad(first, (length - len(first)) // 2) - np.pad(second, (length - len(second)) // 2)
