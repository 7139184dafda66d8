"""What the first lines of a signal table show: its header, its units and where samples begin."""

import re
from collections import Counter
from dataclasses import dataclass

from evenband.electrodes import looks_like_eeg
from evenband.electrodes.names import electrodes_in
from evenband.recordings import tables
from evenband.recordings.source import number
from evenband.recordings.units import microvolts_per

_STATED_RATE = re.compile(r"sampl\w*[\s_]*(?:rate|freq\w*)\W*(?:hz\W*)?(\d+(?:\.\d+)?)", re.I)
_SPELLED_NUMBER = re.compile(r"[-(]?\d[\d.,\s]*[-)]?")  # `(5)` or `1,234.5`: refused when read
_STATED_CHANNELS = re.compile(r"number of channels\W*(\d+)", re.I)
_MOST_CODES = 16
_ABOUT_PEOPLE_OR_EVENTS = re.compile(
    r"sub(?!m)|partic|patient|file|onset|start|duration|id$|age$|name$", re.I
)


@dataclass(frozen=True)
class Layout:
    separator: str
    decimal: str
    first_line: int  # of samples, counted from 0
    header: list[str] | None
    units: list[str]
    rows: list[tables.Row]  # the first samples
    stated_rate: float | None
    stated_channels: int | None

    def column(self, index: int) -> list[str]:
        return [row[index] for row in self.rows if index < len(row) and row[index]]

    def is_numeric(self, index: int) -> bool:
        cells = self.column(index)
        return sum(map(_is_value, cells)) >= len(cells) / 2


def holds_signal(text: str) -> bool:
    """Whether the first lines look like samples, rather than labels, events or prose."""
    layout = find_layout(text)
    if layout is None:  # no numbers: a recording only if it was cut off after its header
        return text.count("\n") <= 1 and _names_sites(re.split(r"[\t,;]", text))
    header, n_rows = layout.header, len(layout.rows)
    if not any(map(looks_like_eeg, header or [])) and _holds_only_codes(layout):
        return False
    if header is None:
        return n_rows >= 10
    if about := [i for i, name in enumerate(header) if _ABOUT_PEOPLE_OR_EVENTS.match(name)]:
        # A signal may have a subject column, but then it does not change from row to row.
        is_constant = all(len(set(layout.column(index))) == 1 for index in about)
        return n_rows >= 10 and (is_constant or _names_sites(header))
    if {"x", "y", "z"} <= {name.lower() for name in header} and not _names_sites(header):
        return False
    return any(map(looks_like_eeg, header)) or n_rows >= 20


def _holds_only_codes(layout: Layout) -> bool:
    """Whether, beside times that rise, there are just a few codes: a hypnogram, or events."""
    has_codes = False
    for index in range(max(map(len, layout.rows))):
        cells = layout.column(index)
        values = [value for value in map(number, cells) if value is not None]
        is_whole = all(value % 1 == 0 for value in values)
        if len(set(cells)) <= min(_MOST_CODES, len(cells) / 2) and (
            is_whole or len(set(cells)) == 1
        ):
            has_codes |= len(set(cells)) > 1 or len(layout.rows[0]) == 1
        elif values != sorted(values):
            return False
    return has_codes


def _names_sites(header: list[str]) -> bool:
    return sum(bool(electrodes_in(name.strip())) for name in header) >= 2


def _is_value(cell: str) -> bool:
    return number(cell) is not None or tables.is_missing(cell)


def find_layout(text: str) -> Layout | None:
    separator = tables.find_separator(text)
    lines = text.split("\n")
    rows = [next(iter(tables.split_rows(line, separator)), []) for line in lines]

    def values_in(row: tables.Row) -> int:
        if set(row) & {"-"} and all(number(cell) is None for cell in row):
            return 0  # a row of units, where a dash stands for none
        return sum(_is_value(cell) or bool(_SPELLED_NUMBER.fullmatch(cell)) for cell in row if cell)

    counts = [values_in(row) for row in rows]
    later = [count for count, row in zip(counts, rows, strict=True) if any(row)]
    usual = Counter(later[len(later) // 2 :]).most_common(1)[0][0] if later else 0
    if usual == 0:
        return None
    first = next(at for at, count in enumerate(counts) if count > usual / 2)
    if _counts_columns(rows[first]):
        first += 1  # pandas' header for a bare array
    else:
        while (
            first
            and rows[first - 1]
            and len(rows[first - 1]) == len(rows[first])
            and _is_lost(rows[first - 1])
        ):
            first -= 1
    body = [row for row in rows[first:] if any(row)]
    if not body:
        return None
    header, units = _header(rows[:first], usual)
    commas = tables.has_decimal_commas((cell for row in body[:50] for cell in row), separator)
    above = "\n".join(lines[:first])
    rate, count = _STATED_RATE.search(above), _STATED_CHANNELS.search(above)
    return Layout(
        separator,
        "," if commas else ".",
        first,
        header,
        units,
        body,
        float(rate[1]) if rate else None,
        int(count[1]) if count else None,
    )


def _is_lost(row: tables.Row) -> bool:
    """Whether `row` has a time or a counter, and then no values: a lost sample, or a marker."""
    n_words = sum(not _is_value(cell) for cell in row[1:])
    is_marker = n_words == 1 and sum(map(bool, row)) == 2 < len(row)
    return row[0][:1].isdigit() and (is_marker or not n_words) and not _counts_columns(row)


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
        bare = [cell.strip("()[]") for cell in row]
        if sum(cell == "-" or bool(microvolts_per(cell)) for cell in bare) > len(named) / 2:
            units = bare
        elif not _counts_columns(row) and (
            len(named) >= max(1, 0.75 * n_values - 0.5) or sum(map(looks_like_eeg, named)) >= 2
        ):
            return tables.without_comment_mark(row), units
    return None, units
