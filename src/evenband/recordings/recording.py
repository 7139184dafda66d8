"""What is known of a recording once it has been read and preprocessed."""

from typing import NamedTuple

from pydantic import BaseModel, ConfigDict

SFREQ = 200.0
"""Every prepared signal has this rate, in Hz, and is in microvolts."""


class Stretch(NamedTuple):
    """Continuous signal: rows `start:stop` of the prepared array, from `onset` s in the source."""

    start: int
    stop: int
    onset: float


class Event(NamedTuple):
    """Times are seconds in the source file."""

    onset: float
    duration: float
    name: str


class Recording(BaseModel):
    """Describes a prepared `(n_times, n_channels)` float32 array, its stretches end to end."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    ch_names: list[str]
    positions: list[tuple[float, float, float] | None]  # metres, MNE's head frame
    dropped: dict[str, str]  # name in the file -> reason
    notes: list[str]
    native_sfreq: float
    duration: float  # seconds of source, gaps included
    bandwidth: float  # usable, in Hz
    amplitude: float  # typical, in µV
    fingerprint: str  # of the decoded samples, whatever the read options
    stretches: list[Stretch]  # padding, gaps, non-finite samples and BAD_ spans are in none
    loud: list[tuple[int, int]]  # rows `start:stop` where a kept channel is over `reject`
    events: list[Event]
