"""NumPy files: a matrix in either orientation, or `(n_epochs, n_channels, n_times)`."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from evenband.errors import EvenbandError
from evenband.recordings.options import ReadOptions
from evenband.recordings.source import Channel, ClockMark, RawSignal, check_size, matrix_reader


def read_array(path: Path, options: ReadOptions) -> RawSignal:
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
    return RawSignal(_channels(n_channels, n_times, options.sfreq, options.channels), read)


def numbered_names(count: int) -> list[str]:
    return [f"EEG {index:03}" for index in range(1, count + 1)]


def _channels(count: int, n_times: int, sfreq: float, names: list[str] | None) -> list[Channel]:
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
    channels = _channels(n_channels, n_epochs * length, sfreq, names)
    return RawSignal(channels, read, [ClockMark(start, start) for start in starts])
