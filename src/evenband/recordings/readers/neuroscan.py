"""Neuroscan's `.cnt`, through MNE, which must often be told the width of the samples."""

import struct
from pathlib import Path
from typing import Any

import numpy as np

_SETUP_BYTES, _CHANNEL_BYTES = 900, 75
_SETUP = struct.Struct("<370xH492xi18xi")  # channels, samples, and where the event table begins
_ROWS_SAMPLED = 2000
_LARGEST_RECOUNTED = 2e9  # bytes; beyond this the position of the event table overflows


def open_cnt(path: Path) -> Any:
    import mne

    with path.open("rb") as file:
        head = file.read(_SETUP.size)
    if head.startswith((b"RIFF", b"RF64")):  # ANT Neuro has the same suffix
        return mne.io.read_raw_ant(path)
    n_channels, claimed, end = _SETUP.unpack(head)
    start, size = _SETUP_BYTES + _CHANNEL_BYTES * n_channels, path.stat().st_size
    if end - start in (2 * n_channels * claimed, 4 * n_channels * claimed):
        return mne.io.read_raw_cnt(path)
    recount = size < _LARGEST_RECOUNTED
    n_rows = ((min(end, size) if recount else size) - start) // (4 * n_channels)
    words = np.memmap(path, "<i4", "r", start, (n_rows, n_channels))
    is_wide = _has_32_bits(np.array(words[n_rows // 2 :][:_ROWS_SAMPLED]))
    return mne.io.read_raw_cnt(
        path, data_format="int32" if is_wide else "int16", recompute_n_samples=recount
    )


def _has_32_bits(words: np.ndarray) -> bool:
    """Whether each word is one sample, rather than two.

    The two halves of a word move alike if each is a sample. Of one sample, the lower half moves
    thousands of times as far as the upper.
    """
    upper = np.abs(np.diff(words >> 16, axis=0)).mean()
    lower = np.abs(np.diff(words.astype(np.int16), axis=0).astype(np.int32)).mean()
    return bool(lower > 200 * upper)
