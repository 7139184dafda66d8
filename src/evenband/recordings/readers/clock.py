"""The time column of a signal table: it gives the sampling rate and shows where rows were lost."""

import re
from typing import TYPE_CHECKING

import numpy as np

from evenband.errors import EvenbandError
from evenband.recordings.source import Segment

if TYPE_CHECKING:
    import pandas as pd

_TIME_COLUMN = re.compile(r"(?:\w+[ _])?time|t$|t[ _(\[]|sec(?:ond)?s?$", re.I)
_TICKS_PER_SECOND = (1.0, 1e3, 1e6, 1e9)
_USUAL_RATES = (20.0, 20_000.0)  # less than a factor 1000, so that one unit at most fits
_LEAST_GAP_SECONDS = 0.25  # where the clock jitters, as it does over Bluetooth


def is_time_column(name: str) -> bool:
    return bool(_TIME_COLUMN.match(name))


def as_numbers(cells: "pd.Series", decimal: str) -> np.ndarray:
    """Numbers as they are, and ISO dates as seconds; NaN for anything else."""
    import pandas as pd

    if cells.dtype.kind in "fiu":
        return cells.to_numpy(np.float64)
    text = cells.astype(str).str.strip()
    numbers = pd.to_numeric(text.str.replace(decimal, "."), errors="coerce")
    if numbers.isna().all():
        dates = pd.to_datetime(text, errors="coerce", format="ISO8601", utc=True)
        numbers = (dates - pd.Timestamp(0, tz="UTC")).dt.total_seconds()
    return numbers.to_numpy(np.float64)


def read_clock(
    times: np.ndarray | None, name: str, stated: float | None
) -> tuple[float, list[Segment], list[str]]:
    """The sampling rate, the segments between gaps, and notes. A `stated` rate is believed."""
    whole = [Segment(0.0, 0.0)]
    seconds = None if times is None else _in_seconds(times, name, stated)
    if seconds is None:
        if stated is None:
            raise EvenbandError("the table does not say its sampling rate. Set `sfreq`, in Hz.")
        return stated, whole, []
    measured = 1 / _step(seconds)
    steady = np.quantile(np.abs(np.diff(seconds) * measured - 1), 0.99) < 0.5
    is_whole = abs(measured / round(measured) - 1) <= (0.001 if steady else 0.01)
    nominal = round(measured, 0 if is_whole else 3)
    sfreq, notes = float(stated or nominal), []
    if stated is None:
        notes.append(f"sampling rate taken from the column {name!r}: {sfreq:g} Hz")
    elif abs(measured / stated - 1) > 0.03:
        notes.append(f"read at {stated:g} Hz, though the column {name!r} suggests {nominal:g} Hz")
        return sfreq, whole, notes
    return sfreq, whole + _gaps(seconds, measured, sfreq, steady), notes


def _step(times: np.ndarray) -> float:
    """The usual interval, measured over many rows so that rounding and jitter cancel."""
    span = int(np.clip(len(times) // 10, 1, 2000))
    return float(np.median(times[span:] - times[:-span])) / span


def _in_seconds(times: np.ndarray, name: str, stated: float | None) -> np.ndarray | None:
    known = np.flatnonzero(np.isfinite(times))
    if len(known) < max(2, 0.9 * len(times)):
        return None
    times = np.interp(np.arange(len(times)), known, times[known] - times[known[0]])
    step = _step(times)
    # Steps of exactly one are sample numbers as likely as milliseconds.
    if step <= 0 or (step == 1 and stated != 1000 and "ms" not in re.split(r"[\W_]", name.lower())):
        return None
    for ticks in _TICKS_PER_SECOND:
        if _USUAL_RATES[0] <= ticks / step < _USUAL_RATES[1]:
            return times / ticks
    return None


def _gaps(seconds: np.ndarray, measured: float, sfreq: float, steady: bool) -> list[Segment]:
    """A gap is a jump of the clock that later rows do not make up for."""
    least = 0.6 / measured if steady else _LEAST_GAP_SECONDS
    context = 1 if steady else round(2 * sfreq)
    lateness = seconds - np.arange(len(seconds)) / measured
    jumps = np.flatnonzero(np.abs(np.diff(lateness)) > least) + 1
    segments, lost, previous = [], 0.0, 0
    for row in jumps.tolist():
        before = np.median(lateness[max(previous, row - context) : row])
        gap = float(np.median(lateness[row : row + context]) - before)
        if abs(gap) > least:
            lost, previous = lost + max(gap, 0.0), row
            segments.append(Segment(row / sfreq, row / sfreq + lost))
    return segments
