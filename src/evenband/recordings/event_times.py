"""Times as event files write them, turned into seconds from a recording's first sample."""

import re
import unicodedata
import warnings
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np

from evenband.errors import EvenbandError
from evenband.recordings import tables
from evenband.recordings.readers.signal_table import first_timestamp
from evenband.recordings.readers.through_mne import first_sample_of_fif
from evenband.recordings.source import RawSignal, number

_SECONDS_PER = {"s": 1.0, "ms": 1e-3, "us": 1e-6, "min": 60.0, "h": 3600.0}
_DAY = 86400
_SPREADSHEET_DAYS_TO_1970 = 25569
_CLOCK = re.compile(
    r"(?:(?P<date>.*\d.*?)[ T]+)??(?P<first>\d+)(?::|\.(?=\d\d\.))(?P<second>\d\d)"
    r"(?:(?::|(?<=\.\d\d)\.)(?P<third>\d\d))?(?P<fraction>[.,]\d+)?"
    r" ?(?P<half>[ap]m)? ?(?:Z|UTC|[-+]\d\d:?\d\d)?",
    re.I,
)


@dataclass
class Timebase:
    """What is needed of a recording to place events in it."""

    path: Path
    source: RawSignal
    sfreq: float
    length: float  # seconds

    @cached_property
    def first_time(self) -> float:
        """How long after its measurement began a cropped FIF file starts."""
        is_fif = ".fif" in self.path.name.lower()
        return first_sample_of_fif(self.path) / self.sfreq if is_fif else 0.0

    @cached_property
    def start(self) -> float | None:
        """When the first sample was taken, in seconds since 1970, if the file says."""
        import mne

        if self.path.suffix.lower() in (".csv", ".tsv", ".txt"):
            return first_timestamp(self.path)
        with suppress(Exception):  # it has no date, or is in a format that MNE does not read
            raw = mne.io.read_raw(self.path, verbose="error")
            return float(raw.info["meas_date"].timestamp() + raw.first_time)
        return None

    def note(self, text: str) -> None:
        self.source.notes.append(text)

    def n_within(self, onsets: np.ndarray) -> int:
        return int(np.sum((onsets > -1 / self.sfreq) & (onsets <= self.length)))

    def at_samples(self, samples: np.ndarray) -> np.ndarray:
        """The times of stored samples, which gaps delay."""
        stored, onsets = np.array(self.source.clock_marks).T
        mark = stored.searchsorted((samples + 0.5) / self.sfreq, "right").clip(1) - 1
        return samples / self.sfreq + (onsets - stored)[mark]

    def from_annotations(self, onsets: np.ndarray, origin: float | None) -> np.ndarray:
        """MNE counts from `origin`, or without one from before a FIF file was cropped."""
        if origin is not None and ".fif" in self.path.name.lower() and self.start is not None:
            from_start = onsets + (origin - self.start)
            if self.n_within(from_start):  # not so once the recording's date is anonymised
                return from_start.round(6)
        shifted = onsets - self.first_time
        if origin is not None or not self.first_time:
            return shifted
        if self.start is not None:  # its own annotations would have been saved with the date
            return onsets
        # Annotations that were made by hand, and never set on the recording, count from the crop.
        own = np.round([event.onset for event in self.source.events], 3)
        by_hand, saved = (
            (self.n_within(times), np.isin(times.round(3), own).sum())
            for times in (onsets, shifted)
        )
        if by_hand == saved:
            self.note(f"its events are taken to count from {self.first_time:g} s before the crop")
        return onsets if by_hand > saved else shifted


def lengths(cells: list[str], unit: str | None, base: Timebase, file: str) -> np.ndarray:
    """Durations in seconds; NaN for a missing one."""
    if _has_clocks(cells):
        return _Clocks(cells, file).elapsed
    return _numbers(cells, file) * (1 / base.sfreq if unit == "samples" else _scale(unit))


def moments(cells: list[str], unit: str | None, base: Timebase, file: str) -> np.ndarray:
    """Numbers, dates or times of day as seconds from the first sample; NaN for a missing one."""
    if _has_clocks(cells):
        return _placed(_Clocks(cells, file), unit, base, file)
    values = _numbers(cells, file)
    if unit == "samples":
        return base.at_samples(values)
    values = values * _scale(unit)
    if base.n_within(values) or not len(values) or (base.start or 0) < _DAY:
        return values
    # They may be dates: seconds or milliseconds since 1970, or a spreadsheet's days since 1900.
    dates = (values, values / 1e3, ((values - _SPREADSHEET_DAYS_TO_1970) * _DAY).round(3))
    return max(
        [values, *((date - (base.start or 0)).round(6) for date in dates)], key=base.n_within
    )


def cannot_be_seconds(onsets: np.ndarray, durations: np.ndarray, length: float) -> bool:
    """Whether events outlast the recording many times, or pile up and run over its end."""
    lasting = (durations > 0) & (onsets <= length)
    if not lasting.any():
        return False
    onsets, durations = onsets[lasting], durations[lasting]
    starts = np.unique(onsets)
    n_covered = starts.searchsorted(onsets + durations) - starts.searchsorted(onsets, "right")
    piles_up = np.median(n_covered) >= min(3, max(1, len(starts) // 3)) and len(starts) > 2
    n_overrunning = len(np.unique(onsets[onsets + durations > length + 1]))
    usual = np.median(durations)
    return bool(usual > 10 * length or (usual >= 20 and piles_up and n_overrunning > 1))


def check_seconds(onsets: np.ndarray, base: Timebase, file: str) -> None:
    """Of onsets in samples or milliseconds, the first few would pass for seconds."""
    known = onsets[~np.isnan(onsets)]
    if 0 < base.n_within(known) <= len(known) / 2 and known.max() > 50 * base.length:
        raise EvenbandError(
            f"{file} has onsets up to {known.max():,.0f}, and the recording lasts "
            f"{base.length:,.0f} s. If not seconds, head them `onset_ms` or `onset_samples`."
        )


def _scale(unit: str | None) -> float:
    return _SECONDS_PER.get(unit or "s", 1.0)


def _has_clocks(cells: list[str]) -> bool:
    return any(_CLOCK.fullmatch(cell) for cell in cells if ":" in cell or cell.count(".") > 1)


def _numbers(cells: list[str], file: str) -> np.ndarray:
    with suppress(ValueError):  # plain numbers, as most are
        values = np.array(cells, float)
        return np.where(np.isfinite(values), values, np.nan)
    cells = [unicodedata.normalize("NFKC", cell) for cell in cells]
    for cell in cells:
        if "," in cell or (number(cell) is None and not tables.is_missing(cell)):
            raise EvenbandError(f"{file} gives {cell!r} as a time. Write plain seconds.")
    return np.array([number(cell) for cell in cells], float)


class _Clocks:
    """Cells such as `22:10:05.5`, `10:10 PM`, `01:30` or `2020-01-01 22:10:05`."""

    def __init__(self, cells: list[str], file: str) -> None:
        self.elapsed, self.of_day = np.full((2, len(cells)), np.nan)
        self.dates = [""] * len(cells)
        for row, cell in enumerate(cells):
            if tables.is_missing(cell):
                continue
            if not (parts := _CLOCK.fullmatch(cell)):
                raise EvenbandError(
                    f"{file} gives {cell!r} as a time, among times like 22:10:05. "
                    "Write them all in one way."
                )
            self.example, self.dates[row] = cell, parts["date"] or ""
            first, second = int(parts["first"]), int(parts["second"])
            fraction = number(parts["fraction"]) or 0.0
            hours = first % 12 + 12 * (parts["half"].lower() == "pm") if parts["half"] else first
            clock = 3600 * hours + 60 * second + int(parts["third"] or 0) + fraction
            if days := re.fullmatch(r"(\d+) days?,?", self.dates[row]):  # as pandas writes it
                self.elapsed[row], self.dates[row] = clock + _DAY * int(days[1]), ""
                continue
            if parts["third"] or parts["half"] or not fraction:
                self.of_day[row] = clock
            if not parts["half"] and not parts["date"]:
                self.elapsed[row] = clock if parts["third"] else 60 * first + second + fraction

    def since_1970(self, day_first: bool) -> np.ndarray:
        """As written, whatever the time zone, since most recordings state none."""
        import pandas as pd

        days = {}
        for date in set(self.dates):
            with warnings.catch_warnings(action="ignore"):
                day = pd.to_datetime(
                    date, errors="coerce", dayfirst=day_first and not date[:4].isdigit()
                )
            days[date] = np.nan if pd.isna(day) else day.timestamp()
        return np.array([days[date] for date in self.dates]) + self.of_day


def _placed(clocks: _Clocks, unit: str | None, base: Timebase, file: str) -> np.ndarray:
    """Of the ways to read the cells, the one that puts them within the recording."""
    readings = []
    if any(clocks.dates):
        dated = [clocks.since_1970(day_first) for day_first in (False, True)]
        if np.any(dated[0] < 31 * _DAY) and not np.any(dated[0] < 0):  # MNE's "no date"
            return base.from_annotations(dated[0], None)
        readings = [] if base.start is None else [times - base.start for times in dated]
    elif unit != "clock":
        readings = [clocks.elapsed]
    is_one_day = len(set(clocks.dates) - {""}) <= 2 and base.length < _DAY
    is_dated = any(clocks.dates) and any(map(base.n_within, readings))
    if base.start is not None and is_one_day and not is_dated and unit != "elapsed":
        spare = (_DAY - base.length) / 2
        readings.append((clocks.of_day - base.start + spare) % _DAY - spare)
    best = max(readings, key=base.n_within, default=np.empty(0))
    if not base.n_within(best):
        began = "the recording does not say when it began"
        if base.start is not None:
            began = f"the recording lasts {base.length:g} s from "
            began += str(np.datetime64(round(base.start), "s")).replace("T", " ")
        raise EvenbandError(
            f"{file} gives times such as {clocks.example!r}, but {began}. "
            "Give `onset` in seconds from its start."
        )
    rivals = [times for times in readings if base.n_within(times) == base.n_within(best)]
    if not all(np.allclose(times, best, equal_nan=True) for times in rivals):
        raise EvenbandError(
            f"{file} gives times such as {clocks.example!r}, which fit the recording in two ways. "
            "Head the column `clock time` or `elapsed time`, or give `onset` in seconds."
        )
    if any(clocks.dates) and not is_dated:
        base.note(f"the events of {file} have another date, and are placed by their time of day")
    return best.round(6)
