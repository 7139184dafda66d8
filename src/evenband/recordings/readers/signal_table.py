"""Signals saved as text, a row for each sample: Muse, OpenBCI, any CSV or TSV."""

import re
import tempfile
from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack
from itertools import chain, islice
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from evenband.electrodes import looks_like_eeg
from evenband.electrodes.names import electrodes_in
from evenband.errors import EvenbandError
from evenband.recordings import tables
from evenband.recordings.options import ReadOptions
from evenband.recordings.readers import clock
from evenband.recordings.readers.arrays import numbered_names
from evenband.recordings.readers.table_layout import Layout, find_layout, holds_signal
from evenband.recordings.readers.table_markers import (
    held_values,
    marker_column,
    marker_events,
    own_rows,
)
from evenband.recordings.source import MAX_CHANNELS, Channel, RawSignal, matrix_reader, number
from evenband.recordings.units import microvolts_per

if TYPE_CHECKING:
    import pandas as pd

_HEAD_CHARACTERS = 2**17
_CELLS_PER_CHUNK = 2**21
_UNIT_IN_NAME = re.compile(r"[(\[]\s*([^()\[\]]+?)\s*[)\]]$")
_TOTALS = [
    spell(word) for word in ("Total", "Sum", "Mean") for spell in (str, str.upper, str.lower)
]
_PIECE_COLUMNS = ("epoch", "trial")
_PERSON_COLUMNS = ("subject", "subject_id", "participant", "participant_id")


def is_signal_table(path: Path) -> bool:
    """Whether `path` holds samples. An empty CSV counts, so that it is reported."""
    if path.suffix.lower() in tables.EXCEL_SUFFIXES:
        try:
            return next(_sheet_as_text(path), None) is not None
        except Exception:  # a damaged workbook fails in many ways
            return True
    text = tables.read_text(path, _HEAD_CHARACTERS // 4)
    return holds_signal(text) if text.strip() else path.suffix.lower() == ".csv"


def read_signal_table(path: Path, options: ReadOptions, cleanup: ExitStack) -> RawSignal:
    if path.suffix.lower() in tables.EXCEL_SUFFIXES:
        lines = _sheet_as_text(path)
        path = Path(cleanup.enter_context(tempfile.TemporaryDirectory()), "sheet.tsv")
        with path.open("w", encoding="utf-8") as file:
            file.writelines(lines)
    layout = find_layout(tables.read_text(path, _HEAD_CHARACTERS))
    if layout is None:
        raise EvenbandError("it has no rows of numbers. A signal needs a row for each sample.")
    names = _column_names(layout, options.channels)
    if len(names) > MAX_CHANNELS:
        raise EvenbandError(
            f"it has {len(names):,} columns. Save it with a row for each sample and a column for "
            "each channel."
        )
    marker = marker_column(names, options.marker)
    time = next((i for i, name in enumerate(names) if clock.is_time_column(name)), None)
    # An electrode's column is read whatever it holds, so that a wrong cell is named.
    signals = [
        index
        for index, name in enumerate(names)
        if index not in (marker, time) and (layout.is_numeric(index) or electrodes_in(name))
    ]
    if not signals:
        raise EvenbandError("it has no column of samples. Check `channels` and `marker`.")

    # The samples go to a scratch file, so that a long table takes no more memory than a short one.
    scratch = cleanup.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
    person = tables.find_column(names, *_PERSON_COLUMNS)
    # Beside a clock, such a column may only count the blocks of one continuous stream.
    piece = tables.find_column(names, *_PIECE_COLUMNS) if time is None else None
    coded = {names.index(name) for name in (person, piece) if name} | ({marker} - {None})
    times, n_times = [], 0
    codes: dict[int | None, list[pd.Series]] = {index: [] for index in coded}
    between: list[tuple[int, str]] = []  # markers on rows of their own, by the next sample
    for rows in _chunks(path, layout, names):
        marks = None if marker is None else own_rows(rows, signals, marker, options)
        others = rows if marks is None or marks.empty else rows.drop(marks.index)
        chunk, values = _samples(others, names, signals, layout.decimal)
        if marks is not None:
            between += zip(n_times + chunk.index.searchsorted(marks.index), marks, strict=True)
        scratch.write(values.tobytes())
        n_times += len(values)
        if time is not None:
            times.append(clock.as_numbers(chunk[time], layout.decimal))
        for column, parts in codes.items():
            parts.append(chunk[column].astype("category"))
    scratch.flush()
    runs = {column: held_values(parts, options) for column, parts in codes.items()}
    if person and len({name for _, _, name in runs[names.index(person)]}) > 1:
        raise EvenbandError(f"its column {person!r} names several people. Save a file for each.")

    sfreq, clock_marks, notes = clock.read_clock(
        np.concatenate(times) if times else None,
        names[time] if time is not None else "",
        options.sfreq or layout.stated_rate,
    )
    if piece:
        clock_marks = clock.with_cuts(
            clock_marks, (run[0] for run in runs[names.index(piece)]), sfreq
        )
    if layout.header is None and options.channels is None and not layout.stated_channels:
        notes.append("its columns have no names, so all are taken as EEG; `channels` names them")
    channels = [Channel(names[i], sfreq, n_times, _unit(layout, names, i)) for i in signals]
    for channel, index in zip(channels, signals, strict=True):
        if _counts_up(layout.column(index)):
            channel.excluded = "not EEG: a clock or counter"
    for index, name in enumerate(names):
        if index not in signals:
            kind = {marker: "the event markers", time: "a clock or counter"}.get(index, "text")
            channels.append(Channel(name, sfreq, 0, excluded=f"not EEG: {kind}"))
    read = matrix_reader(scratch, "f4", (len(signals), n_times), interleaved=True)
    source = RawSignal(
        channels, read, clock_marks, notes=notes, events_are_complete=marker is not None
    )
    if marker is not None:
        source.events = marker_events(runs[marker], names[marker], source, sfreq)
        source.events += [source.held_event(row, row, sfreq, name) for row, name in between]
    return source


def first_timestamp(path: Path) -> float | None:
    """When a table's first sample was taken, in seconds since 1970, if its clock has dates."""
    import pandas as pd

    layout = find_layout(tables.read_text(path, _HEAD_CHARACTERS))
    for index, name in enumerate(layout.header or []) if layout else ():
        if layout and clock.is_time_column(name):
            first = clock.as_numbers(pd.Series(layout.column(index)[:1]), layout.decimal)
            return clock.since_1970(float(first[0])) if len(first) else None
    return None


def _sheet_as_text(path: Path) -> Iterator[str]:
    """The rows of the first sheet that holds a signal, as tab-separated lines."""
    from openpyxl import load_workbook

    def line(row: tuple[object, ...]) -> str:
        return "\t".join("" if cell is None else " ".join(str(cell).split()) for cell in row) + "\n"

    with path.open("rb") as file:
        for sheet in load_workbook(file, read_only=True, data_only=True).worksheets:
            lines = map(line, sheet.iter_rows(values_only=True))
            head = list(islice(lines, 100))
            if holds_signal("".join(head)):
                yield from chain(head, lines)
                return


def _column_names(layout: Layout, given: list[str] | None) -> list[str]:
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
    if given is None and layout.header is None and 0 < (layout.stated_channels or 0) < len(names):
        # OpenBCI's older files: a counter, the stated number of electrodes, then other sensors.
        names = ["Sample Index", *numbered_names(layout.stated_channels or 0)] + [
            f"AUX {index}" for index in range(1, len(names) - (layout.stated_channels or 0))
        ]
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


def _unit(layout: Layout, names: list[str], index: int) -> str:
    in_name = _UNIT_IN_NAME.search((layout.header or names)[index])
    if in_name and microvolts_per(in_name[1]):
        return in_name[1]
    return layout.units[index] if index < len(layout.units) else ""


def _counts_up(cells: list[str]) -> bool:
    """Whether a column rises in equal steps, as a sample number does even if it wraps round."""
    steps = np.diff([number(cell) or 0.0 for cell in cells])
    step = np.median(steps) if len(steps) > 10 else 0.0
    return bool(step > 0 and np.mean(np.abs(steps - step) <= 0.3 * step) > 0.95)


def _chunks(path: Path, layout: Layout, names: list[str]) -> Iterator["pd.DataFrame"]:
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
            yield chunk if chunk[0].dtype.kind in "fiu" else chunk[~chunk[0].isin(_TOTALS)]


def _samples(
    chunk: "pd.DataFrame", names: list[str], signals: list[int], decimal: str
) -> tuple["pd.DataFrame", np.ndarray]:
    """The rows that are samples, as the table's cells and as `(n, n_signals)` float32."""
    if not all(chunk[index].dtype.kind in "fiu" for index in signals):
        return _with_text(chunk, names, signals, decimal)
    chunk = chunk[~_is_interjection(chunk, signals)]
    return chunk, np.ascontiguousarray(chunk[signals], np.float32)


def _is_interjection(chunk: "pd.DataFrame", signals: list[int]) -> "pd.Series":
    """Rows without values that are not lost samples.

    They are empty, begin with a remark, or have a word in a column that the samples leave empty,
    as Mind Monitor's blinks do.
    """
    filled = chunk.notna()
    blank = ~filled[signals].any(axis=1)
    words = [i for i in chunk if chunk[i].dtype.kind not in "fiu" and not filled[i][~blank].any()]
    is_remark = chunk[0][blank].dropna().astype(str).str.match(r"[^\d.+-]")
    is_remark = is_remark.reindex(chunk.index, fill_value=False)
    return ~filled.any(axis=1) | (blank & filled[words].any(axis=1)) | is_remark


def _with_text(
    chunk: "pd.DataFrame", names: list[str], signals: list[int], decimal: str
) -> tuple["pd.DataFrame", np.ndarray]:
    """The slow way, for rows among which are missing values, remarks or a repeated header."""
    import pandas as pd

    cells = chunk.astype(object).fillna("").astype(str).apply(lambda column: column.str.strip())
    numbers = cells.replace({re.escape(decimal): ".", "−": "-"}, regex=True)
    numbers = numbers.apply(pd.to_numeric, errors="coerce")
    is_value = numbers.notna() | cells.apply(
        lambda column: column.map(tables.is_missing) & (column != "")
    )
    is_blank = cells[signals] == ""
    # A row with a time and blanks is a lost sample. A row with words and no values is a remark.
    is_sample = is_value[signals].any(axis=1) | (is_blank.all(axis=1) & is_value.any(axis=1))
    is_sample |= cells[signals].apply(lambda column: column.str.contains(r"^\W*\d")).all(axis=1)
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
