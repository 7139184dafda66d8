"""Events from trigger channels, whatever their scale and resting level."""

import re
from collections import Counter
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

import numpy as np

from evenband.electrodes import is_trigger
from evenband.recordings.readers import edf
from evenband.recordings.recording import Event
from evenband.recordings.scan import runs
from evenband.recordings.source import RawSignal

_COMBINED_TRIGGERS = ("STI101", "STI 014")  # MNE's sums of the single trigger lines
_STATUS = re.compile(r"(?:[be]df\W*|eeg\W*)?status", re.I)
_MOST_CHANGES_PER_SECOND = 60
_EDGE_SECONDS = 0.001  # within which the lines of a port settle
# BioSemi's Status holds 16 trigger inputs, and above them the amplifier's state.
_INPUTS, _RESUMED = 0xFFFF, 1 << 16


class _Levels(NamedTuple):
    """A channel takes each of `values` from the sample in `starts` on."""

    starts: np.ndarray
    values: np.ndarray

    def changes(self, values: np.ndarray) -> "_Levels":
        """With other `values`, less those that repeat the one before."""
        changed = np.diff(values, prepend=np.inf) != 0
        return _Levels(self.starts[changed], values[changed])


class Triggers:
    """The trigger channels of a recording. Each is read once, and only when asked for."""

    def __init__(self, source: RawSignal, path: Path | None) -> None:
        self.source = source
        self._edf = path if path and path.suffix.lower() in edf.SUFFIXES else None
        self._words: dict[int, _Levels | None] = {}
        self._lines = [
            index
            for index, channel in enumerate(source.channels)
            if channel.n_times
            and (channel.trigger or is_trigger(channel.name) or _STATUS.match(channel.name))
        ]

    def events(self) -> list[Event]:
        names = self.source.names
        lines = [i for i in self._lines if names[i] in _COMBINED_TRIGGERS][:1] or self._lines
        active = {names[i]: events for i in lines if (events := self.events_of(i))}
        return [
            event._replace(name=f"{line}/{event.name}") if len(active) > 1 else event
            for line, events in active.items()
            for event in events
        ]

    def events_of(self, index: int) -> list[Event]:
        """An event wherever a channel takes a value other than its resting one."""
        source, channel = self.source, self.source.channels[index]
        if (levels := self._read(index)) is None:
            source.notes.append(f"{channel.name} changes too often to hold event codes")
            return []
        if self._is_biosemi(index, levels):
            levels = levels.changes(levels.values & _INPUTS)
        levels, rest, remark = _from_rest(levels, channel.n_times)
        if remark and len(levels.values) > 1:
            source.notes.append(f"{channel.name} {remark}")
        levels = _settled(levels, rest, channel.n_times, channel.sfreq)
        starts, codes = levels.starts.tolist(), levels.values.tolist()
        return [
            source.held_event(start, stop, channel.sfreq, str(code))
            for start, stop, code in zip(starts, [*starts[1:], channel.n_times], codes, strict=True)
            # A line that rests high is also zero before it is connected, and in padding.
            if code != rest and (code != 0 or 0 < start < stop < channel.n_times)
        ]

    def pauses(self) -> list[Event]:
        """A boundary wherever BioSemi's Status says that a paused recording went on."""
        pauses = []
        for index in self._lines:
            channel = self.source.channels[index]
            may_tell = self._is_bdf or _STATUS.match(channel.name)
            if may_tell and (levels := self._read(index)) and self._is_biosemi(index, levels):
                flags = levels.changes(levels.values & _RESUMED)
                pauses += [
                    self.source.held_event(start, start, channel.sfreq, "boundary")
                    for start in flags.starts[1:][flags.values[1:] > 0].tolist()
                ]
        return pauses

    @property
    def _is_bdf(self) -> bool:
        return self._edf is not None and self._edf.suffix.lower() == ".bdf"

    def _is_biosemi(self, index: int, levels: _Levels) -> bool:
        above_inputs = levels.values >> 16
        if not _STATUS.match(self.source.channels[index].name):
            return self._is_bdf and bool(above_inputs.all())
        if self._edf:
            return self._is_bdf
        # MNE keeps the pause bit of a BDF file, and other converters keep every bit.
        return bool(above_inputs.all() or np.isin(above_inputs, (0, 1)).all())

    def _read(self, index: int) -> _Levels | None:
        if index not in self._words:
            self._words[index] = self._whole_numbers(index)
        return self._words[index]

    def _whole_numbers(self, index: int) -> _Levels | None:
        """The channel's codes, or None if it changes too often to hold any."""
        channel = self.source.channels[index]

        def physical() -> Iterable[np.ndarray]:
            return (block[0] for block in self.source.blocks([index], 0, channel.n_times))

        if self._edf:
            blocks, gain, zero = edf.stored_integers(self._edf, index)
            if stored := _levels(blocks, channel.sfreq):
                return stored.changes(_edf_codes(stored.values, gain, zero))
        elif exact := _levels(physical(), channel.sfreq):
            if (step := _step_between_codes(exact.values)) != 1:
                self.source.notes.append(f"the event codes of {channel.name} count {step:g}s")
            return exact.changes(np.rint(exact.values / step).astype(np.int64))
        # An analogue input is noisy around its levels.
        rounded = _levels(map(np.rint, physical()), channel.sfreq)
        return rounded and rounded.changes(rounded.values.astype(np.int64))


def _levels(blocks: Iterable[np.ndarray], sfreq: float) -> _Levels | None:
    starts, values, n_changes, position, previous = [], [], 0, 0, np.inf
    for block in blocks:
        block = np.nan_to_num(block, posinf=0, neginf=0)
        changes = np.flatnonzero(np.diff(block, prepend=previous))
        starts.append(changes + position)
        values.append(block[changes])
        n_changes, position, previous = n_changes + len(changes), position + len(block), block[-1]
        if n_changes > 100 + _MOST_CHANGES_PER_SECOND * position / sfreq:
            return None
    return _Levels(np.concatenate(starts), np.concatenate(values).astype(float)) if starts else None


def _edf_codes(stored: np.ndarray, gain: float, zero: float) -> np.ndarray:
    """The physical values if they are distinct whole numbers, and else the stored ones.

    Some writers scale the codes into the stored range. Others store them as they are, under a
    physical range that means nothing.
    """
    physical = (stored - zero) * gain
    codes = np.rint(physical)
    are_whole = abs(gain) <= 1.001 and np.abs(physical - codes).max() <= 1.001 * abs(gain)
    are_distinct = len(np.unique(codes)) == len(np.unique(stored))
    is_analogue = np.any((codes == 0) & (np.abs(stored) > 1))  # volts, far from the stored zero
    return (codes if are_distinct and (are_whole or is_analogue) else stored).astype(np.int64)


def _step_between_codes(values: np.ndarray) -> float:
    """One, unless rounding would merge levels, as it does codes that were scaled like volts."""
    levels = np.unique(values)
    if len(np.unique(np.rint(levels))) == len(levels):
        return 1.0
    for step in (1.0, 0.1, 0.01, 1e-3, 1e-6, 1e-9):
        codes = np.rint(levels / step)
        is_rounding_error = step == 1 and codes.any()
        if np.abs(levels / step - codes).max() < 1e-3 and (
            is_rounding_error or len(np.unique(codes)) == len(levels)
        ):
            return step
    return 1.0 if np.ptp(levels) >= 1 else float(np.diff(levels).min())


def _from_rest(levels: _Levels, n_times: int) -> tuple[_Levels, int, str | None]:
    """The codes less what unconnected lines add, the value that is no event, and a remark."""
    values, remark = levels.values, None
    lengths = np.diff(levels.starts, append=n_times)
    if lengths[values == 0].sum() < 0.05 * n_times and values.min() >= 0:
        floating = int(np.bitwise_and.reduce(values[values != 0])) & ~0xFF
        # Codes such as 1001 and 1002 share bits too, but neither the top line nor a rest there.
        if floating & 0x8000 or (floating and floating in values):
            values = values & ~floating
            remark = f"has lines that stay high, so {floating} is taken off its event codes"
    held: Counter[int] = Counter()
    for value, length in zip(values.tolist(), lengths.tolist(), strict=True):
        held[value] += length
    rest, longest = held.most_common(1)[0]
    n_returns = np.sum(values[1:] == rest)
    if rest == 0 or longest <= 0.8 * n_times or (0 in held and n_returns < 2):
        return levels.changes(values), 0, remark
    codes = values[1:-1][values[1:-1] != rest]
    # A small resting value may be a code like the others, which then replace it.
    is_added = abs(rest) >= 16 or np.all(codes & rest == rest)
    if is_added and np.all(codes > rest):
        values = np.where(values == 0, 0, values - rest)
        return levels.changes(values), 0, f"rests at {rest}, which is taken off its event codes"
    return levels.changes(values), rest, f"rests at {rest}, which is taken as no event"


def _settled(levels: _Levels, rest: int, n_times: int, sfreq: float) -> _Levels:
    """Without the codes that a port passes through while its lines switch one after another."""
    values, starts = levels.values.copy(), levels.starts
    is_brief = np.diff(starts, append=n_times) <= max(1, round(_EDGE_SECONDS * sfreq))
    for first, stop in runs(is_brief & (values != rest)).tolist():
        if first > 0 and stop < len(values) and stop - first <= 3:
            before, after = values[first - 1], values[stop]
            if not np.any((values[first:stop] ^ before) & ~(before ^ after)):
                values[first:stop] = after
    return levels.changes(values)
