"""A group of windows as another lab might have recorded it."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from evenband.data.windows import Montage
from evenband.models.channels import restricted
from evenband.models.kernels import moved
from evenband.models.prime.inputs import PATCH, coordinates, separations

_MOST_CHANNELS = 32
_SPARSE, _BIPOLAR, _CROPPED = 0.3, 0.5, 0.2  # how often; the second is of the sparse caps
_FEWEST_OF_A_DENSE_CAP = 6


class Recorded(NamedTuple):
    signal: Tensor
    montage: Montage


def rerecorded(signal: Tensor, montage: Montage, rng: np.random.Generator) -> Recorded:
    """With fewer channels, perhaps bipolar ones, and perhaps cut short.

    A sparse cap is always cropped, and its time runs either way: the timing of one lab's trials
    would be the easiest thing to read from few channels, and the least use in the next.
    """
    size = len(montage.ch_names)
    is_sparse = rng.random() < _SPARSE
    if is_sparse:
        rows = _few(montage, rng)
    else:
        most = min(size, _MOST_CHANNELS)
        count = rng.integers(min(_FEWEST_OF_A_DENSE_CAP, most), most + 1)
        rows = np.sort(rng.choice(size, most if rng.random() < 0.5 else count, replace=False))
    weights = np.eye(size)[rows]
    if is_sparse and size > 2 and rng.random() < _BIPOLAR:
        weights = _bipolar(montage, rows, rng)
    signal = moved(torch.from_numpy(weights.astype(np.float32)), signal.device) @ signal
    if (n_times := signal.shape[-1]) > 2 * PATCH and (is_sparse or rng.random() < _CROPPED):
        length = max(rng.integers(PATCH, n_times + 1, 2))
        start = rng.integers(n_times - length + 1)
        signal = signal[..., start : start + length // PATCH * PATCH]
        signal = signal.flip(-1) if is_sparse and rng.random() < 0.5 else signal
    return Recorded(signal, restricted(montage, np.isin(np.arange(size), rows).tolist()))


def _few(montage: Montage, rng: np.random.Generator) -> np.ndarray:
    """One or two channels with their mirror images, and often one near the midline."""
    points = np.nan_to_num(coordinates(montage))
    rows = rng.choice(len(points), min(len(points), rng.choice([1, 1, 2])), replace=False)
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
