"""What is known of a recording once it has been read and preprocessed."""

from typing import NamedTuple

from pydantic import AliasChoices, BaseModel, ConfigDict, Field

SFREQ = 200.0
"""Every prepared signal has this rate, in Hz, and is in microvolts."""


class Segment(NamedTuple):
    """Continuous signal: samples `start:stop` of an array, from `onset` s in the source."""

    start: int
    stop: int
    onset: float


class Event(NamedTuple):
    """Times are seconds in the source file."""

    onset: float
    duration: float
    name: str


class Recording(BaseModel):
    """Describes a prepared `(n_times, n_channels)` float32 array, its segments end to end."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    ch_names: list[str]
    positions: list[tuple[float, float, float] | None]  # metres, MNE's head frame
    dropped: dict[str, str]  # name in the file -> reason
    notes: list[str]
    native_sfreq: float
    duration: float  # seconds of source, gaps included
    bandwidth: float  # usable, in Hz
    rig: dict[str, str] = {}  # what the file says of how it was recorded, such as its unit
    amplitude: float  # typical, in µV
    fingerprint: str  # of the decoded samples, whatever the read options
    checksum: str | None = None  # of the prepared samples; a corpus of format 1 has none
    # Padding, gaps, non-finite samples and spans marked bad are in no segment.
    segments: list[Segment] = Field(validation_alias=AliasChoices("segments", "stretches"))
    loud: list[tuple[int, int]]  # rows `start:stop` where a channel is over `reject` or saturated
    events: list[Event]
