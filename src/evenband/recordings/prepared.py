"""The `.npy` file of a prepared recording, written and revised without holding it in memory."""

import io
from collections.abc import Callable, Iterator
from typing import IO

import numpy as np
import xxhash
from numpy.lib import format as npy

from evenband.recordings.recording import SFREQ

WINDOW_ROWS = round(4 * SFREQ)
_VALUES_PER_BLOCK = 2**19


class PreparedFile:
    """`(n_rows, n_channels)` float32 values in an open file."""

    def __init__(self, file: IO[bytes], n_channels: int):
        self._file, self.n_rows, self.n_channels = file, 0, n_channels
        self._data_start = file.write(self._header())
        self.checksum = xxhash.xxh3_64()

    def append(self, block: np.ndarray) -> None:
        """Add `(n_channels, n)` values."""
        for first in range(0, block.shape[1], 2048):  # transposing is quick only within the cache
            self._write(block[:, first : first + 2048].T)
        self.n_rows += block.shape[1]

    def blocks(self) -> Iterator[tuple[int, np.ndarray]]:
        """`(first row, values)`, in multiples of `WINDOW_ROWS` rows."""
        step = max(1, _VALUES_PER_BLOCK // self.n_channels // WINDOW_ROWS) * WINDOW_ROWS
        for first in range(0, self.n_rows, step):
            block = np.empty((min(step, self.n_rows - first), self.n_channels), "<f4")
            self._file.seek(self._data_start + 4 * first * self.n_channels)
            self._file.readinto(block.data)  # type: ignore[attr-defined]
            yield first, block

    def revise(self, change: Callable[[np.ndarray], np.ndarray]) -> None:
        """Replace each block by `change(block)`, which may have fewer channels but not more."""
        width = self.n_channels
        self.checksum.reset()
        for first, block in self.blocks():
            changed = change(block)
            width = changed.shape[1]
            self._file.seek(self._data_start + 4 * first * width)
            self._write(changed)
        self.n_channels = width

    def finish(self) -> None:
        self._file.truncate(self._data_start + 4 * self.n_rows * self.n_channels)
        self._file.seek(0)
        self._file.write(self._header())  # padded, so its length does not depend on the shape

    def _write(self, rows: np.ndarray) -> None:
        values = np.ascontiguousarray(rows, "<f4").data
        self.checksum.update(values)
        self._file.write(values)

    def _header(self) -> bytes:
        shape = (self.n_rows, self.n_channels)
        buffer = io.BytesIO()
        npy.write_array_header_1_0(buffer, {"descr": "<f4", "fortran_order": False, "shape": shape})
        return buffer.getvalue()
