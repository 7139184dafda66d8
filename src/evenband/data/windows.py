"""Windows of a corpus, read from disk only when asked for."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import astuple, dataclass, field, replace
from functools import cache, partial
from typing import Self, TypedDict

import numpy as np
import pandas as pd

from evenband.data.names import natural_key
from evenband.data.target import Target, holds_numbers
from evenband.recordings.recording import SFREQ


@dataclass(frozen=True)
class Montage:
    """The channels of a recording, in stored order. Hashable: windows are batched by it."""

    ch_names: tuple[str, ...]
    positions: tuple[tuple[float, float, float] | None, ...]


class Tally(TypedDict):
    """What became of a corpus's windows, events and recordings."""

    kept: dict[str, int]  # by class
    rejected: dict[str, int]
    events_without_window: dict[str, int]  # by reason
    recordings_left_out: list[dict[str, str]]  # each `recording`, with its `reason`


def _no_tally() -> Tally:
    return Tally(kept={}, rejected={}, events_without_window={}, recordings_left_out=[])


@dataclass(frozen=True, eq=False, repr=False)
class Windows:
    """Equal-length windows in microvolts at 200 Hz, possibly of several montages."""

    table: pd.DataFrame
    """A row per window, indexed 0..n-1: `recording` (path below the data folder), `subject`
    (str or None), `session`, `onset` (s in the source), `label` (class name or None; or a float),
    `rejected`, `fingerprint`, `montage` (index into `montages`), `bandwidth`, `process`,
    `contested` (filed under two subjects or labels) and `copy` (another file with the same samples
    counts instead)."""
    montages: Sequence[Montage]
    n_times: int
    places: np.ndarray
    """`(n, 2)`: for each window, the signal that holds it and its first row there."""
    reader: Callable[[int, int, int], np.ndarray]
    """`reader(signal, start, n_times)` gives `(n_channels, n_times)`."""
    classes: list[str] = field(default_factory=list)
    """Empty for a number. A subset keeps the classes and the tally of the whole."""
    tally: Tally = field(default_factory=_no_tally)
    sfreq: float = SFREQ
    positive: str | None = None

    @classmethod
    def from_array(cls, X: np.ndarray, montage: Montage, **columns: object) -> Self:
        """Windows over preprocessed `(n, n_channels, n_times)` values; `columns` fill the table."""
        defaults: dict[str, object] = {
            "recording": "array",
            "subject": None,
            "session": None,
            "onset": np.arange(len(X)) * X.shape[2] / SFREQ,
            "label": None,
            "rejected": False,
            "fingerprint": None,
            "montage": 0,
            "bandwidth": 0.45 * SFREQ,
            "process": "other",
            "contested": False,
            "copy": False,
        }
        table = window_table(defaults | columns, len(X))
        places = np.column_stack([np.arange(len(X)), np.zeros(len(X), int)])
        names = () if holds_numbers(table["label"]) else table["label"].dropna().unique()
        classes = sorted(names, key=lambda name: natural_key(str(name)))
        return cls(table, [montage], X.shape[2], places, partial(_from_memory, X), classes)

    def __len__(self) -> int:
        return len(self.table)

    def __repr__(self) -> str:
        return f"<Windows: {len(self)} of {self.n_times / self.sfreq:g} s>"

    def __getitem__(self, rows: np.ndarray) -> Self:
        """A subset, by positions or a boolean mask. Reads nothing."""
        positions = np.arange(len(self))[rows]
        table = self.table.iloc[positions].reset_index(drop=True)
        return replace(self, table=table, places=self.places[positions])

    def without(self, lost: Mapping[int, Collection[str]]) -> Self:
        """With these channels gone from these rows. A window keeps one channel at least."""
        if not lost:
            return self
        numbers = self.table["montage"].to_numpy(copy=True)
        montages, kept = list(self.montages), {}
        variants: dict[tuple[int, frozenset[str]], int] = {}
        for row, names in lost.items():
            number, whole = numbers[row], self.montages[numbers[row]]
            if (number, frozenset(names)) not in variants:
                variants[number, frozenset(names)] = len(montages)
                own = [n for n, name in enumerate(whole.ch_names) if name not in names] or [0]
                kept[len(montages)] = own
                montages.append(Montage(*(tuple(x[n] for n in own) for x in astuple(whole))))
            numbers[row] = variants[number, frozenset(names)]

        def read(row: int, start: int, n_times: int) -> np.ndarray:
            values = self.reader(self.places[row, 0], start, n_times)
            return values[kept[numbers[row]]] if numbers[row] in kept else values

        places = np.column_stack([np.arange(len(self)), self.places[:, 1]])
        table = self.table.assign(montage=numbers)
        return replace(self, table=table, montages=montages, places=places, reader=read)

    def remembered(self) -> Self:
        """Each window is read once, when it is first asked for."""

        @cache
        def whole(row: int) -> np.ndarray:
            signal, start = self.places[row].tolist()
            return self.reader(signal, start, self.n_times)

        places = np.column_stack([np.arange(len(self)), np.zeros(len(self), int)])
        return replace(self, places=places, reader=lambda row, at, n: whole(row)[:, at : at + n])

    def read(self, rows: np.ndarray) -> np.ndarray:
        """`(len(rows), n_channels, n_times)` float32, for rows that share a montage."""
        montages = set(self.table["montage"].to_numpy()[rows].tolist())
        if len(montages) > 1:
            raise ValueError("These windows differ in montage; read them through `chunks`.")
        n_channels = len(self.montages[min(montages, default=0)].ch_names)
        places = self.places[rows].tolist()
        values = np.empty((len(places), n_channels, self.n_times), np.float32)
        for window, (signal, start) in zip(values, places, strict=True):
            window[:] = self.reader(signal, start, self.n_times)
        return values

    def chunks(self, size: int) -> Iterator[tuple[np.ndarray, Montage, np.ndarray]]:
        """Every window once, as `(rows, montage, values)` of at most `size` rows."""
        for montage, rows in self.table.groupby("montage").indices.items():
            for first in range(0, len(rows), size):
                chunk = rows[first : first + size]
                yield chunk, self.montages[montage], self.read(chunk)

    @property
    def target(self) -> Target:
        return Target(self.classes, self.positive)

    @property
    def labels(self) -> np.ndarray:
        """Each window's class, as its place in `classes`; or its number."""
        return self.target.codes(self.table["label"])

    @property
    def present_montages(self) -> list[Montage]:
        """Those of these windows, the commonest first."""
        return [self.montages[index] for index in self.table["montage"].value_counts().index]

    @property
    def ch_names(self) -> list[str]:
        """The channels that any of these windows has, in a stable order."""
        return channel_union([self.montages[index] for index in np.unique(self.table["montage"])])


def channel_union(montages: Sequence[Montage]) -> list[str]:
    """Every channel once, in the order of the largest montage that has it."""
    largest_first = sorted(montages, key=lambda montage: -len(montage.ch_names))
    return list(dict.fromkeys(name for montage in largest_first for name in montage.ch_names))


def window_table(columns: Mapping[str, object], n_windows: int) -> pd.DataFrame:
    """A frame in which an unknown subject, session or label is None, where pandas would put NaN."""
    table = {}
    for name, values in columns.items():
        values = np.broadcast_to(np.asarray(values), n_windows)
        is_text = values.dtype.kind in "OU"
        table[name] = pd.Series(values, dtype=object if is_text else None, copy=True)
    return pd.DataFrame(table)


def _from_memory(X: np.ndarray, signal: int, start: int, n_times: int) -> np.ndarray:
    return X[signal, :, start : start + n_times]
