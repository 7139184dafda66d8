"""Channels that are flat for a while, as when a lead comes loose."""

import numpy as np

from evenband.data.windows import Windows
from evenband.recordings.recording import SFREQ

_FLAT_SHARE = 0.02  # of the activity of the window's more lively channels
_VALUES_AT_ONCE = 2**20


def without_flat(windows: Windows) -> Windows:
    """A channel is missing from a window in which it is flat for a second."""
    lost: dict[int, list[str]] = {}
    length = min(round(SFREQ), windows.n_times - 1)
    size = 1 + _VALUES_AT_ONCE // (len(windows.ch_names) * windows.n_times)
    for rows, montage, values in windows.chunks(size):
        # Steps between samples, since the high-pass leaves a slow swell where the signal stopped.
        steps = np.abs(np.diff(values))[..., : (windows.n_times - 1) // length * length]
        activity = steps.reshape(*steps.shape[:2], -1, length).mean(3)
        lively = np.quantile(activity, 0.75, axis=1, keepdims=True, method="lower")
        lively = activity.max(1, keepdims=True) if len(montage.ch_names) < 4 else lively
        # Exact zeros are the online reference, which was kept on purpose.
        is_flat = (activity < _FLAT_SHARE * lively).any(2) & values.any(2)
        for place in np.flatnonzero(is_flat.any(1)):
            lost[int(rows[place])] = np.compress(is_flat[place], montage.ch_names).tolist()
    return windows.without(lost)
