"""Reading from and writing to Lab Streaming Layer."""

import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from types import ModuleType
from typing import Any

import numpy as np

from evenband.data.target import Target
from evenband.data.task import Task
from evenband.electrodes import non_eeg_reason
from evenband.errors import EvenbandError, require
from evenband.progress import say
from evenband.recordings.readers.arrays import named_channels
from evenband.recordings.source import Channel, event_name
from evenband.streaming.feed import Chunk, Eeg, Feed
from evenband.streaming.stamps import StampedClock
from evenband.text import listed

_POLL_SECONDS = 0.1
_SEARCH_SECONDS = 1.5  # for every stream on a network to answer
_PATIENCE_SECONDS = 2.0


def _library() -> ModuleType:
    try:
        return require("pylsl", "lsl")
    except RuntimeError as error:
        cause = str(error).strip().partition("\n")[0]
        raise EvenbandError(f"pylsl cannot load liblsl ({cause}). Install liblsl.") from None


class _Link:
    """One stream by name, whoever sends it at the moment."""

    def __init__(self, name: str | None, deadline: float) -> None:
        """Waits for it. Without a name, it is the only stream of EEG."""
        self._lsl, self.name = _library(), name
        self._resolver = self._lsl.ContinuousResolver()
        self._inlet: Any = None
        self.is_new, self._has_said = True, False
        begun = time.monotonic()
        while self._inlet is None:
            time.sleep(_POLL_SECONDS)
            if time.monotonic() - begun < _SEARCH_SECONDS and time.monotonic() < deadline:
                continue
            if len(found := self._found()) > 1:
                senders = listed(f"{info.name()!r} from {info.hostname()}" for info in found)
                advice = "Stop all but one" if name else "Choose one with --name"
                raise EvenbandError(f"Several LSL streams would do: {senders}. {advice}.")
            self._connect(found)
            if self._inlet is None:
                wanted = f"the LSL stream {name!r}" if name else "an LSL stream of type EEG"
                seen = listed(repr(info.name()) for info in self._resolver.results()) or "none"
                if time.monotonic() > deadline:
                    raise EvenbandError(f"Did not find {wanted} (found: {seen}). Start its sender.")
                self._say_once(f"Waiting for {wanted} (found: {seen}).")
        self.name, self._has_said = self.info.name(), False

    def pull(self, timeout: float) -> tuple[np.ndarray, np.ndarray]:
        """Whatever has come, as soon as anything has: `(n_times, n_channels)`, and time stamps."""
        try:
            if self._inlet is not None:
                values, stamps = self._inlet.pull_chunk(timeout, min_samples=1, as_numpy=True)
                if len(stamps):
                    if self._has_said:
                        say(f"{self.name!r} is back.")
                    self._heard, self._has_said = time.monotonic(), False
                    return values, stamps
            else:
                time.sleep(timeout)
        except self._lsl.util.LostError:
            # The old resolver would list the lost sender for some seconds more.
            self._inlet, self._resolver = None, self._lsl.ContinuousResolver()
            self._say_once(f"Lost {self.name!r}. Waiting for it.")
        if self._inlet is None:
            self._connect(self._found())
        elif time.monotonic() - self._heard > _PATIENCE_SECONDS:
            if self.info.nominal_srate():
                self._say_once(f"{self.name!r} sends nothing. Waiting for it.")
            if self.info.uid() not in [info.uid() for info in self._found()]:
                self._connect(self._found())  # a pulled cable closes no connection
        return np.empty((0, 0)), np.empty(0)

    def _found(self) -> list[Any]:
        return [
            info
            for info in self._resolver.results()
            if (info.name() == self.name if self.name else info.type().upper() == "EEG")
        ]

    def _connect(self, found: Sequence[Any]) -> None:
        lsl = self._lsl
        for info in found:
            with suppress(lsl.util.LostError, lsl.util.TimeoutError):
                inlet = lsl.StreamInlet(info, recover=False, processing_flags=lsl.proc_clocksync)
                self.info = inlet.info(_PATIENCE_SECONDS)
                inlet.time_correction(_PATIENCE_SECONDS)
                inlet.open_stream(_PATIENCE_SECONDS)
                self._inlet, self.is_new, self._heard = inlet, True, time.monotonic()
                return

    def _say_once(self, message: str) -> None:
        if not self._has_said:
            say(message)
        self._has_said = True


def received(name: str | None, task: Task, seconds: float) -> Feed:
    """The stream of that name for so many `seconds`, and the markers of the task's `marker`."""
    deadline = time.monotonic() + seconds
    markers = _Link(task.marker, deadline) if task.marker else None
    link = _Link(name, deadline)
    eeg = _eeg(link, task)
    say(f"Reading {link.name!r}: {len(eeg.rows)} channels at {eeg.sfreq:g} Hz.")
    chunks = _chunks(link, markers, eeg, task, time.monotonic() + seconds)
    return Feed(str(link.name), eeg, chunks)


def _chunks(
    link: _Link, markers: _Link | None, eeg: Eeg, task: Task, deadline: float
) -> Iterator[Chunk]:
    clock, now = StampedClock(eeg.sfreq), eeg
    while time.monotonic() < deadline:
        values, stamps = link.pull(_POLL_SECONDS)
        if not len(stamps):
            continue
        is_new, link.is_new = link.is_new, False
        if is_new and (now := _eeg(link, task))[1:3] != eeg[1:3]:
            raise EvenbandError(
                f"{link.name!r} came back with other channels or another rate. Start again."
            )
        samples = values.T[now.rows] * (now.scales / eeg.scales)
        for chunk in clock.chunks(samples, stamps, is_new):
            pairs = zip(*markers.pull(0), strict=True) if markers else ()
            cues = [(stamp - chunk.origin, _marker_name(row)) for row, stamp in pairs]
            yield chunk._replace(markers=cues)


def _marker_name(values: np.ndarray) -> str:
    texts = (v.decode(errors="replace") if isinstance(v, bytes) else str(v) for v in values)
    return "/".join(filter(None, (event_name(text.strip()) for text in texts)))


def _eeg(link: _Link, task: Task) -> Eeg:
    info, sfreq = link.info, task.sfreq or link.info.nominal_srate()
    try:
        if not sfreq or info.channel_format() == _library().cf_string:
            raise EvenbandError("it has no regular rate. Name the EEG's stream, or give --sfreq.")
        return Eeg.among(_channels(info, sfreq, task.channels), task)
    except EvenbandError as error:
        raise EvenbandError(f"The LSL stream {link.name!r}: {error}") from None


def _channels(info: Any, sfreq: float, names: list[str] | None) -> list[Channel]:
    described, node = [], info.desc().child("channels").child("channel")
    while not node.empty():
        described.append([node.child_value(tag).strip() for tag in ("label", "type", "unit")])
        node = node.next_sibling("channel")
    described *= len(described) == info.channel_count()
    if not (names := names or [label for label, _, _ in described if label]):
        raise EvenbandError("it does not name its channels. Name them in order with --channels.")
    channels = named_channels(info.channel_count(), 1, sfreq, names)
    for channel, (_, kind, unit) in zip(channels, described, strict=False):
        # MNE-LSL states the power of ten of a volt.
        powers = {"0": "V", "-3": "mV", "-6": "uV", "-9": "nV"}
        channel.unit = powers.get(unit, unit)
        channel.other_type = kind if non_eeg_reason(kind or "EEG") else None
    return channels


class Publisher:
    """An LSL stream with a sample for each window: the prediction, then each probability."""

    def __init__(self, name: str, target: Target) -> None:
        if not name.strip():
            raise EvenbandError("`publish` is empty. Give the new stream a name.")
        lsl, self._target = _library(), target
        labels = ["prediction", *target.columns]
        info = lsl.StreamInfo(name, "Predictions", len(labels), source_id=f"evenband {name}")
        info.set_channel_labels(labels)
        self._outlet = lsl.StreamOutlet(info)

    def send(self, row: dict[str, Any]) -> None:
        """A class is its place among the probabilities, from 0; "no command" is -1."""
        answer, classes = row["prediction"], list(self._target.classes)
        if classes:
            answer = classes.index(answer) if answer in classes else -1
        values = [answer, *(row[column] for column in self._target.columns)]
        self._outlet.push_sample(np.array(values, float).tolist(), row.get("time", 0.0))
