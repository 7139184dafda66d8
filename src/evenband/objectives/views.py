"""A group of windows as another lab might have recorded it."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from evenband.data.windows import Montage
from evenband.dsp.bands import Band
from evenband.models.channels import restricted
from evenband.models.kernels import moved
from evenband.models.prime.inputs import (
    FEWEST_OF_A_DENSE_CAP,
    PATCH,
    Limits,
    coordinates,
    separations,
)
from evenband.models.spectra import band_pass

_MOST_CHANNELS = 32
_LOW_CUTS, _HIGH_CUTS = (0, 0, 1, 2, 4), (20, 25, 30, 35, 40, 100)
_SPARSE, _BIPOLAR, _CROPPED = 0.3, 0.5, 0.2  # how often; the second is of the sparse caps


class Recorded(NamedTuple):
    signal: Tensor
    montage: Montage


def rerecorded(signal: Tensor, montage: Montage, rng: np.random.Generator) -> Recorded:
    """With fewer channels, perhaps bipolar ones, and perhaps cut short."""
    size = len(montage.ch_names)
    is_sparse = rng.random() < _SPARSE
    if is_sparse:
        rows = _few(montage, rng)
    else:
        most = min(size, _MOST_CHANNELS)
        count = rng.integers(min(FEWEST_OF_A_DENSE_CAP, most), most + 1)
        rows = np.sort(rng.choice(size, most if rng.random() < 0.7 else count, replace=False))
    weights = np.eye(size)[rows]
    if is_sparse and size > 2 and rng.random() < _BIPOLAR:
        weights = _bipolar(montage, rows, rng)
    signal = moved(torch.from_numpy(weights.astype(np.float32)), signal.device) @ signal
    if (n_times := signal.shape[-1]) > 2 * PATCH and rng.random() < _CROPPED:
        length = max(rng.integers(PATCH, n_times + 1, 2))
        start = rng.integers(n_times - length + 1)
        signal = signal[..., start : start + length // PATCH * PATCH]
    return Recorded(signal, restricted(montage, np.isin(np.arange(size), rows).tolist()))


def cut_off(recorded: Recorded, band: Limits | None, rng: np.random.Generator) -> Recorded:
    """Without its lowest or highest frequencies, unless they are most of the task's `band`."""
    cut, (low, high) = Band(rng.choice(_LOW_CUTS), rng.choice(_HIGH_CUTS)), band or (0, np.inf)
    if min(high, cut.high) - max(low, cut.low) < min(high - low, 20) / 2:
        return recorded
    return recorded._replace(signal=band_pass(recorded.signal, (cut,))[:, :, 0])


def _few(montage: Montage, rng: np.random.Generator) -> np.ndarray:
    """One or two channels with their mirror images, and often one near the midline."""
    points = np.nan_to_num(coordinates(montage))
    rows = rng.choice(len(points), min(len(points), int(rng.choice([1, 1, 2]))), replace=False)
    images = np.linalg.norm(points[rows, None] * (-1, 1, 1) - points, axis=-1).argmin(1)
    middle = np.linalg.norm(points[rows[0]] * (0, 1, 1) - points * (3, 1, 1), axis=-1).argmin()
    return np.unique([*rows, *images, *[middle] * int(rng.random() < 0.7)])


def _bipolar(montage: Montage, rows: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Each channel less a neighbour, or a neighbour less another, all in about one direction."""
    points, identity = np.nan_to_num(coordinates(montage)), np.eye(len(montage.ch_names))
    direction = rng.normal(size=3) * (0.5, 1, 0)
    steps = (points - points[rows, None]) * np.where(points[rows, None, :1] < 0, (-1, 1, 1), 1)
    apart = separations(montage, montage)[rows] + identity[rows]
    ahead = steps @ (direction / np.linalg.norm(direction)) / apart**2 - identity[rows] * 1e3
    behind = (ahead + identity[rows] * 1e3).argmin(1) if rng.random() < 0.5 else rows
    return identity[ahead.argmax(1)] - identity[behind]
