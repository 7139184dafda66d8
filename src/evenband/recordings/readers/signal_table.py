"""Signals saved as text, a row for each sample: Muse, OpenBCI, any CSV or TSV."""

import re
import tempfile
from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from evenband.electrodes import is_trigger, looks_like_eeg
from evenband.errors import EvenbandError
from evenband.recordings import tables
from evenband.recordings.options import ReadOptions
from evenband.recordings.readers import clock
from evenband.recordings.readers.arrays import numbered_names
from evenband.recordings.recording import Event
from evenband.recordings.source import Channel, Source, check_size, matrix_reader, number
from evenband.recordings.units import microvolts_per

if TYPE_CHECKING:
    import pandas as pd

_HEAD_CHARACTERS = 2**17
_CELLS_PER_CHUNK = 2**21
_MISSING = ("nan", "na", "n/a", "#n/a", "null", "none", "-", "inf", "-inf", "+inf")
_STATED_RATE = re.compile(r"sampl\w*[\s_]*(?:rate|freq\w*)\W*(?:hz\W*)?(\d+(?:\.\d+)?)", re.I)
_UNIT_IN_NAME = re.compile(r"[(\[]\s*([^()\[\]]+?)\s*[)\]]$")
_ABOUT_PEOPLE_OR_EVENTS = re.compile(r"sub|partic|patient|file|onset|id$|age$|name$", re.I)


@dataclass(frozen=True)
class _Layout:
    separator: str
    decimal: str
    first_line: int  # of samples, counted from 0
    header: list[str] | None
    units: list[str]
    rows: list[tables.Row]  # the first samples
    stated_rate: float | None

    def column(self, index: int) -> list[str]:
        return [row[index] for row in self.rows if index < len(row) and row[index]]

    def is_numeric(self, index: int) -> bool:
        cells = self.column(index)
        return sum(map(_is_value, cells)) >= len(cells) / 2


def is_signal_table(path: Path) -> bool:
    """Whether the first lines look like samples, rather than labels, events or prose."""
    layout = _layout(path, _HEAD_CHARACTERS // 4)
    if layout is None:
        return False
    if layout.header is None:
        return len(layout.rows) >= 10
    if any(_ABOUT_PEOPLE_OR_EVENTS.match(name) for name in layout.header):
        # A signal may have a subject column, but then it does not change from row to row.
        about = [i for i, name in enumerate(layout.header) if _ABOUT_PEOPLE_OR_EVENTS.match(name)]
        return all(len(set(layout.column(index))) == 1 for index in about) and len(layout.rows) > 9
    if {"name", "x", "y", "z"} >= {name.lower() for name in layout.header}:
        return False
    return any(map(looks_like_eeg, layout.header)) or len(layout.rows) >= 20


def read_signal_table(path: Path, options: ReadOptions, cleanup: ExitStack) -> Source:
    layout = _layout(path, _HEAD_CHARACTERS)
    if layout is None:
        raise EvenbandError("it has no rows of numbers. A signal needs a row for each sample.")
    names = _column_names(layout, options.channels)
    check_size(len(names))
    marker = _marker_column(names, options.marker)
    time = next((i for i, name in enumerate(names) if clock.is_time_column(name)), None)
    signals = [i for i in range(len(names)) if i not in (marker, time) and layout.is_numeric(i)]
    if not signals:
        raise EvenbandError("it has no column of samples. Check `channels` and `marker`.")

    # The samples go to a scratch file, so that a long table takes no more memory than a short one.
    scratch = cleanup.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
    times, codes, n_times = [], [], 0
    for chunk, values in _chunks(path, layout, names, signals):
        scratch.write(values.tobytes())
        n_times += len(values)
        if time is not None:
            times.append(clock.as_numbers(chunk[time], layout.decimal))
        if marker is not None:
            codes.append(chunk[marker].astype("category"))
    scratch.flush()

    sfreq, segments, notes = clock.read_clock(
        np.concatenate(times) if times else None,
        names[time] if time is not None else "",
        options.sfreq or layout.stated_rate,
    )
    channels = [Channel(names[i], sfreq, n_times, _unit(layout, names, i)) for i in signals]
    for channel, index in zip(channels, signals, strict=True):
        if _counts_up(layout.column(index)):
            channel.excluded = "not EEG: a clock or counter"
    for index, name in enumerate(names):
        if index not in signals:
            kind = {marker: "the event markers", time: "a clock or counter"}.get(index, "text")
            channels.append(Channel(name, sfreq, 0, excluded=f"not EEG: {kind}"))
    read = matrix_reader(scratch, "f4", (len(signals), n_times), interleaved=True)
    source = Source(channels, read, segments, notes=notes, events_are_complete=marker is not None)
    if codes:
        source.events = _marker_events(codes, source, sfreq)
    return source


def _is_value(cell: str) -> bool:
    return number(cell) is not None or cell.lower() in _MISSING


def _layout(path: Path, limit: int) -> _Layout | None:
    text = tables.read_text(path, limit)
    separator = tables.find_separator(text)
    lines = text.split("\n")
    rows = [next(iter(tables.split_rows(line, separator)), []) for line in lines]

    def values_in(row: tables.Row) -> int:
        return sum(_is_value(cell) for cell in row if cell)

    counts = [values_in(row) for row in rows]
    later = [count for count, row in zip(counts, rows, strict=True) if any(row)]
    usual = Counter(later[len(later) // 2 :]).most_common(1)[0][0] if later else 0
    if usual == 0:
        return None
    first = next(at for at, count in enumerate(counts) if count > usual / 2)
    if _counts_columns(rows[first]):
        first += 1  # pandas' header for a bare array
    body = [row for row in rows[first:] if any(row)]
    if not body:
        return None
    header, units = _header(rows[:first], usual)
    commas = tables.has_decimal_commas((cell for row in body[:50] for cell in row), separator)
    rate = _STATED_RATE.search("\n".join(lines[:first]))
    return _Layout(
        separator,
        "," if commas else ".",
        first,
        header,
        units,
        body,
        float(rate[1]) if rate else None,
    )


def _counts_columns(row: tables.Row) -> bool:
    cells = row[1:] if row and not row[0] else row
    return len(cells) > 1 and cells == [str(index) for index in range(len(cells))]


def _header(above: list[tables.Row], n_values: int) -> tuple[list[str] | None, list[str]]:
    """The names and the units among the rows above the samples."""
    units: list[str] = []
    for row in reversed(above):
        if row[:1] in (["#"], ["%"]) and len(row) > n_values + 1:
            row = row[1:]
        named = [cell for cell in row if cell]
        if sum(bool(microvolts_per(cell.strip("()[]"))) for cell in named) > len(named) / 2:
            units = [cell.strip("()[]") for cell in row]
        elif len(named) >= max(1, 0.75 * n_values - 0.5) and not _counts_columns(row):
            return tables.without_comment_mark(row), units
    return None, units


def _column_names(layout: _Layout, given: list[str] | None) -> list[str]:
    widths = Counter(len(row) for row in layout.rows)
    width = widths.most_common(1)[0][0]
    names = layout.header or [""] * width
    if any(layout.column(index) for index in range(len(names), width)):
        raise EvenbandError(
            f"its header names {len(names)} columns, but line {layout.first_line + 1} has {width}. "
            "Name every column; with decimal commas, separate the cells with semicolons."
        )
    while not names[-1] and not layout.column(len(names) - 1):
        names = names[:-1]
    if given is None:
        return [
            name or spare for name, spare in zip(names, numbered_names(len(names)), strict=True)
        ]
    if len(given) == len(names):
        return given
    # Under a header, `channels` may name just the EEG columns.
    eeg = [index for index, name in enumerate(names) if looks_like_eeg(name)]
    if len(given) != len(eeg):
        raise EvenbandError(
            f"it has {len(names)} columns, but `channels` names {len(given)}. "
            "Name each column, in order."
        )
    renamed = dict(zip(eeg, given, strict=True))
    return [renamed.get(index, name) for index, name in enumerate(names)]


def _marker_column(names: list[str], marker: str | None) -> int | None:
    if marker is None:
        return next((index for index, name in enumerate(names) if is_trigger(name)), None)
    return tables.marker_index(names, marker)


def _unit(layout: _Layout, names: list[str], index: int) -> str:
    in_name = _UNIT_IN_NAME.search((layout.header or names)[index])
    if in_name and microvolts_per(in_name[1]):
        return in_name[1]
    return layout.units[index] if index < len(layout.units) else ""


def _counts_up(cells: list[str]) -> bool:
    """Whether a column rises in equal steps, as a sample number does even if it wraps round."""
    steps = np.diff([number(cell) or 0.0 for cell in cells])
    step = np.median(steps) if len(steps) > 10 else 0.0
    return bool(step > 0 and np.mean(np.abs(steps - step) <= 0.3 * step) > 0.95)


def _chunks(
    path: Path, layout: _Layout, names: list[str], signals: list[int]
) -> Iterator[tuple["pd.DataFrame", np.ndarray]]:
    """Rows of samples, each time as the table's cells and as `(n, n_signals)` float32."""
    import pandas as pd

    width = max(len(names), *(len(row) for row in layout.rows))
    with path.open(encoding=tables.ENCODING, errors=tables.ON_BAD_BYTES) as file:
        for _ in range(layout.first_line):
            file.readline()
        chunks = pd.read_csv(
            file,
            sep=r"\s+" if layout.separator == tables.SPACES else layout.separator,
            decimal=layout.decimal,
            names=range(width),
            index_col=False,
            skipinitialspace=True,
            keep_default_na=False,
            na_values=[""],
            low_memory=False,
            chunksize=_CELLS_PER_CHUNK // width,
        )
        for chunk in chunks:
            if all(chunk[index].dtype.kind in "fiu" for index in signals):
                chunk = chunk.dropna(how="all")
                yield chunk, np.ascontiguousarray(chunk[signals], np.float32)
            else:
                yield _with_text(chunk, names, signals)


def _with_text(
    chunk: "pd.DataFrame", names: list[str], signals: list[int]
) -> tuple["pd.DataFrame", np.ndarray]:
    """The slow way, for rows among which are missing values, remarks or a repeated header."""
    import pandas as pd

    cells = chunk.astype(object).fillna("").astype(str).apply(lambda column: column.str.strip())
    numbers = cells.replace({",": ".", "−": "-"}, regex=True).apply(pd.to_numeric, errors="coerce")
    is_value = numbers.notna() | cells.apply(lambda column: column.str.lower().isin(_MISSING))
    is_blank = cells[signals] == ""
    # A row with a time and blanks is a lost sample. A row with words and no values is a remark.
    is_sample = is_value[signals].any(axis=1) | (is_blank.all(axis=1) & is_value.any(axis=1))
    is_sample &= ~cells[0].str.startswith(("# ", "%"))
    wrong = (~is_value[signals] & ~is_blank)[is_sample]
    if wrong.to_numpy().any():
        row, column = np.argwhere(wrong.to_numpy())[0]
        raise EvenbandError(
            f"column {names[signals[column]]!r} holds "
            f"{cells.loc[wrong.index[row], signals[column]]!r} at sample {wrong.index[row] + 1}. "
            "Write plain numbers, and leave a missing one empty."
        )
    return chunk[is_sample], np.ascontiguousarray(numbers[is_sample][signals], np.float32)


def _marker_events(chunks: list["pd.Series"], source: Source, sfreq: float) -> list[Event]:
    """An event wherever the marker changes to something other than blank or zero."""
    names, parts = {"": 0}, []
    for chunk in chunks:
        spelled = [_code_name(cell) for cell in chunk.cat.categories]
        known = [names.setdefault(name, len(names)) for name in spelled]
        parts.append(np.array([*known, 0], np.int32)[chunk.cat.codes])  # an empty cell is -1
    codes = np.concatenate(parts)
    starts = np.flatnonzero(np.diff(codes, prepend=-1)).tolist()
    spelled = list(names)
    return [
        source.held_event(start, stop, sfreq, spelled[codes[start]])
        for start, stop in zip(starts, [*starts[1:], len(codes)], strict=True)
        if codes[start]
    ]


def _code_name(cell: object) -> str:
    """`1.0` is the code `1`; zero and missing values are no code."""
    text = str(cell).strip()
    if (value := number(text)) is not None:
        return f"{value:.15g}" if value else ""
    return "" if text.lower() in _MISSING else text
