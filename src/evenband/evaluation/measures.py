"""Simple measures of each channel, in which a decoder's output is explained."""

from collections.abc import Callable
from functools import lru_cache
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from evenband.data.windows import Windows
from evenband.dsp.bands import Band, bands_of
from evenband.models.spectra import (
    POWER_FLOOR,
    band_mean,
    band_pass,
    log_band_power,
    n_samples,
    welch,
)

Measure = Callable[[np.ndarray], list[np.ndarray]]

BANDS = bands_of("canonical")
HERTZ = np.arange(BANDS[0].low, BANDS[-1].high).astype(int)
_MOST_STEPS, _SHORTEST_STEP = 50, 4  # samples
_SHORTEST_FRAME = 64  # samples; any shorter has no bin in the slowest band
_VALUES_AT_ONCE = 2**19


class Measures(NamedTuple):
    """Each is `(n_windows, n_channels, ...)`, NaN for a missing channel."""

    spectrum: np.ndarray  # (n_hertz,): log power
    power: np.ndarray  # (n_bands,)
    waveform: np.ndarray  # (1 + n_bands, n_steps): the whole signal, then each band of it
    envelope: np.ndarray  # (n_bands, n_frames): log power, in frames that tile the window


def step_edges(n_times: int) -> np.ndarray:
    """The samples between which a waveform is averaged: steps of 20 ms, or up to 50 longer ones."""
    return np.linspace(0, n_times, min(n_times // _SHORTEST_STEP, _MOST_STEPS) + 1).astype(int)


def step_centres(n_times: int) -> np.ndarray:
    edges = step_edges(n_times)
    return (edges[:-1] + edges[1:] - 1) / 2


@lru_cache(maxsize=8)
def step_means(n_times: int) -> np.ndarray:
    """`(n_times, n_steps)`."""
    lengths = np.diff(step_edges(n_times))
    return (np.eye(len(lengths)) / lengths).repeat(lengths, 0).astype(np.float32)


def on_all_channels(windows: Windows, ch_names: list[str], measure: Measure) -> list[np.ndarray]:
    """What `measure` gives for each chunk, with the channels in the order of `ch_names`."""
    found: list[np.ndarray] = []
    size = 1 + _VALUES_AT_ONCE // (len(ch_names) * windows.n_times)
    for rows, montage, values in windows.chunks(size):
        parts = measure(values)
        shapes = ((len(windows), len(ch_names), *part.shape[2:]) for part in parts)
        found = found or [np.full(shape, np.nan, np.float32) for shape in shapes]
        places = np.ix_(rows, np.array([ch_names.index(name) for name in montage.ch_names]))
        for whole, part in zip(found, parts, strict=True):
            whole[places] = part
    return found


def measured(windows: Windows, ch_names: list[str], is_timed: bool) -> Measures:
    """Only windows that begin at a set time from an event have a waveform and an envelope."""

    def measure(values: np.ndarray) -> list[np.ndarray]:
        signal, n_times = torch.from_numpy(values), values.shape[-1]
        density = welch(signal) + POWER_FLOOR
        waveform, envelope = (torch.empty(*signal.shape[:2], len(BANDS) + n, 0) for n in (1, 0))
        if is_timed:
            waveform = (signal @ _steps_of_bands(n_times)).unflatten(-1, (1 + len(BANDS), -1))
        if is_timed and n_times >= 2 * _SHORTEST_FRAME:
            frame = max(n_times // 4, _SHORTEST_FRAME)
            envelope = log_band_power(signal, BANDS, frame, n_times // 10)
        power = band_mean(density, BANDS, n_samples(1)).log()
        return [
            part.numpy() for part in (density[..., HERTZ.tolist()].log(), power, waveform, envelope)
        ]

    return Measures(*on_all_channels(windows, ch_names, measure))


@lru_cache(maxsize=8)
def _steps_of_bands(n_times: int) -> Tensor:
    """`(n_times, (1 + n_bands) * n_steps)`. Slow potentials count towards the slowest band."""
    bands = (Band(0, BANDS[-1].high), Band(0, BANDS[0].high), *BANDS[1:])
    means = torch.from_numpy(step_means(n_times).T)
    return band_pass(means, bands).transpose(0, 1).flatten(0, 1).T.contiguous()  # it is symmetric
