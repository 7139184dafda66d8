"""A few kilobytes by which a recording is known again after it has been cropped or re-exported.

A sketch is a list of landmarks. Each lies at a peak of one band's envelope in one derivation, and
has 128 bits for the seconds around it: whether amplitude and phase rise from one step to the next.
Those bits do not depend on gain, polarity or where the file begins, and little on filters outside
the band. Single channels survive a subset, and differences of two channels a new reference.
"""

from collections.abc import Iterator, Sequence
from functools import cache
from itertools import combinations
from typing import NamedTuple

import numpy as np

from evenband.data.names import natural_key
from evenband.recordings.recording import SFREQ

LANDMARK = np.dtype([("bits", "<u4", 4), ("row", "<u4"), ("band", "u1"), ("derivation", "u1")])
"""Corpora and checkpoints hold these, so a change to how they are made needs a new format."""
ONLY_CHANNEL = 255  # the `derivation` of a recording that has no other


class _Band(NamedTuple):
    centre: int  # Hz
    half_width: int
    step_seconds: float
    sfreq: int  # at which its envelope is followed


_BANDS = (_Band(4, 4, 0.17, 16), _Band(16, 10, 0.06, 40), _Band(32, 12, 0.045, 48))
_N_STEPS = 64
_MOST_PEAKS, _EXCERPT_SECONDS = 64, 60
_MOST_LANDMARKS = 2**24

# Every recording prefers the same channels, so a subset of a cap picks those that the cap did.
_PREFERRED = (
    *("C3", "C4", "O1", "F3", "Pz", "Fp2", "Cz", "P4", "T7", "O2"),
    *("Fz", "Fp1", "F4", "P3", "T8", "F7", "F8", "P7", "P8", "Oz"),
)
_N_SINGLE, _N_PAIRED = 10, 8
_LOUDEST_CHANNEL = 4  # times the median channel
_MOST_PERIODIC = 0.6
_DEEPEST_LULL = 30  # the peak over the lower quartile of the envelope


def sketch_of(signal: np.ndarray, ch_names: Sequence[str]) -> np.ndarray:
    """The landmarks of a prepared `(n_times, n_channels)` signal, which may be memory-mapped."""
    rank = {name: place for place, name in enumerate(_PREFERRED)}
    order = [(rank.get(name, len(rank)), natural_key(name)) for name in ch_names]
    columns = sorted(range(len(order)), key=order.__getitem__)[:_N_SINGLE]
    found = []
    for start, stop, n_peaks in _excerpts(len(signal)):
        for landmarks, around in _landmarks(signal[start:stop].take(columns, axis=1).T, n_peaks):
            landmarks["row"] += start
            found.append((landmarks, around))
    if not found:
        return np.empty(0, LANDMARK)
    sketch, around = map(np.concatenate, zip(*found, strict=True))
    sketch["bits"] = _bits(around)
    if len(columns) == 1:
        sketch["derivation"] = ONLY_CHANNEL
    return sketch[_is_distinctive(around)]


def thinned(sketch: np.ndarray, n_landmarks: int) -> np.ndarray:
    """An even choice among times, bands and derivations, as their bits are as good as random."""
    if len(sketch) <= n_landmarks:
        return sketch
    return sketch[np.argsort(sketch["bits"][:, 0], kind="stable")[:n_landmarks]]


def landmarks_each(n_recordings: int) -> int:
    """How far to thin the sketches of an archive, so that they can be matched in memory."""
    return max(256, _MOST_LANDMARKS // max(n_recordings, 1))


def _excerpts(n_times: int) -> Iterator[tuple[int, int, int]]:
    """Rows `start:stop`, and how many peaks to take there. A long recording is only sampled."""
    length = round(_EXCERPT_SECONDS * SFREQ)
    n_peaks = int(np.clip(np.sqrt(n_times / SFREQ / 6), 2, _MOST_PEAKS))
    if n_times <= n_peaks * length:
        yield 0, n_times, n_peaks
        return
    spacing = n_times // n_peaks
    for number in range(n_peaks):
        # Unevenly, or those of a shifted copy could all fall between those of its original.
        start = number * spacing + int((spacing - length) * (number**2 * 0.618 % 1))
        yield start, start + length, 1


@cache
def _derivations(n_channels: int) -> np.ndarray:
    """`(n_derivations, n_channels)` weights: each channel, and each pair of the first few."""
    single = np.eye(n_channels, dtype=np.float32)
    pairs = [first - second for first, second in combinations(single[:_N_PAIRED], 2)]
    return np.array([*single, *pairs])


def _landmarks(values: np.ndarray, n_peaks: int) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """By band: where `(n_channels, n_times)` values have landmarks, and the steps around each."""
    from scipy import fft

    if values.shape[1] < 2 * SFREQ:
        return
    seconds = fft.next_fast_len(int(values.shape[1] / SFREQ) + 2, real=True)
    spectrum = fft.rfft(values, round(seconds * SFREQ))
    # A stimulus track that passes for EEG is alike for everyone, and would swamp its differences.
    levels = np.abs(spectrum[:, 2 * seconds : 40 * seconds : 7]).mean(axis=1)
    weights = _derivations(len(values))
    numbers = np.flatnonzero(~weights[:, levels > _LOUDEST_CHANNEL * np.median(levels)].any(axis=1))
    for number, band in enumerate(_BANDS):
        steps = np.arange(-_N_STEPS // 2, _N_STEPS // 2 + 1) * band.step_seconds * band.sfreq
        reach = int(steps[-1]) + 3
        width = (int(values.shape[1] / SFREQ * band.sfreq) - 2 * reach) // n_peaks
        if width < 1:
            continue
        bins = np.arange(-band.half_width * seconds, band.half_width * seconds + 1)
        hertz = bins.astype(np.float32) / seconds
        # A raised cosine, tilted to level the 1/f slope, and moved down to 0 Hz.
        gain = np.cos(np.pi / 2 * hertz / band.half_width) ** 2 * (band.centre + hertz)
        passed = spectrum[:, band.centre * seconds + bins[0] :][:, : len(bins)] * gain
        shifted = np.zeros((len(values), seconds * band.sfreq), np.complex64)
        shifted[:, bins[0] :] = passed[:, : bins[-1]]
        shifted[:, : bins[-1] + 1] = passed[:, bins[-1] :]
        channels = fft.ifft(shifted, overwrite_x=True)
        analytic = (weights[numbers] @ channels.view(np.float32)).view(np.complex64)

        peaks = _peaks(np.abs(analytic), reach, width, n_peaks)
        around = _interpolated(analytic, peaks[..., None] + steps).reshape(-1, len(steps))
        landmarks = np.empty(peaks.size, LANDMARK)
        landmarks["row"] = peaks.ravel() * SFREQ / band.sfreq
        landmarks["band"], landmarks["derivation"] = number, numbers.repeat(n_peaks)
        yield landmarks, around


def _peaks(envelopes: np.ndarray, first: int, width: int, n_peaks: int) -> np.ndarray:
    """Where each row is highest in each span of `width`, refined by a parabola through the top."""
    spans = envelopes[:, first : first + n_peaks * width].reshape(-1, n_peaks, width)
    tops = first + width * np.arange(n_peaks) + spans.argmax(axis=2)
    before, top, after = (envelopes[np.arange(len(tops))[:, None], tops + n] for n in (-1, 0, 1))
    limit = np.maximum(2 * top - before - after, np.abs(after - before) + 1e-20)
    return tops + (after - before) / (2 * limit)


def _interpolated(rows: np.ndarray, places: np.ndarray) -> np.ndarray:
    whole = places.astype(int)
    flat = whole + rows.shape[1] * np.arange(len(rows))[:, None, None]
    before = rows.take(flat)
    return before + (rows.take(flat + 1) - before) * (places - whole).astype(np.float32)


def _bits(around: np.ndarray) -> np.ndarray:
    """`(n, 4)` words. Each takes every other step, as neighbouring steps are not independent."""
    turns = around[:, 1:] * around[:, :-1].conj()
    is_ahead = (turns * turns.sum(axis=1, keepdims=True).conj()).imag > 0
    is_rising = np.diff(np.abs(around)) > 0
    words = [bits[:, first::2] for bits in (is_rising, is_ahead) for first in (0, 1)]
    return np.packbits(np.hstack(words), axis=1).view("<u4")


def _is_distinctive(around: np.ndarray) -> np.ndarray:
    """Not flicker, a calibration wave or a spike in flat signal, which strangers have in common."""
    from scipy import fft

    envelope, n = np.sort(np.abs(around)), around.shape[1]
    lags = np.arange(3, n // 2 + 1)
    products = np.abs(fft.ihfft(np.abs(fft.fft(around, 100)) ** 2))
    likeness = (products[:, lags] * n / (n - lags)).max(axis=1)
    is_lively = _DEEPEST_LULL * envelope[:, n // 4] > envelope[:, -1]
    return is_lively & (likeness < _MOST_PERIODIC * products[:, 0])
