"""Resampling and filtering a long signal block by block, with one transform for both.

Dropping the top of a block's spectrum lowers its rate, and the filter is one more product on the
way. That takes half the time of doing each in turn, but needs rates in a simple ratio.
"""

import math
from collections.abc import Iterable, Iterator
from fractions import Fraction

import numpy as np
from scipy import fft

from evenband.dsp.filters import FAST_LENGTH, ZeroPhaseFilter
from evenband.dsp.resample import FLAT_SHARE, resample_blocks, resampled_length, with_reflected_ends

_TAPER_SAMPLES = 200  # of the lower rate; the ringing of the anti-alias taper has died by then
_MOST_VALUES = 2**25  # in a block at the source's rate
_ROWS_PER_TRANSFORM = 8


def resample_and_filter(
    blocks: Iterable[np.ndarray], shape: tuple[int, int], sfreq: float, band_pass: ZeroPhaseFilter
) -> Iterator[np.ndarray]:
    """Take `(n_channels, n_times)` float32 values, in blocks, to the filter's rate and band."""
    n_channels, n_times = shape
    target = band_pass.sfreq
    ratio = Fraction(sfreq / target).limit_denominator(100)
    taken, given = ratio.numerator, ratio.denominator  # samples in one period of the two clocks
    margin = math.ceil((band_pass.reach + _TAPER_SAMPLES * max(1, target / sfreq)) / given)
    length = fft.next_fast_len(max(FAST_LENGTH // given, 4 * margin), real=True)  # in periods
    is_simple = math.isclose(ratio, sfreq / target, rel_tol=1e-10) and all(
        count == fft.next_fast_len(count) for count in (taken, given)
    )
    if not is_simple or n_channels * length * taken > _MOST_VALUES:
        yield from band_pass.blocks(resample_blocks(blocks, n_times, sfreq, target))
        return

    wanted = resampled_length(n_times, sfreq, target)
    extended = (block for block, _ in with_reflected_ends(blocks, margin * taken))
    for window in _overlapping(extended, (n_channels, length * taken), 2 * margin * taken):
        periods = fft.next_fast_len(math.ceil(window.shape[1] / taken), real=True)
        n_in, n_out = periods * taken, periods * given
        n_bins = min(n_in, n_out) // 2 + 1
        gain = band_pass.gain(n_out)[:n_bins] * (n_out / n_in)
        if n_in != n_out:
            gain *= _taper(np.arange(n_bins) / min(n_in, n_out))
        n_kept = min(wanted, n_out - 2 * margin * given)
        out = np.empty((n_channels, n_kept), np.float32)
        for first in range(0, n_channels, _ROWS_PER_TRANSFORM):
            rows = slice(first, first + _ROWS_PER_TRANSFORM)
            spectrum = fft.rfft(window[rows], n_in)[:, :n_bins] * gain
            out[rows] = fft.irfft(spectrum, n_out)[:, margin * given :][:, :n_kept]
        wanted -= n_kept
        yield out


def _taper(shares: np.ndarray) -> np.ndarray:
    """One up to the flat share of the lower rate, then half a cosine down to its Nyquist limit."""
    return 0.5 + 0.5 * np.cos(np.pi * np.clip((shares - FLAT_SHARE) / (0.5 - FLAT_SHARE), 0, 1))


def _overlapping(
    blocks: Iterable[np.ndarray], shape: tuple[int, int], overlap: int
) -> Iterator[np.ndarray]:
    """Windows of `shape`, and a shorter last one. They share one buffer."""
    window, filled = np.empty(shape, np.float32), 0
    for block in blocks:
        while block.shape[1]:
            if filled == shape[1]:
                yield window
                window[:, :overlap], filled = window[:, -overlap:], overlap
            count = min(shape[1] - filled, block.shape[1])
            window[:, filled : filled + count] = block[:, :count]
            block, filled = block[:, count:], filled + count
    yield window[:, :filled]
