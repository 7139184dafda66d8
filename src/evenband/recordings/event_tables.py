"""Tables of events: BIDS's `events.tsv`, a scorer's export, or one table for a whole study."""

import re
from collections import Counter, defaultdict
from functools import lru_cache
from pathlib import Path, PurePosixPath
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from evenband.errors import EvenbandError
from evenband.recordings import hypnograms, tables
from evenband.recordings.damage import is_occurrence
from evenband.recordings.event_times import (
    Timebase,
    cannot_be_seconds,
    check_seconds,
    lengths,
    moments,
)
from evenband.recordings.hypnograms import STAGE_HEADERS
from evenband.recordings.options import ReadOptions
from evenband.recordings.recording import Event
from evenband.recordings.source import event_name, number
from evenband.text import listed

if TYPE_CHECKING:
    import pandas as pd

# Headers, in any case and spacing and less a unit, from the most telling to the least.
_ONSETS = (
    *("onset", "recording onset", "onset time", "start", "start time", "begin", "begin time"),
    *("time", "timestamp", "date time", "elapsed time", "clock time", "seconds"),
)
_SAMPLES = ("sample", "samples", "sample index", "sample number", "latency")
_DURATIONS = ("duration", "dur", "length")
_ENDS = ("end", "stop", "end time", "stop time", "offset", "offset time")
_NAMES = (
    *("trial_type", "value", "description", "label", "event", "name", "type", *STAGE_HEADERS),
    *("annotation", "event type", "event name", "condition", "class", "marker", "trigger"),
    *("code", "event code", "event id", "stimulus", "text"),
)
_FILES = ("file path", "path", "file name", "file", "recording", "record", "edf", "recording id")
_PEOPLE = ("participant id", "subject id", "subject", "participant", "patient id", "patient")
_UNITS = {
    "s": r"s|secs?|seconds?|h+:mm:ss\S*",
    "ms": r"ms|msecs?|millis|milliseconds?",
    "us": r"[uµμ]s|microseconds?",
    "min": r"mins?|minutes?",
    "h": r"hours?",
    "samples": r"samples?|samp|points?|pts|index|idx",
}
_WITH_UNIT = re.compile(r"(.+?)(?:\s*[(\[](?:in )?(.+)[)\]]|(?:[ _]in)?[ _./-]([^ _./-]+))")
_STIMULUS_FILE = re.compile(r"\.(?:png|jpe?g|bmp|gif|tiff?|wav|mp[34]|ogg|avi|mov)$", re.I)


class _Column(NamedTuple):
    header: str
    unit: str | None


class _Parsed:
    """A table, read once however many recordings it serves."""

    def __init__(self, file: Path) -> None:
        self.file = file
        self.rows, self._separator = tables.read_rows(file, strict=True)
        self._frame: pd.DataFrame | None = None
        self._rows_by_stem: dict[str, list[int]] | None = None
        self._names_at_depth: dict[int, Counter[str]] = {}

    @property
    def frame(self) -> "pd.DataFrame":
        if self._frame is None:
            header = next(filter(_is_header, self.rows[:200]), [])
            self._frame = tables.as_table(
                self.file, self.rows, self._separator, filter(None, header)
            )
        return self._frame

    def rows_of(self, recording: Path, column: str) -> "pd.DataFrame":
        """The rows that name `recording` by its path, the end of it, or a longer path."""
        if self._rows_by_stem is None:
            self._rows_by_stem = defaultdict(list)
            for row, cell in enumerate(self.frame[column].tolist()):
                self._rows_by_stem[_parts(cell)[-1]].append(row)
        folder, path = self.file.parent.resolve(), recording.parent.resolve() / recording.name
        whole = _parts(path.as_posix())
        below = _parts(path.relative_to(folder).as_posix()) if folder in path.parents else whole
        rows = []
        for row in self._rows_by_stem.get(whole[-1], []):
            given = _parts(self.frame[column].iat[row])
            if whole[-len(given) :] == given or given[-len(below) :] == below:
                if len(given) == 1 < len(below) < len(whole):
                    self._check_unique(path.name, len(below))
                rows.append(row)
        return self.frame.iloc[rows]

    def _check_unique(self, name: str, depth: int) -> None:
        if depth not in self._names_at_depth:
            paths = self.file.parent.glob("/".join("*" * depth))
            self._names_at_depth[depth] = Counter(path.name for path in paths)
        if self._names_at_depth[depth][name] > 1:
            raise EvenbandError(
                f"{self.file.name} lists events for {name}, and several folders hold a file of "
                "that name. Give each file's path from the table's folder."
            )


@lru_cache(maxsize=2)
def _parsed(file: Path, *_state: int) -> _Parsed:
    return _Parsed(file)


def read_event_table(
    file: Path, base: Timebase, options: ReadOptions, marker: str | None
) -> list[Event]:
    """The events that `file` lists for one recording. `marker` is the column that names them."""
    state = file.stat()
    parsed = _parsed(file, state.st_mtime_ns, state.st_ctime_ns, state.st_size)
    has_header = any(_is_header(row) for row in parsed.rows[:200])
    if not has_header and (stages := hypnograms.stages_by_line(parsed.rows, base)):
        stages = ["" if _is_unnamed(stage, options) else stage for stage in stages]
        return hypnograms.stage_events(stages, base, file.name)
    table = parsed.frame
    if options.events and "{stem}" not in options.events:
        table = _own_rows(parsed, base, options.events)
    names = _names(table, marker, options)
    if (times := _times(table, base, file.name)) is None:
        return hypnograms.stage_events(_by_epoch(table, names, file.name), base, file.name)
    onsets, durations = times
    if "# MNE-Annotations" in parsed.rows[0]:
        onsets = base.from_annotations(onsets, _origin(parsed.rows))
    if unnamed := names.count(""):
        base.note(f"{unnamed} of its {len(names)} events have no name in {file.name}")
    rows = zip(onsets.tolist(), durations.tolist(), names, strict=True)
    return [Event(*row) for row in rows if row[2]]


def _find(headers: list[str], wanted: tuple[str, ...]) -> _Column | None:
    """The column called one of `wanted`, as in `Onset`, `onset_ms` or `Seizure start (s)`."""
    bare: dict[str, _Column] = {}
    for header in headers:
        name, unit = header, None
        if split := _WITH_UNIT.fullmatch(header):
            spelled = split[2] or split[3]
            unit = next((u for u, way in _UNITS.items() if re.fullmatch(way, spelled, re.I)), None)
            name = split[1] if unit else header
        for kind in ("clock", "elapsed"):
            unit = kind if kind in name.lower() and unit in (None, "s") else unit
        bare.setdefault(name, _Column(header, unit))
    if found := tables.find_column(bare, *wanted):
        return bare[found]
    # A word before the name is believed only of an event that a lab would name there.
    kinds = ("seizure", "sz", "event", "trial", "epoch", "annotation", "stimulus", "stim")
    found = tables.find_column(bare, *(f"{kind} {name}" for name in wanted for kind in kinds))
    return bare[found] if found else None


def _is_header(row: tables.Row) -> bool:
    cells = [cell for cell in tables.without_comment_mark(row or [""]) if cell]
    is_title = any(number(cell) is not None or re.search(r"\d:\d\d", cell) for cell in cells)
    if not cells or is_title:
        return False
    is_staged = len(cells) > 1 and tables.find_column(cells, *STAGE_HEADERS)
    return bool(is_staged or _find(cells, (*_ONSETS, *_SAMPLES)))


def _parts(path: str) -> list[str]:
    """Folders and stem, without what a spreadsheet or another system changes."""
    plain = re.sub(r"(?:\.[a-z]\w{1,4})?(?:\.gz)?$", "", event_name(path).casefold(), count=1)
    parts = PurePosixPath(plain.replace("\\", "/")).parts or ("",)
    return [part.lstrip("0") or "0" if part.isdigit() else part for part in parts]


def _own_rows(parsed: _Parsed, base: Timebase, template: str) -> "pd.DataFrame":
    """Of a table that may serve many recordings, the rows of one."""
    table, name = parsed.frame, parsed.file.name
    column = tables.find_column(table, *_FILES)
    if column is not None and len(table) and _STIMULUS_FILE.search(table[column].iat[0]):
        column = None
    if column is None and (person := tables.find_column(table, *_PEOPLE)):
        column = person if table[person].nunique() > 1 else None
    if column is None:
        if parsed.file.parent == (base.path.parent / template).parent:
            return table
        base.note(f"{name} is in a folder above and has no `file` column, so it gives no events")
        return table.iloc[:0]
    own = parsed.rows_of(base.path, column)
    if own.empty:
        base.note(f"no row of {name} has this file's name under `{column}`, so it has no events")
    return own


def _is_unnamed(cell: str, options: ReadOptions) -> bool:
    return cell.lower() in ("", "n/a", "#n/a", "nan") and not options.is_class(cell)


def _names(table: "pd.DataFrame", marker: str | None, options: ReadOptions) -> list[str]:
    """Each row's name, which is empty if the row has none."""
    headers = list(table.columns)
    naming = [
        table[found].tolist() for key in _NAMES if (found := tables.find_column(headers, key))
    ]
    names = [
        next((cell for cell in cells if not _is_unnamed(cell, options)), "")
        for cells in zip(*naming, strict=True)
    ]
    if not any(names):
        names = ["event"] * len(table)
    if marker is not None:
        cells = table[headers[tables.marker_index(headers, marker)]].tolist()
        chosen = ["" if tables.is_missing(c) and not options.is_class(c) else c for c in cells]
        names = [
            name if is_occurrence(Event(0, 0, own)) or (name and options.is_class(name)) else own
            for own, name in zip(names, chosen, strict=True)
        ]
    spelled = {name: tables.code_name(name) for name in set(names)}
    return [spelled[name] for name in names]


def _times(
    table: "pd.DataFrame", base: Timebase, file: str
) -> tuple[np.ndarray, np.ndarray] | None:
    """Onsets and durations in seconds, or None for a hypnogram without times."""
    headers = list(table.columns)
    onset, sample = _find(headers, _ONSETS), _find(headers, _SAMPLES)
    duration, end = _find(headers, _DURATIONS), _find(headers, _ENDS)
    is_staged = tables.find_column([tables.find_column(headers, *_NAMES) or ""], *STAGE_HEADERS)
    ends = np.full(len(table), np.nan)
    if onset is not None:
        cells = table[onset.header].tolist()
        if duration and not table[duration.header].map(tables.is_missing).any():
            end = None
        stops = table[end.header].tolist() if end else []
        if (end and (end.unit or onset.unit) == onset.unit) and any(":" in cell for cell in cells):
            # Read together, so that both are times of day or both count from the start.
            both = _dated(table, cells) + _dated(table, stops)
            onsets, ends = np.split(moments(both, onset.unit, base, file), 2)
        else:
            onsets = moments(_dated(table, cells), onset.unit, base, file)
            ends = moments(stops, end.unit or onset.unit, base, file) if end else ends
        if sample is not None and sample.header.lower().startswith("sample"):
            onsets = _refined(onsets, table[sample.header].tolist(), base, file)
        unit = onset.unit
        check_seconds(onsets, base, file)
    elif sample is not None:
        unit = sample.unit or "samples"
        onsets = moments(table[sample.header].tolist(), unit, base, file)
        if sample.header.lower() == "latency":
            onsets -= 1 / base.sfreq
            base.note(f"the events' latency in {file} is taken as samples from 1, as in EEGLAB")
        else:
            unit = sample.unit  # BIDS's durations are seconds even so
    elif is_staged:
        return None
    else:
        raise EvenbandError(
            f"{file} has no `onset` column, only {listed(headers, 20)}. "
            "Give it `onset` and `duration` in seconds, and `trial_type`."
        )
    durations = (ends - onsets).round(9)
    if duration is not None:
        unit = duration.unit or (unit if unit in ("ms", "us", "samples") else None)
        stated = lengths(table[duration.header].tolist(), unit, base, file)
        if unit is None and cannot_be_seconds(onsets, stated, base.length):
            base.note(
                f"the events in {file} last about {np.nanmedian(stated[stated > 0]):g}, which "
                "cannot be seconds, so their durations are ignored; head that column `duration_ms` "
                "or `duration_samples`"
            )
        else:
            durations = np.where(np.isnan(stated), durations, stated)
    elif is_staged and end is None and len(starts := np.unique(onsets[~np.isnan(onsets)])) > 1:
        # A stage lasts until the next. The last is an epoch, unless only changes are listed.
        steps = np.diff(starts)
        last = starts[-1] + steps[0] if np.allclose(steps, steps[0]) else base.length
        durations = np.append(starts, [last, last])[starts.searchsorted(onsets) + 1] - onsets
        durations = durations.clip(0)
    if backwards := int(np.sum(durations < 0)):
        base.note(f"{backwards} of its {len(onsets)} events end before they begin, in {file}")
    return onsets, np.nan_to_num(durations).clip(0)


def _dated(table: "pd.DataFrame", cells: list[str]) -> list[str]:
    """Times of day with their date, where that has a column of its own."""
    if (column := tables.find_column(table, "date")) is None:
        return cells
    return [
        f"{date.removesuffix(' 00:00:00')} {cell}".strip() if re.match(r"\d+:", cell) else cell
        for date, cell in zip(table[column].tolist(), cells, strict=True)
    ]


def _refined(onsets: np.ndarray, cells: list[str], base: Timebase, file: str) -> np.ndarray:
    """The `sample` column's times, where the onsets are missing or are those times rounded."""
    exact = base.at_samples(np.array([number(cell) for cell in cells], float))
    both = ~np.isnan(onsets + exact)
    error = np.abs(onsets - exact)[both].max(initial=0) - 1.5 / base.sfreq
    if error <= 0:
        return np.where(np.isnan(onsets), exact, onsets)
    places = next((n for n in range(3) if np.allclose(onsets[both].round(n), onsets[both], 0)), 9)
    if error < 10.0**-places:
        base.note(f"the onsets in {file} are rounded, so its events are placed by `sample`")
        return np.where(np.isnan(exact), onsets, exact)
    base.note(f"`sample` and the onsets in {file} disagree; its events are placed by the onsets")
    return onsets


def _by_epoch(table: "pd.DataFrame", stages: list[str], file: str) -> list[str]:
    """A stage for each epoch, of which a numbered table may skip some."""
    column = tables.find_column(table, "epoch", "epoch number", "epoch no", "epoch index")
    if column is None:
        return stages
    numbered = {}
    for cell, stage in zip(table[column].tolist(), stages, strict=True):
        if cell == "-":  # a row of units
            continue
        epoch = number(cell)
        if epoch is None or epoch % 1 or not 0 <= epoch < 1e7 or epoch in numbered:
            raise EvenbandError(f"{file} has an epoch {cell!r}. Give each a number of its own.")
        numbered[int(epoch)] = stage
    epochs = range(0 if 0 in numbered else 1, max(numbered, default=0) + 1)
    return [numbered.get(epoch, "") for epoch in epochs]


def _origin(rows: list[tables.Row]) -> float | None:
    """The `orig_time` above the annotations that MNE saves as text."""
    for row in rows[:3]:
        if row and row[0].startswith("# orig_time :"):
            date = np.datetime64(row[0].partition(":")[2].strip(), "us")
            return float(date.astype(np.int64) / 1e6)
    return None
