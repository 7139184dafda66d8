"""NumPy files, and what the readers of arrays and epochs share."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from evenband.errors import EvenbandError
from evenband.recordings.options import ReadOptions
from evenband.recordings.recording import Event
from evenband.recordings.source import (
    Channel,
    ClockMark,
    RawSignal,
    Read,
    check_size,
    matrix_reader,
)


class Epoch(NamedTuple):
    n_times: int
    tmin: float  # of its first sample, in seconds from its event
    name: str


def read_array(path: Path, options: ReadOptions) -> RawSignal:
    """A matrix in either orientation, or `(n_epochs, n_channels, n_times)`."""
    array = np.load(path, mmap_mode="r")
    if array.dtype.kind not in "fiu" or not 1 <= array.ndim <= 3 or array.size == 0:
        raise EvenbandError(
            f"it holds {array.dtype} values of shape {array.shape}. "
            "Save real numbers as (channels, times) or (epochs, channels, times)."
        )
    if options.sfreq is None:
        raise EvenbandError("an array does not say its sampling rate. Set `sfreq`, in Hz.")
    if array.ndim == 3:
        return _from_epochs(path, array.shape, options.sfreq, options.channels)
    rows, columns = array.shape if array.ndim == 2 else (1, len(array))
    n_channels, n_times = min(rows, columns), max(rows, columns)
    interleaved = (rows > columns) == array.flags.c_contiguous
    read = matrix_reader(
        path, array.dtype, (n_channels, n_times), interleaved=interleaved, offset=array.offset
    )
    return RawSignal(named_channels(n_channels, n_times, options.sfreq, options.channels), read)


def numbered_names(count: int) -> list[str]:
    return [f"EEG {index:03}" for index in range(1, count + 1)]


def lay_end_to_end(source: RawSignal, epochs: Sequence[Epoch]) -> None:
    """Make each of the epochs that `source` holds a segment, with an event at its time zero."""
    sfreq, position = source.channels[0].sfreq, 0
    source.clock_marks, source.events_are_complete = [], True
    for n_times, tmin, name in epochs:
        start, seconds = position / sfreq, n_times / sfreq
        before = -tmin if 0 < -tmin < seconds else 0.0
        source.clock_marks.append(ClockMark(start, start))
        source.events.append(Event(start + before, seconds - before, name))
        position += n_times
    if epochs and before:
        source.notes.append(
            f"each epoch begins {before:g} s before its event and lasts {seconds:g} s; "
            f"offset = {-before:g} starts a window with the epoch"
        )


def matrix_in_memory(values: np.ndarray) -> Read:
    """Read `(n_channels, n_times)` values."""
    return lambda channels, start, stop: values[list(channels), start:stop].astype("f4", "C")


def named_channels(
    count: int, n_times: int, sfreq: float, names: list[str] | None
) -> list[Channel]:
    check_size(count)
    if names is not None and len(names) != count:
        raise EvenbandError(
            f"it has {count} channels, but `channels` names {len(names)}. Name each, in order."
        )
    return [Channel(name, sfreq, n_times) for name in names or numbered_names(count)]


def _from_epochs(
    path: Path, shape: tuple[int, ...], sfreq: float, names: list[str] | None
) -> RawSignal:
    n_epochs, n_channels, length = shape

    def read(channels: Sequence[int], start: int, stop: int) -> np.ndarray:
        first, skip = divmod(start, length)
        epochs = np.load(path, mmap_mode="r")[first : -(-stop // length), list(channels)]
        return np.hstack(list(epochs))[:, skip : skip + stop - start].astype(np.float32)

    starts = [index * length / sfreq for index in range(n_epochs)]
    channels = named_channels(n_channels, n_epochs * length, sfreq, names)
    return RawSignal(channels, read, [ClockMark(start, start) for start in starts])
