"""One window of a stream, preprocessed as a file's are.

Which channels are usable is decided once for a file, and here anew for each window.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from evenband.data.flat import is_flat
from evenband.data.task import Task
from evenband.dsp.trailing import TrailingFilter
from evenband.progress import say
from evenband.recordings import quality, units
from evenband.recordings.channels import select_channels
from evenband.recordings.finishing import reference_columns
from evenband.recordings.options import USUAL_REJECT
from evenband.recordings.source import Channel

_BLOCK_SECONDS, _FEWEST_IN_A_BLOCK = 0.25, 16  # no living channel holds one value for so long
_ABSURD_MICROVOLTS = 1e12


class Cleaned(NamedTuple):
    """Without channels, nothing can be said of the window."""

    values: np.ndarray
    ch_names: tuple[str, ...] = ()
    rejected: bool = True


_NOTHING = Cleaned(np.empty((0, 0)))


class Cleaner:
    def __init__(self, task: Task, sfreq: float, ch_names: Sequence[str]) -> None:
        self._selection = selection = select_channels(
            [Channel(name, sfreq, 1) for name in ch_names], task
        )
        selection.settle_duplicates()
        self.rows, self._task = np.array(selection.rows), task
        columns = reference_columns(selection, self.rows, task)
        self._is_reference = np.isin(range(len(self.rows)), columns)
        self._is_kept = np.isin(self.rows, selection.kept)
        self._names = np.array(selection.names, object)[self.rows]
        self.ch_names = tuple(self._names[self._is_kept])
        self.filter = trailing = TrailingFilter(sfreq, task.filter(), task.n_times)

        block = max(_BLOCK_SECONDS * sfreq, _FEWEST_IN_A_BLOCK)
        n_past = trailing.n_needed - trailing.n_window
        past, window = (
            np.linspace(0, n, max(1, int(n / block)), endpoint=False).astype(int)
            for n in (n_past, trailing.n_window)
        )
        self._blocks, self._n_past = np.r_[past, n_past + window], len(past)
        self._scale = units.microvolts_per(task.unit or 1.0) or 1.0
        self._has_lived = np.zeros(len(self.rows), bool)
        self._has_doubted_unit = False

    def __call__(self, samples: np.ndarray, lead: float) -> Cleaned:
        """From the `filter.n_needed` samples of `rows` that end with the window. It alters them."""
        is_usable = self._mend(samples)
        is_used = is_usable & self._is_kept
        needs_all = isinstance(self._task.reference, list)
        if not is_used.any() or (needs_all and not is_usable[self._is_reference].all()):
            return _NOTHING
        values = self.filter(samples, lead) * self._scale
        if not self._is_eeg(values[is_used]):
            return _NOTHING
        if limit := self._task.reject:
            sizes = np.abs(values)
            peaks = np.maximum.reduceat(sizes, np.arange(4) * sizes.shape[1] // 4, axis=1)
            is_quiet = ~quality.mostly_loud(peaks.T, max(limit, USUAL_REJECT))
            is_used &= is_quiet | ~is_quiet[is_used].any()
        if (is_reference := self._is_reference & (is_used | needs_all)).any():
            values = values - values[is_reference].mean(0)
        rejected = bool(limit and np.abs(values[is_used]).max() > limit)
        is_used[is_used] = ~is_flat(values[None, is_used])[0]
        return Cleaned(values[is_used], tuple(self._names[is_used]), rejected)

    def _mend(self, samples: np.ndarray) -> np.ndarray:
        """Which channels are sound in the window. A past that is not becomes a mirror image."""
        with np.errstate(all="ignore"):
            highest = np.maximum.reduceat(samples, self._blocks, axis=1)
            ranges = highest - np.minimum.reduceat(samples, self._blocks, axis=1)
        is_sound = (ranges > 0) & (ranges < _ABSURD_MICROVOLTS)
        is_usable = is_sound[:, self._n_past :].all(1)
        self._has_lived |= is_sound.any(1)
        if is_sound.all():
            return is_usable
        # A step may lie in the block after a flat one.
        after = np.where(is_sound, 0, np.arange(len(self._blocks)) + 1 + (ranges == 0)).max(1)
        firsts = self._blocks[np.minimum(after, self._n_past)]
        for first in np.unique(firsts[is_usable & (firsts > 0)]):
            rows = is_usable & (firsts == first)
            samples[rows] = np.pad(samples[rows, first:], ((0, 0), (first, 0)), "symmetric")
        samples[~is_usable] = 0
        if is_usable.any() and self._task.restore_reference:
            is_zero = ~self._has_lived & ~(highest != 0)[:, self._n_past :].any(1)
            if is_zero.any():
                silent = self.rows[is_zero].tolist()
                is_usable |= self.rows == self._selection.online_reference(silent, "")
        return is_usable

    def _is_eeg(self, values: np.ndarray) -> bool:
        amplitude = float(quality.medians(quality.amplitudes(values[:, ::8]))[0])
        if units.is_plausible(amplitude):
            return True
        if not self._has_doubted_unit:
            self._has_doubted_unit = True
            cause = units.implausible_amplitude(amplitude, amplitude / self._scale or 1)
            say(f"No command while the {cause}")
        return False
