"""Tables as people save them: any separator, decimal commas, titles, comments and empty rows."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterable
from functools import lru_cache
from itertools import pairwise
from pathlib import Path
from typing import TYPE_CHECKING

from evenband.errors import EvenbandError
from evenband.recordings.source import event_name, number

if TYPE_CHECKING:
    import pandas as pd

Row = list[str]
ENCODING, ON_BAD_BYTES = "utf-8-sig", "backslashreplace"
EXCEL_SUFFIXES = (".xlsx", ".xlsm", ".xls", ".ods")
SPACES = " "
_SEPARATORS = ("\t", ";", ",", "|")  # a comma may be a decimal mark, so it loses a tie
_MISSING = ("", "nan", "na", "n/a", "#n/a", "null", "none", "-", "inf", "-inf", "+inf")
_COMMENT_MARKS = ("#", "%", "//")
_DECIMAL_COMMA = re.compile(r"[-+−]?\d*,\d+(?:[eE][-+]?\d+)?")
_DECIMAL_POINT = re.compile(r"[-+−]?[\d,]*\.\d+")
_GROUPED_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2},\d{3}")


def read_text_table(
    path: Path, columns: Iterable[str] = (), strict: bool = False
) -> "pd.DataFrame":
    """A CSV, TSV or Excel table as stripped strings under its header; an empty cell is `""`.

    Decimal commas become points. Names in `columns` that the header is expected to hold help to
    tell it from the titles above it. If `strict`, text that is not UTF-8 is refused.
    """
    return as_table(path, *read_rows(path, strict), columns)


def read_rows(path: Path, strict: bool) -> tuple[list[Row], str | None]:
    """Every row as it is, and the separator, which a workbook lacks."""
    try:
        if path.suffix.lower() in EXCEL_SUFFIXES:
            return _excel_rows(path), None
        text = read_text(path, errors="strict" if strict else ON_BAD_BYTES)
        separator = find_separator(text)
        return split_rows(text, separator), separator
    except EvenbandError:
        raise
    except UnicodeDecodeError:
        raise EvenbandError(f"{path} is not UTF-8 text. Save it as 'CSV UTF-8'.") from None
    except Exception as error:
        raise EvenbandError(
            f"{path} cannot be read as a table ({error}). Check the path, or save it as CSV."
        ) from error


def as_table(
    path: Path, rows: list[Row], separator: str | None, columns: Iterable[str]
) -> "pd.DataFrame":
    import pandas as pd

    rows = [row for row in rows if any(row)]
    if not rows:
        raise EvenbandError(f"{path} is empty. It needs a header and a row for each entry.")
    at = _header_index(rows, {name.strip().casefold() for name in columns})
    header = without_comment_mark(rows[at])
    body = [row for row in rows[at + 1 :] if row != rows[at] and not _is_remark(row)]
    width = max(_width(row) for row in [header, *body])
    if separator == "," and (long := [row for row in body if _width(row) > len(header)]):
        raise EvenbandError(
            f"{path}: the row {','.join(long[0])!r} has more cells than the header. "
            "If a cell holds a comma, quote it or separate the cells with semicolons."
        )
    header, *body = [(row + [""] * width)[:width] for row in [header, *body]]
    table = {}
    for index, name in enumerate(unique_names(header)):
        cells = _with_decimal_points([row[index] for row in body], separator)
        if header[index] or any(cells):
            table[name] = cells
    return pd.DataFrame(table, dtype=str)


def find_column(names: Iterable[str], *wanted: str) -> str | None:
    """The first of `wanted` that is among `names`, whatever its case, spaces and underscores."""
    by_key = {_column_key(name): name for name in reversed(list(names))}
    return next((by_key[key] for key in map(_column_key, wanted) if key in by_key), None)


@lru_cache(maxsize=4096)
def _column_key(name: str) -> str:
    return re.sub(r"[\s_-]+", "", name).casefold()


def is_missing(cell: str) -> bool:
    return cell.lower() in _MISSING


def code_name(cell: str) -> str:
    """A cell as an event's name. NumPy saves the code `2` as `2.000e+00`."""
    value = number(cell)
    is_respelled = value is not None and re.search(r"[eE][-+]|[^\x00-\x7f]", cell)
    return f"{value:.15g}" if is_respelled else event_name(cell)


def marker_index(names: list[str], marker: str) -> int:
    if (found := find_column(names, marker)) is None:
        raise EvenbandError(
            f"it has no column or channel {marker!r}. Set `marker` to one of: {', '.join(names)}."
        )
    return names.index(found)


def read_text(path: Path, limit: int = -1, errors: str = ON_BAD_BYTES) -> str:
    """The file's text, or the whole lines among its first `limit` characters."""
    with path.open(encoding=ENCODING, errors=errors) as file:
        text = file.read(limit)
    if "\0" in text[:1000]:
        raise EvenbandError(
            f"{path} holds NUL bytes, so it is not plain UTF-8 text. Save it as 'CSV UTF-8'."
        )
    return text.rpartition("\n")[0] if len(text) == limit else text


def find_separator(text: str) -> str:
    """The separator that splits the most lines; `SPACES` if only blanks part the cells."""
    lines = [line for line in text[:200_000].split("\n") if line.strip()][:500]
    lines = [line for line in lines if not line.startswith(_COMMENT_MARKS)] or lines
    unquoted = [re.sub(r'"[^"]*"', "x", line).strip(" ") for line in lines]
    counts = {mark: sum(mark in line for line in unquoted) for mark in _SEPARATORS}
    best = max(counts, key=lambda mark: counts[mark])
    spaced = sum(
        len(cells := line.split()) > 1 and all(number(cell) is not None for cell in cells)
        for line in unquoted
    )
    if spaced > max(counts[best], len(lines) / 2):
        return SPACES
    return best if counts[best] else ","


def split_rows(text: str, separator: str) -> list[Row]:
    if separator == SPACES:
        return [line.split() for line in text.split("\n")]
    reader = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True)
    return [[cell.strip().strip("\ufeff\u200b") for cell in row] for row in reader]


def has_decimal_commas(cells: Iterable[str], separator: str | None) -> bool:
    """Between commas or beside `5.6`, `1,234` is a thousand unless another cell shows otherwise."""
    cells = list(cells)
    may_group = separator == "," or any(_DECIMAL_POINT.fullmatch(cell) for cell in cells)
    return any(
        _DECIMAL_COMMA.fullmatch(cell) and not (may_group and _GROUPED_THOUSANDS.fullmatch(cell))
        for cell in cells
    )


def without_comment_mark(header: Row) -> Row:
    """NumPy writes a header as a comment."""
    return [re.sub(r"^[#%]\s*(?=\S)", "", header[0]), *header[1:]]


def unique_names(names: Iterable[str]) -> list[str]:
    """`names` with repeats numbered: `Cz`, `Cz (2)`."""
    seen: Counter[str] = Counter()
    unique = []
    for name in names:
        seen[name] += 1
        unique.append(name if seen[name] == 1 else f"{name} ({seen[name]})")
    return unique


def _excel_rows(path: Path) -> list[Row]:
    """The rows of the first sheet that holds a table."""
    import pandas as pd

    sheets = pd.read_excel(path, sheet_name=None, header=None, dtype=object, na_filter=False)
    tables = [sheet for sheet in sheets.values() if min(sheet.shape) > 1] or [*sheets.values()]
    return [[str(cell).strip() for cell in row] for row in tables[0].to_numpy()]


def _width(row: Row) -> int:
    return max((index + 1 for index, cell in enumerate(row) if cell), default=0)


def _is_remark(row: Row) -> bool:
    marked = row[0].startswith(_COMMENT_MARKS)
    return marked and (
        row[0].lstrip("#%/").startswith(" ") or _width(row) == 1 < len(row[0].split())
    )


def _header_index(rows: list[Row], expected: set[str]) -> int:
    """The first row that has a name for the columns in use and does not read as a title."""
    rows = rows[:200]
    later = [row for row in rows[len(rows) // 2 :] if not _is_remark(row)]
    uses = Counter(index for row in later for index, cell in enumerate(row) if cell)
    in_use = {index for index, count in uses.items() if count >= len(later) / 2}
    wide = []
    for at, row in enumerate(rows):
        named = {index for index, cell in enumerate(row) if cell}
        # pandas leaves its index column unnamed
        unnamed = in_use - named - ({0} if len(row) > 1 and row[1] else set())
        if len(unnamed) <= len(in_use) // 4:
            wide.append(at)
    for at in wide:
        if expected & {cell.casefold() for cell in without_comment_mark(rows[at])}:
            return at
    for at, following in pairwise(wide):
        first = rows[at][0]
        is_title = _is_remark(rows[at]) or first.endswith(":") or len(first.split()) > 3
        if not is_title or any(number(cell) is not None for cell in rows[following]):
            return at
    return wide[-1] if wide else 0


def _with_decimal_points(cells: list[str], separator: str | None) -> list[str]:
    if not has_decimal_commas(cells, separator):
        return cells
    return [cell.replace(",", ".") if _DECIMAL_COMMA.fullmatch(cell) else cell for cell in cells]
