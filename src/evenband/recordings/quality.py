"""Judging the filtered signal: its unit, its flat and loud channels, its loud moments."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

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
_WRONG_SCALE = (1 / 50, 300)  # times the other channels' amplitude
_FAINT_MICROVOLTS = 1.0
_BRIEF_ROWS = 50  # about as long as a blink
_DOUBTFUL_LOW_PASS = 10.0  # Hz; a lower one is more often a high-pass or a time constant


@dataclass(frozen=True)
class Levels:
    sample: np.ndarray  # (n_channels, n)
    amplitudes: np.ndarray  # (n_channels,)
    peaks: np.ndarray  # (n_windows, n_channels), the greatest magnitude in each 4 s


def measure(prepared: PreparedFile) -> Levels:
    chosen = sample_rows(prepared.n_rows)
    samples, peaks = [], []
    for first, block in prepared.blocks():
        here = chosen[slice(*np.searchsorted(chosen, [first, first + len(block)]))]
        samples.append(block.take(here - first, axis=0))
        peaks.append(_window_peaks(block))
    sample = np.ascontiguousarray(np.concatenate(samples).T)
    return Levels(sample, amplitudes(sample), np.concatenate(peaks))


def _window_peaks(block: np.ndarray) -> np.ndarray:
    """In two steps, because the maximum over many short rows is several times as slow."""
    n_windows, n_channels = -(-len(block) // WINDOW_ROWS), block.shape[1]
    sizes = np.zeros((n_windows * WINDOW_ROWS, n_channels), np.float32)
    np.abs(block, out=sizes[: len(block)])
    return sizes.reshape(n_windows, 20, -1, n_channels).max(axis=1).max(axis=1)


@lru_cache
def sample_rows(n_rows: int) -> np.ndarray:
    """Rows enough for a median. They are irregular, since a stride could lock on to a rhythm."""
    if n_rows <= _MOST_ROWS_SAMPLED:
        return np.arange(n_rows)
    return np.sort(np.random.default_rng(0).integers(n_rows, size=_MOST_ROWS_SAMPLED))


def medians(x: np.ndarray) -> np.ndarray:
    """Along the last axis, which is kept. One pivot is vectorised, but not `np.median`'s two."""
    parted, n = np.array(x, order="C"), x.shape[-1]
    parted.partition(n // 2)
    return (parted[..., : (n + 1) // 2].max(axis=-1, keepdims=True) + parted[..., [n // 2]]) / 2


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


def off_scale(microvolts: np.ndarray, live: np.ndarray) -> np.ndarray:
    """Which channels' amplitudes fit neither the others' nor EEG, as under a wrong unit."""
    low, high = units.PLAUSIBLE_MICROVOLTS
    usual = microvolts[live & (microvolts >= low) & (microvolts <= high)]
    ratio = microvolts / np.median(usual if len(usual) else microvolts[live])
    faint = (ratio < _WRONG_SCALE[0]) & (microvolts < _FAINT_MICROVOLTS)
    return faint | ((ratio > _WRONG_SCALE[1]) & (microvolts > high))


def mostly_loud(peaks: np.ndarray, limit: float) -> np.ndarray:
    """Which channels are over `limit` in most windows."""
    return (peaks > limit).mean(axis=0) > 0.5


def always_loud(prepared: PreparedFile, limits: np.ndarray) -> np.ndarray:
    """Which channels are over their `limits` too often to leave room for an epoch between."""
    over = [
        np.logical_or.reduceat(np.abs(block) > limits, np.arange(0, len(block), _BRIEF_ROWS))
        for _, block in prepared.blocks()
    ]
    return np.concatenate(over).mean(axis=0) > 0.8


def share_of_windows(spans: np.ndarray, n_rows: int) -> float:
    """The share of 4 s windows that `spans` of rows touch."""
    windows = union([np.column_stack([spans[:, 0] // WINDOW_ROWS, -(-spans[:, 1] // WINDOW_ROWS)])])
    return float(np.diff(windows).sum() / -(-n_rows // WINDOW_ROWS))


def loud_spans(prepared: PreparedFile, limit: float) -> list[np.ndarray]:
    return [
        runs((np.abs(block) > limit).any(axis=1)) + first
        for first, block in prepared.blocks()
        if max(block.max(), -block.min()) > limit
    ]


def usable_bandwidth(
    channels: Sequence[Channel], prepared: PreparedFile, options: ReadOptions
) -> tuple[float, list[str]]:
    """The least of what the rates, the pass band and the declared low-pass filters let through."""
    sfreq, notes, declared = channels[0].sfreq, [], []
    stated = {(c.high_pass or 0.0, c.low_pass) for c in channels if c.low_pass and c.low_pass > 0}
    for high_pass, low_pass in sorted(stated):
        if high_pass > low_pass:
            notes.append(
                f"its high-pass of {high_pass:g} Hz is above its low-pass of {low_pass:g} Hz; "
                "took them as swapped"
            )
        low_pass = max(high_pass, low_pass)
        if low_pass < _DOUBTFUL_LOW_PASS and _share_of_power_above(2 * low_pass, prepared) > 0.05:
            notes.append(f"its signal belies its low-pass of {low_pass:g} Hz, which is ignored")
        elif low_pass <= sfreq / 2:
            declared.append(low_pass)
    return float(min(resample.FLAT_SHARE * min(sfreq, SFREQ), options.band[1], *declared)), notes


def _share_of_power_above(hertz: float, prepared: PreparedFile) -> float:
    """In the typical channel, at the recording's start."""
    _, block = next(prepared.blocks())
    power = np.abs(np.fft.rfft(block * np.hanning(len(block))[:, None], axis=0)) ** 2
    above = np.fft.rfftfreq(len(block), 1 / SFREQ) > hertz
    return float(np.nanmedian(power[above].sum(axis=0) / power.sum(axis=0)))
