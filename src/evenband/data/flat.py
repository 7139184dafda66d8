"""Channels that are flat for a while, as when a lead comes loose."""

import numpy as np

from evenband.data.windows import Windows
from evenband.recordings.recording import SFREQ

_FLAT_SHARE = 0.02  # of the activity of the window's more lively channels
_VALUES_AT_ONCE = 2**20


def without_flat(windows: Windows) -> Windows:
    """A channel is missing from a window in which it is flat for a second."""
    lost: dict[int, list[str]] = {}
    size = 1 + _VALUES_AT_ONCE // (len(windows.ch_names) * windows.n_times)
    for rows, montage, values in windows.chunks(size):
        flat = is_flat(values)
        for place in np.flatnonzero(flat.any(1)):
            lost[int(rows[place])] = np.compress(flat[place], montage.ch_names).tolist()
    return windows.without(lost)


def is_flat(values: np.ndarray) -> np.ndarray:
    """`(n_windows, n_channels)`, from windows at 200 Hz."""
    _, n_channels, n_times = values.shape
    length = min(round(SFREQ), n_times - 1)
    # Steps between samples, since the high-pass leaves a slow swell where the signal stopped.
    steps = np.abs(np.diff(values))[..., : (n_times - 1) // length * length]
    activity = steps.reshape(*steps.shape[:2], -1, length).mean(3)
    rank = -1 if n_channels < 4 else 3 * (n_channels - 1) // 4
    lively = np.sort(activity, axis=1)[:, rank, None]
    # Exact zeros are the online reference, which was kept on purpose.
    return (activity < _FLAT_SHARE * lively).any(2) & values.any(2)
