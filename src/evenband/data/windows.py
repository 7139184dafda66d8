"""Windows of a corpus, read from disk only when asked for."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd


@dataclass(frozen=True)
class Montage:
    """The channels of a recording, in stored order. Hashable: windows are batched by it."""

    ch_names: tuple[str, ...]
    positions: tuple[tuple[float, float, float] | None, ...]


class Windows:
    """Equal-length windows in microvolts at 200 Hz, possibly of several montages."""

    table: pd.DataFrame
    """A row per window, indexed 0..n-1: `recording` (path below the data folder), `subject`
    (str or None), `session`, `onset` (s in the source), `label` (class name or None), `rejected`,
    `fingerprint`, `montage` (index into `montages`), `bandwidth`, `process`."""
    montages: Sequence[Montage]
    n_times: int
    sfreq: float

    @classmethod
    def from_array(cls, X: np.ndarray, montage: Montage, **columns: object) -> Self:
        """Windows over preprocessed `(n, n_channels, n_times)` values; `columns` fill the table."""
        raise NotImplementedError

    def __len__(self) -> int:
        raise NotImplementedError

    def __getitem__(self, rows: np.ndarray) -> Self:
        """A subset, by positions or a boolean mask. Reads nothing."""
        raise NotImplementedError

    def read(self, rows: np.ndarray) -> np.ndarray:
        """`(len(rows), n_channels, n_times)` float32, for rows that share a montage."""
        raise NotImplementedError

    def chunks(self, size: int) -> Iterator[tuple[np.ndarray, Montage, np.ndarray]]:
        """Every window once, as `(rows, montage, values)` of at most `size` rows."""
        raise NotImplementedError

    @property
    def ch_names(self) -> list[str]:
        """The channels that any of these windows has, in a stable order."""
        raise NotImplementedError
