"""The time column of a signal table: it gives the sampling rate and shows where rows were lost."""

import re
from collections.abc import Iterable
from typing import TYPE_CHECKING

import numpy as np

from evenband.errors import EvenbandError
from evenband.recordings.source import ClockMark

if TYPE_CHECKING:
    import pandas as pd

_TIME_COLUMN = re.compile(r"(?:\w+[ _])?time|t$|t[ _(\[]|sec(?:ond)?s?$", re.I)
_TICKS_PER_SECOND = (1.0, 1e3, 1e6, 1e9)
_USUAL_RATES = (20.0, 20_000.0)  # less than a factor 1000, so that one unit at most fits
_UNIX_SECONDS = (1e9, 2.5e9)  # 2001 to 2049
_LARGEST_PACKET_ROWS = 64
_LEAST_GAP_SECONDS = 0.25  # where the clock jitters, as it does over Bluetooth


def is_time_column(name: str) -> bool:
    return bool(_TIME_COLUMN.match(name))


def as_numbers(cells: "pd.Series", decimal: str) -> np.ndarray:
    """Numbers as they are, and dates as seconds; NaN for anything else."""
    import pandas as pd

    if cells.dtype.kind in "fiu":
        return cells.to_numpy(np.float64)
    text = cells.astype(str).str.strip()
    numbers = pd.to_numeric(text.str.replace(decimal, "."), errors="coerce")
    if numbers.isna().all():
        dates = pd.to_datetime(text, errors="coerce", format="ISO8601", utc=True)
        numbers = (dates - pd.Timestamp(0, tz="UTC")).dt.total_seconds()
    if numbers.isna().all():  # the order of day and month is unknown, but the time of day will do
        of_day = text.str.extract(r"(\d+:\d\d:\d\d(?:[.,]\d+)?)")[0].str.replace(",", ".")
        numbers = _UNIX_SECONDS[0] + pd.to_timedelta(of_day, errors="coerce").dt.total_seconds()
    return numbers.to_numpy(np.float64)


def since_1970(time: float) -> float | None:
    """One of `as_numbers`' results in seconds, if it is a date. A time of day is put in 1970."""
    if 0 <= time - _UNIX_SECONDS[0] < 86400:
        return time - _UNIX_SECONDS[0]
    dates = (time / ticks for ticks in _TICKS_PER_SECOND)
    return next((date for date in dates if _UNIX_SECONDS[0] <= date < _UNIX_SECONDS[1]), None)


def read_clock(
    times: np.ndarray | None, name: str, stated: float | None
) -> tuple[float, list[ClockMark], list[str]]:
    """The sampling rate, the clock_marks between gaps, and notes. A `stated` rate is believed."""
    times, restarts = (None, []) if times is None else _without_restarts(times)
    seconds = None if times is None else _in_seconds(times, name, stated)
    sfreq, gaps, notes = _rate_and_gaps(seconds, name, stated)
    return sfreq, with_cuts([ClockMark(0.0, 0.0), *gaps], restarts, sfreq), notes


def with_cuts(clock_marks: list[ClockMark], rows: Iterable[int], sfreq: float) -> list[ClockMark]:
    """`clock_marks`, with a new one from each of `rows` on."""
    lateness = {round(stored * sfreq): onset - stored for stored, onset in clock_marks}
    cut, late = [], 0.0
    for row in sorted({*lateness, *rows}):
        late = lateness.get(row, late)
        cut.append(ClockMark(row / sfreq, row / sfreq + late))
    return cut


def _without_restarts(times: np.ndarray) -> tuple[np.ndarray, list[int]]:
    """In a table of epochs the clock starts again with each. Returns it running on, and where."""
    steps = np.diff(times)
    restarts = np.flatnonzero((times[1:] == times[0]) & (steps < 0))
    if len(restarts) == 0:
        return times, []
    shifts = np.zeros(len(times))
    shifts[restarts + 1] = _step(times[: restarts[0] + 1]) - steps[restarts]
    return times + shifts.cumsum(), (restarts + 1).tolist()


def _rate_and_gaps(
    seconds: np.ndarray | None, name: str, stated: float | None
) -> tuple[float, list[ClockMark], list[str]]:
    if seconds is None:
        if stated is None:
            raise EvenbandError("the table does not say its sampling rate. Set `sfreq`, in Hz.")
        return stated, [], []
    measured = 1 / _step(seconds)
    steady = np.quantile(np.abs(np.diff(seconds) * measured - 1), 0.99) < 0.5
    is_whole = abs(measured / round(measured) - 1) <= (0.001 if steady else 0.01)
    nominal = round(measured, 0 if is_whole else 3)
    sfreq, notes = float(stated or nominal), []
    if stated is None:
        notes.append(f"sampling rate taken from the column {name!r}: {sfreq:g} Hz")
    elif abs(measured / stated - 1) > 0.03:
        notes.append(f"read at {stated:g} Hz, though the column {name!r} suggests {nominal:g} Hz")
        return sfreq, [], notes
    return sfreq, find_gaps(seconds, measured, sfreq, steady), notes


def _step(times: np.ndarray) -> float:
    """The usual interval, measured over many rows so that rounding and jitter cancel."""
    span = int(np.clip(len(times) // 10, 1, 2000))
    steps = (times[span:] - times[:-span]) / span
    step = float(np.median(steps))
    # Rounding or packets make a span a little longer or shorter, so only the mean is true.
    slack = _LARGEST_PACKET_ROWS if np.median(np.diff(times)) < step / 2 else 0.5
    usual = steps[np.abs(steps - step) <= step * slack / span]
    return float(usual.mean()) if len(usual) else step


def _in_seconds(times: np.ndarray, name: str, stated: float | None) -> np.ndarray | None:
    known = np.flatnonzero(np.isfinite(times))
    if len(known) < max(2, 0.9 * len(times)):
        return None
    is_date = _UNIX_SECONDS[0] <= times[known[0]] < _UNIX_SECONDS[1]
    rows, times = np.arange(len(times)), times[known] - times[known[0]]
    slope = times[-1] / (known[-1] - known[0])  # also carries the clock over unknown ends
    times = (
        times
        if len(known) == len(rows)
        else np.interp(rows, known, times - slope * known) + slope * rows
    )
    step = _step(times)
    if is_date and step > 1 / _USUAL_RATES[0]:
        raise EvenbandError(
            f"the column {name!r} shows a row every {step:.2g} s, too few for a signal. "
            "Export every raw sample; in Mind Monitor, set the recording interval to constant."
        )
    # Steps of exactly one are sample numbers as likely as milliseconds.
    if step <= 0 or (step == 1 and stated != 1000 and "ms" not in re.split(r"[\W_]", name.lower())):
        return None
    for ticks in _TICKS_PER_SECOND:
        if _USUAL_RATES[0] <= ticks / step < _USUAL_RATES[1]:
            return times / ticks
    return None


def find_gaps(seconds: np.ndarray, measured: float, sfreq: float, steady: bool) -> list[ClockMark]:
    """A gap is a jump of the clock that later rows do not make up for."""
    least = 0.6 / measured if steady else _LEAST_GAP_SECONDS
    context = 1 if steady else round(2 * sfreq)
    lateness = seconds - np.arange(len(seconds)) / measured
    jumps = np.flatnonzero(np.abs(np.diff(lateness)) > least) + 1
    clock_marks, lost, previous = [], 0.0, 0
    for row in jumps.tolist():
        before = np.median(lateness[max(previous, row - context) : row])
        gap = float(np.median(lateness[row : row + context]) - before)
        if abs(gap) > least:
            lost, previous = lost + max(gap, 0.0), row
            clock_marks.append(ClockMark(row / sfreq, row / sfreq + lost))
    return clock_marks
