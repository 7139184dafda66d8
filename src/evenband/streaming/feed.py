"""What an amplifier and a replayed file both give."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from evenband.data.task import Task
from evenband.recordings.channels import select_channels
from evenband.recordings.quality import declared_scales
from evenband.recordings.source import Channel


class Chunk(NamedTuple):
    samples: np.ndarray
    """`(n_channels, n_times)`, in the source's own numbers. It may be empty."""
    gap: float = 0.0
    """Seconds that were lost before it."""
    markers: Sequence[tuple[float, str]] = ()
    """Each one's seconds from the first sample, and its name."""
    origin: float | None = None
    """The first sample's time on LSL's clock, as now estimated."""


class Feed(NamedTuple):
    name: str
    eeg: "Eeg"
    chunks: Iterator[Chunk]
    line_freq: float | None = None


class Eeg(NamedTuple):
    """The channels that a decoder needs, of all that a source has."""

    rows: list[int]
    ch_names: list[str]
    sfreq: float
    scales: np.ndarray
    """`(n_channels, 1)`: microvolts per number."""

    @classmethod
    def among(cls, channels: Sequence[Channel], task: Task) -> "Eeg":
        selection = select_channels(channels, task)
        used = [channels[row] for row in selection.rows]
        names = [selection.names[row] for row in selection.rows]
        return cls(selection.rows, names, used[0].sfreq, declared_scales(used, task)[:, None])
