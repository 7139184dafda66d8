"""The marker column of a signal table: codes beside the samples, or on rows of their own."""

from typing import TYPE_CHECKING

import numpy as np

from evenband.electrodes import is_trigger
from evenband.recordings import tables
from evenband.recordings.options import ReadOptions
from evenband.recordings.recording import Event
from evenband.recordings.source import RawSignal, number

if TYPE_CHECKING:
    import pandas as pd

_SHORTEST_STATE_SECONDS = 1.0

Run = tuple[int, int, str]  # rows `start:stop`, and their value


def marker_column(names: list[str], marker: str | None) -> int | None:
    if marker is not None:
        return tables.marker_index(names, marker)
    found = [name for name in names if is_trigger(name)]
    found += [name for name in names if name.lower() == "elements"]  # Mind Monitor's
    return names.index(found[0]) if found else None


def own_rows(
    chunk: "pd.DataFrame", signals: list[int], marker: int, options: ReadOptions
) -> "pd.Series":
    """The markers on rows that hold no sample. A lost sample only repeats its neighbour's code."""
    blank = chunk[signals].isna().all(axis=1)
    cells = chunk[marker]
    candidates = blank & cells.notna()
    if candidates.any() and cells[~blank].notna().any():
        beside = cells.where(~blank)
        candidates &= (cells != beside.ffill()) & (cells != beside.bfill())
    names = cells[candidates].astype(object).map(lambda cell: _code_name(cell, options))
    return names[[name not in ("", "0") and not name.startswith(("# ", "%")) for name in names]]


def held_values(chunks: list["pd.Series"], options: ReadOptions) -> list[Run]:
    """The spans in which a column keeps one value, other than a blank."""
    names, parts = {"": 0}, []
    for chunk in chunks:
        spelled = [_code_name(cell, options) for cell in chunk.cat.categories]
        known = [names.setdefault(name, len(names)) for name in spelled]
        parts.append(np.array([*known, 0], np.int32)[chunk.cat.codes])  # an empty cell is -1
    codes = np.concatenate(parts)
    starts = np.flatnonzero(np.diff(codes, prepend=-1)).tolist()
    spelled = list(names)
    return [
        (start, stop, spelled[codes[start]])
        for start, stop in zip(starts, [*starts[1:], len(codes)], strict=True)
        if codes[start]
    ]


def marker_events(runs: list[Run], column: str, source: RawSignal, sfreq: float) -> list[Event]:
    """Zero is no event, except in a column of lasting states such as eyes open and closed."""
    lengths = [stop - start for start, stop, name in runs if name != "0"]
    lasts = not lengths or np.median(lengths) >= _SHORTEST_STATE_SECONDS * sfreq
    keeps_zero = lasts and not is_trigger(column)
    return [
        source.held_event(start, stop, sfreq, name)
        for start, stop, name in runs
        if name != "0" or keeps_zero
    ]


def _code_name(cell: object, options: ReadOptions) -> str:
    """`1.0` is the code `1`, and a missing value is no code."""
    text = str(cell).strip()
    if (value := number(text)) is not None:
        return f"{value + 0:.15g}"
    return "" if tables.is_missing(text) and not options.is_class(text) else text
