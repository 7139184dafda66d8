"""A recording, played as an amplifier would send it."""

import time
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from evenband.data.task import Task
from evenband.errors import EvenbandError
from evenband.recordings.damage import is_occurrence
from evenband.recordings.events import gather_events
from evenband.recordings.preprocess import open_source
from evenband.recordings.recording import Event
from evenband.recordings.source import RawSignal
from evenband.recordings.timeline import usable_segments
from evenband.streaming.feed import Chunk, Eeg, Feed

_CHUNK_SECONDS = 0.04


@contextmanager
def replayed(path: Path, task: Task, speed: float) -> Iterator[Feed]:
    """At `speed` times its own pace; 0 for no waiting. What the file marks as bad is a gap."""
    if not speed >= 0:
        raise EvenbandError(f"`speed` is {speed}. Give 1 for the recording's pace, or 0 for none.")
    if not path.exists():
        raise EvenbandError(f"{path} does not exist. Give `replay` one recording.")
    with open_source(path, task.read_options) as (source, _):
        eeg = Eeg.among(source.channels, task)
        events = gather_events(source, path, task.read_options, eeg.sfreq)
        yield Feed(path.name, eeg, _chunks(source, eeg, events, speed), source.line_freq)


def _chunks(source: RawSignal, eeg: Eeg, events: list[Event], speed: float) -> Iterator[Chunk]:
    nothing, size = np.empty((0, 2), int), max(1, round(_CHUNK_SECONDS * eeg.sfreq))
    coming, begun, n_sent = deque(filter(is_occurrence, events)), time.monotonic(), 0
    for start, stop, onset in usable_segments(source, eeg.rows, events, nothing, nothing):
        n_lost = max(round(onset * eeg.sfreq) - n_sent, 0)
        # Epochs lie end to end, and yet no window may reach from one into the next.
        gap = max(n_lost, 0.1 if n_sent else 0) / eeg.sfreq
        n_sent += n_lost
        for block in source.blocks(eeg.rows, start, stop):
            for first in range(0, block.shape[1], size):
                samples, markers = block[:, first : first + size], []
                n_sent += samples.shape[1]
                while coming and coming[0].onset <= n_sent / eeg.sfreq:
                    markers.append((coming[0].onset, coming.popleft().name))
                if speed:
                    time.sleep(max(begun + n_sent / eeg.sfreq / speed - time.monotonic(), 0))
                yield Chunk(samples, gap, markers)
                gap = 0
