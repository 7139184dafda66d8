"""Judging the filtered signal: its unit, its flat and loud channels, its loud moments."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from evenband.dsp import resample
from evenband.errors import EvenbandError
from evenband.recordings import units
from evenband.recordings.options import ReadOptions
from evenband.recordings.prepared import WINDOW_ROWS, PreparedFile
from evenband.recordings.recording import SFREQ
from evenband.recordings.scan import runs, union
from evenband.recordings.source import Channel

_MOST_ROWS_SAMPLED = 4096
_FLAT_SHARE = 1e-3  # of the other channels' amplitude, or of the channel's own peak


@dataclass(frozen=True)
class Levels:
    amplitudes: np.ndarray  # (n_channels,)
    peaks: np.ndarray  # (n_windows, n_channels), the greatest magnitude in each 4 s


def measure(prepared: PreparedFile) -> Levels:
    chosen = sample_rows(prepared.n_rows)
    samples, peaks = [], []
    for first, block in prepared.blocks():
        here = chosen[slice(*np.searchsorted(chosen, [first, first + len(block)]))]
        samples.append(block[here - first])
        np.abs(block, out=block)
        peaks += [
            block[at : at + WINDOW_ROWS].max(axis=0) for at in range(0, len(block), WINDOW_ROWS)
        ]
    return Levels(amplitudes(np.concatenate(samples).T), np.array(peaks))


def sample_rows(n_rows: int) -> np.ndarray:
    """Rows enough for a median. They are irregular, since a stride could lock on to a rhythm."""
    if n_rows <= _MOST_ROWS_SAMPLED:
        return np.arange(n_rows)
    return np.sort(np.random.default_rng(0).integers(n_rows, size=_MOST_ROWS_SAMPLED))


def medians(x: np.ndarray) -> np.ndarray:
    """Along the last axis, which is kept. Sorting is vectorised, and quicker than `np.median`."""
    ordered, n = np.sort(np.ascontiguousarray(x)), x.shape[-1]
    return (ordered[..., [(n - 1) // 2]] + ordered[..., [n // 2]]) / 2


def centres(x: np.ndarray) -> np.ndarray:
    """`medians`, from a sample if the rows are long."""
    return medians(x.take(sample_rows(x.shape[-1]), axis=-1))


def amplitudes(x: np.ndarray) -> np.ndarray:
    """1.4826 x the median absolute deviation of each row: a standard deviation without outliers."""
    return 1.4826 * medians(np.abs(x - medians(x)))[:, 0].astype(np.float64)


def flat_channels(amplitude: np.ndarray, peak: np.ndarray) -> np.ndarray:
    """Which channels are still most of the time, but for what filtering and rounding leave."""
    alive = amplitude > _FLAT_SHARE**2 * peak
    return (
        ~alive | (amplitude < _FLAT_SHARE * np.median(amplitude[alive])) if alive.any() else ~alive
    )


def declared_scales(channels: Sequence[Channel], options: ReadOptions) -> np.ndarray:
    """Microvolts per stored number, by `unit`, else the file, else its sidecar, else 1."""
    return np.array(
        [
            units.microvolts_per(options.unit or "")
            or units.microvolts_per(channel.unit)
            or units.microvolts_per(channel.sidecar_unit)
            or 1.0
            for channel in channels
        ]
    )


def settle_scales(
    channels: Sequence[Channel], stored: np.ndarray, live: np.ndarray, options: ReadOptions
) -> tuple[np.ndarray, list[str]]:
    """The microvolts per stored number that make the `live` channels EEG, and notes.

    `stored` is each channel's amplitude in stored numbers.
    """
    declared = declared_scales(channels, options)
    candidates: list[tuple[np.ndarray, list[str]]] = [(declared, [])]
    if options.unit is None:
        own = [units.microvolts_per(channel.unit) for channel in channels]
        beside = [units.microvolts_per(channel.sidecar_unit) for channel in channels]
        blank = ["no unit is stated; the amplitude fits microvolts"]
        if any(a is None and b is None for a, b in zip(own, beside, strict=True)):
            candidates = [(declared, blank)]
        if any(a and b and a != b for a, b in zip(own, beside, strict=True)):
            disagree = "the file and channels.tsv disagree on the unit; the amplitude fits {}"
            sidecar = np.array([b or scale for b, scale in zip(beside, declared, strict=True)])
            candidates = [
                (declared, [disagree.format("the file's")]),
                (sidecar, [disagree.format("that of channels.tsv")]),
            ]
    for scales, notes in candidates:
        if units.is_plausible(float(np.median((stored * scales)[live]))):
            return scales, notes
    typical = float(np.median((stored * declared)[live]))
    raise EvenbandError(units.implausible_amplitude(typical, float(np.median(stored[live]))))


def mostly_loud(peaks: np.ndarray, limit: float) -> np.ndarray:
    """Which channels are over `limit` in most windows."""
    return (peaks > limit).mean(axis=0) > 0.5


def loud_spans(prepared: PreparedFile, limit: float) -> list[tuple[int, int]]:
    spans = [
        runs((np.abs(block) > limit).any(axis=1)) + first
        for first, block in prepared.blocks()
        if max(block.max(), -block.min()) > limit
    ]
    return [(start, stop) for start, stop in union(spans).tolist()]


def usable_bandwidth(channels: Sequence[Channel], options: ReadOptions) -> float:
    """The least of what the rates, the pass band and the declared low-pass filters let through."""
    sfreq = channels[0].sfreq
    declared = [c.low_pass for c in channels if c.low_pass and 0 < c.low_pass <= sfreq / 2]
    return float(min(resample.FLAT_SHARE * min(sfreq, SFREQ), options.band[1], *declared))
