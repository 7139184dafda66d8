"""XDF, as LabRecorder writes it: an EEG stream and any marker streams, each with its own clock."""

import gzip
import logging
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np

from evenband.electrodes import is_trigger, non_eeg_reason
from evenband.electrodes.names import electrodes_in
from evenband.errors import EvenbandError
from evenband.recordings.options import ReadOptions
from evenband.recordings.readers.arrays import matrix_in_memory, named_channels
from evenband.recordings.readers.clock import find_gaps, read_clock
from evenband.recordings.recording import Event
from evenband.recordings.source import Channel, ClockMark, RawSignal, event_name, number
from evenband.recordings.tables import find_column
from evenband.text import listed

_MARKER_TYPE = re.compile(r"mark|event|trig|stim", re.I)
_BULKY_TYPE = re.compile(r"audio|video", re.I)
_SECONDS_AVERAGED = 4  # of time stamps, so that their jitter cancels
_RATE_TOLERANCE = 0.03


@dataclass(frozen=True)
class _Stream:
    number: int
    name: str
    kind: str
    sfreq: float  # nominal; 0 if irregular
    described: list[Any]  # its channels' XML
    values: Any  # (n_times, n_channels), a list if they are text
    stamps: np.ndarray  # in seconds, on the recorder's clock

    @property
    def labels(self) -> list[str]:
        return [_text(channel, "label") or _text(channel, "name") for channel in self.described]

    @property
    def holds_markers(self) -> bool:
        is_text = isinstance(self.values, list)
        is_untyped = not self.kind and not self.sfreq
        return (is_text and not self.sfreq) or is_untyped or bool(_MARKER_TYPE.search(self.kind))

    def is_called(self, name: str | None) -> bool:
        return (name or "").strip().casefold() in {self.name.casefold(), str(self.number)} - {""}


def read_xdf(path: Path, options: ReadOptions) -> RawSignal:
    with _errors_logged() as errors:
        streams = _load(path)
    eeg = _eeg_stream(streams, options.stream)
    sfreq, clock_marks, notes = _clock(eeg, options.sfreq)
    source = RawSignal(_channels(eeg, sfreq, options), matrix_in_memory(eeg.values.T), clock_marks)
    source.notes += notes
    if errors:
        source.notes.append("part of it is damaged or cut short; read the chunks that are whole")

    others = [stream for stream in streams if stream is not eeg]
    marking = [stream for stream in others if stream.is_called(options.marker)]
    source.events_are_complete = bool(marking)
    if not options.marker:
        marking = [stream for stream in others if stream.holds_markers]
    elif not (marking or options.events) and not find_column(source.names, options.marker):
        choices = listed([*(stream.name for stream in others), *source.names], 64)
        raise EvenbandError(
            f"it has no stream or channel {options.marker!r}. Set `marker` to one of: {choices}."
        )
    marks = [(stream, list(_marks(stream))) for stream in marking]
    users = Counter(name for _, found in marks for name in {name for _, name in found})
    for stream, found in marks:
        onsets = _onsets(np.array([stamp for stamp, _ in found]), eeg.stamps, source)
        source.events += [
            Event(onset, 0.0, name if users[name] == 1 else f"{stream.name}/{name}")
            for onset, (_, name) in zip(onsets.tolist(), found, strict=True)
        ]
    if early := sum(event.onset < 0 for event in source.events):
        source.notes.append(f"{early} of its {len(source.events)} markers precede its first sample")
    return source


@contextmanager
def _errors_logged() -> Iterator[list[logging.LogRecord]]:
    """pyxdf passes over a damaged chunk, and tells only its log."""
    errors: list[logging.LogRecord] = []

    def collect(record: logging.LogRecord) -> bool:
        errors.extend([record] if record.levelno >= logging.ERROR else [])
        return False

    logger = logging.getLogger("pyxdf.pyxdf")
    logger.addFilter(collect)
    try:
        yield errors
    finally:
        logger.removeFilter(collect)


def _load(path: Path) -> list[_Stream]:
    import pyxdf

    wanted, opener = None, gzip.open if path.suffix.lower() == ".xdfz" else open
    with suppress(Exception), opener(path, "rb") as file:  # only the full reading survives damage
        headers = pyxdf.resolve_streams(file)
        wanted = [h["stream_id"] for h in headers if not _BULKY_TYPE.search(h["type"] or "")]
    with opener(path, "rb") as file:
        # pyxdf's own smoothing would spread a loss of up to 500 samples over the whole recording.
        loaded, _ = pyxdf.load_xdf(file, wanted or None, dejitter_timestamps=False)
    return [
        _Stream(
            number=stream["info"]["stream_id"],
            name=_text(stream["info"], "name"),
            kind=_text(stream["info"], "type"),
            sfreq=number(_text(stream["info"], "nominal_srate")) or 0.0,
            described=_children(stream["info"], "desc", "channels", "channel"),
            values=stream["time_series"],
            stamps=stream["time_stamps"],
        )
        for stream in loaded
        if len(stream["time_stamps"])
    ]


def _children(element: Any, *tags: str) -> list[Any]:
    found = [element]
    for tag in tags:
        found = [child for one in found if isinstance(one, dict) for child in one.get(tag, [])]
    return found


def _text(element: Any, tag: str) -> str:
    return "".join(text for text in _children(element, tag)[:1] if isinstance(text, str)).strip()


def _eeg_stream(streams: Sequence[_Stream], name: str | None) -> _Stream:
    signals = [s for s in streams if not s.holds_markers and isinstance(s.values, np.ndarray)]
    if name is not None:
        found = [stream for stream in signals if stream.is_called(name)]
    else:
        found = [stream for stream in signals if stream.kind.upper() == "EEG"] or [
            stream
            for stream in signals
            if "EEG" in f"{stream.kind} {stream.name}".upper()
            or any(electrodes_in(label) for label in stream.labels)
        ]
    if len(found) == 1:
        return found[0]
    if not signals:
        raise EvenbandError("none of its streams holds a signal. Record or copy it again.")
    cause = "several of its streams could be the EEG" if found else "no stream is typed as EEG"
    if name is not None and not found:
        cause = f"it has no stream {name!r}"
    choices = listed(f"{stream.name!r} (number {stream.number})" for stream in found or signals)
    raise EvenbandError(f"{cause}. Set `stream` to the name or number of one: {choices}.")


def _clock(eeg: _Stream, stated: float | None) -> tuple[float, list[ClockMark], list[str]]:
    """The nominal rate, unless both the usual and the mean step of the time stamps belie it."""
    if nominal := eeg.sfreq or stated:
        _, clock_marks, doubts = read_clock(eeg.stamps, "time stamps", nominal)
        if not doubts:
            return nominal, clock_marks, []
        if abs(np.median(np.diff(eeg.stamps)) * nominal - 1) < _RATE_TOLERANCE:
            lost = 1 - len(eeg.stamps) / nominal / np.ptp(eeg.stamps)
            notes = [f"its time stamps show that {lost:.0%} of its samples are lost"]
            if lost > 0:
                return (
                    nominal,
                    [ClockMark(0.0, 0.0), *find_gaps(eeg.stamps, nominal, nominal, False)],
                    notes,
                )
    measured, clock_marks, _ = read_clock(eeg.stamps, "time stamps", None)
    claim = f"claims {eeg.sfreq:g} Hz" if eeg.sfreq else "states no rate"
    return measured, clock_marks, [f"its EEG {claim}; read at its time stamps' {measured:g} Hz"]


def _channels(eeg: _Stream, sfreq: float, options: ReadOptions) -> list[Channel]:
    n_times, count = eeg.values.shape
    is_described = len(eeg.described) == count
    own = eeg.labels if is_described and all(eeg.labels) else None
    channels = named_channels(count, n_times, sfreq, options.channels or own)
    for channel, described in zip(channels, eeg.described if is_described else [], strict=False):
        kind, channel.unit = _text(described, "type"), _text(described, "unit")
        channel.trigger = is_trigger(kind)
        if channel.trigger or non_eeg_reason(kind or "EEG"):
            channel.other_type = kind
    return channels


def _marks(stream: _Stream) -> Iterator[tuple[float, str]]:
    """Time stamps and names. A regular stream holds each marker until the next."""
    values, stamps = np.asarray(stream.values), stream.stamps
    if stream.sfreq:
        changed = np.r_[True, (values[1:] != values[:-1]).any(axis=1)]
        values, stamps = values[changed], stamps[changed]
    nothing = ("", "0") if stream.sfreq or values.dtype.kind != "U" else ("",)
    for stamp, row in zip(stamps.tolist(), values, strict=True):
        names = [event_name(str(value).strip()) for value in row]
        if any(name not in nothing for name in names):
            yield stamp, "/".join(filter(None, names))


def _onsets(times: np.ndarray, stamps: np.ndarray, source: RawSignal) -> np.ndarray:
    """Where `times` fall among the samples, whose clock drifts from their nominal rate."""
    sfreq = source.channels[0].sfreq
    edges = [*(round(mark.stored * sfreq) for mark in source.clock_marks), len(stamps)]
    recorded, nominal = [], []
    for (start, stop), mark in zip(pairwise(edges), source.clock_marks, strict=True):
        n_parts = max(1, round((stop - start) / sfreq / _SECONDS_AVERAGED))
        for rows in np.array_split(np.arange(start, stop), n_parts):
            recorded.append(stamps[rows].mean())
            nominal.append(mark.onset + (rows.mean() - start) / sfreq)
    # Lateness, rather than the time itself, so that the ends carry on at the nominal rate.
    lateness = np.interp(times, np.maximum.accumulate(recorded), np.subtract(recorded, nominal))
    return (times - lateness).round(6)
