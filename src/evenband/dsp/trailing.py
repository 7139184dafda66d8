"""Resampling and filtering one window whose past is known, and whose future is not."""

import math
from functools import lru_cache

import numpy as np
from scipy import fft

from evenband.dsp.filters import ZeroPhaseFilter
from evenband.dsp.resample import FLAT_SHARE

_MAINS_FIT_SECONDS = 1.0
_VALUES_AT_ONCE = 2**17  # stay in the processor's cache
_LONGEST_PAST_SECONDS = 6.0  # the default filter reaches 5.8 s


class TrailingFilter:
    """`band_pass(resample(x))` for the end of a signal, in one Fourier transform.

    The window's mirror image stands in for its future. Mains hum is carried on instead, since a
    notch lets through the jump in phase that a mirror would give it.
    """

    def __init__(self, sfreq: float, band_pass: ZeroPhaseFilter, n_times: int) -> None:
        self.sfreq, self.n_times, self._target = sfreq, n_times, band_pass.sfreq
        self.n_window = math.ceil(round(n_times * sfreq / self._target, 6))
        self.n_needed = self.n_window + math.ceil(past_seconds(band_pass) * sfreq)
        self._n_in, self._n_out = _lengths(self.n_needed, self._target / sfreq)
        n_bins = min(self._n_in, self._n_out) // 2 + 1
        self._hertz = np.arange(n_bins) * sfreq / self._n_in
        fall = (self._hertz / min(sfreq, self._target) - FLAT_SHARE) / (0.5 - FLAT_SHARE)
        aliases = np.cos(np.pi / 2 * fall.clip(0, 1)) ** 2 if sfreq != self._target else 1
        self._gain = band_pass.gain(self._n_out)[:n_bins] * aliases * self._n_out / self._n_in

        n_future, n_fitted = self._n_in - self.n_needed, round(_MAINS_FIT_SECONDS * sfreq)
        mirror = np.arange(self.n_needed)[::-1][:n_future]
        mains = [hertz for hertz in band_pass.notches if hertz < FLAT_SHARE * sfreq]
        phases = 2 * np.pi / sfreq * np.outer(mains, np.arange(self._n_in))
        waves = np.vstack([np.cos(phases), np.sin(phases)])
        # A steady change in phase, for mains that is a little off its nominal frequency.
        drift = np.tanh((np.arange(self._n_in) - self.n_needed) / (2 * n_fitted))
        waves = np.vstack([waves, waves * drift])
        taper = np.hanning(n_fitted) ** 0.5
        fitted = waves[:, self.n_needed - n_fitted : self.n_needed] * taper
        self._hum_of = (taper[:, None] * np.linalg.pinv(fitted)).astype(np.float32)
        self._hum = (waves[:, self.n_needed :] - waves[:, mirror]).astype(np.float32)

    def __call__(self, x: np.ndarray, lead: float) -> np.ndarray:
        """`(n_channels, n_times)` from the last `n_needed` samples.

        The window begins `lead` seconds before the sample that would follow those.
        """
        delay = np.exp(2j * np.pi * self._hertz * (self.n_needed / self.sfreq - lead))
        gain = (self._gain * delay).astype(np.complex64)
        windows = np.empty((len(x), self.n_times), np.float32)
        step = max(_VALUES_AT_ONCE // self._n_in // 16, 1) * 16
        for first in range(0, len(x), step):
            spectrum = fft.rfft(self._continued(x[first : first + step]))[:, : len(gain)] * gain
            windows[first : first + step] = fft.irfft(spectrum, self._n_out)[:, : self.n_times]
        return windows

    def _continued(self, x: np.ndarray) -> np.ndarray:
        whole = np.empty((len(x), self._n_in), np.float32)
        known, future = whole[:, : self.n_needed], whole[:, self.n_needed :]
        np.subtract(x, x.mean(1, keepdims=True), out=known)
        np.matmul(known[:, -len(self._hum_of) :] @ self._hum_of, self._hum, out=future)
        future += known[:, ::-1][:, : future.shape[1]]
        return whole


def past_seconds(band_pass: ZeroPhaseFilter) -> float:
    """How much of the signal before a window is filtered with it."""
    return min(max(band_pass.reach / band_pass.sfreq, _MAINS_FIT_SECONDS), _LONGEST_PAST_SECONDS)


@lru_cache(maxsize=8)
def lookahead_shapes(low: float, sfreq: float, n_times: int, with_constant: bool) -> np.ndarray:
    """`(n_times, 2 or 3)`, orthonormal: what a high-pass adds to a window from after its end.

    The filter is so smooth that two slow curves hold nearly all of that, whatever the signal.
    """
    high_pass = ZeroPhaseFilter(sfreq, (low, sfreq / 2))
    tail = np.r_[high_pass.kernel[high_pass.reach + 1 :], np.zeros(n_times)]
    steps = tail[::-1].cumsum()[::-1]  # the response to a step that lies so far ahead
    delays = np.linspace(0, high_pass.reach - 1, 64).astype(int)
    shapes = np.linalg.svd(steps[np.arange(n_times)[::-1, None] + delays], False)[0][:, :2]
    return np.linalg.qr(np.c_[shapes, np.ones((n_times, int(with_constant)))])[0].astype(np.float32)


def _lengths(n_known: int, ratio: float) -> tuple[int, int]:
    """A quick length for the transform that is, as nearly as can be, whole at the other rate.

    It leaves room for about half of the mirror image or more.
    """
    tried = np.linspace(1.5 * n_known, 2 * n_known, 300).astype(int).tolist()
    lengths = np.array([fft.prev_fast_len(n, is_best) for is_best in (True, False) for n in tried])
    outputs = lengths * ratio
    best = np.abs(outputs - outputs.round()).round(6).argmin()
    return int(lengths[best]), round(outputs[best])
