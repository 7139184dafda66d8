"""EDF, EDF+ and BDF, a few records at a time.

The libraries do not serve here: MNE resamples every channel to the fastest one's rate and joins
the pieces of an EDF+D file, and edfio holds a whole BDF file in memory.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

import numpy as np

from evenband.errors import EvenbandError
from evenband.recordings.recording import Event
from evenband.recordings.source import Channel, ClockMark, RawSignal, check_size, number

SUFFIXES = (".edf", ".bdf", ".rec")
_FIELD_WIDTHS = {
    "label": 16,
    "transducer": 80,
    "unit": 8,
    "physical_min": 8,
    "physical_max": 8,
    "digital_min": 8,
    "digital_max": 8,
    "prefilter": 80,
    "samples": 8,
}
# A high-pass in seconds is a time constant.
_HIGH_PASS = re.compile(r"HPF?\s*[:=]?\s*(\d+(?:[.,]\d+)?)(?![\d.,]*\s*s\b)", re.I)
_ANNOTATION_LABELS = ("EDF Annotations", "BDF Annotations")
_ANNOTATION = re.compile(rb"([+-]\d+\.?\d*)(?:\x15(\d*\.?\d*))?\x14([^\x00]*)")
_LOW_PASS = re.compile(r"LPF?\s*[:=]?\s*(\d+(?:[.,]\d+)?)\s*(k?)", re.I)


@dataclass(frozen=True)
class _Signal:
    fields: dict[str, str]
    first_byte: int  # within a record
    samples: int  # in a record

    @property
    def is_annotations(self) -> bool:
        return self.fields["label"] in _ANNOTATION_LABELS

    def calibration(self) -> tuple[float, float] | None:
        """`(gain, zero)`, such that a value is `(digital - zero) * gain`."""
        low, high, digital_low, digital_high = (
            number(self.fields[f"{kind}_{end}"])
            for kind in ("physical", "digital")
            for end in ("min", "max")
        )
        if low is None or high is None or digital_low is None or digital_high is None:
            return None
        if low == high or digital_low == digital_high:
            return None
        gain = (high - low) / (digital_high - digital_low)
        return gain, digital_low - low / gain


class _File:
    """The layout of a file. The header's patient fields are never looked at."""

    def __init__(self, path: Path):
        self.path = path
        with path.open("rb") as file:
            head = file.read(256).decode("latin-1")
            n_signals, claimed, seconds = (
                number(head[start:stop].strip("\0 "))
                for start, stop in ((252, 256), (236, 244), (244, 252))
            )
            if n_signals is None or seconds is None or seconds < 0:
                raise EvenbandError("it does not begin with an EDF or BDF header. Export it again.")
            check_size(int(n_signals), (claimed or 1) * seconds)
            table = file.read(256 * int(n_signals)).decode("latin-1")
        if len(table) < 256 * n_signals:
            raise EvenbandError("the file ends inside its header. Copy or export it again.")
        self.sample_bytes = 3 if head.startswith("\xff") else 2
        self.record_seconds = seconds
        self.start = head[168:184]
        self.discontinuous = head[193:197] == "DF+D"
        self.header_bytes = 256 + len(table)
        self.signals, self.record_bytes = _signals(table, self.sample_bytes)
        data_bytes = path.stat().st_size - self.header_bytes
        present = data_bytes // self.record_bytes
        self.claimed = int(claimed) if claimed and claimed > 0 else None
        self.n_records = min(present, self.claimed or present)
        self.surplus = present - self.n_records
        if self.n_records == 0:
            raise EvenbandError(
                f"the header claims records of {self.record_bytes:,} bytes, and the file has "
                f"{data_bytes:,} bytes of data. It is cut short or damaged; copy it again."
            )

    def records(self, start: int, stop: int) -> np.ndarray:
        """Bytes, a row for each record. Only the pages that are touched take memory."""
        offset = self.header_bytes + start * self.record_bytes
        shape = (stop - start, self.record_bytes)
        # Given a Path, NumPy would resolve its links every time.
        return np.asarray(np.memmap(str(self.path), np.uint8, "r", offset, shape))

    def cut(self, records: np.ndarray, signal: _Signal) -> np.ndarray:
        last_byte = signal.first_byte + signal.samples * self.sample_bytes
        return records[:, signal.first_byte : last_byte]

    def digital(self, records: np.ndarray, signal: _Signal, within: slice) -> np.ndarray:
        """The samples `within` each record, as integers."""
        size = self.sample_bytes
        stored = self.cut(records, signal)[:, size * within.start : size * within.stop]
        return stored.view("<i2") if size == 2 else _from_24_bits(stored)


def read_edf(path: Path) -> RawSignal:
    file = _File(path)
    signals = [signal for signal in file.signals if not signal.is_annotations]
    if not signals or file.record_seconds == 0:
        raise EvenbandError("it holds only annotations. Name it with `events` to use them.")
    calibrations = [signal.calibration() for signal in signals]
    gains, zeros = np.array([pair or (1, 0) for pair in calibrations], np.float32).T[..., None]

    def read(channels: Sequence[int], start: int, stop: int) -> np.ndarray:
        per_record = signals[channels[0]].samples
        first, skip = divmod(start, per_record)
        records = file.records(first, -(-stop // per_record))
        if len(records) > 1 and per_record > stop - start:  # spares decoding two huge records
            seam = (first + 1) * per_record
            return np.hstack([read(channels, start, seam), read(channels, seam, stop)])
        within = slice(skip, skip + stop - start) if len(records) == 1 else slice(0, per_record)
        out = np.empty((len(channels), len(records), within.stop - within.start), np.float32)
        for row, channel in zip(out, channels, strict=True):
            row[:] = file.digital(records, signals[channel], within)
        skip -= within.start
        values = out.reshape(len(channels), -1)[:, skip : skip + stop - start]
        values -= zeros.take(channels, axis=0)
        values *= gains.take(channels, axis=0)
        return values

    channels = [
        Channel(
            name=signal.fields["label"],
            sfreq=round(signal.samples / file.record_seconds, 9),
            n_times=signal.samples * file.n_records,
            unit=signal.fields["unit"],
            excluded=None if calibration else "its header gives no range to scale it by",
            low_pass=declared_low_pass(signal.fields["prefilter"]),
            high_pass=declared_high_pass(signal.fields["prefilter"]),
            transducer=signal.fields["transducer"],
        )
        for signal, calibration in zip(signals, calibrations, strict=True)
    ]
    events, record_onsets = _annotations(file)
    lead = record_onsets.get(0, 0.0)  # the header's start time has only whole seconds
    source = RawSignal(channels, read, _clock_marks(file, record_onsets))
    index_of = {channel.name: index for index, channel in enumerate(channels)}
    for event in _shifted(events, -lead):
        label = event.name.partition("@@")[2]  # how MNE names an annotation's channel
        source.add_annotation(event, [index_of[label]] if label and label in index_of else [])
    if file.claimed and file.n_records < file.claimed:
        source.notes.append(
            f"truncated: read the {file.n_records} whole records of the {file.claimed} "
            "that the header promises"
        )
    if file.surplus:
        source.notes.append(f"ignored {file.surplus} records beyond those that the header counts")
    return source


def stored_integers(path: Path, channel: int) -> tuple[Iterator[np.ndarray], float, float]:
    """A trigger channel in blocks, unscaled, with the gain and zero that the header gives it."""
    file = _File(path)
    signal = [signal for signal in file.signals if not signal.is_annotations][channel]
    step = max(1, 2**24 // file.record_bytes)
    parts = (
        file.records(at, min(at + step, file.n_records)) for at in range(0, file.n_records, step)
    )
    blocks = (file.digital(part, signal, slice(0, signal.samples)).ravel() for part in parts)
    return blocks, *(signal.calibration() or (1.0, 0.0))


def read_edf_annotations(path: Path, recording: Path) -> list[Event]:
    """The events of an annotation file, in seconds from the first sample of `recording`."""
    file = _File(path)
    events, record_onsets = _annotations(file)
    if recording.suffix.lower() in SUFFIXES:
        signal = _File(recording)
        if (later := _seconds_between(signal.start, file.start)) is not None:
            return _shifted(events, later - _annotations(signal)[1].get(0, 0.0))
    lead = record_onsets.get(0, 0.0)
    return _shifted(events, -lead if lead < 1 else 0.0)


def _seconds_between(*starts: str) -> float | None:
    """None unless two headers seem to share a clock. Anonymised dates and times do not."""
    try:
        first, second = (datetime.strptime(start, "%d.%m.%y%H.%M.%S") for start in starts)
    except ValueError:
        return None
    seconds = (second - first).total_seconds()
    is_blank = seconds and any(start.endswith("00.00.00") for start in starts)
    return None if is_blank or abs(seconds) > 12 * 3600 else seconds


def _shifted(events: list[Event], seconds: float) -> list[Event]:
    return [Event(onset + seconds, duration, name) for onset, duration, name in events]


def holds_only_annotations(path: Path) -> bool:
    with path.open("rb") as file:
        head = file.read(272).decode("latin-1")
    return head[252:256].strip("\0 ") == "1" and head[256:].strip("\0 ") in _ANNOTATION_LABELS


def _signals(table: str, sample_bytes: int) -> tuple[list[_Signal], int]:
    """The signals' headers, which are stored field by field, and the bytes in a record."""
    count, position = len(table) // 256, 0
    fields: list[dict[str, str]] = [{} for _ in range(count)]
    for key, width in _FIELD_WIDTHS.items():
        for signal in fields:
            signal[key] = table[position : position + width].strip("\0 ")
            position += width
    signals, record_bytes = [], 0
    for signal in fields:
        samples = int(number(signal["samples"]) or 0)
        if samples < 1:
            raise EvenbandError(
                f"the header gives {signal['label']!r} {signal['samples']!r} samples a record. "
                "It is damaged; export it again."
            )
        signals.append(_Signal(signal, record_bytes, samples))
        record_bytes += samples * sample_bytes
    return signals, record_bytes


def _from_24_bits(stored: np.ndarray) -> np.ndarray:
    # Each sample is read with the byte before it, which the shift then drops, keeping the sign.
    padded = np.empty(1 + stored.size, np.uint8)
    padded[1:].reshape(stored.shape)[:] = stored
    return (np.ndarray(stored.size // 3, "<i4", padded, strides=(3,)) >> 8).reshape(len(stored), -1)


def declared_low_pass(prefilter: str) -> float | None:
    match = _LOW_PASS.search(prefilter)
    return (number(match[1]) or 0) * (1000 if match[2] else 1) if match else None


def declared_high_pass(prefilter: str) -> float | None:
    match = _HIGH_PASS.search(prefilter)
    return number(match[1]) if match else None


def _annotations(file: _File) -> tuple[list[Event], dict[int, float]]:
    """The events, and each record's onset, both in seconds from the header's start time."""
    signals = [signal for signal in file.signals if signal.is_annotations]
    found = []
    record_onsets: dict[int, float] = {}
    step = max(1, 2**25 // file.record_bytes)
    for first in range(0, file.n_records if signals else 0, step):
        records = file.records(first, min(first + step, file.n_records))
        for signal in signals:
            for record, row in enumerate(file.cut(records, signal), first):
                for onset, duration, texts in _ANNOTATION.findall(row.tobytes().rstrip(b"\0")):
                    if signal is signals[0] and texts.startswith(b"\x14"):
                        record_onsets.setdefault(record, float(onset))
                    names = texts.decode("utf-8", "backslashreplace").split("\x14")
                    found += [(onset, duration, name.strip()) for name in names if name.strip()]
    events = [Event(float(onset), float(length or 0), name) for onset, length, name in found]
    return events, record_onsets


def _clock_marks(file: _File, record_onsets: dict[int, float]) -> list[ClockMark]:
    clock_marks = [ClockMark(0.0, 0.0)]
    if len(record_onsets) < file.n_records:
        if not file.discontinuous:
            return clock_marks
        raise EvenbandError(
            "it is marked as discontinuous (EDF+D), but some records do not say when they begin. "
            "Export it again."
        )
    # Onsets are written with few decimals, so less than a sample's difference is no gap.
    fastest = max(signal.samples for signal in file.signals if not signal.is_annotations)
    tolerance = 0.75 * file.record_seconds / fastest
    for record in range(1, file.n_records):
        stored, onset = record * file.record_seconds, record_onsets[record] - record_onsets[0]
        if abs((onset - clock_marks[-1].onset) - (stored - clock_marks[-1].stored)) > tolerance:
            clock_marks.append(ClockMark(stored, onset))
    # In a file marked as continuous, long pauses are believed. Other jumps are careless writing.
    pauses = np.diff([onset - stored for stored, onset in clock_marks])
    is_paused = np.all(pauses >= 1) and len(pauses) < file.n_records / 2
    return clock_marks if file.discontinuous or is_paused else clock_marks[:1]
