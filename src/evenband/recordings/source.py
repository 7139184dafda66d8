"""What every reader gives: a file's channels, its clock, and a way to read a few samples."""

import math
import re
import unicodedata
from bisect import bisect_right
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO, NamedTuple

import numpy as np

from evenband.electrodes import Position
from evenband.errors import EvenbandError
from evenband.recordings.recording import Event

MAX_CHANNELS = 2048
MAX_DAYS = 31
SFREQ_RANGE = (20.0, 100_000.0)
_VALUES_PER_BLOCK = 2**21

Read = Callable[[Sequence[int], int, int], np.ndarray]
"""`read(channels, start, stop)`: stored numbers as `(n_channels, n)` float32, for one rate."""


@dataclass
class Channel:
    name: str
    sfreq: float
    n_times: int
    unit: str = ""  # of the stored numbers, as the file spells it
    sidecar_unit: str = ""
    excluded: str | None = None  # why it cannot be used
    other_type: str | None = None  # the type that the file or a sidecar gives it, if not EEG
    bad: bool = False
    known_eeg: bool = False  # a sidecar says so, so it needs no electrode's name
    trigger: bool = False
    low_pass: float | None = None  # declared, in Hz
    position: Position | None = None
    high_pass: float | None = None  # declared, in Hz
    reference: str = ""  # the electrode that it was measured against, where that is stated
    transducer: str = ""
    bad_spans: list[Event] = field(default_factory=list)  # of this channel alone


class ClockMark(NamedTuple):
    """The samples from `stored` seconds into the file on were recorded from `onset` seconds on."""

    stored: float
    onset: float


@dataclass
class RawSignal:
    channels: list[Channel]
    read: Read
    clock_marks: list[ClockMark] = field(default_factory=lambda: [ClockMark(0.0, 0.0)])
    events: list[Event] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    line_freq: float | None = None
    reference: str = ""  # what a sidecar says of the online reference
    events_are_complete: bool = False  # so no trigger channel is searched for more
    epoch_seconds: float | None = None  # if a header says that it is epoched; 0 if not how long

    @property
    def names(self) -> list[str]:
        return [channel.name for channel in self.channels]

    def blocks(self, channels: Sequence[int], start: int, stop: int) -> Iterator[np.ndarray]:
        """Samples `start:stop` in blocks of a few megabytes, each a multiple of 8 samples."""
        step = _VALUES_PER_BLOCK // max(len(channels), len(self.channels) // 2, 16) // 8 * 8
        for first in range(start, stop, step):
            yield self.read(channels, first, min(first + step, stop))

    def held_event(self, start: int, stop: int, sfreq: float, name: str) -> Event:
        """The event for a code that is held over samples `start:stop`."""
        at = bisect_right(self.clock_marks, (start + 0.5) / sfreq, key=lambda s: s.stored) - 1
        onset = self.clock_marks[at].onset + start / sfreq - self.clock_marks[at].stored
        return Event(float(onset), float(stop - start) / sfreq if stop - start > 1 else 0.0, name)

    def add_annotation(self, event: Event, channels: Sequence[int]) -> None:
        """A bad span that names `channels` spoils no others."""
        if channels and re.match(r"(?i)bad(?![a-z])", event.name):
            for index in channels:
                self.channels[index].bad_spans.append(event)
        else:
            self.events.append(event)

    def duration(self, channel: Channel) -> float:
        """Seconds from the first sample to the last, gaps included."""
        stored, onset = self.clock_marks[-1]
        return onset + channel.n_times / channel.sfreq - stored


def check_size(n_channels: int, seconds: float = 0.0) -> None:
    """Refuse what no EEG recording is, before any memory is taken for it."""
    if not 0 < n_channels <= MAX_CHANNELS:
        claim = f"{n_channels:,} channels, and the limit is 1 to {MAX_CHANNELS:,}"
    elif not seconds <= MAX_DAYS * 86400:
        claim = f"{seconds / 86400:,.0f} days of signal, and the limit is {MAX_DAYS}"
    else:
        return
    raise EvenbandError(f"the header claims {claim}. It is probably damaged; export it again.")


def check_rate(sfreq: float) -> None:
    low, high = SFREQ_RANGE
    if not low <= sfreq <= high:
        raise EvenbandError(
            f"the sampling rate is {sfreq:g} Hz, outside the {low:g} to {high:,.0f} Hz that EEG "
            "can have. Check the header, or `sfreq` for a table or an array."
        )


def matrix_reader(
    file: Path | IO[bytes],
    dtype: np.dtype | str,
    shape: tuple[int, int],
    *,
    interleaved: bool,
    offset: int = 0,
) -> Read:
    """Read a stored `(n_channels, n_times)` matrix; `interleaved` if it is stored time by time."""

    def read(channels: Sequence[int], start: int, stop: int) -> np.ndarray:
        # Mapped anew each time, because pages that stay mapped count as memory in use.
        stored = np.memmap(file, dtype, "r", offset, shape, "F" if interleaved else "C")
        block = np.asarray(stored)[:, start:stop]
        out = np.empty((len(channels), stop - start), np.float32)
        rows = np.asarray(channels)
        everything = np.array_equal(rows, np.arange(shape[0]))
        step = max(2**15 // shape[0], 128) if interleaved else stop - start
        for first in range(0, stop - start, step):  # transposing is quick only within the cache
            tile = block[:, first : first + step]
            out[:, first : first + step] = tile if everything else tile[rows]
        return out

    return read


def event_name(text: str) -> str:
    """One spelling for what looks the same, and `1` for a code that has become `1.0`."""
    text = unicodedata.normalize("NFC", text).replace("\xa0", " ")
    return re.sub(r"^(-?\d+)\.0+$", r"\1", text)


def number(text: object) -> float | None:
    """The finite number that a header field or a cell holds, if any."""
    try:
        value = float(str(text).replace(",", ".").replace("−", "-"))
    except ValueError:
        return None
    return value if math.isfinite(value) else None
